"""The names by which `spec.py` knows a component."""

from ..components.component import Component

BuildRequest = Component
Locator = Component

"""Moved to `datasets/selection.py`."""

from ..datasets.selection import all_tasks

__all__ = ["all_tasks"]

import ipywidgets as w
import pytest


@pytest.fixture(autouse=True)
def close_widgets():
    """ipywidgets keeps every open widget, and each later garbage collection would go through them all."""
    yield
    w.Widget.close_all()

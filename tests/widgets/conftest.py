import gc

import ipywidgets as w
import pytest


@pytest.fixture(autouse=True)
def quick_widgets(monkeypatch):
    """A form is hundreds of objects, so looking for garbage among them would take most of a test's time."""
    monkeypatch.setattr("adgtk_nb.widgets.plan_viewer._DEBOUNCE_SECONDS", 0.05)
    for module in ("monitor", "plan_viewer"):
        monkeypatch.setattr(f"adgtk_nb.widgets.{module}.REDRAW_SECONDS", 0.03)
    gc.disable()
    yield
    w.Widget.close_all()
    gc.enable()

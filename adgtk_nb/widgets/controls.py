"""The small controls that the widgets share, and the frame that shows their errors."""

import threading
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import ipywidgets as w

from ..errors import AdgtkError
from ..markup import VERBATIM
from ..markup import link as anchor
from .html_elements import caption, css_classes, div, folded

# `View._guard`, which the parts of a view put around their callbacks.
Guard = Callable[..., Callable[..., None]]

_STYLE = f"<style>{Path(__file__).with_name('style.css').read_text(encoding='utf-8')}</style>"


class Box(w.Box):
    """A box that style.css lays out by its roles, such as 'stack' or 'line'."""

    def __init__(self, roles: str, *children: w.Widget) -> None:
        super().__init__(children, _dom_classes=css_classes(roles))


def styled(widget: Any, roles: str) -> Any:
    widget._dom_classes += css_classes(roles)
    return widget


def html(roles: str = "html", value: str = "") -> w.HTML:
    return styled(w.HTML(value), roles)


def button(label: str, action: Callable[[], None], roles: str = "button") -> w.Button:
    made = styled(w.Button(description=label), roles)
    made.on_click(lambda _: action())
    return made


def on_change(widget: Any, action: Callable[[], None]) -> Any:
    widget.observe(lambda _: action(), "value")
    return widget


def tabs(names: Iterable[str], action: Callable[[], None]) -> w.ToggleButtons:
    return on_change(styled(w.ToggleButtons(options=list(names)), "tabs"), action)


def labelled(controls: Mapping[str, w.Widget], roles: str = "filters") -> Box:
    return Box(roles, *(Box("labelled", html("label", name), each) for name, each in controls.items()))


def link(path: Path, label: str) -> w.Output:
    """JupyterLab opens a link by itself only if it is in an output."""
    data = {"text/html": anchor(label, path), "text/plain": str(path)}
    return w.Output(outputs=[{"output_type": "display_data", "data": data, "metadata": {}}])


def set_role(widget: w.Widget, role: str, applies: object) -> None:
    change = widget.add_class if applies else widget.remove_class
    change(f"adg-{role}")


def set_children(container: w.Box, children: Iterable[w.Widget]) -> None:
    """The former ones are closed: a widget that is merely dropped stays in the kernel and in the browser."""
    before, container.children = container.children, tuple(children)
    for child in set(before).difference(container.children):
        if isinstance(child, w.Box):
            set_children(child, [])
        for part in (child.layout, getattr(child, "style", child), child):
            part.close()


def in_background(action: Callable[[], None]) -> None:
    threading.Thread(target=action, name="adgtk-nb widget", daemon=True).start()


class View(w.Box):
    """The outermost box of a widget. It carries the styles, and shows what a callback raises."""

    def __init__(self) -> None:
        super().__init__(_dom_classes=("adg", *VERBATIM.split()))
        self._notice = html("notice")
        self.children: tuple[w.Widget, ...] = (html("hidden", _STYLE),)

    def _guard(self, action: Callable[..., None], *, clears: bool = True) -> Callable[..., None]:
        """`action` as a callback whose errors show in the widget. Jupyter would only log them."""

        def guarded(*arguments: Any) -> None:
            if clears:
                self._notice.value = ""
            try:
                action(*arguments)
            except AdgtkError as error:
                self._notice.value = div("message bad", str(error))
            except Exception as error:
                trace = folded("Traceback", traceback.format_exc())
                self._notice.value = div("message bad", f"{type(error).__name__}: {error}", trace)

        return guarded

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: run this cell in Jupyter to use it>"


class Choice(w.Dropdown):
    """A dropdown whose options can be replaced without that counting as the user's choice."""

    options: tuple[tuple[str, Any], ...]

    def __init__(self, chosen: Callable[[], None]) -> None:
        super().__init__()
        self._replacing = False
        on_change(self, lambda: None if self._replacing else chosen())

    def offer(self, options: Mapping[str, Any], value: Any = None) -> None:
        """Select `value`, or else the first option."""
        listed = tuple((caption(label, 200), option) for label, option in options.items())
        values = list(options.values())
        self._replacing = True
        if listed != self.options:
            self.index = None  # or the browser, whose list is new, is not sent an unchanged index
            self.options = listed
        if values:
            self.index = values.index(value) if value in values else 0
        self._replacing = False

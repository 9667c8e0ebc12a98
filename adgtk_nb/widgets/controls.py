"""The small controls that the widgets share, and the frame that shows their errors."""

import threading
import traceback
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as w

from ..errors import AdgtkError
from ..markup import VERBATIM
from ..studies.report_blocks import link
from .html_elements import css_classes, div, folded, fragment, tag

# `View._guard`, which the parts of a view put around their callbacks.
Guard = Callable[..., Callable[..., None]]

_ROWS = 8
_STYLE = f"<style>{Path(__file__).with_name('style.css').read_text(encoding='utf-8')}</style>"


class Box(w.Box):
    """A box that style.css lays out by its roles, such as 'stack' or 'line'."""

    def __init__(self, roles: str, *children: w.Widget) -> None:
        super().__init__(children, _dom_classes=css_classes(roles))


def styled(widget: Any, roles: str) -> Any:
    widget._dom_classes = (*widget._dom_classes, *css_classes(roles))
    return widget


def html(roles: str = "html", value: str = "") -> w.HTML:
    return styled(w.HTML(value), roles)


def button(label: str, action: Callable[[], None], roles: str = "button", **traits: Any) -> w.Button:
    made = styled(w.Button(description=label, **traits), roles)
    made.on_click(lambda _: action())
    return made


def on_change(widget: Any, action: Callable[[], None]) -> Any:
    widget.observe(lambda _: action(), "value")
    return widget


def tabs(names: Iterable[str], action: Callable[[], None]) -> w.ToggleButtons:
    return on_change(styled(w.ToggleButtons(options=list(names)), "tabs"), action)


def labelled(label: str, control: w.Widget) -> w.Box:
    return Box("labelled", html("label", fragment(label)), control)


def set_role(widget: w.Widget, role: str, applies: object) -> None:
    if applies:
        widget.add_class(f"adg-{role}")
    else:
        widget.remove_class(f"adg-{role}")


def set_visible(widget: w.Widget, visible: object) -> None:
    set_role(widget, "hidden", not visible)


def close_all(widget: w.Widget) -> None:
    """A widget that is merely dropped stays in the kernel and in the browser."""
    own = [getattr(widget, name) for name in ("layout", "style") if widget.has_trait(name)]
    for inner in [*getattr(widget, "children", ()), *own]:
        close_all(inner)
    widget.close()


def set_children(container: w.Box, children: Iterable[w.Widget]) -> None:
    before, container.children = container.children, tuple(children)
    for child in set(before).difference(container.children):
        close_all(child)


def in_background(action: Callable[[], None]) -> None:
    threading.Thread(target=action, name="adgtk-nb widget", daemon=True).start()


class View(w.Box):
    """The outermost box of a widget. It carries the styles, and shows what a callback raises."""

    def __init__(self) -> None:
        super().__init__(_dom_classes=("adg", *VERBATIM.split()))
        self._notice = html("notice")

    def _lay_out(self, *children: w.Widget) -> None:
        self.children = (html("hidden", _STYLE), *children)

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
        self._chosen, self._replacing = chosen, False
        on_change(self, self._changed)

    def _changed(self) -> None:
        if not self._replacing:
            self._chosen()

    def set_options(self, options: Iterable[tuple[str, Any]], value: Any = None) -> None:
        """Select `value`, or else the first option."""
        listed = tuple(options)
        values = [it for _, it in listed]
        self._replacing = True
        try:
            if listed != self.options:
                self.index = None  # or the browser, whose list is new, is not sent an unchanged index
                self.options = listed
            if values:
                self.index = values.index(value) if value in values else 0
        finally:
            self._replacing = False


class Pager(Box):
    """Chooses a page of a long list, and hides while there is only one."""

    def __init__(self, size: int, on_page: Callable[[], None], noun: str = "") -> None:
        self._size, self._start, self._on_page, self._noun = size, 0, on_page, noun
        self._back = button("‹", lambda: self._move(-1), "button quiet", tooltip="Previous page")
        self._next = button("›", lambda: self._move(1), "button quiet", tooltip="Next page")
        self._position = html("help")
        super().__init__("pager hidden", self._position, self._back, self._next)

    def reset(self, position: int = 0) -> None:
        """Go to the page that holds `position`."""
        self._start = position - position % self._size

    def page(self, total: int) -> slice:
        self._start = min(self._start, max(0, total - 1) // self._size * self._size)
        end = min(total, self._start + self._size)
        self._position.value = f"{self._noun}{self._start + 1:,}–{end:,} of {total:,}"
        self._back.disabled, self._next.disabled = not self._start, end == total
        set_visible(self, total > self._size)
        return slice(self._start, end)

    def _move(self, pages: int) -> None:
        self._start = max(0, self._start + pages * self._size)
        self._on_page()


class RowList(Box):
    """Pages of rows, of which one is open.

    Args:
        cells: gives the contents of a key's row.
        opened: is called with the open row's key, or with None if there are no rows.
    """

    def __init__(
        self, cells: Callable[[Any], list[str]], opened: Callable[[Any], None], guard: Guard
    ) -> None:
        self._cells, self._opened, self._chosen = cells, opened, None
        self._head, self._summary = html("head"), html("help grow")
        self._pager = Pager(_ROWS, guard(self._draw))
        self._rows = [
            Box("row", html(), button("Open", guard(partial(self._open, position)), "cover"))
            for position in range(_ROWS)
        ]
        footer = Box("line", self._summary, self._pager)
        super().__init__("stack", Box("runs", self._head, *self._rows), footer)

    def show(self, header: Iterable[str], keys: list[Any], summary: str) -> None:
        """The open row stays open if it is among `keys`."""
        self._keys, self._head.value, self._summary.value = keys, _row(header), fragment(summary)
        position = keys.index(self._chosen) if self._chosen in keys else 0
        self._pager.reset(position)
        self._draw()
        self._open(position % _ROWS)

    def reopen(self) -> None:
        self._opened(self._chosen)

    def _draw(self) -> None:
        self._page = self._keys[self._pager.page(len(self._keys))]
        for position, row in enumerate(self._rows):
            set_visible(row, position < len(self._page))
        for row, key in zip(self._rows, self._page, strict=False):
            row.children[0].value = _row(self._cells(key))
        self._highlight()

    def _highlight(self) -> None:
        for row, key in zip(self._rows, self._page, strict=False):
            set_role(row, "chosen", key == self._chosen)

    def _open(self, position: int) -> None:
        self._chosen = self._page[position] if position < len(self._page) else None
        self._highlight()
        self.reopen()


def _row(contents: Iterable[str]) -> str:
    return div("cells", *(tag("div", content, roles="cell") for content in contents))


class FileLink(w.Output):
    """A link to a file. It is an output, since those are the links that JupyterLab opens by itself."""

    outputs: tuple[dict[str, Any], ...]

    def set_target(self, label: str, path: Path | None) -> None:
        if path is None:
            self.outputs = ()
            return
        data = {"text/html": link(label, path).html, "text/plain": str(path)}
        self.outputs = ({"output_type": "display_data", "data": data, "metadata": {}},)

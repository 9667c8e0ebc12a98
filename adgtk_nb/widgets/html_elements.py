"""The HTML that the widgets share. What these functions return nests as HTML; any other value is text."""

from collections.abc import Iterable, Mapping, Sequence

from markupsafe import Markup

from ..blueprint.schema.values import as_text
from ..formatting import encodable, shorten
from ..markup import VERBATIM, element

_TEXT_CHARACTERS = 2000  # a model can write megabytes
_BLOCK_CHARACTERS = 100_000
_TABLE_ROWS = 200
_TONES = {
    **dict.fromkeys(("pass", "valid", "done"), "good"),
    **dict.fromkeys(("running", "baseline"), "busy"),
    **dict.fromkeys(("fail", "failed", "refused", "scenario_error", "timeout", "mismatch"), "bad"),
    **dict.fromkeys(("stopped", "infrastructure_error", "evaluation_error", "unverified"), "warn"),
}


def caption(value: object, width: int = 80) -> str:
    """Short text for a cell, a button or a dropdown. Half a surrogate pair cannot be sent to a browser."""
    return encodable(shorten(str(value), width))


def css_classes(roles: str) -> tuple[str, ...]:
    """The classes in style.css for roles such as 'message bad'."""
    return tuple(f"adg-{role}" for role in roles.split())


def fragment(*children: object) -> str:
    """Text and HTML, one after another. Text is cut, and `join` escapes it."""
    parts = [child if isinstance(child, Markup) else caption(child, _TEXT_CHARACTERS) for child in children]
    return Markup().join(parts)


def tag(name: str, *children: object, roles: str = "", **attributes: object) -> str:
    if roles:
        attributes["class_"] = " ".join(css_classes(roles))
    return element(name, fragment(*children), **attributes)


def div(roles: str, *children: object) -> str:
    """Nothing, if there is nothing in it."""
    return tag("div", *children, roles=roles) if any(children) else ""


def text_block(value: object) -> str:
    """Long text with its line breaks, such as a prompt or an answer. Of a huge one, the start and the end."""
    text = shorten(str(value), _BLOCK_CHARACTERS, middle=True)
    return element("div", text, class_=f"adg-text {VERBATIM}", tabindex=0)


def folded(name: str, text: str) -> str:
    return tag("details", tag("summary", name), text_block(text)) if text else ""


def message(role: str, heading: str, text: str) -> str:
    """One turn of a conversation."""
    return div(f"turn from-{role}", div("help", heading), text_block(text))


def texts(named: Mapping[str, object]) -> str:
    """Each that is not None, under its name."""
    return sections({name: text_block(as_text(text)) for name, text in named.items() if text is not None})


def sections(contents: Mapping[str, str]) -> str:
    """Each content under its heading, without the empty ones."""
    return fragment(*(tag("section", div("heading", name), part) for name, part in contents.items() if part))


def badge(word: object, tone: str = "") -> str:
    return tag("span", word, roles=f"badge {tone or _TONES.get(str(word), 'plain')}")


def title(text: str, *badges: str) -> str:
    return div("title", tag("b", caption(text, 200)), *badges)


def tiles(figures: Mapping[str, str | int | None]) -> str:
    shown = {name: f"{n:,}" if isinstance(n, int) else n or "–" for name, n in figures.items()}
    return div("tiles", *(div("tile", tag("b", text), " ", name) for name, text in shown.items()))


def bar(share: float) -> str:
    return div("bar", tag("div", style=f"width:{share:.1%}"))


def table(header: Iterable[object], rows: Sequence[Sequence[object]], roles: str = "plain") -> str:
    """Nothing, if there are no rows."""
    head = tag("tr", *(tag("th", caption(name)) for name in header))
    body = [tag("tr", *(tag("td", cell) for cell in row)) for row in rows[:_TABLE_ROWS]]
    rest = div("help", f"… and {len(rows) - len(body):,} more" if len(rows) > len(body) else "")
    return div(f"table {roles}", tag("table", head, *body), rest) if rows else ""

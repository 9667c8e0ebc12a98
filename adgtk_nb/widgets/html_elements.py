"""The HTML that the widgets share. What these functions return nests as HTML; any other value is text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from markupsafe import Markup

from ..blueprint.schema.codes import Finding, place
from ..blueprint.schema.values import as_text
from ..formatting import encodable, shorten
from ..markup import render

_TEXT_CHARACTERS = 2000  # a model can write megabytes
_BLOCK_CHARACTERS = 100_000
_TONES = {
    **dict.fromkeys(("pass", "valid", "done"), "good"),
    **dict.fromkeys(("running", "baseline"), "busy"),
    **dict.fromkeys(("fail", "failed", "refused", "scenario_error", "timeout", "mismatch"), "bad"),
    **dict.fromkeys(("stopped", "infrastructure_error", "evaluation_error", "unverified", "warn"), "warn"),
}


def format_value(value: Any) -> str:
    """A factor's value as the plots and reports write it."""
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:.12g}" if isinstance(value, float) else as_text(value)


def caption(value: object, width: int = 80) -> str:
    """Short text for a cell, a button or a dropdown. Half a surrogate pair cannot be sent to a browser."""
    return encodable(shorten(str(value), width))


def css_classes(roles: str) -> tuple[str, ...]:
    """The classes in style.css for roles such as 'message bad'."""
    return tuple(f"adg-{role}" for role in roles.split())


def fragment(*children: object) -> str:
    """Text and HTML, one after another. Text is cut, and `join` escapes it."""
    return Markup().join(it if isinstance(it, Markup) else caption(it, _TEXT_CHARACTERS) for it in children)


def tag(name: str, *children: object, roles: str = "") -> str:
    classes = Markup(' class="%s"') % " ".join(css_classes(roles)) if roles else ""
    return Markup(f"<{name}{classes}>{fragment(*children)}</{name}>")


def div(roles: str, *children: object) -> str:
    """Nothing, if there is nothing in it."""
    return tag("div", *children, roles=roles) if any(children) else ""


def text_block(value: object) -> str:
    """Long text with its line breaks, such as a prompt or an answer. Of a huge one, the start and the end."""
    text, half = str(value), _BLOCK_CHARACTERS // 2
    if len(text) <= _BLOCK_CHARACTERS:
        return render('<div class="adg-text {{ verbatim }}" tabindex="0">{{ text }}</div>', text=text)
    gap = div("help", f"… {len(text) - _BLOCK_CHARACTERS:,} characters are left out …")
    return fragment(text_block(text[:half]), gap, text_block(text[-half:]))


def folded(name: str, text: str) -> str:
    return tag("details", tag("summary", name), text_block(text)) if text else ""


def badge(word: object, tone: str = "") -> str:
    return tag("span", word, roles=f"badge {tone or _TONES.get(str(word), 'plain')}")


def title(text: str, *badges: str) -> str:
    return div("title", tag("b", caption(text, 200)), *badges)


def tiles(figures: Mapping[str, str]) -> str:
    return div("tiles", *(div("tile", tag("b", figure), " ", name) for name, figure in figures.items()))


def bar(share: float) -> str:
    return render('<div class="adg-bar"><div style="width:{{ width }}"></div></div>', width=f"{share:.1%}")


def table(header: Iterable[str], rows: Sequence[Sequence[object]], roles: str = "plain") -> str:
    """Nothing, if there are no rows."""
    if not rows:
        return ""
    head = tag("tr", *(tag("th", caption(name)) for name in header))
    body = [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]
    return div(f"table {roles}", tag("table", head, *body))


def finding_message(finding: Finding, *, with_code: bool = True) -> str:
    where = f" {place(finding.file, finding.line)}" if finding.file else ""
    head = tag("div", tag("code", finding.code), where) if with_code else ""
    return div("message bad" if finding.severity == "error" else "message warn", head, finding.message)

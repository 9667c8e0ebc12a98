"""The HTML that the widgets share. What these functions return nests as HTML; any other value is text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..formatting import encodable, shorten
from ..markup import render
from ..schema.codes import Finding, place
from ..schema.values import as_text

_BLOCK_CHARACTERS = 100_000
_TONES = {
    **dict.fromkeys(("pass", "valid", "done"), "good"),
    **dict.fromkeys(("running", "baseline"), "busy"),
    **dict.fromkeys(("fail", "failed", "refused", "scenario_error", "timeout", "mismatch"), "bad"),
    **dict.fromkeys(("stopped", "infrastructure_error", "evaluation_error", "unverified", "warn"), "warn"),
}

# A model can write megabytes, so text is cut. HTML is not, since its text already has been.
_FRAGMENT = """{% for child in children %}
{{ child if child is escaped else child | string | truncate(2000, true, "…", 0) }}{% endfor %}"""

_TAG = """<{{ name }}{% if classes %} class="{{ classes }}"{% endif %}>""" + _FRAGMENT + "</{{ name }}>"

_TABLE = """<table><tr>{% for name in header %}<th>{{ name }}</th>{% endfor %}</tr>
{%- for row in rows %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>{% endfor %}</table>"""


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
    """Text and HTML, one after another."""
    return render(_FRAGMENT, children=children)


def tag(name: str, *children: object, roles: str = "") -> str:
    return render(_TAG, name=name, classes=" ".join(css_classes(roles)), children=children)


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
    return div(f"table {roles}", render(_TABLE, header=map(caption, header), rows=rows)) if rows else ""


def finding_message(finding: Finding, *, with_code: bool = True) -> str:
    where = f" {place(finding.file, finding.line)}" if finding.file else ""
    head = tag("div", tag("code", finding.code), where) if with_code else ""
    return div("message bad" if finding.severity == "error" else "message warn", head, finding.message)

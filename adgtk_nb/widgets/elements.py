"""The HTML that the widgets share. An argument is text unless it is said to be HTML."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..markup import VERBATIM, html_text
from ..schema.codes import Finding, place
from ..schema.values import as_text

_LONGEST = 20_000
_TONES = {"pass": "good", "valid": "good", "done": "good", "running": "busy", "baseline": "busy"}
_TONES |= dict.fromkeys(("fail", "failed", "refused", "scenario_error", "timeout", "mismatch"), "bad")
_TONES |= dict.fromkeys(("stopped", "infrastructure_error", "evaluation_error", "unverified", "warn"), "warn")


def spelt(value: Any) -> str:
    """A value as the plots and reports write it."""
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:.12g}" if isinstance(value, float) else as_text(value)


def cut(value: object, most: int = 80) -> str:
    """Text that can be sent to a browser, which half a surrogate pair cannot."""
    whole = str(value)
    return (whole if len(whole) <= most else whole[: most - 1] + "…").encode(errors="replace").decode()


def text(value: object, most: int = 2_000) -> str:
    return html_text(cut(value, most))


def div(role: str, *html: str) -> str:
    """Nothing, if there is nothing in it."""
    classes = " ".join(f"adg-{name}" for name in role.split())
    return f'<div class="{classes}">{"".join(html)}</div>' if any(html) else ""


def block(value: object) -> str:
    whole = str(value)
    rest = f"… and {len(whole) - _LONGEST:,} more characters" if len(whole) > _LONGEST else ""
    return f'<div class="adg-text {VERBATIM}">{text(whole[:_LONGEST], _LONGEST)}</div>' + div("help", rest)


def badge(word: object) -> str:
    return f'<span class="adg-badge adg-{_TONES.get(str(word), "plain")}">{text(word)}</span>'


def title(words: str, *html: str) -> str:
    return div("title", f"<b>{text(words, 200)}</b>", *html)


def tiles(figures: Mapping[str, str]) -> str:
    return div("tiles", *(div("tile", f"<b>{text(it)}</b> {text(name)}") for name, it in figures.items()))


def bar(share: float) -> str:
    return f'<div class="adg-bar"><div style="width:{share:.1%}"></div></div>'


def table(header: Sequence[str], rows: Iterable[Sequence[str]], role: str = "plain") -> str:
    """The cells are HTML."""
    head = "".join(f"<th>{text(name, 80)}</th>" for name in header)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return div(f"table {role}", f"<table><tr>{head}</tr>{body}</table>") if body else ""


def finding(it: Finding, *, coded: bool = True) -> str:
    where = f" {text(place(it.file, it.line))}" if it.file else ""
    code = f"<div><code>{text(it.code)}</code>{where}</div>" if coded else ""
    return div("message " + ("bad" if it.severity == "error" else "warn"), code, text(it.message))

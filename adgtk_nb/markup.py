"""Users' and models' text as HTML or Markdown that shows it as typed."""

import html
import re
from collections.abc import Iterable

# Jupyter's typesetter leaves these classes alone.
VERBATIM = "tex2jax_ignore mathjax_ignore"


def html_text(value: object) -> str:
    return html.escape(str(value))


def html_block(text: str) -> str:
    return (
        f'<pre class="{VERBATIM}" style="white-space:pre-wrap;overflow-wrap:anywhere">{html_text(text)}</pre>'
    )


def html_table(header: Iterable[object], rows: Iterable[Iterable[str]]) -> str:
    """The header is text; the cells are HTML already."""
    style = 'style="text-align:left;padding:2px 10px;overflow-wrap:anywhere"'
    head = "".join(f"<th {style}>{html_text(name)}</th>" for name in header)
    body = "".join("<tr>" + "".join(f"<td {style}>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    inside = f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody>"
    return f'<table class="{VERBATIM}" style="margin-left:0">{inside}</table>'


def markdown_text(value: object) -> str:
    """One line that Markdown shows as typed, in a paragraph or a table's cell."""
    line = " ".join(str(value).split())
    # Entities, not backslashes: renderers differ on which characters a backslash escapes.
    return re.sub(r"[\\`*\[\]<>&|$~#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]", lambda m: f"&#{ord(m[0])};", line)


def markdown_block(text: str, language: str = "text") -> str:
    """A fenced block that no backticks in `text` can close."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"

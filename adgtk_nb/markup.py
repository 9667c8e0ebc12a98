"""Users' and models' text as HTML or Markdown that shows it as typed."""

import functools
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .formatting import encodable

# Jupyter's typesetter leaves these classes alone.
VERBATIM = "tex2jax_ignore mathjax_ignore"

_INLINE_MARKUP = r"[\\`*\[\]<>&|$~#!]|(?<![^\W_])_|_(?![^\W_])"
_BLOCK_MARKUP = r"^[-+=](?!\d)|^\d(?=\d*[.)](?: |$))"  # the start of a list or a rule, and not a sign

_MACROS = """\
{% macro table(header, rows) %}
{% set style = "text-align:left;padding:2px 10px;overflow-wrap:anywhere" %}
<table class="{{ verbatim }}" style="margin-left:0"><thead><tr>
{%- for name in header %}<th style="{{ style }}">{{ name }}</th>{% endfor -%}
</tr></thead><tbody>
{%- for row in rows %}
<tr>{% for cell in row %}<td style="{{ style }}">{{ cell }}</td>{% endfor %}</tr>
{%- endfor -%}
</tbody></table>
{%- endmacro %}
{% macro pre(text) %}
<pre class="{{ verbatim }}" style="white-space:pre-wrap;overflow-wrap:anywhere">{{ text }}</pre>
{%- endmacro %}
"""


def render(source: str, /, **values: Any) -> str:
    """HTML from the source of a jinja2 template, in which every value is escaped.

    A template can call `table(header, rows)` and `pre(text)`. Any other element that holds users'
    text needs `class="{{ verbatim }}"`, or Jupyter typesets what lies between two dollar signs.

    The result is a `markupsafe.Markup`: as a value or a cell of another template it is not escaped
    again, and a plain string that is added to it is escaped.
    """
    from markupsafe import Markup

    return Markup(encodable(_compile(source).render(values, verbatim=VERBATIM)))


@functools.cache
def _compile(source: str) -> Any:
    import jinja2  # here, because every run's process imports this module for Markdown alone

    rules: dict[str, Any] = {"autoescape": True, "trim_blocks": True, "lstrip_blocks": True}
    return jinja2.Template(_MACROS + source, undefined=jinja2.StrictUndefined, **rules)


def link(label: str, path: Path) -> str:
    """As HTML. It is relative to the notebook, since those are the links that JupyterLab opens by itself."""
    from IPython import get_ipython

    folder = getattr(get_ipython(), "starting_dir", None) or Path.cwd()
    address = quote(os.fsencode(Path(os.path.relpath(path, Path(folder).resolve())).as_posix()))
    # JupyterLab would only bring forward its open, old copy of a page. It leaves a download to the browser.
    new_tab = """ target="_blank" download onclick="this.removeAttribute('download')\""""
    attributes = 'class="{{ verbatim }}" href="{{ address }}" title="{{ path }}"'
    template = "<a " + attributes + (new_tab if path.suffix == ".html" else "") + ">{{ label }}</a>"
    return render(template, address=address, path=str(path), label=label)


def markdown_text(value: object) -> str:
    """One line that Markdown shows as typed, in a paragraph or a table's cell."""
    line = " ".join(str(value).split())
    # Entities, not backslashes: renderers differ on which characters a backslash escapes.
    return re.sub(f"{_INLINE_MARKUP}|{_BLOCK_MARKUP}", lambda m: f"&#{ord(m[0])};", line)


def markdown_block(text: str, language: str = "text") -> str:
    """A fenced block that no backticks in `text` can close."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"

"""Users' and models' text as HTML or Markdown that shows it as typed."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup, escape

from .formatting import encodable

# Jupyter's typesetter leaves these classes alone.
VERBATIM = "tex2jax_ignore mathjax_ignore"

_INLINE_MARKUP = r"[\\`*\[\]<>&|$~#!]|(?<![^\W_])_|_(?![^\W_])"
_BLOCK_MARKUP = r"^[-+=](?!\d)|^\d(?=\d*[.)](?: |$))"  # the start of a list or a rule, and not a sign


def element(name: str, *children: object, **attributes: object) -> Markup:
    """An HTML element. A child that is `Markup` nests, and any other is text. `class_` is its `class`."""
    pairs = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Markup(encodable(f"<{name}{pairs}>{''.join(map(escape, children))}</{name}>"))


def preformatted(text: str) -> Markup:
    return element("pre", text, class_=VERBATIM, style="white-space:pre-wrap;overflow-wrap:anywhere")


def link(label: str, path: Path) -> str:
    """As HTML. It is relative to the notebook, since those are the links that JupyterLab opens by itself."""
    from IPython import get_ipython

    folder = getattr(get_ipython(), "starting_dir", None) or Path.cwd()
    address = quote(os.fsencode(Path(os.path.relpath(path, Path(folder).resolve())).as_posix()))
    # JupyterLab would only bring forward its open, old copy of a page. It leaves a download to the browser.
    new_tab = {"target": "_blank", "download": "", "onclick": "this.removeAttribute('download')"}
    opening = new_tab if path.suffix == ".html" else {}
    return element("a", label, class_=VERBATIM, href=address, title=path, **opening)


def markdown_text(value: object) -> str:
    """One line that Markdown shows as typed, in a paragraph or a table's cell."""
    line = " ".join(str(value).split())
    # Entities, not backslashes: renderers differ on which characters a backslash escapes.
    return re.sub(f"{_INLINE_MARKUP}|{_BLOCK_MARKUP}", lambda m: f"&#{ord(m[0])};", line)


def markdown_block(text: str, language: str = "text") -> str:
    """A fenced block that no backticks in `text` can close."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"

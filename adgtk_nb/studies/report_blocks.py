"""The pieces of a report. Each has an HTML and a Markdown form, and its text stays text in both."""

import io
import os
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from ..formatting import encodable
from ..markup import markdown_block, markdown_text, render

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OPEN_ROWS = 12  # a longer table is folded away
_DPI = 200
_NUMBERS = re.compile(r"(< )?[+−0-9.,%() to]+")  # need no escapes in a cell, and read better without
_TABLE = """\
{% macro row(tag, cells) %}<tr>{% for cell in cells %}{% set side = sides[loop.index0] -%}
<{{ tag }} class="{{ side }}" style="text-align:{{ side }}" data-title="{{ header[loop.index0] }}">
{{- cell }}</{{ tag }}>{% endfor %}</tr>
{%- endmacro -%}
<div class="scroll"><table><thead>{{ row("th", header) }}</thead><tbody>
{%- for cells in rows %}{{ row("td", cells) }}{% endfor %}</tbody></table></div>"""


@dataclass(frozen=True)
class Block:
    html: str
    markdown: str


@dataclass(frozen=True)
class Picture:
    png: bytes
    caption: str
    width: int


def heading(text: str, level: int = 2) -> Block:
    html = render("<h{{ level }}>{{ text }}</h{{ level }}>", level=level, text=text)
    return Block(html, f"{'#' * level} {markdown_text(text)}")


def paragraph(text: str, css_class: str = "text") -> Block:
    return Block(render('<p class="{{ css }}">{{ text }}</p>', css=css_class, text=text), markdown_text(text))


def statement(sentences: Iterable[str], css_class: str = "finding") -> Block:
    """The first sentence in bold, and the others as a list."""
    first, *others = sentences
    template = (
        '<div class="{{ css }}"><p><strong>{{ first }}</strong></p>'
        "{% if others %}<ul>{% for it in others %}<li>{{ it }}</li>{% endfor %}</ul>{% endif %}</div>"
    )
    items = "".join(f"\n- {markdown_text(sentence)}" for sentence in others)
    html = render(template, css=css_class, first=first, others=others)
    return Block(html, f"**{markdown_text(first)}**\n{items}".rstrip())


def note_list(notes: Sequence[str]) -> Block:
    template = '<ul class="cautions">{% for note in notes %}<li>{{ note }}</li>{% endfor %}</ul>'
    return Block(render(template, notes=notes), "\n".join(f"- Note: {markdown_text(it)}" for it in notes))


def link(label: str, path: Path) -> Block:
    """Relative to the notebook, since those are the links that JupyterLab opens by itself."""
    from IPython import get_ipython

    folder = getattr(get_ipython(), "starting_dir", None) or Path.cwd()
    address = quote(os.fsencode(Path(os.path.relpath(path, Path(folder).resolve())).as_posix()))
    # JupyterLab would only bring forward its open, old copy of a page. It leaves a download to the browser.
    new_tab = """ target="_blank" download onclick="this.removeAttribute('download')\""""
    attributes = 'class="{{ verbatim }}" href="{{ address }}" title="{{ path }}"'
    template = "<a " + attributes + (new_tab if path.suffix == ".html" else "") + ">{{ label }}</a>"
    html = render(template, address=address, path=str(path), label=label)
    return Block(html, f"[{markdown_text(label)}]({address})")


def source_code(text: str, language: str) -> Block:
    return Block(render("<pre>{{ text }}</pre>", text=text), markdown_block(text, language))


def table(
    header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1, title: str = ""
) -> Block:
    """The columns after the first `text_columns` hold numbers. A long table is folded under its `title`."""
    if title and len(rows) > OPEN_ROWS:
        return details(title, [table(header, rows, text_columns)])
    sides = ["left" if place < text_columns else "right" for place in range(len(header))]
    lines = [[it if _NUMBERS.fullmatch(it) else markdown_text(it) for it in row] for row in [header, *rows]]
    lines.insert(1, ["---" if side == "left" else "---:" for side in sides])
    markdown = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return Block(render(_TABLE, header=header, rows=rows, sides=sides), markdown)


def details(title: str, blocks: Iterable[Block], summary: str = "") -> Block:
    """What the page shows on a click, and Markdown shows at once."""
    inner = _concatenate(blocks)
    template = (
        "<details><summary>{% if summary %}<strong>{{ title }}.</strong> {{ summary }}"
        "{% else %}{{ title }}{% endif %}</summary>{{ inner | safe }}</details>"
    )
    return Block(
        render(template, title=title, summary=summary, inner=inner.html),
        f"**{markdown_text(title)}.** {markdown_text(summary)}".rstrip() + f"\n\n{inner.markdown}",
    )


def picture(figure: "Figure", caption: str) -> Picture:
    png = io.BytesIO()
    with warnings.catch_warnings():
        # A letter that the font lacks shows as a box, and the tables have the text.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(png, format="png", dpi=_DPI, facecolor="white", bbox_inches="tight")
    return Picture(png.getvalue(), caption, round(figure.get_figwidth() * 100))


def _concatenate(parts: Iterable[Block | Picture]) -> Block:
    blocks = [part for part in parts if isinstance(part, Block)]
    return Block("".join(it.html for it in blocks), "\n\n".join(it.markdown for it in blocks))


class Section:
    """A part of a report, which shows itself in a notebook."""

    def __init__(self, parts: Iterable[Block | Picture]) -> None:
        self._parts = list(parts)

    def __repr__(self) -> str:
        return encodable(_concatenate(self._parts).markdown)

    def _repr_markdown_(self) -> str:
        return repr(self)

    def _repr_html_(self) -> str:
        template = '<div class="{{ verbatim }}">{{ html | safe }}</div>'
        return str(render(template, html=_concatenate(self._parts).html))

    def _ipython_display_(self) -> None:
        """Pictures are outputs of their own: they then show in an untrusted notebook, and export as files."""
        from IPython.display import Image, display

        for is_text, group in groupby(self._parts, lambda part: isinstance(part, Block)):
            parts = list(group)
            if is_text:
                text = Section(parts)
                display({"text/html": text._repr_html_(), "text/markdown": repr(text)}, raw=True)
            for part in parts:
                if isinstance(part, Picture):
                    display(Image(part.png, format="png", width=part.width, alt=part.caption))

"""The pieces of a report. Each writes itself as HTML and as Markdown, and its text stays text."""

import io
import os
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from ..formatting import encodable
from ..markup import VERBATIM, markdown_block, markdown_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DPI = 160
_FIGURE = re.compile(r"(< )?[+−0-9.,%() to]+")  # needs no escapes in a cell, and reads better without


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
    return Block(f"<h{level}>{escape(text)}</h{level}>", f"{'#' * level} {markdown_text(text)}")


def paragraph(text: str, role: str = "plain") -> Block:
    return Block(f'<p class="{role}">{escape(text)}</p>', markdown_text(text))


def statement(sentences: Sequence[str], role: str = "finding") -> Block:
    """Sentences of which the first matters most."""
    first, rest = sentences[0], " ".join(sentences[1:])
    more = f"<p>{escape(rest)}</p>" if rest else ""
    return Block(
        f'<div class="{role}"><p><strong>{escape(first)}</strong></p>{more}</div>',
        f"**{markdown_text(first)}** {markdown_text(rest)}".rstrip(),
    )


def cautions(lines: Sequence[str]) -> Block:
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return Block(
        f'<ul class="cautions">{items}</ul>', "\n".join(f"- Note: {markdown_text(line)}" for line in lines)
    )


def link(label: str, path: Path) -> Block:
    """Relative to the notebook, since those are the links that JupyterLab opens by itself."""
    from IPython import get_ipython

    folder = getattr(get_ipython(), "starting_dir", None) or Path.cwd()
    address = quote(os.fsencode(Path(os.path.relpath(path, Path(folder).resolve())).as_posix()))
    anchor = f'<a class="{VERBATIM}" href="{address}" title="{escape(str(path))}">{escape(label)}</a>'
    return Block(encodable(anchor), f"[{markdown_text(label)}]({address})")


def code(text: str, language: str) -> Block:
    return Block(f"<pre>{escape(text)}</pre>", markdown_block(text, language))


def table(rows: Sequence[dict[str, str]], texts: int = 1) -> Block:
    """The first `texts` columns hold text, and the others figures."""
    names = list(rows[0])
    lines = [names, *([row[name] for name in names] for row in rows)]
    sides = ["left" if place < texts else "right" for place in range(len(names))]

    def html(cells: list[str], tag: str) -> str:
        pairs = zip(cells, sides, strict=True)
        inner = (
            f'<{tag} class="{side}" style="text-align:{side}">{escape(cell)}</{tag}>' for cell, side in pairs
        )
        return f"<tr>{''.join(inner)}</tr>"

    body = "".join(html(line, "td") for line in lines[1:])
    cells = [[cell if _FIGURE.fullmatch(cell) else markdown_text(cell) for cell in line] for line in lines]
    cells.insert(1, ["---" if side == "left" else "---:" for side in sides])
    return Block(
        f'<div class="scroll"><table><thead>{html(names, "th")}</thead><tbody>{body}</tbody></table></div>',
        "\n".join(f"| {' | '.join(line)} |" for line in cells),
    )


def folded(title: str, blocks: Iterable[Block], summary: str = "") -> Block:
    """Detail that the page shows on a click, and Markdown shows at once."""
    inner = _joined(blocks)
    label = f"<strong>{escape(title)}.</strong> {escape(summary)}" if summary else escape(title)
    return Block(
        f"<details><summary>{label}</summary>{inner.html}</details>",
        f"**{markdown_text(title)}.** {markdown_text(summary)}".rstrip() + f"\n\n{inner.markdown}",
    )


def picture(figure: "Figure", caption: str) -> Picture:
    png = io.BytesIO()
    with warnings.catch_warnings():
        # A letter that the font lacks shows as a box, and the tables have the text.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(png, format="png", dpi=_DPI, facecolor="white", bbox_inches="tight")
    return Picture(png.getvalue(), caption, round(figure.get_figwidth() * 96))


def _joined(blocks: Iterable[Block]) -> Block:
    parts = list(blocks)
    return Block("".join(part.html for part in parts), "\n\n".join(part.markdown for part in parts))


class Section:
    """A part of a report, which shows itself in a notebook."""

    def __init__(self, parts: Iterable[Block | Picture]) -> None:
        self._parts = list(parts)

    def __repr__(self) -> str:
        return encodable(_joined(part for part in self._parts if isinstance(part, Block)).markdown)

    def _repr_markdown_(self) -> str:
        return repr(self)

    def _repr_html_(self) -> str:
        html = _joined(part for part in self._parts if isinstance(part, Block)).html
        return encodable(f'<div class="{VERBATIM}">{html}</div>')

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

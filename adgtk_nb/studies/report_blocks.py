"""Templates as sentences or as sections. A section is Markdown, from which its HTML is made."""

import functools
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import jinja2
from IPython.display import Image, display
from markdown_it import MarkdownIt
from markupsafe import Markup

from ..formatting import count, duration, encodable, join
from ..markup import VERBATIM, markdown_block, markdown_text
from .display_names import date_range, metric_name

OPEN_ROWS = 12  # a longer table is folded away
_DPI = 200
_WIDTH = 4.4  # inches: a phone shrinks such a picture so little that its labels stay legible
_PICTURE = "\f"  # marks a picture's place; escaped text never holds it


class Section:
    """A part of a report, which shows itself in a notebook."""

    def __init__(self, markdown: str, pictures: Sequence[Image] = ()) -> None:
        self._texts, self._pictures = encodable(markdown).split(_PICTURE), pictures

    def __repr__(self) -> str:
        return "".join(self._texts).strip()

    def _repr_markdown_(self) -> str:
        return repr(self)

    def _repr_html_(self) -> str:
        parser = MarkdownIt().enable("table")
        tokens, titles, column = parser.parse(repr(self)), list[str](), 0
        for token, following in pairwise(tokens):  # a phone shows a title in each cell
            if token.type == "table_open":
                titles, column = [], 0
            elif token.type == "th_open":
                titles.append("".join(child.content for child in following.children or ()))
            elif token.type == "td_open":
                token.attrSet("data-title", titles[column % len(titles)])
                column += 1
        return f'<div class="report {VERBATIM}">{parser.renderer.render(tokens, parser.options, {})}</div>'

    def _ipython_display_(self) -> None:
        """Pictures are outputs of their own: they then show in an untrusted notebook, and export as files."""
        for text, picture in zip(self._texts, [*self._pictures, None], strict=True):
            if text.strip():
                display({"text/html": Section(text)._repr_html_(), "text/markdown": text}, raw=True)
            if picture:
                display(picture)


def sentences(template: str, **values: Any) -> list[str]:
    """A template of plain text, in which an empty line ends each sentence."""
    text = _templates(as_markdown=False).get_template(template).render(values)
    return [" ".join(part.split()) for part in text.split("\n\n") if part.strip()]


def section(template: str, **values: Any) -> Section:
    """A template of Markdown, in which every value stays text. It can call `picture`, `table` and `code`."""
    pictures = []

    def picture(caption: str, plot: Callable[..., Any], *arguments: Any, **options: Any) -> Markup:
        from .plots import own_figure  # only now, since matplotlib is slow to load

        figure, png = own_figure(_WIDTH), io.BytesIO()
        with warnings.catch_warnings(action="ignore"):  # such as a letter that the font lacks
            plot(*arguments, **options, ax=figure.subplots())
            figure.savefig(png, format="png", dpi=_DPI, facecolor="white", bbox_inches="tight")
        pictures.append(Image(png.getvalue(), format="png", width=round(_WIDTH * 100), alt=caption))
        return Markup(_PICTURE)

    markdown = _templates(as_markdown=True).get_template(template).render(values, picture=picture)
    return Section(markdown, pictures)


def _escaped(value: Any) -> Markup:
    return value if isinstance(value, Markup) else Markup(markdown_text(value))


def _table(rows: Sequence[Mapping[Any, Any]], text_columns: int = 1, title: str = "") -> Markup:
    """Columns after the first `text_columns` hold numbers. Empty ones go, and a long table is folded."""
    if not rows:
        return Markup()
    sides = {name: "---" if place < text_columns else "---:" for place, name in enumerate(rows[0])}
    header = [name for name in sides if any(row[name] != "" for row in rows)]
    lines = [
        list(map(_escaped, line)) for line in [header, *([row[name] for name in header] for row in rows)]
    ]
    lines.insert(1, [Markup(sides[name]) for name in header])
    text = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    if title and len(rows) > OPEN_ROWS:
        text = f"<details><summary>{markdown_text(title)}</summary>\n\n{text}\n\n</details>"
    return Markup(f"\n{text}\n")


@functools.cache
def _templates(as_markdown: bool) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        autoescape=as_markdown,
        finalize=_escaped if as_markdown else None,
    )
    environment.globals |= {"table": _table, "code": lambda *text: Markup(markdown_block(*text))}
    environment.filters |= {"counted": count, "listed": join, "duration": duration}
    environment.filters |= {"date_range": date_range, "metric_name": metric_name}
    return environment

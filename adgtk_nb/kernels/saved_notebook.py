"""The executed copy of a notebook: cleaned, given its parameters, marked where it failed, and saved."""

import functools
import html
import json
import math
import time
from collections.abc import Mapping
from typing import Any

import nbformat
import papermill
from nbformat import NotebookNode
from papermill.engines import NotebookExecutionManager
from papermill.exceptions import PapermillException
from papermill.execute import ERROR_ANCHOR_MSG, ERROR_MARKER_TAG, ERROR_STYLE
from papermill.parameterize import parameterize_notebook
from papermill.translators import Translator, papermill_translators

from ..atomic_files import write_text
from ..errors import AdgtkError
from ..redaction import redact
from .kernelspecs import KernelChoice
from .notebook_job import NotebookJob
from .output_limits import for_storing

AUTOSAVE_SECONDS = 1.0


class ExactPython(Translator):
    """papermill's own translator turns integer keys, tuples and unknown classes into text."""

    @classmethod
    def translate(cls, val: Any) -> str:
        kind = type(val)
        if kind is float and not math.isfinite(val):
            return f"float('{val}')"
        if kind is dict:
            return "{" + ", ".join(f"{cls.translate(k)}: {cls.translate(v)}" for k, v in val.items()) + "}"
        if kind in (list, tuple, set) and val:
            items = ", ".join(map(cls.translate, val))
            return f"[{items}]" if kind is list else f"({items},)" if kind is tuple else f"{{{items}}}"
        return repr(val)

    @classmethod
    def comment(cls, cmt_str: str) -> str:
        return f"# {cmt_str}"


papermill_translators.register("adgtk-nb", ExactPython)


@functools.lru_cache(16)
def _without_outputs(source: str) -> tuple[NotebookNode, dict[str, int]]:
    """The notebook without traces of earlier executions, and each cell's number in the user's file."""
    nb = nbformat.convert(nbformat.reader.reads(source.removeprefix("\ufeff")), 4)
    nb.nbformat_minor = nbformat.v4.nbformat_minor
    nb.metadata.pop("widgets", None)
    numbers: dict[str, int] = {}
    for number, cell in enumerate(nb.cells, 1):
        if "id" not in cell or cell.id in numbers:
            cell.id = f"adgtk-{number}"
        numbers[cell.id] = number
        cell.setdefault("metadata", NotebookNode()).setdefault("tags", [])
        cell.metadata.pop("execution", None)
        if cell.cell_type == "code":
            cell.outputs = []
    nb.cells = [
        cell for cell in nb.cells if not {ERROR_MARKER_TAG, "injected-parameters"} & {*cell.metadata.tags}
    ]
    return nb, numbers


class SavedNotebook(NotebookExecutionManager):
    """papermill's record of an execution, saved atomically, redacted, and by the clock, not by the cell."""

    def __init__(self, job: NotebookJob, choice: KernelChoice) -> None:
        template, self._numbers = _without_outputs(job.source)
        nb = nbformat.from_dict(template)
        nb.metadata.papermill = {"version": papermill.__version__}
        if job.parameters:
            name = "adgtk-nb" if choice.language == "python" else choice.name
            language = choice.spec.language if choice.spec else choice.language
            try:
                nb = parameterize_notebook(nb, dict(job.parameters), kernel_name=name, language=language)
            except PapermillException as error:  # it has no translator for the language
                raise AdgtkError(str(error)) from None
        nb.metadata.papermill["parameters"] = _strict_json(job.parameters)
        if job.heading:
            nb.cells.insert(0, nbformat.v4.new_markdown_cell(job.heading, metadata={"tags": []}))
        super().__init__(nb, progress_bar=False)
        self._job = job
        self._due = 0.0
        self._changed = False

    def name_of(self, cell: NotebookNode) -> str:
        number = self._numbers.get(cell.id)
        return f"cell {number}" if number else "the cell of injected parameters"

    def save(self, **_: Any) -> None:
        self._changed = True
        self.save_if_due()

    autosave_cell = save

    def save_if_due(self) -> None:
        began = time.monotonic()
        if self._changed and began >= self._due:
            self.write()
            self._due = began + max(AUTOSAVE_SECONDS, 20 * (time.monotonic() - began))

    def write(self) -> None:
        self._changed = False
        if self._job.output:
            text = json.dumps(for_storing(self.nb, self._job.secrets), ensure_ascii=False, indent=1)
            write_text(self._job.output, text + "\n")

    def mark_failure(self, message: str, index: int | None) -> None:
        """Put the failure on top, linked to its cell, in cells that papermill knows as its markers."""
        text = html.escape(redact(message, self._job.secrets).partition("\n")[0])
        link = "" if index is None else ' <a href="#papermill-error-cell">Go to the cell.</a>'
        # In a block of HTML, the message's own Markdown is not read.
        markers = [(0, f'<div class="tex2jax_ignore"><span {ERROR_STYLE}>{text}{link}</span></div>')]
        for position, source in markers if index is None else [(index, ERROR_ANCHOR_MSG), *markers]:
            cell = nbformat.v4.new_markdown_cell(source, metadata={"tags": [ERROR_MARKER_TAG]})
            self.nb.cells.insert(position, cell)


def _strict_json(parameters: Mapping[str, Any]) -> Any:
    return json.loads(json.dumps(dict(parameters), default=repr, skipkeys=True), parse_constant=str)

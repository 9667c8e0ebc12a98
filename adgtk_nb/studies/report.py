"""Executing a study's notebook, and writing it out as one HTML page and as Markdown."""

import os
from pathlib import Path
from typing import Any

from ..kernels import quick_jsonschema  # noqa: F401  # before nbformat, which it speeds up

# isort: split
import nbformat
import pandas as pd
from nbconvert import HTMLExporter, MarkdownExporter
from nbformat.v4 import new_code_cell, new_notebook
from papermill.execute import ERROR_MARKER_TAG
from traitlets.config import Config

from ..atomic_files import write_text
from ..blueprint.files.project_files import MB, read_bytes
from ..blueprint.schema.codes import FileError
from ..blueprint.schema.digests import digest
from ..blueprint.schema.study_spec import StudySpec
from ..errors import AdgtkError
from ..kernels import Kernels, NotebookJob
from .export import export

_CELLS = [
    'project = "."\nspec = {"name": "my-study", "experiments": ["my-blueprint"]}  # or a study\'s name',
    "from adgtk_nb import Project\n\nstudy = Project(project).study(spec)\nstudy",
    "study.comparison()",
    "study.agreement()",
    "study.exclusions()",
    "study.disagreements()",
    "study.configurations()",
    "# Go on from here with summarize, compare, effects and plots, all from adgtk_nb.\n"
    "# The next report executes this notebook as you leave it.\nruns = study.runs",
]
_OWN_TEMPLATE = "notebooks/report_template.ipynb"
_PICTURES = "study_report_files"
# Neither file can load a script, so outputs that need one are replaced by their static forms.
_STATIC_OUTPUTS = ["text/html", "image/svg+xml", "image/png", "image/jpeg", "text/markdown", "text/plain"]


def write_report(root: Path, spec: StudySpec, runs: pd.DataFrame, table: pd.DataFrame | None) -> Path:
    """Write `study-results/NAME/`, and return the page's path. A `table` is saved for the notebook."""
    folder = root / "study-results" / spec.name
    notebook = folder / "study_report.ipynb"
    source = nbformat.writes(_to_execute(notebook, _template(root, spec)))
    try:
        if table is not None and spec.table:
            export(table.reset_index(drop=not any(table.index.names)), "parquet", root / spec.table)
        folder.mkdir(parents=True, exist_ok=True)
        parameters = {
            # Relative, so that the notebook still runs when the project has moved.
            "project": Path(os.path.relpath(root.resolve(), folder.resolve())).as_posix(),
            "spec": spec.model_dump(mode="json", exclude_defaults=True),
        }
        job = NotebookJob(source, output=notebook, workspace=folder, import_root=root, parameters=parameters)
        with Kernels() as kernels:
            result = kernels.execute(job)
        if result.kind != "finished":
            cause = ": ".join(filter(None, [result.error_type, result.message]))
            where = f"; see {notebook}" if result.kind == "error" else ""
            raise AdgtkError(f"the report of {spec.name!r} was not made: {cause}{where}")
        executed = nbformat.read(notebook, as_version=4)
        for cell in executed.cells:
            if "outputs" in cell:  # warnings are for whoever opens the notebook
                cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        export(runs, "csv", folder / "study_results.csv")
        _write_markdown(executed, folder)
        write_text(folder / "study_report.html", _page(executed, spec.name, folder))
    except OSError as error:
        raise AdgtkError(f"{folder} cannot be written: {error.strerror or error}") from None
    return folder / "study_report.html"


def _to_execute(path: Path, template: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """The last report's notebook if it has been edited, else the template, marked so that an edit shows."""
    template.metadata["template_digest"] = _digest(template)
    if not path.is_file():
        return template
    last = _read(path)
    is_unedited = _digest(last) in (last.metadata.get("template_digest"), _digest(template))
    return template if is_unedited else last


def _digest(notebook: nbformat.NotebookNode) -> str:
    """Of the cells that a user wrote, and not of those that an execution adds."""
    added = {"injected-parameters", ERROR_MARKER_TAG}
    cells = [cell for cell in notebook.cells if added.isdisjoint(cell.metadata.get("tags", ()))]
    return digest([cell.source for cell in cells if cell.source])


def _read(path: Path) -> nbformat.NotebookNode:
    try:
        return nbformat.reads(read_bytes(path, 100 * MB).decode("utf-8-sig"), as_version=4)
    except FileError as error:
        raise AdgtkError(f"{path}: {error}; give a path from the project's root") from None
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise AdgtkError(f"{path} is not a notebook; save it from Jupyter, or delete it") from None


def _template(root: Path, spec: StudySpec) -> nbformat.NotebookNode:
    path = root / (spec.template or _OWN_TEMPLATE)
    if spec.template or path.exists():
        return _read(path)
    cells = [new_code_cell(source) for source in _CELLS]
    cells[0].metadata["tags"] = ["parameters"]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return new_notebook(cells=cells, metadata={"kernelspec": kernel, "language_info": {"name": "python"}})


def _options(priority: list[str]) -> dict[str, Any]:
    hidden = dict.fromkeys(["exclude_input", "exclude_input_prompt", "exclude_output_prompt"], True)
    return {"config": Config({"NbConvertBase": {"display_data_priority": priority}}), **hidden}


def _page(notebook: nbformat.NotebookNode, title: str, folder: Path) -> str:
    exporter = HTMLExporter(
        template_name="basic",
        template_file=str(Path(__file__).with_name("templates") / "page.html.j2"),
        embed_images=True,
        exclude_anchor_links=True,
        **_options(_STATIC_OUTPUTS),
    )
    return exporter.from_notebook_node(notebook, {"title": title, "metadata": {"path": str(folder)}})[0]


def _write_markdown(notebook: nbformat.NotebookNode, folder: Path) -> None:
    exporter = MarkdownExporter(**_options(["text/markdown", *_STATIC_OUTPUTS]))
    text, resources = exporter.from_notebook_node(notebook, {"output_files_dir": _PICTURES})
    for stale in (folder / _PICTURES).glob("output_*"):
        stale.unlink()
    for name, data in resources["outputs"].items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    write_text(folder / "study_report.md", text.strip() + "\n")

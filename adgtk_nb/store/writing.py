"""Writing a run's folder. The manifest comes last; every other file is derived from it."""

import json
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..markup import markdown_block, markdown_text
from ..schema.values import as_text
from ..schema.yaml_files import dump_yaml
from .atomic import write_json, write_text
from .journal import JOURNAL
from .reading import CONFIG, MANIFEST, NOTEBOOK, STARTED, Manifest, run_folders

CHANGES = "changes"  # the files that the agent added or changed, whole
DIFF = "workspace.diff"
WORKSPACE = "workspace"


@dataclass(frozen=True)
class ResultFolders:
    """Where a scenario may keep files of its own. Each is made when first asked for."""

    root_dir: Path
    experiment_name: str

    def _made(self, name: str) -> Path:
        (self.root_dir / name).mkdir(exist_ok=True)
        return self.root_dir / name

    metrics = property(lambda self: self._made("metrics"))
    datasets = property(lambda self: self._made("datasets"))
    images = property(lambda self: self._made("images"))
    other = property(lambda self: self._made("other"))
    conclusion = property(lambda self: self._made("conclusion"))


def highest_run(root: Path, experiment: str) -> int:
    return max((number for number, _ in run_folders(root, [experiment]).get(experiment, [])), default=0)


def begin_run(root: Path, started: Manifest, config: dict[str, Any]) -> Path:
    """Make a run's folder, with what is known before it runs."""
    folder = root / "results" / f"{started['run_id']}.{started['experiment_name']}"
    (folder / "conclusion").mkdir(parents=True)
    write_text(folder / STARTED, json.dumps(started))
    write_text(folder / CONFIG, dump_yaml(config))
    return folder


def unfinished_runs(root: Path, experiment: str) -> Iterator[Path]:
    """The folders that a killed execution left. Call it only under the experiment's lock."""
    for _, name in run_folders(root, [experiment]).get(experiment, []):
        folder = Path(name)
        recorded = (folder / "conclusion" / MANIFEST).exists()
        if not (folder / STARTED).exists():
            if not recorded and all(path.is_dir() or path.suffix == ".tmp" for path in folder.rglob("*")):
                shutil.rmtree(folder)
        elif recorded:
            _tidy(folder)
        elif not (folder / STARTED).stat().st_size:  # a power cut; readers name the folder and skip it
            (folder / STARTED).unlink()
        else:
            for draft in [*folder.glob(".*.tmp"), *folder.glob("*/.*.tmp")]:
                draft.unlink()
            yield folder


def read_started(folder: Path) -> Manifest:
    return json.loads((folder / STARTED).read_bytes())


def write_series(folder: Path, label: str, values: list[float | None]) -> Path:
    name = re.sub(r'[\x00-\x1f/\\:*?"<>|%]|^\.', lambda match: f"%{ord(match[0]):02X}", label)
    path = folder / "metrics" / f"{name}.csv"
    write_text(path, ",".join("nan" if value is None else repr(value) for value in values) + "\n")
    return path


def write_run(folder: Path, manifest: Manifest) -> None:
    (folder / "metrics").mkdir(exist_ok=True)
    if not (folder / CONFIG).exists():
        write_text(folder / CONFIG, dump_yaml(manifest["config_snapshot"]))
    if not (folder / NOTEBOOK).exists():
        note = f"This run ended before its notebook began: {markdown_text(manifest['verdict_note'])}"
        cell = {"cell_type": "markdown", "id": "note", "metadata": {}, "source": note}
        write_json(folder / NOTEBOOK, {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5})
    result = {key: manifest[key] for key in ("summary", "tags", "verdict", "verdict_note")}
    write_text(
        folder / "conclusion/results.yaml", dump_yaml({"metrics": manifest["result_metrics"], **result})
    )
    write_text(folder / "conclusion/report.md", "\n\n".join(_report(manifest)) + "\n")
    write_json(folder / "conclusion" / MANIFEST, manifest)
    _tidy(folder)


def _tidy(folder: Path) -> None:
    for name in (JOURNAL, STARTED):
        (folder / name).unlink(missing_ok=True)


def _report(manifest: Manifest) -> Iterator[str]:
    def table(heading: str, rows: dict[str, Any]) -> Iterator[str]:
        lines = [
            f"| {markdown_text(k)} | {markdown_text(as_text(v))} |"
            for k, v in rows.items()
            if v not in (None, "")
        ]
        if lines:
            yield "\n".join([f"| {heading} | Value |", "| --- | --- |", *lines])

    facts = (
        "verdict",
        "verdict_note",
        "summary",
        "outcome",
        "verification",
        "task_id",
        "variant_id",
        "repetition",
    )
    yield f"# Run {manifest['run_id']} of {markdown_text(manifest['experiment_name'])}"
    yield from table("Run", {key: manifest[key] for key in (*facts, "timestamp_start", "duration_seconds")})
    if manifest["gradings"] and any(score["model_labelled"] for score in manifest["gradings"][-1]["scores"]):
        yield "The verdict is model-labelled."
    yield from table("Factor", manifest["factors"])
    yield from table("Observed", manifest["observed"])
    yield from table("Metric", manifest["run_metrics"] | manifest["result_metrics"])
    yield from table("Mean of", {label: it["mean"] for label, it in manifest["metric_summaries"].items()})
    yield from table("Tag", manifest["tags"])
    if manifest["output"] is not None:
        yield "## Answer\n\n" + markdown_block(manifest["output"])
    if error := manifest["error"]:
        yield "## Error\n\n" + markdown_block(error["traceback"] or error["message"])
    if warnings := [it["message"] for it in manifest["observations"] if it["kind"] == "warn"]:
        yield "## Warnings\n\n" + "\n".join(f"- {markdown_text(message)}" for message in warnings)

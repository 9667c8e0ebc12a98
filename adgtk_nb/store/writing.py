"""Writing a run's folder. The manifest comes last; every other file is derived from it."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..atomic_files import link, make_read_only, write_json, write_text
from ..blueprint.files.yaml_scalars import dump_yaml
from ..markup import markdown_text
from ..redaction import redact_bytes
from .journal import JOURNAL
from .manifest import FORMAT_VERSION, Graders, Manifest
from .reading import CONFIG, MANIFEST, NOTEBOOK, STARTED, run_folders
from .run_report import run_report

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

    metrics = property(lambda self: self._made("metrics"), doc="Where each MetricTracker series is written.")
    datasets = property(lambda self: self._made("datasets"), doc="For data that the run made.")
    images = property(lambda self: self._made("images"), doc="For pictures.")
    other = property(lambda self: self._made("other"), doc="For any other file.")
    conclusion = property(lambda self: self._made("conclusion"), doc="Where the manifest is written.")


def highest_run(root: Path, experiment: str) -> int:
    return max((number for number, _ in run_folders(root, [experiment]).get(experiment, [])), default=0)


def begin_run(root: Path, started: Manifest, graders: Graders, config: Path) -> Path:
    """Make a run's folder, with what is known before it runs. `config` is its variant's file."""
    folder = root / "results" / f"{started.run_id}.{started.experiment_name}"
    (folder / "conclusion").mkdir(parents=True)
    write_text(folder / STARTED, json.dumps(started.to_json() | {"graders": graders}))
    link(config, folder / CONFIG)
    return folder


def redact_own_files(folder: Path, secrets: Mapping[str, str]) -> None:
    """Clean the files that a scenario wrote by itself. Ours were redacted value by value."""
    ours = {folder / name for name in (JOURNAL, STARTED, CONFIG, NOTEBOOK)}
    for path in folder.rglob("*") if secrets else ():
        if path not in ours and path.is_file() and not path.is_symlink():
            data = path.read_bytes()
            if (clean := redact_bytes(data, secrets)) != data:
                path.write_bytes(clean)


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


def read_started(folder: Path) -> tuple[Manifest, Graders]:
    started = json.loads((folder / STARTED).read_bytes())
    graders = started.pop("graders")
    return Manifest.from_json({"format_version": FORMAT_VERSION, "status": "incomplete"} | started), graders


def write_series(folder: Path, label: str, values: list[float | None]) -> Path:
    name = re.sub(r'[\x00-\x1f/\\:*?"<>|%]|^\.', lambda match: f"%{ord(match[0]):02X}", label)
    path = folder / "metrics" / f"{name}.csv"
    write_text(path, ",".join("nan" if value is None else repr(value) for value in values) + "\n")
    return path


def write_run(folder: Path, manifest: Manifest) -> None:
    if not (folder / CONFIG).exists():
        write_text(folder / CONFIG, dump_yaml(manifest.config_snapshot))
    if not (folder / NOTEBOOK).exists():
        note = f"This run ended before its notebook began: {markdown_text(manifest.verdict_note)}"
        cell = {"cell_type": "markdown", "id": "note", "metadata": {}, "source": note}
        write_json(folder / NOTEBOOK, {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5})
    make_read_only(folder / NOTEBOOK)
    result = {key: getattr(manifest, key) for key in ("summary", "tags", "verdict", "verdict_note")}
    write_text(folder / "conclusion/results.yaml", dump_yaml({"metrics": manifest.result_metrics, **result}))
    write_text(folder / "conclusion/report.md", run_report(manifest))
    write_json(folder / "conclusion" / MANIFEST, manifest.to_json())
    _tidy(folder)


def _tidy(folder: Path) -> None:
    for name in (JOURNAL, STARTED):
        (folder / name).unlink(missing_ok=True)

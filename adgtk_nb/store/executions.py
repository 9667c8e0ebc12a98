"""`.tracking/`: the index of runs, each execution's plan and logs, and the locks."""

import json
import os
import shutil
import tempfile
import uuid
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock

from ..atomic_files import write_json, write_text
from ..blueprint.schema.digests import digest
from .manifest import FORMAT_VERSION, Manifest
from .reading import DamagedRunWarning, read_runs, run_folders


def new_execution_id() -> str:
    """Sorts by time."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}-{uuid.uuid4().hex[:4]}"


def experiment_lock(root: Path, experiment: str) -> BaseFileLock:
    """Held by an execution or a regrade. The system releases it when its holder dies."""
    (root / ".tracking/locks").mkdir(parents=True, exist_ok=True)
    return FileLock(root / ".tracking/locks" / f"{experiment}.lock")


def log_folder(root: Path, execution_id: str) -> Path:
    return root / ".tracking/logs" / execution_id


def store_plan(root: Path, plan: dict[str, Any], execution_id: str, first_repetition: int) -> None:
    stored = {
        "format_version": FORMAT_VERSION,
        "execution_id": execution_id,
        "first_repetition": first_repetition,
    }
    write_json(root / ".tracking/plans" / plan["experiment"] / f"{execution_id}.json", stored | plan)


def planned_experiments(root: Path) -> set[str]:
    return {folder.name for folder in (root / ".tracking/plans").glob("*")}


def latest_plan(root: Path, experiment: str) -> dict[str, Any]:
    """As `store_plan` wrote it; empty if there is none."""
    for path in sorted((root / ".tracking/plans" / experiment).glob("*.json"), reverse=True):
        with suppress(ValueError):
            return dict(json.loads(path.read_bytes()))
    return {}


def new_scratch_folder(root: Path, experiment: str) -> Path:
    """For an execution's workspaces. Call it under the lock: it deletes what a killed execution left."""
    owner = digest([str(root), experiment]).removeprefix("sha256:")[:12]
    for left in Path(tempfile.gettempdir()).glob(f"adgtk-nb-{owner}-*"):
        shutil.rmtree(left, ignore_errors=True)
    return Path(tempfile.mkdtemp(prefix=f"adgtk-nb-{owner}-"))


def update_index(root: Path, experiment: str) -> None:
    """Derive an experiment's entries of `runs.json` anew, and those of any that it lacks."""

    def entry(folder: str, run: Manifest) -> dict[str, Any]:
        return {
            "run_id": run.run_id,
            "experiment_name": run.experiment_name,
            "timestamp_start": run.timestamp_start,
            "timestamp_end": run.timestamp_end,
            "duration_seconds": run.duration_seconds,
            "verdict": run.verdict,
            "status": "complete" if run.status == "complete" else "incomplete",  # ADGTK's index has no other
            "results_path": os.path.relpath(folder, root).replace(os.sep, "/"),
            "tags": run.tags,
        }

    path = root / ".tracking/runs.json"
    with (
        FileLock(root / ".tracking/runs.lock"),
        warnings.catch_warnings(action="ignore", category=DamagedRunWarning),
    ):
        present = run_folders(root).keys()
        others = present - {experiment}
        try:
            entries = [it for it in json.loads(path.read_bytes()) if it["experiment_name"] in others]
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            entries = []
        entries += read_runs(root, present - {it["experiment_name"] for it in entries}, entry)
        lines = (json.dumps(it, ensure_ascii=False) for it in entries)
        write_text(path, "[\n" + ",\n".join(lines) + "\n]\n")

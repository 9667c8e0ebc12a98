"""`.tracking/`: the experiments' locks, and the index that ADGTK's tools read."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock

from ..atomic_files import write_text
from .layout import run_folders
from .older_formats import manifest_file

_INDEXED = ("run_id", "experiment_name", "timestamp_start", "timestamp_end", "duration_seconds", "verdict")


def experiment_lock(root: Path, experiment: str) -> BaseFileLock:
    """Held by whoever writes the experiment's results. The system releases it when its holder dies."""
    (root / ".tracking/locks").mkdir(parents=True, exist_ok=True)
    return FileLock(root / ".tracking/locks" / f"{experiment}.lock")


def update_index(root: Path, experiment: str) -> None:
    """Derive an experiment's entries of `runs.json` anew, and those of any folder that it lacks."""
    path = root / ".tracking/runs.json"
    with FileLock(root / ".tracking/runs.lock"):
        known: dict[str, Any] = {}
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            known = {entry["results_path"]: entry for entry in json.loads(path.read_bytes())}
        entries = []
        for name, folders in run_folders(root).items():
            for _, folder in folders:
                place = Path(folder).relative_to(root).as_posix()
                entries.append((name != experiment and known.get(place)) or _entry(root, place))
        lines = (json.dumps(entry, ensure_ascii=False) for entry in entries if entry)
        write_text(path, "[\n" + ",\n".join(lines) + "\n]\n")


def _entry(root: Path, place: str) -> dict[str, Any] | None:
    path = manifest_file(root / place)
    with suppress(OSError, ValueError, LookupError, TypeError):  # tables warn of a damaged one
        if path:
            manifest = json.loads(path.read_bytes())
            status = "complete" if manifest["status"] == "complete" else "incomplete"
            entry = {key: manifest.get(key) for key in _INDEXED}
            return entry | {"tags": manifest.get("tags"), "status": status, "results_path": place}
    return None

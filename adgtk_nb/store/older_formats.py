"""Reading a folder of format 1, or of ADGTK, where it lies. Each holds one run."""

import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from .events import Events
from .layout import MANIFEST
from .lines import parse_json
from .manifest import Manifest

_STARTED, _JOURNAL = ".started.json", ".journal.jsonl"  # of a run of format 1 that was under way


@cache
def _validator() -> TypeAdapter[Manifest]:
    return TypeAdapter(Manifest)


def manifest_file(folder: Path) -> Path | None:
    names = (MANIFEST, "conclusions/run.manifest.json", _STARTED)
    return next((folder / name for name in names if (folder / name).exists()), None)


def read_manifest(path: Path) -> Manifest:
    """ValueError says what is wrong with it."""
    data = parse_json(path.read_bytes())
    if not isinstance(data, dict) or not {"experiment_name", "run_id", "status"} <= data.keys():
        raise ValueError("it is not a manifest")
    run = from_json(data)
    if path.name == _STARTED:
        run.status = None
    return run


def from_json(data: dict[str, Any]) -> Manifest:
    try:
        run = _validator().validate_python(_format_1(data) if "format_version" in data else _adgtk(data))
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{first['loc'][0]!r}: {first['msg'].lower()}") from None
    for summary in run.metric_summaries.values():
        if summary.get("n") == 0:  # stored as 0, since ADGTK's keys cannot be null
            summary |= dict.fromkeys(("mean", "std", "min", "max"))
    return run


def _format_1(data: dict[str, Any]) -> dict[str, Any]:
    if data["format_version"] != 1:
        raise ValueError(f"its format is version {data['format_version']}; upgrade adgtk-nb")
    for artifact in data.get("artifacts", ()):  # from `results/FOLDER/`, which a merge renames
        artifact["path"] = artifact["path"].split("/", 2)[2]
    never_began = data.get("active_seconds", 0) is None and not data.get("duration_seconds")
    return data | {"duration_seconds": None} if never_began else data


def _adgtk(data: dict[str, Any]) -> dict[str, Any]:
    adapted = {key: value for key, value in data.items() if value is not None}
    if isinstance(adapted.get("run_id"), int):
        adapted["run_id"] = str(adapted["run_id"])
    if adapted.get("status") == "complete":
        adapted["outcome"] = "completed"
    return adapted


def journal_events(folder: Path) -> Events:
    """What a killed run of format 1 had done."""
    events, path = Events(), folder / _JOURNAL
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):
            event, data = json.loads(line)
            if event == "attempt":  # it starts afresh, but what the last one spent still counts
                events = Events(observation=events.observation)
            elif event != "ending":
                events.add(event, data)
    return events


def latest_plan(root: Path, experiment: str) -> dict[str, Any]:
    """Format 1 kept each execution's plan in a file of its own. Empty if there is none."""
    paths = sorted((root / ".tracking/plans" / experiment).glob("*.json"))
    return dict(json.loads(paths[-1].read_bytes())) if paths else {}

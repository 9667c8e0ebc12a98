"""Adding to a folder of runs. Only the holder of the experiment's lock writes, and it only appends."""

import re
import shutil
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import mean, pstdev
from typing import Any

from ..atomic_files import write_text
from ..blueprint.files.yaml_scalars import dump_yaml
from ..redaction import redact_bytes
from . import older_formats
from .events import Events, RunEnd, ended
from .layout import CONFIG, MANIFEST, NOTEBOOK, READS, REQUESTS, RUNS, run_folders
from .lines import Line, append_lines, read_lines
from .manifest import FORMAT_VERSION, OWN_KEYS, SHARED_KEYS, Manifest, Observation, without_texts
from .reading import from_line, read_folder, shared_keys
from .views.derived_files import write_conclusion

_IDENTITY = ("run_id", "task_id", "task_hash", "repetition", "seed")  # enough to record a killed run
_BLANK = Manifest()


def begin_folder(results: Path, first: Manifest) -> str:
    """Make the folder of one executed notebook, with what its runs share."""
    folder = results / f"{first.run_id}.{first.experiment_name}"
    folder.mkdir(parents=True)
    (folder / RUNS).touch()
    shared = {key: getattr(first, key) for key in SHARED_KEYS}
    write_text(folder / CONFIG, dump_yaml(first.config_snapshot | {"execution": shared}))
    return str(folder)


def own_line(run: Manifest, before: Manifest = _BLANK) -> Line:
    """The keys that are the run's own, and that differ from their defaults or from `before`."""
    line = {key: getattr(run, key) for key in OWN_KEYS if getattr(run, key) != getattr(before, key)}
    if before is _BLANK and "kernel" in run.environment:
        line["environment"] = {"kernel": run.environment["kernel"]}
    return {"run_id": run.run_id} | line


def append_request(run: Manifest, turn: Observation) -> Observation:
    """Store a turn whole, and return what the run's own line keeps of it."""
    identity = {key: getattr(run, key) for key in _IDENTITY}
    append_lines(Path(run.folder, REQUESTS), [identity | {"turn": turn}])
    return without_texts(turn)


def append_events(started: Manifest, events: list[tuple[str, Any]]) -> None:
    """What a long run has done so far, in case its execution is killed."""
    append_lines(Path(started.folder, RUNS), [own_line(started) | {"events": events}])


def append_run(started: Manifest, events: Events, secrets: Mapping[str, str], end: RunEnd | None) -> Manifest:
    """Record a run that has ended, with its series and the files that it wrote."""
    run = ended(started, events, end)
    series: dict[tuple[str, str], list[float | None]] = defaultdict(list)
    for event in events.series:
        series[event["label"], event["purpose"]] += event["values"]
    run.metric_summaries = {label: _summary(label, values) for (label, _), values in series.items()}
    purposes = {
        write_series(run.files, label, values): purpose for (label, purpose), values in series.items()
    }
    if run.files.exists():
        _redact_own_files(run.files, secrets)
        for kind in ("datasets", "images", "other"):
            purposes |= {path: kind for path in sorted((run.files / kind).rglob("*")) if path.is_file()}
    run.artifacts = [
        {
            "path": path.relative_to(run.files).as_posix(),
            "purpose": purpose,
            "size_bytes": path.stat().st_size,
        }
        for path, purpose in purposes.items()
    ]
    append_lines(Path(run.folder, RUNS), [own_line(run)])
    return run


def append_grading(before: Manifest, after: Manifest) -> None:
    priced = {"prices": after.prices, "run_metrics": after.run_metrics} if after.prices else {}
    append_lines(Path(after.folder, RUNS), [own_line(after, before) | priced])


def _summary(label: str, values: list[float | None]) -> dict[str, Any]:
    known = [value for value in values if value is not None]
    summary: dict[str, Any] = {"label": label, "n": len(known)}
    if not known:
        return summary | dict.fromkeys(("mean", "std", "min", "max"))
    return summary | {"mean": mean(known), "std": pstdev(known), "min": min(known), "max": max(known)}


def write_series(files: Path, label: str, values: list[float | None]) -> Path:
    name = re.sub(r'[\x00-\x1f/\\:*?"<>|%]|^\.', lambda match: f"%{ord(match[0]):02X}", label)
    path = files / "metrics" / f"{name}.csv"
    write_text(path, ",".join("nan" if value is None else repr(value) for value in values) + "\n")
    return path


def _redact_own_files(files: Path, secrets: Mapping[str, str]) -> None:
    """Clean the files that a scenario wrote by itself. Ours were redacted value by value."""
    ours = {files / name for name in (RUNS, REQUESTS, READS, CONFIG, NOTEBOOK)}
    for path in files.rglob("*") if secrets else ():
        if path not in ours and path.is_file() and not path.is_symlink():
            data = path.read_bytes()
            clean = redact_bytes(data, secrets)
            if clean != data:
                path.write_bytes(clean)


def record_killed_runs(root: Path, experiment: str, secrets: Mapping[str, str]) -> None:
    """Conclude the folders that a killed execution left."""
    for _, name in run_folders(root, [experiment]).get(experiment, []):
        folder = Path(name)
        if (folder / MANIFEST).exists():
            continue
        runs = read_folder(folder, on_damage=lambda message: None)  # every reader warns of that
        if runs and runs[0].format_version != FORMAT_VERSION:
            if not runs[0].status:
                append_run(runs[0], older_formats.journal_events(folder), secrets, end=None)
        elif (folder / RUNS).exists():
            _record_unfinished(folder, runs, secrets)


def _record_unfinished(folder: Path, runs: list[Manifest], secrets: Mapping[str, str]) -> None:
    shared = shared_keys(folder)
    started = {run.run_id: run for run in runs}
    events: dict[str, Events] = defaultdict(Events)
    for _, line in read_lines(folder / RUNS):
        for event, data in line.get("events", ()):
            events[line["run_id"]].add(event, data)
    for _, line in read_lines(folder / REQUESTS):
        turn = line.pop("turn")
        if shared and line["run_id"] not in started:
            started[line["run_id"]] = from_line(shared, line | {"timestamp_start": turn["timestamp"]})
        events[line["run_id"]].add("observation", without_texts(turn))
    has_own_files = any(path.name not in (CONFIG, NOTEBOOK, READS, RUNS) for path in folder.glob("[!.]*"))
    if not (started or has_own_files or (folder / RUNS).stat().st_size):
        shutil.rmtree(folder)
        return
    for draft in folder.rglob(".*.tmp"):
        draft.unlink()
    _redact_own_files(folder, secrets)
    for run in started.values():
        if not run.status:
            events[run.run_id].observation.sort(key=lambda observation: observation["timestamp"])
            append_run(run, events[run.run_id], secrets, end=None)
    write_conclusion(folder)

"""Reading runs: a folder's lines, each run's requests, and an experiment joined with its plans."""

import gc
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from ..blueprint.schema.values import to_json
from . import older_formats
from .counting import Counted, count_runs
from .layout import CONFIG, READS, REQUESTS, RUNS, run_folders
from .lines import Line, read_lines
from .manifest import FORMAT_VERSION, KEYS, Manifest, Observation, without_texts
from .plans import join_plans, read_plans

OnDamage = Callable[[str], None]


class DamagedRunWarning(UserWarning):
    """Something stored could not be read, and was skipped."""


def warn_of_damage(message: str) -> None:
    warnings.warn(f"{message}; it is skipped", DamagedRunWarning, stacklevel=2)


@contextmanager
def without_collector() -> Iterator[None]:
    """Manifests hold no cycles, and looking for some would take a third of the time of reading them."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@without_collector()
def read_runs(
    root: Path, experiments: Collection[str] | None, on_damage: OnDamage = warn_of_damage
) -> list[Counted]:
    """All that is recorded of these experiments, or of all, with whether each run counts."""
    counted = []
    for name, folders in run_folders(root, experiments).items():
        runs, plans = read_folders(folders, on_damage), read_plans(root / "results", name)
        join_plans(runs, plans)
        counted += count_runs(runs, plans)
    return counted


def listed_runs(root: Path, experiments: Collection[str] | None) -> list[Manifest]:
    return [counted.run for counted in read_runs(root, experiments) if counted.in_tables]


def read_folders(folders: list[tuple[int, str]], on_damage: OnDamage = warn_of_damage) -> list[Manifest]:
    """The runs that have ended, by number, as they are stored."""
    runs = [run for _, folder in folders for run in read_folder(Path(folder), on_damage) if run.status]
    return sorted(runs, key=lambda run: (len(run.run_id), run.run_id))


def read_folder(folder: Path, on_damage: OnDamage = warn_of_damage) -> list[Manifest]:
    """Its runs. One that is under way, or was when its execution was killed, has no `status`."""
    try:
        shared = shared_keys(folder)
        if shared:
            runs = [from_line(shared, line) for line in _joined_lines(folder, on_damage).values()]
            return _with_reads(runs, folder)
        older = older_formats.manifest_file(folder)
        if older:
            run = replace(older_formats.read_manifest(older), folder=str(folder))
            for _, line in read_lines(folder / RUNS, on_damage):
                run = replace(run, **line)
            return _with_reads([run], folder)
        if any(path.is_file() and path.stat().st_size for path in folder.rglob("[!.]*")):
            on_damage(f"{folder} has no {RUNS} or run.manifest.json")
    except Exception as error:  # whatever a damaged file makes a parser raise
        on_damage(f"{older_formats.manifest_file(folder) or folder} cannot be read: {error}")
    return []


def _joined_lines(folder: Path, on_damage: OnDamage) -> dict[str, Line]:
    """Each run's own keys, by its id. A later line replaces the keys that it has."""
    joined: dict[str, Line] = {}
    for _, line in read_lines(folder / RUNS, on_damage):
        id = line["run_id"]
        if "removed" in line:
            joined.pop(id, None)
        else:
            joined[id] = joined[id] | line if id in joined else line
    return joined


def _with_reads(runs: list[Manifest], folder: Path) -> list[Manifest]:
    """The runs of one kernel get the same dict, so that it is compared only once."""
    reads: dict[str, dict[str, str]] = defaultdict(dict)
    for _, line in read_lines(folder / READS):
        reads[line["by"]] |= line["read"]
    for run in runs if reads else ():
        run.reads, run.grading_reads = reads["run"], reads[run.regrade_id or "grading"]
    return runs


def shared_keys(folder: Path) -> Line | None:
    """Every key of a manifest, with what the folder's runs share. None if it is of an older format."""
    if not ((folder / RUNS).exists() and (folder / CONFIG).exists()):
        return None
    shared = _parse_config((folder / CONFIG).read_bytes())
    return shared and shared | {"folder": str(folder)}


@lru_cache(maxsize=256)  # with a process for each run, thousands of folders have the same text
def _parse_config(text: bytes) -> Line | None:
    config = to_json(yaml.load(text, yaml.CSafeLoader))
    if "execution" not in config:
        return None
    shared = config.pop("execution")
    if shared["format_version"] != FORMAT_VERSION:
        raise ValueError(f"its format is version {shared['format_version']}; upgrade adgtk-nb")
    manifest = Manifest(**shared, config_snapshot=config)
    return {key: getattr(manifest, key) for key in KEYS}


def from_line(shared: Line, line: Line) -> Manifest:
    line.pop("events", None)
    if "environment" in line:
        line["environment"] = shared["environment"] | line["environment"]
    return Manifest(*(shared | line).values())  # several times as fast as by keyword


class Requests:
    """Finds runs' requests and replies, which their manifests leave to `requests.jsonl`."""

    def __init__(self) -> None:
        self._offsets: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._last: dict[str, int] = {}  # for each folder, the offset of the last line that was read
        self._lock = threading.Lock()

    def lines(self, run: Manifest) -> list[Line]:
        path, offsets = Path(run.folder, REQUESTS), self._offsets[run.folder]
        with self._lock:
            last = self._last.get(run.folder, -1)
            for offset, line in read_lines(path, start=max(last, 0)):
                if offset > last:
                    offsets[line["run_id"]].append(offset)
                    self._last[run.folder] = offset
        return [next(read_lines(path, start=offset))[1] for offset in offsets.get(run.run_id, ())]

    def whole(self, run: Manifest) -> Manifest:
        """The manifest with the text of each turn."""
        turns = {line["turn"]["request_digest"]: line["turn"] for line in self.lines(run)}
        if not turns:
            return run
        observations = [turns.get(brief.get("request_digest"), {}) | brief for brief in run.observations]
        return replace(run, observations=observations)

    def unrecorded(self, run: Manifest) -> list[Observation]:
        """The turns that a regrade paid for before it was interrupted."""
        known = {turn.get("request_digest") for turn in run.turns}
        turns = [line["turn"] for line in self.lines(run) if not line["turn"].get("reused")]
        return [without_texts(turn) for turn in turns if turn["request_digest"] not in known]

    def replies(self, run: Manifest) -> dict[str, Any]:
        """The servers' whole replies, by the digest of the request. Format 1 has them in the manifest."""
        turns = [*run.turns, *(line["turn"] for line in self.lines(run))]
        return {turn["request_digest"]: turn["reply"] for turn in turns if "reply" in turn}


def read_series(run: Manifest) -> dict[str, list[float]]:
    """The values of each MetricTracker label. A label's file is one row; an empty cell is NaN."""
    series = {}
    for path in sorted((run.files / "metrics").glob("*.csv")):
        try:
            row = path.read_text(encoding="utf-8").strip()
            series[unquote(path.stem)] = [float(cell or "nan") for cell in row.split(",")] if row else []
        except ValueError:
            warn_of_damage(f"{path} is not one row of numbers")
    return series

"""Finding and reading runs, in our layout and in ADGTK's two.

Paths are plain strings here: pathlib would cost as much as parsing the manifests.
"""
# ruff: noqa: PTH110, PTH112, PTH123

import json
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from pydantic_core import from_json

from ..errors import AdgtkError
from .counting import RunKey, classify
from .manifest import Manifest

MANIFEST = "run.manifest.json"
CONFIG = "run.exp.config.yaml"
NOTEBOOK = "scenario.ipynb"
STARTED = ".started.json"

T = TypeVar("T")

_NUMBERED = re.compile(r"([0-9]+)(?:\.(.+))?")


class DamagedRunWarning(UserWarning):
    """A run folder was skipped."""


def run_folders(root: Path, experiments: Collection[str] | None = None) -> dict[str, list[tuple[int, str]]]:
    """The number and folder of each experiment's runs, in rising order, finished or not."""
    return folders_in(root / "results", experiments)


def folders_in(results: Path, experiments: Collection[str] | None = None) -> dict[str, list[tuple[int, str]]]:
    found: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for entry in _subfolders(str(results)):
        ours = _NUMBERED.fullmatch(entry.name)
        experiment = ours[2] if ours else None
        if experiments is not None and experiment not in experiments and entry.name not in experiments:
            continue
        nested = []
        if not (experiment and os.path.isdir(entry.path + "/conclusion")):
            numbered = ((_NUMBERED.fullmatch(inner.name), inner.path) for inner in _subfolders(entry.path))
            nested = [(int(match[1]), path) for match, path in numbered if match]
        if nested:
            found[entry.name] += nested
        elif ours and experiment:
            found[experiment].append((int(ours[1]), entry.path))
    return {name: sorted(found[name]) for name in sorted(found) if experiments is None or name in experiments}


def _subfolders(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if entry.is_dir()]
    except (FileNotFoundError, NotADirectoryError):
        return []


def read_attempts(
    root: Path, experiments: Collection[str] | None, on_damage: Callable[[str], None] | None = None
) -> Iterator[tuple[str, Manifest]]:
    """The folder and manifest of all that is recorded, by experiment and run number."""
    for folders in run_folders(root, experiments).values():
        for _, folder in folders:
            try:
                if manifest := read_manifest(folder):
                    yield folder, manifest
            except AdgtkError as error:
                warnings.warn(f"{error}; the run is skipped", DamagedRunWarning, stacklevel=2)
                if on_damage:
                    on_damage(str(error))


def read_runs(
    root: Path,
    experiments: Collection[str] | None,
    keep: Callable[[str, Manifest], T],
    on_damage: Callable[[str], None] | None = None,
) -> list[T]:
    """`keep(folder, manifest)` of each run that tables list. No manifest is held, as they can be large."""
    keys, kept = [], []
    for folder, manifest in read_attempts(root, experiments, on_damage):
        keys.append(RunKey.of(manifest))
        kept.append(keep(folder, manifest))
    return [value for value, run in zip(kept, classify(keys), strict=True) if run.in_tables]


def read_manifest(folder: str | Path) -> Manifest | None:
    """A run's manifest, or None while the run is under way."""
    for conclusion in ("conclusion", "conclusions"):
        path = f"{folder}/{conclusion}/{MANIFEST}"
        try:
            with open(path, "rb", buffering=0) as file:
                return Manifest.from_json(_parse(file.read()))
        except FileNotFoundError:
            continue
        except (OSError, ValueError, RecursionError) as error:
            raise AdgtkError(f"{path} cannot be read: {error}") from None
    if os.path.exists(f"{folder}/{STARTED}") or not any(files for _, _, files in os.walk(folder)):
        return None
    if os.path.exists(f"{folder}/conclusion/{MANIFEST}"):  # it ended just now
        return read_manifest(folder)
    raise AdgtkError(f"{folder} has no {MANIFEST}")


def _parse(data: bytes) -> Any:
    try:
        return from_json(data)  # faster, and equal keys share their memory
    except ValueError:  # it refuses half a surrogate pair, which a model can answer with
        return json.loads(data)


def read_series(folder: str | Path) -> dict[str, list[float]]:
    """The values of each MetricTracker label. A label's file is one row; an empty cell is NaN."""
    series = {}
    for path in sorted(Path(folder, "metrics").glob("*.csv")):
        try:
            row = path.read_text(encoding="utf-8").strip()
            series[unquote(path.stem)] = [float(cell or "nan") for cell in row.split(",")] if row else []
        except ValueError:
            warnings.warn(f"{path} is not one row of numbers; it is skipped", DamagedRunWarning, stacklevel=2)
    return series

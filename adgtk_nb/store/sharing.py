"""Copying another project's runs in, and taking runs out. Each run's folder moves in one step."""

import json
import os
import shutil
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import Timeout

from ..errors import AdgtkError
from ..formatting import brief, count, suggest
from ..schema.digests import digest
from .atomic import link, write_text
from .executions import experiment_lock, update_index
from .manifest import Manifest
from .reading import MANIFEST, DamagedRunWarning, folders_in, read_attempts, read_manifest, run_folders
from .run_report import run_report
from .writing import highest_run

RunName = tuple[str, str, str]  # the experiment, the run's id, and its execution's id or ""


def merge_runs(root: Path, other: Path) -> int:
    """Copy the runs that `root` lacks. `other` is a project, or a folder of run folders."""
    experiments = run_folders(other) or folders_in(other)
    if not experiments:
        raise AdgtkError(f"{other} holds no runs; name a project's folder, or its `results`")
    added = 0
    for name, folders in experiments.items():
        with _changing(root, name):
            known = {_identity(run) for _, run in read_attempts(root, [name])}
            copier = _Copier(root, name)
            for folder, run in _finished([folder for _, folder in folders]):
                if (identity := _identity(run)) not in known:
                    known.add(identity)
                    copier.copy(Path(folder), run)
                    added += 1
    return added


@contextmanager
def _changing(root: Path, experiment: str) -> Iterator[None]:
    try:
        with experiment_lock(root, experiment).acquire(timeout=0):
            yield
            update_index(root, experiment)
    except Timeout:
        raise AdgtkError(f"{experiment} is running; try again when it has ended") from None


def _identity(run: Manifest) -> str:
    """What no merge, regrade or resume changes."""
    if run.execution_id:
        return digest([run.execution_id, run.variant_id, run.task_id, run.repetition])
    return digest(run.to_json() | {"run_id": None})  # ADGTK's, which nothing rewrites


def _finished(folders: list[str]) -> Iterator[tuple[str, Manifest]]:
    for folder in folders:
        try:
            if run := read_manifest(folder):
                yield folder, run
            else:
                raise AdgtkError(f"{folder} has not ended; resume it in its own project, then merge again")
        except AdgtkError as error:
            warnings.warn(f"{error}; the run is skipped", DamagedRunWarning, stacklevel=4)


class _Copier:
    """Gives each run the experiment's next number. Files that were one file stay one."""

    def __init__(self, root: Path, experiment: str) -> None:
        self._results, self._experiment = root / "results", experiment
        self._draft = root / ".tracking/merging" / experiment
        self._number = highest_run(root, experiment)
        self._copies: dict[tuple[int, int], Path] = {}

    def copy(self, source: Path, run: Manifest) -> None:
        self._number += 1
        target = self._results / f"{self._number}.{self._experiment}"
        shared = {}

        def copy_file(file: str, to: str) -> None:
            status = Path(file).stat()
            if earlier := self._copies.get((status.st_dev, status.st_ino)):
                link(earlier, Path(to))
                return
            shutil.copy2(file, to)
            if status.st_nlink > 1 and Path(to).parent == self._draft:
                shared[status.st_dev, status.st_ino] = target / Path(to).name

        shutil.rmtree(self._draft, ignore_errors=True)  # of a merge that was interrupted
        shutil.copytree(source, self._draft, symlinks=True, copy_function=copy_file)
        for folder, _, _ in os.walk(self._draft):  # the source may be read-only
            Path(folder).chmod(Path(folder).stat().st_mode | 0o700)
        self._renumber(run, target.name)
        self._results.mkdir(exist_ok=True)
        self._draft.rename(target)
        self._copies |= shared

    def _renumber(self, run: Manifest, folder_name: str) -> None:
        path = next(self._draft.glob(f"conclusion*/{MANIFEST}"))
        data = json.loads(path.read_bytes()) | {"run_id": str(self._number)}
        if run.format_version:
            for artifact in data["artifacts"]:
                artifact["path"] = f"results/{folder_name}/{artifact['path'].split('/', 2)[2]}"
            write_text(path.with_name("report.md"), run_report(run.replace(run_id=data["run_id"])))
        write_text(path, json.dumps(data, ensure_ascii=False, indent=1) + "\n")  # ADGTK's may hold NaN


def remove_runs(root: Path, runs: Collection[RunName]) -> int:
    """A number may since have gone to another run, so the execution must agree too."""
    moved, removed = 0, root / ".tracking/removed"
    for name in sorted({experiment for experiment, _, _ in runs}):
        with _changing(root, name):
            number = max((number for number, _ in folders_in(removed, [name]).get(name, [])), default=0)
            for folder, run in read_attempts(root, [name]):
                if (name, run.run_id, run.execution_id or "") in runs:
                    removed.mkdir(exist_ok=True)
                    number, moved = number + 1, moved + 1
                    Path(folder).rename(removed / f"{number}.{name}")
    return moved


def remove_execution(root: Path, experiment: str, execution_id: str | None) -> int:
    """Also its attempts that no table lists. Without a known id, the error lists those there are."""
    runs: dict[str, set[RunName]] = defaultdict(set)
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    for _, run in read_attempts(root, [experiment]):
        if run.execution_id:
            runs[run.execution_id].add((experiment, run.run_id, run.execution_id))
            outcomes[run.execution_id][str(run.outcome)] += 1
    if execution_id in runs:
        return remove_runs(root, runs[execution_id])
    if not runs:
        advice = suggest(experiment, list(run_folders(root)), "none has run yet")
        raise AdgtkError(f"{brief(experiment)} has no execution; {advice}")
    lines = [f"give `--execution` one of the ids of {experiment}:"]
    for id in sorted(runs):
        ended = ", ".join(f"{n:,} {outcome}" for outcome, n in outcomes[id].most_common())
        lines.append(f"{id}  {count(len(runs[id]), 'run')}: {ended}")
    raise AdgtkError("\n  ".join(lines))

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

from ..atomic_files import link, write_text
from ..blueprint.schema.digests import digest
from ..errors import AdgtkError
from ..formatting import brief, count, suggest
from .executions import experiment_lock, update_index
from .manifest import Manifest
from .reading import MANIFEST, DamagedRunWarning, folders_in, read_attempts, read_manifest, run_folders
from .run_report import run_report
from .writing import highest_run

RunName = tuple[str, str, str]  # the experiment, the run's id, and its execution's id or ""
Inode = tuple[int, int]  # the device, and the file's number on it


def merge_runs(root: Path, other: Path) -> int:
    """Copy the runs that `root` lacks. `other` is a project, or a folder of run folders."""
    experiments = run_folders(other) or folders_in(other)
    if not experiments:
        raise AdgtkError(f"{other} holds no runs; name a project's folder, or its `results`")
    added = 0
    for name, folders in experiments.items():
        with _changing(root, name):
            added += _merge_experiment(root, name, [folder for _, folder in folders])
    return added


def _merge_experiment(root: Path, experiment: str, folders: list[str]) -> int:
    known = {_identity(run) for _, run in read_attempts(root, [experiment])}
    number = highest = highest_run(root, experiment)
    draft = root / ".tracking/merging" / experiment
    copies: dict[Inode, Path] = {}  # of the files that runs share, so that they stay one file
    for source, run in _finished(folders):
        if (identity := _identity(run)) in known:
            continue
        known.add(identity)
        number += 1
        target = root / "results" / f"{number}.{experiment}"
        _copy_folder(source, draft, copies)
        _renumber(draft, run.replace(run_id=str(number)), target.name)
        target.parent.mkdir(exist_ok=True)
        draft.rename(target)
        for file in source.iterdir():
            if file.lstat().st_nlink > 1:
                copies.setdefault(_inode(file), target / file.name)
    return number - highest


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


def _finished(folders: list[str]) -> Iterator[tuple[Path, Manifest]]:
    for folder in folders:
        try:
            if run := read_manifest(folder):
                yield Path(folder), run
            else:
                raise AdgtkError(f"{folder} has not ended; resume it in its own project, then merge again")
        except AdgtkError as error:
            warnings.warn(f"{error}; the run is skipped", DamagedRunWarning, stacklevel=5)


def _inode(file: str | Path) -> Inode:
    status = os.lstat(file)
    return status.st_dev, status.st_ino


def _copy_folder(source: Path, draft: Path, copies: dict[Inode, Path]) -> None:
    def copy_file(file: str, to: str) -> None:
        if earlier := copies.get(_inode(file)):
            link(earlier, Path(to))
        else:
            shutil.copy2(file, to)

    shutil.rmtree(draft, ignore_errors=True)  # of a merge that was interrupted
    shutil.copytree(source, draft, symlinks=True, copy_function=copy_file)
    for folder, _, _ in os.walk(draft):  # the source may be read-only
        Path(folder).chmod(Path(folder).stat().st_mode | 0o700)


def _renumber(draft: Path, run: Manifest, folder_name: str) -> None:
    path = next(draft.glob(f"conclusion*/{MANIFEST}"))
    data = json.loads(path.read_bytes()) | {"run_id": run.run_id}
    if run.format_version:
        for artifact in data["artifacts"]:
            artifact["path"] = f"results/{folder_name}/{artifact['path'].split('/', 2)[2]}"
        write_text(path.with_name("report.md"), run_report(run))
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
    runs: dict[str, dict[str, str]] = defaultdict(dict)  # by execution, each run's id and outcome
    for _, run in read_attempts(root, [experiment]):
        if run.execution_id:
            runs[run.execution_id][run.run_id] = str(run.outcome)
    if execution_id in runs:
        return remove_runs(root, {(experiment, run_id, execution_id) for run_id in runs[execution_id]})
    if not runs:
        advice = suggest(experiment, list(run_folders(root)), "none has run yet")
        raise AdgtkError(f"{brief(experiment)} has no execution; {advice}")
    lines = [f"give `--execution` one of the ids of {experiment}:"]
    for id in sorted(runs):
        ended = ", ".join(f"{n:,} {outcome}" for outcome, n in Counter(runs[id].values()).most_common())
        lines.append(f"{id}  {count(len(runs[id]), 'run')}: {ended}")
    raise AdgtkError("\n  ".join(lines))

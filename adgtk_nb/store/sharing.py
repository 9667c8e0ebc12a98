"""Copying another project's runs in, and taking runs out. Each folder arrives in one step."""

import json
import os
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import Timeout

from ..atomic_files import write_text
from ..errors import AdgtkError
from ..formatting import brief, count, suggest
from ..redaction import secret_values
from .archives import unpack
from .layout import REQUESTS, RUNS, folders_in, run_folders
from .lines import append_lines, read_lines
from .manifest import FORMAT_VERSION, Manifest
from .older_formats import manifest_file
from .plans import append_plans, latest_blueprint, read_plans
from .reading import read_folder, read_folders, warn_of_damage
from .tracking_folder import experiment_lock, update_index
from .views.derived_files import write_conclusion
from .writing import own_line, record_killed_runs

RunName = tuple[str, str, str]  # the experiment, the run's id, and its execution's id or ""


def highest_number(folders: list[tuple[int, str]], runs: list[Manifest]) -> int:
    return max(
        [0, *(number for number, _ in folders), *(int(run.run_id) for run in runs if run.run_id.isdecimal())]
    )


def merge_runs(root: Path, other: Path) -> int:
    """Copy the runs and plans that `root` lacks. `other` is a project, or a folder of run folders."""
    theirs, ours = other / "results" if run_folders(other) else other, root / "results"
    experiments = folders_in(theirs)
    if not experiments:
        raise AdgtkError(f"{other} holds no runs; name a project's folder, or its `results`")
    added = 0
    for name, folders in experiments.items():
        with _changing(root, name):
            known = {plan.execution_id for plan in read_plans(ours, name)}
            append_plans(
                ours, name, [plan for plan in read_plans(theirs, name) if plan.execution_id not in known]
            )
            added += _copy_runs(_finished_runs(folders), ours, name)
    return added


def _finished_runs(folders: list[tuple[int, str]]) -> list[Manifest]:
    runs = [run for _, folder in folders for run in read_folder(Path(folder))]
    for run in runs:
        if not run.status:
            warn_of_damage(
                f"run {run.run_id} in {run.folder} has not ended, so resume it there and merge again"
            )
    return [run for run in runs if run.status]


@contextmanager
def _changing(root: Path, experiment: str) -> Iterator[None]:
    try:
        with experiment_lock(root, experiment).acquire(timeout=0):
            # Killed runs hold numbers and paid replies.
            declared = (latest_blueprint(root, experiment) or {}).get("secrets", [])
            record_killed_runs(root, experiment, secret_values(declared, root))
            yield
            update_index(root, experiment)
    except Timeout:
        raise AdgtkError(f"{experiment} is running; try again when it has ended") from None


def _identity(run: Manifest) -> tuple[Any, ...]:
    """What no merge or regrade changes."""
    if run.execution_id:
        return run.execution_id, run.variant_id, run.task_id, run.repetition, run.attempts
    return run.timestamp_start, repr([run.config_snapshot, own_line(run) | {"run_id": None}])  # ADGTK's


def _by_folder(runs: list[Manifest]) -> dict[Path, list[Manifest]]:
    grouped = defaultdict(list)
    for run in runs:
        grouped[Path(run.folder)].append(run)
    return grouped


def _copy_runs(runs: list[Manifest], results: Path, experiment: str, replace: bool = False) -> int:
    """Copy those that `results` lacks, or with `replace` all, under new numbers. Returns how many."""
    folders = folders_in(results, [experiment]).get(experiment, [])
    present = read_folders(folders)
    known = set() if replace else set(map(_identity, present))
    new = {_identity(run): run for run in runs if _identity(run) not in known}
    highest = highest_number(folders, present)
    for source, own in _by_folder(list(new.values())).items():
        numbers = {run.run_id: str(number) for number, run in enumerate(own, highest + 1)}
        draft, target = results / f".{experiment}.draft", results / f"{highest + 1}.{experiment}"
        shutil.rmtree(draft, ignore_errors=True)  # of a merge that was interrupted
        _copy_folder(source, draft, own, numbers)
        draft.rename(target)
        write_conclusion(target)
        highest += len(own)
    return len(new)


def _copy_folder(source: Path, draft: Path, runs: list[Manifest], numbers: dict[str, str]) -> None:
    left_out = {RUNS, REQUESTS, *(["runs"] if runs[0].shares_folder else [])}
    shutil.copytree(source, draft, True, lambda folder, _: left_out if Path(folder) == source else ())
    for folder, _, _ in os.walk(draft):  # the source may be read-only
        Path(folder).chmod(Path(folder).stat().st_mode | 0o700)
    for name in (RUNS, REQUESTS):
        lines = [line for _, line in read_lines(source / name) if line["run_id"] in numbers]
        if lines:
            append_lines(draft / name, (line | {"run_id": numbers[line["run_id"]]} for line in lines))
    for run in runs:
        if run.shares_folder and run.files.exists():
            shutil.copytree(run.files, draft / "runs" / numbers[run.run_id], symlinks=True)
    manifest = manifest_file(draft)
    if manifest and runs[0].format_version != FORMAT_VERSION:
        data = json.loads(manifest.read_bytes()) | {"run_id": numbers[runs[0].run_id]}
        write_text(manifest, json.dumps(data, ensure_ascii=False, indent=1) + "\n")


def receive_folders(archive: bytes, results: Path) -> None:
    """Take what a worker has stored: new folders, and further lines for the folders of regraded runs."""
    with tempfile.TemporaryDirectory(prefix=".", dir=results) as draft:
        unpack(archive, Path(draft))
        for folder in Path(draft).iterdir():
            if not (results / folder.name).exists():
                folder.rename(results / folder.name)
                continue
            for file in folder.iterdir():
                append_lines(results / folder.name / file.name, (line for _, line in read_lines(file)))


def remove_runs(root: Path, names: Collection[RunName]) -> int:
    """A number may since have gone to another run, so the execution must agree too."""
    removed = 0
    for experiment, folders in run_folders(root, {name[0] for name in names}).items():
        with _changing(root, experiment):
            runs = read_folders(folders)
            chosen = [run for run in runs if (experiment, run.run_id, run.execution_id or "") in names]
            removed += _copy_runs(chosen, root / ".tracking/removed", experiment, replace=True)
            sizes = Counter(Path(run.folder) for run in runs)
            for folder, own in _by_folder(chosen).items():
                if len(own) == sizes[folder]:
                    shutil.rmtree(folder)
                else:
                    append_lines(folder / RUNS, ({"run_id": run.run_id, "removed": True} for run in own))
                    write_conclusion(folder)
    return removed


def remove_execution(root: Path, experiment: str, execution_id: str | None) -> int:
    """Also its attempts that no table lists. Without a known id, the error lists those there are."""
    runs: dict[str, dict[str, str]] = defaultdict(dict)  # by execution, each run's id and outcome
    for run in read_folders(run_folders(root, [experiment]).get(experiment, [])):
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

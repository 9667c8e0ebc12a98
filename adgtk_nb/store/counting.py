"""Which recorded runs count. Tables, studies and resume all take it from here."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from .manifest import UNANSWERED, WRITTEN, Manifest
from .plans import StoredPlan


class Status(Enum):
    CURRENT = auto()  # in tables and studies
    OLD_SETUP = auto()  # in tables only: it or another variant has since run with other code or settings
    OLD_TASK = auto()  # in tables only: the task has since been edited
    FALSE_START = auto()  # in tables only: its setup never gave an answer, as with a mistyped address
    SUPERSEDED = auto()  # in neither: another attempt at the same run counts
    UNDONE = auto()  # in neither: it was made under an edit that has been undone
    OLD_CONDITIONS = auto()  # in neither: something that it read has changed, which no column would show
    REMOVED_TASK = auto()  # in neither: its task has left the dataset


_IN_TABLES = (Status.CURRENT, Status.OLD_SETUP, Status.OLD_TASK, Status.FALSE_START)


Setup = tuple[str, str | None]  # a variant's id, and the `setup_hash`


class Counted(NamedTuple):
    run: Manifest
    status: Status

    @property
    def in_tables(self) -> bool:
        return self.status in _IN_TABLES


def variant_of(run: Manifest) -> str:
    """ADGTK has no variants, but runs of an edited blueprint must not pass for repetitions."""
    if run.variant_id:
        return run.variant_id
    settings = json.dumps(run.config_snapshot.get("init_config"), sort_keys=True)
    return "adgtk-" + hashlib.sha256(settings.encode()).hexdigest()[:6]


def count_runs(runs: Sequence[Manifest], plans: Sequence[StoredPlan]) -> list[Counted]:
    """Whether each run counts, given one experiment's runs by number and its plans from the oldest.

    What was asked for last wins: the attempt at a run, the setup that gave an answer for each
    combination of factor values, and the wording of each task. A plan asks for the runs that it
    reuses, so they count again when an edit is undone. With one variant:

        run  task  setup  outcome               status
        1    a     old    completed             OLD_SETUP: the agent was edited afterwards
        2    a     new    infrastructure_error  SUPERSEDED by run 3
        3    a     new    completed             CURRENT
        4    b     new    completed             OLD_TASK: b was reworded before run 5
        5    b'    new    completed             CURRENT, as a further repetition
        6    a     typo   infrastructure_error  FALSE_START: it does not displace the setup `new`
    """
    by_time = sorted(runs, key=_by_time)
    asked = _last_asked_for(by_time, plans)
    left_out = _left_out(runs, plans, asked)
    attempts: dict[Any, Manifest] = {}  # the one at each run that tables list; the latest comes first
    for run in sorted(by_time, key=lambda run: (asked[run], run.outcome not in UNANSWERED))[::-1]:
        if run not in left_out:
            key = (run.variant_id, run.setup_hash, run.task_id, run.repetition, run.seed)
            attempts.setdefault(key if run.setup_hash else run, run)  # each of ADGTK's runs is one of its own

    setups: dict[Manifest, Setup] = {}  # of the listed runs
    latest: dict[Setup, Manifest] = {}
    answered: dict[Setup, Manifest] = {}
    for run in attempts.values():
        setup = setups[run] = variant_of(run), run.setup_hash
        latest.setdefault(setup, run)
        if run.outcome not in UNANSWERED:
            answered.setdefault(setup, run)

    # An edited setting gives a new variant under the old factor values, which takes the old one's place.
    holders: dict[str, Manifest] = {}
    for run in [*answered.values(), *latest.values()]:
        holders.setdefault(_place(run), run)
    current = {setups[run] for run in holders.values()}
    wording = {run.task_id: run.task_hash for run, setup in reversed(setups.items()) if setup in current}
    last_plans: dict[Setup, StoredPlan] = {
        (id, variant["setup_hash"]): plan for plan in plans for id, variant in plan.variants.items()
    }

    @cache
    def replacement(setup: Setup) -> tuple[Manifest, str]:
        """The run that holds the setup's place, and when that run's own setup was first used."""
        holder = holders[_place(latest[setup])]
        alike = (run for run in by_time if run.setup_hash == holder.setup_hash)
        return holder, next(_by_time(run) for run in alike if run.variant_id == holder.variant_id)

    def status(run: Manifest) -> Status:
        setup = setups.get(run)
        if not setup:
            return left_out.get(run, Status.SUPERSEDED)
        if setup in current:
            plan = last_plans.get(setup)
            if plan and plan.execution_id > _by_time(run) and plan.changed_condition(run):
                return Status.OLD_CONDITIONS
            return Status.CURRENT if run.task_hash in (None, wording[run.task_id]) else Status.OLD_TASK
        holder, first_used = replacement(setup)
        if first_used < _by_time(run) < asked[holder]:
            return Status.UNDONE
        return Status.OLD_SETUP if setup in answered else Status.FALSE_START

    counted = [Counted(run, status(run)) for run in runs]
    asked_by = {setup: last_plans[setup] for setup in current & last_plans.keys()}
    if len({plan.execution_id for plan in asked_by.values()}) < 2:  # every variant was in the latest plan
        return counted
    in_use = [run for run, status in counted if status == Status.CURRENT and setups[run] in asked_by]
    behind = _missed_an_edit({run: asked_by[setups[run]] for run in in_use}) if in_use else {}
    return [Counted(run, behind.get(run, status)) for run, status in counted]


def written_names(runs: Iterable[Manifest]) -> set[str]:
    """The files that these runs wrote, and the folders that hold them."""
    reads = {id(read): read for run in runs for read in (run.reads, run.grading_reads)}  # one for each kernel
    files = {name for read in reads.values() for name, value in read.items() if value == WRITTEN}
    parents = {parent for name in files for parent in Path(name.partition(":")[2]).parents}
    return files | {f"folder:{path if path.is_absolute() else path.as_posix()}" for path in parents}


def _missed_an_edit(asked_by: dict[Manifest, StoredPlan]) -> dict[Manifest, Status]:
    """The runs that used another version of a file, of code or of an argument than a later plan's runs."""
    kernels = {(plan.execution_id, run.folder): run for run, plan in asked_by.items()}
    written, latest = written_names(asked_by), asked_by[kernels[max(kernels)]]
    newest: dict[str, tuple[str, str]] = {}
    behind = {}
    for (when, folder), run in sorted(kernels.items(), reverse=True):
        if asked_by[run].has_other_arguments_than(latest):
            behind[folder] = Status.OLD_SETUP
        files = {name: run.reads[name] for name in run.reads.keys() - written if name.startswith("file:")}
        for status, versions in ((Status.OLD_SETUP, run.setup), (Status.OLD_CONDITIONS, files)):
            for name, version in versions.items():
                later, its_version = newest.setdefault(name, (when, version))
                if later > when and its_version != version:
                    behind[folder] = status
    return {run: behind[run.folder] for run in asked_by if run.folder in behind}


def _place(run: Manifest) -> str:
    return repr(sorted(run.factors.items())) if run.setup_hash else variant_of(run)


def _by_time(run: Manifest) -> str:
    """An execution's id sorts by time; a merged run's number does not."""
    return run.execution_id or ""


def _last_asked_for(by_time: list[Manifest], plans: Sequence[StoredPlan]) -> dict[Manifest, str]:
    """For each run, the latest execution that made it, tried it again or would have reused it."""
    tried: dict[Any, str] = {}
    asked = {}
    for run in reversed(by_time):
        request = run.variant_id, run.setup_hash, run.task_hash, run.task_id, *run.conditions.values()
        asked[run] = "" if run.set_aside else tried.setdefault(request, _by_time(run))
        for plan in reversed(plans):
            if plan.execution_id <= asked[run]:
                break
            if plan.has_setup_of(run) and not plan.changed_since(run):
                asked[run] = plan.execution_id
    return asked


def _left_out(
    runs: Sequence[Manifest], plans: Sequence[StoredPlan], asked: dict[Manifest, str]
) -> dict[Manifest, Status]:
    """The runs on removed tasks, and those that format 1 marked and no plan has asked for since."""
    left_out = {}
    removed = set(plans[-1].removed_tasks if plans else ())
    for run in runs:
        if run.task_id in removed and dataset_of(run) == plans[-1].dataset:
            left_out[run] = Status.REMOVED_TASK
        elif run.set_aside and not asked[run]:
            left_out[run] = Status.REMOVED_TASK if run.set_aside == "removed" else Status.UNDONE
    return left_out


def dataset_of(run: Manifest) -> str | None:
    return (run.config_snapshot.get("dataset") or {}).get("id")

"""Which recorded runs count. Tables, studies and resume all take it from here."""

import hashlib
import json
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from .manifest import UNANSWERED, Manifest
from .plans import StoredPlan


class Status(Enum):
    CURRENT = auto()  # in tables and studies
    OLD_SETUP = auto()  # in tables only: the variant has since run with other code or settings
    OLD_TASK = auto()  # in tables only: the task has since been edited
    FALSE_START = auto()  # in tables only: its setup never gave an answer, as with a mistyped address
    SUPERSEDED = auto()  # in neither: another attempt at the same run counts
    UNDONE = auto()  # in neither: it was made under an edit that has been undone
    REMOVED_TASK = auto()  # in neither: its task has left the dataset


_IN_TABLES = (Status.CURRENT, Status.OLD_SETUP, Status.OLD_TASK, Status.FALSE_START)


class Counted(NamedTuple):
    run: Manifest
    status: Status
    replaced_by: Manifest | None = None  # for an old setup, a run under the new one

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
    setups = {run: (variant_of(run), run.setup_hash) for run in runs}
    asked = _last_asked_for(runs, plans)
    status = dict.fromkeys(runs, Status.SUPERSEDED) | _left_out(runs, plans, asked)

    attempts: dict[Any, Manifest] = {}  # the one at each run that tables list, from the oldest
    for run in sorted(
        runs, key=lambda run: (asked[run], run.outcome not in UNANSWERED, run.execution_id or "")
    ):
        if status[run] == Status.SUPERSEDED:
            key = (setups[run], run.task_id, run.repetition, run.seed) if run.setup_hash else run
            attempts.pop(key, None)
            attempts[key] = run
    listed = list(attempts.values())

    # An edited setting gives a new variant under the old factor values, which takes the old one's place.
    latest = {setups[run]: run for run in listed}
    place = {
        setup: repr(sorted(run.factors.items())) if run.setup_hash else setup for setup, run in latest.items()
    }
    answered = {setups[run] for run in listed if run.outcome not in UNANSWERED}
    holder = {place[setups[run]]: run for run in listed}
    holder |= {place[setups[run]]: run for run in listed if setups[run] in answered}
    wording = {
        run.task_id: run.task_hash for run in listed if setups[holder[place[setups[run]]]] == setups[run]
    }
    first_used = {setups[run]: run.execution_id or "" for run in sorted(runs, key=_by_time, reverse=True)}

    replaced_by = {}
    for run in listed:
        current = holder[place[setups[run]]]
        if setups[current] == setups[run]:
            status[run] = Status.CURRENT if run.task_hash in (None, wording[run.task_id]) else Status.OLD_TASK
        elif first_used[setups[current]] < _by_time(run) < asked[current]:
            status[run] = Status.UNDONE
        else:
            status[run] = Status.OLD_SETUP if setups[run] in answered else Status.FALSE_START
            replaced_by[run] = current
    return [Counted(run, status[run], replaced_by.get(run)) for run in runs]


def _by_time(run: Manifest) -> str:
    """An execution's id sorts by time; a merged run's number does not."""
    return run.execution_id or ""


def _last_asked_for(runs: Sequence[Manifest], plans: Sequence[StoredPlan]) -> dict[Manifest, str]:
    """For each run, the latest execution that made it, tried it again or would have reused it."""
    requests = {
        run: (run.variant_id, run.setup_hash, run.task_id, run.task_hash, *run.conditions.items())
        for run in runs
    }
    with_setup: dict[Any, list[StoredPlan]] = {}  # the latest first
    latest: dict[Any, str] = {}
    for run, request in requests.items():
        if request[:2] not in with_setup:
            with_setup[request[:2]] = [plan for plan in reversed(plans) if plan.has_setup_of(run)]
        reused = next(
            (plan.execution_id for plan in with_setup[request[:2]] if not plan.changed_since(run)), ""
        )
        latest[request] = max(latest.get(request, ""), reused, "" if run.set_aside else _by_time(run))
    return {run: latest[request] for run, request in requests.items()}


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

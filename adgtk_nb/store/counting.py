"""Which recorded runs count. Tables, studies, statistics and resume all take it from here."""

import hashlib
import json
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, Self

from .manifest import Manifest

BROKEN = ("scenario_error", "timeout")  # the variant's own fault, so a fail
ERRORS = ("infrastructure_error", "evaluation_error")  # not the variant's fault
NO_VERDICT = (*ERRORS, "cancelled")  # in no statistic
UNANSWERED = ("infrastructure_error", "cancelled")  # made again by a resume
REMOVED = "removed"  # a value of `set_aside`


class Status(Enum):
    CURRENT = auto()  # in tables and studies
    OLD_SETUP = auto()  # in tables only: the variant has since run with other code or settings
    OLD_TASK = auto()  # in tables only: the task has since been edited
    FALSE_START = auto()  # in tables only: its setup never gave an answer, as with a mistyped address
    SUPERSEDED = auto()  # in neither: the same run was made again
    SET_ASIDE = auto()  # in neither: it was made under an edit that has been undone
    REMOVED_TASK = auto()  # in neither: its task has left the dataset


class Classified(NamedTuple):
    status: Status
    replaced_by: int | None = None  # for an old setup, the position of a run under the new one

    @property
    def in_tables(self) -> bool:
        return self.status not in (Status.SUPERSEDED, Status.SET_ASIDE, Status.REMOVED_TASK)


class RunKey(NamedTuple):
    """All of a manifest that decides whether its run counts."""

    experiment: str
    variant: str
    factors: str
    setup_hash: str | None
    task_id: str | None
    task_hash: str | None
    repetition: int | None
    seed: int | None
    outcome: str | None
    set_aside: str | None
    conditions: str = ""
    execution: str = ""  # its id, which sorts by time; a merged run's number does not

    @classmethod
    def of(cls, run: Manifest) -> Self:
        return cls(
            experiment=run.experiment_name,
            variant=run.variant_id or _adgtk_variant(run),
            factors=factors_key(run.factors),
            setup_hash=run.setup_hash,
            task_id=run.task_id,
            task_hash=run.task_hash,
            repetition=run.repetition,
            seed=run.seed,
            outcome=run.outcome,
            set_aside=run.set_aside,
            conditions=factors_key(run.conditions),
            execution=run.execution_id or "",
        )

    @property
    def setup(self) -> tuple[Any, ...]:
        return self.experiment, self.variant, self.setup_hash

    @property
    def identity(self) -> tuple[Any, ...]:
        """Two records that agree on this are attempts at one run."""
        return *self.setup, self.task_id, self.repetition, self.seed


def factors_key(values: Mapping[str, Any]) -> str:
    return sys.intern(repr(sorted(values.items())))


def _adgtk_variant(run: Manifest) -> str:
    """ADGTK has no variants, but runs of an edited blueprint must not pass for repetitions."""
    settings = json.dumps(run.config_snapshot.get("init_config"), sort_keys=True)
    return "adgtk-" + hashlib.sha256(settings.encode()).hexdigest()[:6]


def classify(runs: Sequence[RunKey]) -> list[Classified]:
    """Whether each run counts, given all of them in the order of their numbers.

    The latest wins: the latest attempt at a run, the latest setup that gave an answer for each
    combination of factor values, and the latest wording of each task. With one variant:

        run  task  setup  outcome               status
        1    a     old    completed             OLD_SETUP: the agent was edited afterwards
        2    a     new    infrastructure_error  SUPERSEDED by run 3
        3    a     new    completed             CURRENT
        4    b     new    completed             OLD_TASK: b was reworded before run 5
        5    b'    new    completed             CURRENT, as a further repetition
        6    a     typo   infrastructure_error  FALSE_START: it does not displace the setup `new`
    """
    marks = {None: Status.SUPERSEDED, REMOVED: Status.REMOVED_TASK}
    result = [Classified(marks.get(run.set_aside, Status.SET_ASIDE)) for run in runs]
    listed = _latest_attempts(runs)

    # A variant goes by the factor values of its latest run. An edited setting gives a new variant
    # under the old values, which then takes the place of the old variant.
    values = {(run.experiment, run.variant): run.factors for run in listed.values()}

    def place(run: RunKey) -> tuple[str, str]:
        return run.experiment, values[run.experiment, run.variant] if run.setup_hash else run.variant

    answered = {run.setup for run in listed.values() if run.outcome not in UNANSWERED}
    latest = {place(run): n for n, run in listed.items()}
    latest |= {place(run): n for n, run in listed.items() if run.setup in answered}
    current = {n: run for n, run in listed.items() if run.setup == runs[latest[place(run)]].setup}
    wording = {(run.experiment, run.task_id): run.task_hash for run in current.values()}

    for n, run in listed.items():
        if n not in current:
            status = Status.OLD_SETUP if run.setup in answered else Status.FALSE_START
            result[n] = Classified(status, latest[place(run)])
        elif run.task_hash in (None, wording[run.experiment, run.task_id]):
            result[n] = Classified(Status.CURRENT)
        else:
            result[n] = Classified(Status.OLD_TASK)
    return result


def _latest_attempts(runs: Sequence[RunKey]) -> dict[int, RunKey]:
    """The one attempt at each run that tables list, by its position, from the oldest."""
    by_time = sorted(range(len(runs)), key=lambda n: runs[n].execution)
    attempts: dict[Any, int] = {}
    for n in by_time:
        key = runs[n].identity if runs[n].setup_hash else n  # each of ADGTK's runs is one of its own
        is_lost = key in attempts and _lost_what_is_known(runs[n], runs[attempts[key]])
        if not runs[n].set_aside and not is_lost:
            attempts[key] = n
    chosen = set(attempts.values())
    return {n: runs[n] for n in by_time if n in chosen}


def _lost_what_is_known(later: RunKey, earlier: RunKey) -> bool:
    """After a merge, one person's lost run must not displace another's answer to the same request."""
    same_request = (later.task_hash, later.conditions) == (earlier.task_hash, earlier.conditions)
    return later.outcome in UNANSWERED and earlier.outcome == "completed" and same_request


def set_aside_marks(
    runs: Sequence[RunKey],
    reused: Mapping[int, str],
    planned: Collection[tuple[Any, ...]],
    removed: Collection[int],
) -> Iterator[str | None]:
    """The `set_aside` that each run needs, so that `classify` counts the runs that a resume reuses.

    When an edit is undone, older runs are right again, and the newer must not pass for the latest.

    Args:
        runs: from the oldest to the latest.
        reused: the position of each run that the plan reuses, with its factor values in that plan.
        planned: the `setup` of each of the plan's variants.
        removed: the positions of the runs whose task is no longer in the dataset.
    """
    older: set[Any] = set()  # the identities, variants and factor values that have a reused run so far
    for n, run in enumerate(runs):
        mark = None if run.set_aside == REMOVED else run.set_aside
        if n in reused:
            older |= {run.identity, run.variant, reused[n]}
            yield None
        elif n in removed:
            yield mark or REMOVED
        elif run.identity in older:
            yield "task"
        elif run.setup in planned:
            yield None if mark == "setup" else mark
        elif older & {run.variant, run.factors}:
            yield mark or "setup"
        else:
            yield mark

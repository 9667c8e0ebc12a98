"""What a resume would make and cost, for the plan to say beforehand."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from ..blueprint.matrix.variants import Variant
from ..blueprint.planning.experiment import Experiment
from ..blueprint.planning.plan import Outlook
from ..errors import AdgtkError
from ..formatting import count
from ..store.counting import BROKEN, UNANSWERED
from ..store.executions import latest_plan, planned_experiments
from ..store.metrics import configured_model
from ..store.reading import run_folders
from .earlier_runs import EarlierRun, question, read_earlier_runs
from .resume import PlannedRun, ResumePlan

if TYPE_CHECKING:
    from .early_stopping import Table

_MOST_COMPARED = 200  # variants; the composer plans again at each keystroke
_RECENT = 2000  # the runs that estimates rest on


def outlook(experiment: Experiment, table: "Table") -> Outlook:
    similar = _experiments_with_the_same_requests(experiment)
    others = experiment.blueprint.reuse
    if not run_folders(experiment.root, [experiment.name, *others]):  # no need to list the planned runs
        runs = len(experiment.rows) * len(experiment.tasks) * experiment.blueprint.repetitions
        return Outlook(to_run=runs, reusable_from=similar)
    resume = ResumePlan(experiment, resume=True)
    borrowed = [run for name in others for run in read_earlier_runs(experiment.root, name, resume.prices)]
    recent = [run for run in resume.earlier if run.key.outcome not in UNANSWERED][-_RECENT:]
    missing = _still_needed(resume, table)
    to_buy = Counter(planned.variant for planned in _without_replies(resume, missing, borrowed))
    seconds, costs = [], []
    for variant, runs in to_buy.items():
        own = [run for run in recent if run.key.variant == variant.id]
        seconds.append((_mean(run.seconds for run in own or recent), runs))
        costs.append((_likely_cost(resume, variant, own, recent), runs))
    return Outlook(
        done=len(resume.reusable),
        to_run=len(missing),
        to_regrade=len(resume.to_regrade),
        to_replay=len(missing) - to_buy.total(),
        to_retry=sum(run.key.outcome in BROKEN and not run.gradable for _, run in resume.reusable),
        reusable_from=similar,
        reasons=tuple(
            f"{count(n, 'earlier run')} {'is' if n == 1 else 'are'} out of date and will run again: {why}"
            for why, n in resume.reasons.items()
        ),
        seconds=_total(seconds),
        cost=_total(costs),
    )


def _still_needed(resume: ResumePlan, table: "Table") -> list[PlannedRun]:
    """The missing runs, without those of the variants that `stop_early` has dropped."""
    if not (resume.missing and resume.experiment.blueprint.stop_early):
        return resume.missing
    from .early_stopping import EarlyStopping

    stopping, unsettled = EarlyStopping(resume, table), {it.earlier for it in resume.to_regrade}
    with suppress(AdgtkError):  # a metric that is no number; the execution says so
        stopping.add(run.folder for _, run in resume.reusable if run not in unsettled)
    return stopping.needed(resume.missing)


def _without_replies(
    resume: ResumePlan, missing: list[PlannedRun], borrowed: list[EarlierRun]
) -> Iterator[PlannedRun]:
    """The missing runs that were not answered before, with the same parameters, seed, server and question."""
    answered = {
        (run.key.variant, run.key.task_id, run.key.repetition, run.key.seed): run
        for run in [*borrowed, *resume.earlier]
        if run.has_replies and run.key.outcome not in UNANSWERED
    }
    for planned in missing:
        run = answered.get((planned.variant.id, planned.task.id, planned.repetition, planned.seed))
        same_question = run and run.question == question(planned.task.text)
        if not (run and same_question and resume.has_same_server(planned.variant, run)):
            yield planned


def _experiments_with_the_same_requests(experiment: Experiment) -> tuple[str, ...]:
    """Those that ran one of its variants on its dataset, and that `reuse` does not name."""
    blueprint, found = experiment.blueprint, []
    if not blueprint.dataset or len(experiment.rows) > _MOST_COMPARED:
        return ()
    for name in sorted(planned_experiments(experiment.root) - {experiment.name, *blueprint.reuse}):
        plan = latest_plan(experiment.root, name)
        if f"dataset:{blueprint.dataset.id}" in plan.get("pins", {}):
            theirs = {variant["id"] for variant in plan["variants"]}
            if any(
                it.id in theirs and (it.server or (it.agent and it.agent.adapter.needs))
                for it in experiment.variants
            ):
                found.append(name)
    return tuple(found)


def _likely_cost(
    resume: ResumePlan, variant: Variant, own: list[EarlierRun], recent: list[EarlierRun]
) -> float | None:
    """Of one run: from the variant's own runs, else from the others' tokens."""

    def mean(metric: str, runs: list[EarlierRun] = recent) -> float | None:
        return _mean(run.metrics.get(metric) for run in runs)

    cost = mean("cost", own)
    if cost is None and resume.prices:
        model = configured_model(resume.experiment.configuration(variant))
        price = resume.prices.get(str(model))
        tokens_in, tokens_out = mean("input_tokens"), mean("output_tokens")
        if price and tokens_in is not None and tokens_out is not None:
            cost = (tokens_in * price["input"] + tokens_out * price["output"]) / 1e6
        elif model is None:
            cost = mean("cost")
    return None if cost is None else cost + (mean("grading_cost") or 0)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def _total(parts: list[tuple[float | None, int]]) -> float | None:
    if any(each is None for each, _ in parts):
        return None
    return sum((each or 0) * runs for each, runs in parts)

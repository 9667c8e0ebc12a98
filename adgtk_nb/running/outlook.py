"""What a resume would make and cost, for the plan to say beforehand."""

import statistics
from collections import Counter
from collections.abc import Iterable

from ..formatting import count
from ..planning.experiment import Experiment
from ..planning.plan import Outlook
from ..planning.variants import Variant
from ..store.counting import UNANSWERED
from ..store.metrics import configured_model
from .earlier_runs import EarlierRun
from .resume import ResumePlan

_RECENT = 2000  # the runs that estimates rest on


def outlook(experiment: Experiment) -> Outlook:
    resume = ResumePlan(experiment, resume=True)
    if not resume.earlier:
        return Outlook(to_run=len(experiment.rows) * len(experiment.tasks) * experiment.blueprint.repetitions)
    recent = [run for run in resume.earlier if run.key.outcome not in UNANSWERED][-_RECENT:]
    seconds, costs = [], []
    for variant, runs in Counter(planned.variant for planned in resume.missing).items():
        own = [run for run in recent if run.key.variant == variant.id]
        seconds.append((_mean(run.seconds for run in own or recent), runs))
        costs.append((_likely_cost(resume, variant, own, recent), runs))
    return Outlook(
        done=len(resume.reusable),
        to_run=len(resume.missing),
        to_regrade=len(resume.to_regrade),
        reasons=tuple(
            f"{count(n, 'earlier run')} {'is' if n == 1 else 'are'} out of date and will run again: {why}"
            for why, n in resume.reasons.items()
        ),
        seconds=_total(seconds),
        cost=_total(costs),
    )


def _likely_cost(
    resume: ResumePlan, variant: Variant, own: list[EarlierRun], recent: list[EarlierRun]
) -> float | None:
    """Of one run: from the variant's own runs, else from the others' tokens."""

    def mean(metric: str, runs: list[EarlierRun] = recent) -> float | None:
        return _mean(run.metrics.get(metric) for run in runs)

    cost = mean("cost", own)
    if cost is None and resume.prices:
        model = configured_model(resume.experiment.configuration(variant))
        price, tokens_in, tokens_out = (
            resume.prices.get(str(model)),
            mean("input_tokens"),
            mean("output_tokens"),
        )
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

"""What a resume would make and cost, for the plan to say beforehand."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...blueprint.matrix.variants import Variant
from ...blueprint.planning.experiment import Experiment
from ...blueprint.planning.plan import Outlook
from ...errors import AdgtkError
from ...formatting import count
from ...store.layout import run_folders
from ...store.manifest import BROKEN, UNANSWERED, Manifest
from ...store.metrics import configured_model
from ...store.plans import planned_experiments, read_plans
from ..work import Work
from .resume import ResumePlan

_MOST_COMPARED = 200  # variants; the composer plans again at each keystroke
_RECENT = 2000  # the runs that estimates rest on
_COMPARED_INPUT = 500  # older manifests keep no more of a question


def outlook(experiment: Experiment) -> Outlook:
    similar = _experiments_with_the_same_requests(experiment)
    if not run_folders(experiment.root, [experiment.name, *experiment.blueprint.reuse]):
        runs = len(experiment.rows) * len(experiment.tasks) * experiment.blueprint.repetitions
        return Outlook(to_run=runs, reusable_from=similar)  # with no need to list the planned runs
    resume = ResumePlan(experiment, secrets={})
    recent = [run for run in resume.earlier if run.outcome not in UNANSWERED][-_RECENT:]
    missing = _still_needed(resume)
    to_buy = Counter(work.variant for work in _without_replies(resume, missing))
    seconds, costs = [], []
    for variant in experiment.variants:
        if to_buy[variant.id]:
            own = [run for run in recent if run.variant_id == variant.id]
            seconds.append((_mean(run.duration_seconds for run in own or recent), to_buy[variant.id]))
            costs.append((_likely_cost(resume, variant, own, recent), to_buy[variant.id]))
    reused = resume.reused_runs
    return Outlook(
        done=len(reused),
        to_run=len(missing),
        to_regrade=len(resume.to_regrade),
        to_replay=len(missing) - to_buy.total(),
        to_retry=sum(run.outcome in BROKEN and not run.has_gradable_answer for run in reused),
        reusable_from=similar,
        reasons=tuple(
            f"{count(n, 'earlier run')} {'is' if n == 1 else 'are'} out of date and will run again: {why}"
            for why, n in resume.reasons.items()
        ),
        seconds=_total(seconds),
        cost=_total(costs),
    )


def _still_needed(resume: ResumePlan) -> list[Work]:
    """The missing runs, without those of the variants that `stop_early` has dropped."""
    if not (resume.missing and resume.experiment.blueprint.stop_early):
        return resume.missing
    from ..early_stopping import EarlyStopping

    stopping, unsettled = EarlyStopping(resume), {work.manifest for work in resume.to_regrade}
    with suppress(AdgtkError):  # a metric that is no number; the execution says so
        stopping.add([run for run in resume.reused_runs if run not in unsettled])
    return stopping.needed(resume.missing)


def _without_replies(resume: ResumePlan, missing: list[Work]) -> Iterator[Work]:
    """The missing runs that were not answered before, with the same parameters, seed, server and question."""
    answered = {
        (run.variant_id, run.task_id, run.repetition, run.seed): run
        for run in resume.runs_to_replay()
        if run.outcome not in UNANSWERED and any("request_digest" in turn for turn in run.turns)
    }
    servers = {variant.id: _server_digests(resume, variant) for variant in resume.experiment.variants}
    for work in missing:
        run = answered.get((work.variant, work.task.id, work.repetition, work.seed))
        same_question = run and (run.task_input or "")[:_COMPARED_INPUT] == work.task.text[:_COMPARED_INPUT]
        then = run.setup | run.conditions if run else {}
        same_server = all(then.get(name, now) == now for name, now in servers[work.variant].items())
        if not (same_question and same_server):
            yield work


def _server_digests(resume: ResumePlan, variant: Variant) -> dict[str, str]:
    today = resume.setups[variant.id] | resume.today.variants[variant.id]["conditions"]
    pins = resume.experiment.server_pins(variant.server) if variant.server else []
    names = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", *(pin.name for pin in pins))
    return {name: today[name] for name in names if name in today}


def _experiments_with_the_same_requests(experiment: Experiment) -> tuple[str, ...]:
    """Those that ran one of its variants on its dataset, and that `reuse` does not name."""
    blueprint, found = experiment.blueprint, []
    if not blueprint.dataset or len(experiment.rows) > _MOST_COMPARED:
        return ()
    for name in planned_experiments(experiment.root):
        if name not in (experiment.name, *blueprint.reuse):
            plans = read_plans(experiment.root / "results", name)
            theirs = plans[-1].variants if plans and plans[-1].dataset == blueprint.dataset.id else {}
            if theirs and any(
                own.server or own.asks_model for own in experiment.variants if own.id in theirs
            ):
                found.append(name)
    return tuple(found)


def _likely_cost(
    resume: ResumePlan, variant: Variant, own: list[Manifest], recent: list[Manifest]
) -> float | None:
    """Of one run: from the variant's own runs, else from the others' tokens."""

    def mean(metric: str, runs: list[Manifest] = recent) -> float | None:
        return _mean(run.run_metrics.get(metric) for run in runs)

    cost = mean("cost", own)
    if cost is None and resume.today.prices:
        model = configured_model(resume.experiment.configuration(variant))
        price = resume.today.prices.get(str(model))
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

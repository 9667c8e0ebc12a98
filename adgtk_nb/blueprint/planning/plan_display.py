"""A plan as lines of text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...formatting import count, duration, join, money
from .costs import models_at_list_prices
from .interim_looks import looks

if TYPE_CHECKING:
    from .plan import Outlook, Plan

VARIANTS_SHOWN = 20


def as_lines(plan: "Plan", outlook: bool = True) -> str:
    """The verdict, the counts, the cost bound, what is left to do and the findings."""
    summary = []
    if plan.blueprint:
        tasks, variants, repetitions, runs = (
            f"? {noun}" if number is None else count(number, noun.removesuffix("s"))
            for noun, number in plan.counts.items()
        )
        summary.append(f"{tasks} × {variants} × {repetitions} = {runs} ({plan.blueprint.factors.strategy})")
        seconds = plan.cost_bound["seconds"]
        if seconds:
            summary.append(f"Cost bound: at most {duration(seconds)} of run time")
        summary += notes(plan)
        left = plan.outlook if outlook else None
        if left:
            summary += outlook_lines(left)
    verdict = f"{plan.name}: {'valid' if plan.valid else 'refused'}"
    return "\n".join([verdict, *(f"  {line}" for line in summary), *map(str, plan.findings)])


def notes(plan: "Plan") -> Iterator[str]:
    """Whether a valid plan may stop early, and whose prices it uses."""
    experiment = plan.experiment
    if not (plan.valid and experiment):
        return
    early_looks = looks(len(experiment.tasks)) if experiment.blueprint.stop_early else []
    if early_looks:
        yield f"May stop early: the first look at the results is after {count(early_looks[0], 'task')}"
    listed = models_at_list_prices(experiment)
    if listed:
        yield f"List prices from genai-prices, in US dollars: {join(listed)}"


def outlook_lines(outlook: "Outlook") -> Iterator[str]:
    if outlook.done or outlook.reasons:
        regrade = f", {outlook.to_regrade:,} to regrade" if outlook.to_regrade else ""
        most = "at most " if outlook.may_stop and outlook.to_run else ""
        yield f"Runs: {outlook.done:,} done, {most}{outlook.to_run:,} to run{regrade}"
    yield from outlook.reasons
    if outlook.to_retry:
        yield f"`retry_failed` would repeat {count(outlook.to_retry, 'run')} that timed out or crashed"
    if not outlook.to_run:
        return
    if outlook.to_replay:
        yield f"Of those to run, {outlook.to_replay:,} can probably use stored replies"
    if outlook.reusable_from:
        yield f"`reuse: [{', '.join(outlook.reusable_from)}]` would use stored replies of the same variants"
    if outlook.seconds is not None:
        yield f"Likely time, from earlier runs: {duration(outlook.seconds)} on one worker"
    if outlook.cost:
        yield f"Likely cost, from earlier runs: {money(outlook.cost)}"
    elif outlook.rough_cost is not None:
        basis = "one request for each run, with an answer of `max_tokens`, and any judge"
        yield f"Rough cost: {money(float(f'{outlook.rough_cost:.2g}'))}, for {basis}"
    elif outlook.cost_needs:
        yield f"The cost cannot be estimated; {outlook.cost_needs}"

"""A plan as lines of text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...formatting import count, duration, join, money
from .interim_looks import looks

if TYPE_CHECKING:
    from .plan import Outlook, Plan

VARIANTS_SHOWN = 20
_MANY_RUNS = 200
_MANY_TASKS = 20


def as_lines(plan: "Plan", outlook: bool = True) -> str:
    """The verdict, the counts, the cost bound, what is left to do and the findings."""
    summary = []
    if plan.blueprint:
        tasks, variants, repetitions, runs = (
            f"? {noun}" if number is None else count(number, noun.removesuffix("s"))
            for noun, number in plan.counts.items()
        )
        summary.append(f"{tasks} × {variants} × {repetitions} = {runs} ({plan.blueprint.factors.strategy})")
        if seconds := plan.cost_bound["seconds"]:
            summary.append(f"Cost bound: at most {duration(seconds)} of run time")
        summary += notes(plan)
        if outlook and (left := plan.outlook):
            summary += outlook_lines(left, priced=bool(plan.blueprint.prices))
    verdict = f"{plan.name}: {'valid' if plan.valid else 'refused'}"
    return "\n".join([verdict, *(f"  {line}" for line in summary), *map(str, plan.findings)])


def notes(plan: "Plan") -> Iterator[str]:
    """When a valid plan may stop early, and whether it could run faster."""
    if not (plan.valid and (experiment := plan.experiment)):
        return
    blueprint, tasks = experiment.blueprint, len(experiment.tasks)
    if blueprint.stop_early and (counts := looks(tasks)):
        shown = [f"{number:,}" for number in counts]
        listed = join(shown) if len(shown) <= 6 else f"{', '.join(shown[:4])}, … and {shown[-1]}"
        yield f"May stop early: it looks at the results after {listed} tasks"
    is_large = tasks >= _MANY_TASKS and tasks * len(experiment.rows) >= _MANY_RUNS
    if is_large and blueprint.isolation.process == "auto":
        variants = map(experiment.builder.variant, experiment.rows[:VARIANTS_SHOWN])
        if not all(map(experiment.shares_kernel, variants)):
            remedy = "`isolation: {process: shared}`"
            if not experiment.builder.scenario.builtin:
                remedy += " with `solve_tasks` in the scenario"
            yield f"Each run has its own process; if none needs that, {remedy} is faster"


def outlook_lines(outlook: "Outlook", *, priced: bool) -> Iterator[str]:
    if outlook.done or outlook.reasons:
        regrade = f", {outlook.to_regrade:,} to regrade" if outlook.to_regrade else ""
        most = "at most " if outlook.may_stop and outlook.to_run else ""
        yield f"With resume: {outlook.done:,} done, {most}{outlook.to_run:,} to run{regrade}"
    yield from outlook.reasons
    if outlook.to_retry:
        yield f"`retry_failed` would repeat {count(outlook.to_retry, 'run')} that timed out or crashed"
    if not outlook.to_run:
        return
    if outlook.to_replay:
        replay = f"{outlook.to_replay:,} can probably use stored replies"
        yield f"Of those to run, {replay}; only a request that has changed is sent again"
    if names := outlook.reusable_from:
        yield f"{join(names)} ran the same variants; `reuse: [{', '.join(names)}]` would use the replies"
    if outlook.seconds is not None:
        yield f"Likely time, from earlier runs: {duration(outlook.seconds)} on one worker"
    if priced and outlook.cost is not None:
        yield f"Likely cost, from earlier runs: {money(outlook.cost)}"
    elif outlook.rough_cost is not None:
        basis = "one request for each run, with an answer of `max_tokens`, and no judge"
        yield f"Rough cost: {money(float(f'{outlook.rough_cost:.2g}'))}, for {basis}"
    elif priced:
        yield "The cost cannot be estimated: no earlier run has reported its tokens"

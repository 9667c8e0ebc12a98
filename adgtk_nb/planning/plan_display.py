"""A plan as text and as static HTML, which survive in a saved notebook."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..formatting import count, duration, money
from ..markup import VERBATIM, html_table, html_text
from ..schema.values import as_text

if TYPE_CHECKING:
    from .plan import Outlook, Plan

_SHOWN = 20


def summary(plan: "Plan") -> Iterator[str]:
    """The counts, the cost bound and what is left to do, a line each."""
    counts = {noun: "? " + noun if n is None else count(n, noun[:-1]) for noun, n in plan.counts.items()}
    if plan.blueprint:
        product = "{tasks} × {variants} × {repetitions} = {runs}".format(**counts)
        yield f"{product} ({plan.blueprint.factors.strategy})"
    if seconds := plan.cost_bound["seconds"]:
        yield f"Cost bound: at most {duration(seconds)} of run time"
    if plan.blueprint and (outlook := plan.outlook):
        yield from outlook_lines(outlook, priced=bool(plan.blueprint.prices))


def outlook_lines(outlook: "Outlook", *, priced: bool) -> Iterator[str]:
    if outlook.done or outlook.reasons:
        regrade = f", {outlook.to_regrade:,} to regrade" if outlook.to_regrade else ""
        yield f"With resume: {outlook.done:,} done, {outlook.to_run:,} to run{regrade}"
    yield from outlook.reasons
    if outlook.to_run and outlook.seconds is not None:
        yield f"Likely time, from earlier runs: {duration(outlook.seconds)} on one worker"
    if outlook.to_run and priced:
        known = outlook.cost is not None
        yield (
            f"Likely cost, from earlier runs: {money(outlook.cost or 0)}"
            if known
            else ("The cost cannot be estimated: no earlier run has reported its tokens")
        )


def as_lines(plan: "Plan") -> str:
    lines = [f"{plan.name}: {'valid' if plan.valid else 'refused'}", *(f"  {line}" for line in summary(plan))]
    return "\n".join(lines + [str(finding) for finding in plan.findings])


def as_html(plan: "Plan") -> str:
    state = "valid" if plan.valid else "refused"
    parts = [
        f"<p><b>Plan {html_text(plan.name)}</b>: {state}<br>"
        + "<br>".join(map(html_text, summary(plan)))
        + "</p>"
    ]
    if plan.findings:
        parts.append(
            "<ul>" + "".join(f"<li>{html_text(finding)}</li>" for finding in plan.findings) + "</ul>"
        )
    if (experiment := plan._experiment) and experiment.template.factors and experiment.rows:
        variants = map(experiment.template.variant, experiment.rows[:_SHOWN])
        rows = [
            [v.id, *(html_text(as_text(value)[:200]) for value in v.values.values()), "baseline" * v.baseline]
            for v in variants
        ]
        parts.append(
            html_table(["variant", *(factor.name for factor in experiment.template.factors), ""], rows)
        )
        if len(experiment.rows) > _SHOWN:
            parts.append(
                f"<p>… and {len(experiment.rows) - _SHOWN:,} more; see <code>plan.variants</code>.</p>"
            )
    return f'<div class="{VERBATIM}">{"".join(parts)}</div>'

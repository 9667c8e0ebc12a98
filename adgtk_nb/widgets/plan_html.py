"""The sections of the plan view as HTML."""

from typing import Any

from ..blueprint.planning.plan import Outlook, Plan
from ..blueprint.planning.plan_display import notes, outlook_lines
from ..blueprint.schema.values import as_text
from ..formatting import count, duration
from ..markup import render
from .html_elements import (
    badge,
    caption,
    div,
    finding_message,
    format_value,
    fragment,
    table,
    tag,
    text_block,
    tiles,
    title,
)

_MAX_FINDINGS = 12
_DIGEST = '<code title="{{ digest }}">{{ digest.removeprefix("sha256:")[:12] }}</code>'


def summary(plan: Plan, problem: str) -> str:
    figures = {noun.removesuffix("s") if n == 1 else noun: _number(n) for noun, n in plan.counts.items()}
    seconds = plan.cost_bound["seconds"]
    bound = f"Cost bound: at most {duration(seconds)} of run time" if seconds else ""
    state = badge("valid" if plan.valid else "refused")
    if plan.valid and problem:
        state = tag("span", "not ready", roles="badge warn")
    return fragment(title(plan.name, state), tiles(figures), div("fact", bound))


def _number(n: int | None) -> str:
    if n is None:
        return "–"
    return f"{n:,}" if n < 10**8 else f"≈10^{len(str(n)) - 1}"


def outlook(plan: Plan, outlook: Outlook | None) -> str:
    if not (outlook and plan.blueprint):
        return ""
    lines = [*notes(plan), *outlook_lines(outlook, priced=bool(plan.blueprint.prices))]
    return fragment(*(div("fact", line) for line in lines))


def findings(plan: Plan) -> str:
    ordered = sorted(plan.findings, key=lambda finding: (finding.severity, finding.code))
    messages = [finding_message(finding) for finding in ordered[:_MAX_FINDINGS]]
    if len(ordered) > _MAX_FINDINGS:
        messages.append(div("help", f"… and {count(len(ordered) - _MAX_FINDINGS, 'more finding')}"))
    return fragment(*messages)


def first_request(plan: Plan) -> str:
    """The messages as text, and the body's other fields as JSON."""
    if not (body := plan.first_request):
        return ""
    turns = [
        div("turn", div("help", it["role"]), text_block(as_text(it.get("content"))))
        for it in body["messages"]
    ]
    others = {name: value for name, value in body.items() if name != "messages"}
    return fragment(div("heading", "First request"), *turns, text_block(as_text(others)))


def variants(plan: Plan, page: slice) -> str:
    shown = _variant_page(plan, page)
    if not shown:
        return div("help", "The variants show once the plan can list them.")
    if not shown[0]:
        return div("help", "Nothing varies, so there is one variant.")
    rows = []
    for number, variant in enumerate(shown, page.start + 1):
        is_baseline = not any(differs for _, differs in variant.values())
        cells = [badge("baseline") if is_baseline else div("help", f"{number:,}")]
        for label, differs in variant.values():
            text = caption(format_value(label), 60)
            cells.append(tag("mark", text) if differs else text)
        rows.append(cells)
    return table(["", *shown[0]], rows, "matrix")


def strategies(plan: Plan) -> str:
    """It may take a second, to find the pairwise matrix."""
    runs, size, seconds = plan.counts["runs"], plan.counts["variants"], plan.cost_bound["seconds"]
    rows = []
    for name, n in plan.strategy_sizes().items():
        its_runs = n * runs // size if n and runs and size else None
        bound = duration(seconds / runs * its_runs) if its_runs and runs and seconds else "–"
        cells = [name, _number(n), _number(its_runs), bound]
        chosen = plan.blueprint and plan.blueprint.factors.strategy == name
        rows.append([tag("b", cell) for cell in cells] if chosen else cells)
    note = "selected_factors and custom_matrix are counted once selected or combinations is given."
    return fragment(table(["Strategy", "Variants", "Runs", "At most"], rows, "figures"), div("help", note))


def pins(plan: Plan, page: slice) -> str:
    rows = [[name, render(_DIGEST, digest=digest)] for name, digest in list(plan.pins.items())[page]]
    return table(["The plan depends on", "Digest"], rows) or div("help", "A refused plan pins nothing.")


def _variant_page(plan: Plan, page: slice) -> list[dict[str, tuple[Any, bool]]]:
    """For each of these variants, each factor's label and whether it differs from the baseline's."""
    if not plan.experiment:
        return []
    builder = plan.experiment.builder
    return [
        {
            factor.name: (factor.labels[index], index != in_baseline)
            for factor, index, in_baseline in zip(builder.factors, row, builder.reference, strict=True)
        }
        for row in plan.experiment.rows[page]
    ]

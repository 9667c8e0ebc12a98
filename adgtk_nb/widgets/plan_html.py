"""The parts of the plan view."""

from ..formatting import count, duration
from ..planning.plan import Outlook, Plan
from ..planning.plan_display import outlook_lines
from . import elements
from .elements import badge, div, spelt, table, text

_MOST_FINDINGS = 12


def summary(plan: Plan) -> str:
    figures = {noun[:-1] if n == 1 else noun: _number(n) for noun, n in plan.counts.items()}
    seconds = plan.cost_bound["seconds"]
    bound = f"Cost bound: at most {duration(seconds)} of run time" if seconds else ""
    state = badge("valid" if plan.valid else "refused")
    return elements.title(plan.name, state) + elements.tiles(figures) + div("fact", bound)


def _number(n: int | None) -> str:
    return "–" if n is None else f"{n:,}" if n < 10**8 else f"≈10^{len(str(n)) - 1}"


def outlook(plan: Plan, ahead: Outlook | None) -> str:
    lines = outlook_lines(ahead, priced=bool(plan.blueprint.prices)) if ahead and plan.blueprint else ()
    return "".join(div("fact", text(line)) for line in lines)


def findings(plan: Plan) -> str:
    ordered = sorted(plan.findings, key=lambda it: (it.severity, it.code))
    rest = len(ordered) - _MOST_FINDINGS
    more = div("help", f"… and {count(rest, 'more finding')}") if rest > 0 else ""
    return "".join(map(elements.finding, ordered[:_MOST_FINDINGS])) + more


def variant_count(plan: Plan) -> int:
    return len(plan._experiment.rows) if plan._experiment else 0


def variants(plan: Plan, page: slice) -> str:
    """Only the page's variants are made, so a large matrix costs no more than a small one."""
    if not (experiment := plan._experiment) or not experiment.rows:
        return div("help", "The variants show once the plan can list them.")
    factors, reference = experiment.template.factors, experiment.template.reference
    if not factors:
        return div("help", "Nothing varies, so there is one variant.")
    rows = []
    for number, row in enumerate(experiment.rows[page], page.start + 1):
        labels = (text(spelt(factor.labels[index]), 60) for factor, index in zip(factors, row, strict=True))
        cells = [
            it if a == b else f"<mark>{it}</mark>" for it, a, b in zip(labels, row, reference, strict=True)
        ]
        rows.append([badge("baseline") if row == reference else div("help", f"{number:,}"), *cells])
    return table(["", *(factor.name for factor in factors)], rows, "matrix")


def strategies(plan: Plan) -> str:
    """It may take a second, to find the pairwise matrix."""
    runs, size, seconds = plan.counts["runs"], plan.counts["variants"], plan.cost_bound["seconds"]
    rows = []
    for name, n in plan.strategy_sizes().items():
        its_runs = n * runs // size if n and runs and size else None
        bound = duration(seconds / runs * its_runs) if its_runs and runs and seconds else "–"
        cells = [name, _number(n), _number(its_runs), bound]
        chosen = plan.blueprint and plan.blueprint.factors.strategy == name
        rows.append([f"<b>{cell}</b>" for cell in cells] if chosen else cells)
    needs = "selected_factors and custom_matrix are counted once `selected` or `combinations` is given."
    return table(["Strategy", "Variants", "Runs", "At most"], rows, "figures") + div(
        "help", needs.replace("`", "")
    )


def pins(plan: Plan, page: slice) -> str:
    rows = [
        [text(name), f'<code title="{digest}">{digest.removeprefix("sha256:")[:12]}</code>']
        for name, digest in list(plan.pins.items())[page]
    ]
    return table(["The plan depends on", "Digest"], rows) or div("help", "A refused plan pins nothing.")

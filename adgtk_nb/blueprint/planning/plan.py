"""A plan: what would run, what it may cost, and why it is refused."""

import typing
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...errors import AdgtkError
from ...formatting import count, duration, encodable, join, money, shorten
from ...gateway.apis import APIS
from ...markup import VERBATIM, preformatted
from ..matrix.strategies import REQUIRED_KEYS, matrix
from ..matrix.variants import Variant
from ..schema.blueprint import Blueprint, Strategy
from ..schema.codes import Finding
from ..schema.digests import digest
from ..schema.values import as_text, to_json
from . import costs
from .experiment import Experiment
from .interim_looks import looks
from .pins import Pin

if TYPE_CHECKING:
    import pandas as pd

_COUNTS = ("tasks", "variants", "repetitions", "runs")
_VARIANTS_SHOWN = 20


@dataclass(frozen=True)
class Outlook:
    """What an execution would do, given the runs on disk.

    Attributes:
        done: runs that are reused.
        to_run: runs still to make.
        to_regrade: runs whose answer is kept and graded again.
        reasons: why earlier runs are out of date.
        seconds: the likely time of `to_run` on one worker, from earlier runs; None if there are none.
        cost: their likely cost, in the same way.
        to_replay: those of `to_run` that have stored replies, and send only a request that has changed.
        reusable_from: other experiments whose replies `reuse` would take.
        rough_cost: where `cost` is None, a rough one from prices and `max_tokens`.
        cost_needs: where there is neither, what would give a rough cost.
        may_stop: whether `stop_early` may leave out some of `to_run`.
        to_retry: timeouts and scenario errors among `done`, which `retry_failed` would make again.
    """

    done: int = 0
    to_run: int = 0
    to_regrade: int = 0
    reasons: tuple[str, ...] = ()
    seconds: float | None = None
    cost: float | None = None
    to_replay: int = 0
    reusable_from: tuple[str, ...] = ()
    rough_cost: float | None = None
    may_stop: bool = False
    to_retry: int = 0
    cost_needs: str = ""


@dataclass(eq=False, repr=False)
class Plan:
    """What `Project.plan` returns, also for a blueprint that is refused.

    Attributes:
        name: the experiment's name.
        blueprint: None if it could not be read.
        findings: each with `code`, `severity`, `message`, `file` and `line`; errors first.
        counts: `tasks`, `variants`, `repetitions` and `runs`; None where an error hides one.
    """

    name: str
    blueprint: Blueprint | None = None
    findings: list[Finding] = field(default_factory=list)
    counts: dict[str, int | None] = field(default_factory=lambda: dict.fromkeys(_COUNTS))
    experiment: Experiment | None = None
    _pins: dict[str, Pin] = field(default_factory=dict)
    _look_ahead: Callable[[Experiment], Outlook] | None = None

    @property
    def valid(self) -> bool:
        """Whether it can run: no finding is an error."""
        return all(finding.severity == "warning" for finding in self.findings)

    @property
    def cost_bound(self) -> dict[str, float | None]:
        """The `seconds` that all runs together can take at most; None with no timeout."""
        blueprint, runs = self.blueprint, self.counts["runs"]
        if not (blueprint and blueprint.timeout_seconds and runs and runs < 1e15):
            return {"seconds": None}
        seconds = runs * blueprint.timeout_seconds * (1 + blueprint.run_retries)
        return {"seconds": int(seconds) if seconds.is_integer() else seconds}

    @property
    def pins(self) -> dict[str, str]:
        """The digest of each thing that a valid plan depends on, as `KIND:ID`."""
        return {name: self._pins[name].digest for name in sorted(self._pins)}

    @cached_property
    def digest(self) -> str:
        """One hash of the blueprint and the `pins`. It changes whenever one of them does."""
        return digest([self.blueprint and self.blueprint.model_dump(exclude_defaults=True), self.pins])

    @property
    def outlook(self) -> Outlook | None:
        """How many runs are `done`, `to_run` and `to_regrade` just now; None for a refused plan."""
        experiment = self.experiment
        if not (self.valid and experiment and self._look_ahead):
            return None
        outlook = replace(self._look_ahead(experiment), may_stop=bool(experiment.blueprint.stop_early))
        if outlook.cost is not None or not costs.is_paid_for(experiment):
            return outlook
        try:
            return replace(outlook, rough_cost=costs.rough_run_cost(experiment) * outlook.to_run)
        except AdgtkError as missing:
            return replace(outlook, cost_needs=str(missing))

    @property
    def first_request(self) -> dict[str, Any] | None:
        """The JSON body that the baseline variant would send for the first task, exactly.

        None for a refused plan, and where an agent or a scenario of your own makes the requests.

        Example:
            print(lab.plan("quiz").first_request["messages"][-1]["content"])
        """
        experiment = self.experiment
        if not (self.valid and experiment):
            return None
        builder, rows = experiment.builder, experiment.rows
        variant = builder.variant(builder.reference if builder.reference in rows else rows[0])
        body = experiment.first_request(variant, experiment.tasks[0])
        return APIS[variant.api_of(variant.agent)].request(body) if body and variant.agent else None

    @property
    def variants(self) -> "pd.DataFrame":
        """One row for each variant: `variant_id`, `baseline` and a column for each factor."""
        return self._table(self.experiment.variants if self.experiment else [])

    def _table(self, variants: Iterable[Variant], dtype: type | None = None) -> "pd.DataFrame":
        import pandas as pd

        reserved = ["variant_id", "baseline"]
        names = [factor.name for factor in self.experiment.builder.factors] if self.experiment else []
        columns = [f"factor_{name}" if name in reserved else name for name in names]
        rows = [[variant.id, variant.baseline, *variant.values.values()] for variant in variants]
        return pd.DataFrame(rows, columns=reserved + columns, dtype=dtype)

    def strategy_sizes(self) -> dict[str, int | None]:
        """How many variants each strategy would give for these factors; None where it cannot apply."""
        sizes: dict[str, int | None] = dict.fromkeys(typing.get_args(Strategy))
        space = self.experiment.builder.space if self.experiment else None
        for strategy in sizes:
            key = REQUIRED_KEYS.get(strategy)
            if space and (not key or getattr(space, key)):
                with suppress(AdgtkError):
                    sizes[strategy], _ = matrix(space, strategy, most=0)
        return sizes

    def to_dict(self) -> dict[str, Any]:
        """The plan as JSON data, as `adgtk-nb plan --json` prints it."""
        variants = self.experiment.variants if self.experiment else []
        return {
            "experiment": self.name,
            "valid": self.valid,
            "digest": self.digest,
            "strategy": self.blueprint and self.blueprint.factors.strategy,
            "counts": dict(self.counts),
            "cost_bound": self.cost_bound,
            "findings": [finding.to_dict() for finding in self.findings],
            "pins": self.pins,
            "variants": to_json([variant.to_dict() for variant in variants]),
        }

    def facts(self, outlook: Outlook | None = None) -> list[str]:
        """Its counts and its cost bound as sentences, and what is left to do by an `outlook`."""
        return [*_summary_lines(self), *(_outlook_lines(outlook) if outlook else ())]

    def __repr__(self) -> str:
        return as_lines(self)

    def _repr_html_(self) -> str:
        html, experiment = str(preformatted(repr(self))), self.experiment
        if experiment and experiment.builder.factors:
            table = self._table(map(experiment.builder.variant, experiment.rows[:_VARIANTS_SHOWN]), object)
            texts = table.map(lambda value: shorten(as_text(value), 200))
            html += encodable(texts.to_html(index=False, classes=VERBATIM))
            if len(experiment.rows) > len(table):
                html += f"<p>… and {len(experiment.rows) - len(table):,} more; see plan.variants.</p>"
        return html


def as_lines(plan: Plan, outlook: bool = True) -> str:
    """The verdict, the counts, the cost bound, what is left to do and the findings."""
    summary = plan.facts(plan.outlook if outlook else None)
    verdict = f"{plan.name}: {'valid' if plan.valid else 'refused'}"
    return "\n".join([verdict, *(f"  {line}" for line in summary), *map(str, plan.findings)])


def _summary_lines(plan: Plan) -> Iterator[str]:
    if not plan.blueprint:
        return
    tasks, variants, repetitions, runs = (
        f"? {noun}" if number is None else count(number, noun.removesuffix("s"))
        for noun, number in plan.counts.items()
    )
    yield f"{tasks} × {variants} × {repetitions} = {runs} ({plan.blueprint.factors.strategy})"
    if plan.cost_bound["seconds"]:
        yield f"Cost bound: at most {duration(plan.cost_bound['seconds'])} of run time"
    if plan.valid and plan.experiment:
        early_looks = looks(len(plan.experiment.tasks)) if plan.blueprint.stop_early else []
        if early_looks:
            yield f"May stop early: the first look at the results is after {count(early_looks[0], 'task')}"
        listed = costs.models_at_list_prices(plan.experiment)
        if listed:
            yield f"List prices from genai-prices, in US dollars: {join(listed)}"


def _outlook_lines(outlook: Outlook) -> Iterator[str]:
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

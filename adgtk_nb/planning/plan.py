"""A plan: what would run, what it may cost, and what stands in the way."""

import typing
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..errors import AdgtkError
from ..schema.blueprint import Blueprint, Strategy
from ..schema.codes import Finding
from ..schema.digests import digest
from ..schema.values import to_json
from . import plan_display
from .experiment import Experiment
from .pins import Pin
from .strategies import MOST_REFUSED, OWN_KEYS, Space, matrix
from .variants import Variant

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Outlook:
    """What `resume` would do, given the runs on disk.

    `reasons` says why earlier runs no longer stand. `seconds` (on one worker) and `cost` are
    estimates for the runs still to make, from earlier ones; None when there is nothing to go by.
    """

    done: int = 0
    to_run: int = 0
    to_regrade: int = 0
    reasons: tuple[str, ...] = ()
    seconds: float | None = None
    cost: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """What `Project.plan` returns, also for a blueprint that is refused.

    Attributes:
        name: the experiment's name.
        blueprint: None if it could not be read.
        findings: each with `code`, `severity`, `message`, `file` and `line`; errors first.
        counts: `tasks`, `variants`, `repetitions` and `runs`; None where a fault hides one.
    """

    name: str
    blueprint: Blueprint | None = None
    findings: list[Finding] = field(default_factory=list)
    counts: dict[str, int | None] = field(
        default_factory=lambda: dict.fromkeys(("tasks", "variants", "repetitions", "runs"))
    )
    _experiment: Experiment | None = None
    _space: Space | None = None
    _pins: dict[str, Pin] = field(default_factory=dict)
    _look_ahead: Callable[[Experiment], Outlook] | None = None

    @property
    def valid(self) -> bool:
        return all(finding.severity == "warning" for finding in self.findings)

    @property
    def cost_bound(self) -> dict[str, float | None]:
        """The `seconds` that all runs together can take at most; None with no timeout."""
        blueprint, runs = self.blueprint, self.counts["runs"]
        if not (blueprint and blueprint.timeout_seconds and runs and runs < 1e15):
            return {"seconds": None}
        seconds = runs * blueprint.timeout_seconds * (1 + blueprint.retries)
        return {"seconds": int(seconds) if seconds.is_integer() else seconds}

    @property
    def pins(self) -> dict[str, str]:
        """The digest of each thing that a valid plan depends on, as `KIND:ID`."""
        return {name: self._pins[name].digest for name in sorted(self._pins)}

    @cached_property
    def digest(self) -> str:
        return digest([self.blueprint and self.blueprint.model_dump(exclude_defaults=True), self.pins])

    @property
    def outlook(self) -> Outlook | None:
        """How many runs are `done`, `to_run` and `to_regrade` just now; None for a refused plan."""
        return (
            self._look_ahead(self._experiment)
            if self.valid and self._experiment and self._look_ahead
            else None
        )

    @property
    def variants(self) -> "pd.DataFrame":
        """One row for each variant: `variant_id`, `baseline` and a column for each factor."""
        import pandas as pd

        own = ["variant_id", "baseline"]
        names = [factor.name for factor in self._experiment.template.factors] if self._experiment else []
        rows = [[v.id, v.baseline, *v.values.values()] for v in self._listed()]
        return pd.DataFrame(rows, columns=own + [f"factor_{name}" if name in own else name for name in names])

    def _listed(self) -> list[Variant]:
        too_many = any(finding.code.startswith("limit_") for finding in self.findings)
        if not self._experiment or (too_many and len(self._experiment.rows) > MOST_REFUSED):
            return []
        return self._experiment.variants

    def strategy_sizes(self) -> dict[str, int | None]:
        """How many variants each strategy would give for these factors; None where it cannot apply."""

        def size(strategy: str) -> int | None:
            space, key = self._space, OWN_KEYS.get(strategy)
            if not space or (key and not getattr(space, key)):
                return None
            try:
                return matrix(space, strategy, most=0)[0]
            except AdgtkError:
                return None

        return {strategy: size(strategy) for strategy in typing.get_args(Strategy)}

    def to_dict(self) -> dict[str, Any]:
        """The plan as JSON data, as `adgtk-nb plan --json` prints it."""
        return {
            "experiment": self.name,
            "valid": self.valid,
            "digest": self.digest,
            "strategy": self.blueprint and self.blueprint.factors.strategy,
            "counts": dict(self.counts),
            "cost_bound": self.cost_bound,
            "findings": [finding.to_dict() for finding in self.findings],
            "pins": self.pins,
            "variants": to_json([variant.to_dict() for variant in self._listed()]),
        }

    def __repr__(self) -> str:
        return plan_display.as_lines(self)

    def _repr_html_(self) -> str:
        return plan_display.as_html(self)

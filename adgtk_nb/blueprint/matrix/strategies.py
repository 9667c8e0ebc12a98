"""The five strategies, which choose the rows of the matrix."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import Any

from ...formatting import brief, suggest
from ..checks.resolving import Resolver
from ..schema.codes import KeyPath
from ..schema.values import shown
from .factors import Factor
from .pairwise import covering_rows

MatrixRow = tuple[int, ...]  # for each factor, the position of its value
PartialRow = dict[int, int]  # the same for some factors, by their positions

MAX_VARIANTS = 1_000_000  # past this many, variants are only counted, and before `exclude`
MAX_VARIANTS_OVER_LIMIT = 10_000  # a plan that is past its `limits` lists no more
REQUIRED_KEYS = {"selected_factors": "selected", "custom_matrix": "combinations"}


@dataclass(frozen=True)
class FactorSpace:
    """How many values each factor has, and what the blueprint says of their combinations."""

    sizes: tuple[int, ...]
    reference: MatrixRow
    selected: tuple[int, ...] = ()
    combinations: tuple[PartialRow, ...] = ()
    exclude: tuple[PartialRow, ...] = ()

    def reference_with(self, changes: PartialRow) -> MatrixRow:
        return tuple(changes.get(factor, value) for factor, value in enumerate(self.reference))

    def single_changes(self) -> Iterator[MatrixRow]:
        """The reference, then each row that differs from it in one factor."""
        yield self.reference
        for factor, size in enumerate(self.sizes):
            yield from (self.reference_with({factor: v}) for v in range(size) if v != self.reference[factor])

    def allowed(self, rows: Iterable[MatrixRow]) -> list[MatrixRow]:
        """The rows that match no rule of `exclude`."""
        for rule in self.exclude:
            if not rule:
                return []
            cells = itemgetter(*rule)
            excluded = cells(rule)
            rows = [row for row in rows if cells(row) != excluded]
        return list(rows)


def matrix(space: FactorSpace, strategy: str, most: int = MAX_VARIANTS) -> tuple[int, list[MatrixRow] | None]:
    """How many variants a strategy gives, and their rows unless counting shows more than `most`."""
    if strategy == "pairwise":
        rules = tuple(tuple(rule.items()) for rule in space.exclude)
        rows = list(_pairwise(space.sizes, space.reference, rules))
    elif strategy == "one_factor_at_a_time":
        rows = space.allowed(space.single_changes())
    elif strategy == "custom_matrix":
        rows = space.allowed(dict.fromkeys(map(space.reference_with, space.combinations)))
    else:
        crossed = range(len(space.sizes)) if strategy == "full_factorial" else space.selected
        axes = [range(n) if f in crossed else [space.reference[f]] for f, n in enumerate(space.sizes)]
        total = math.prod(map(len, axes))
        if total > MAX_VARIANTS or (total > most and not space.exclude):
            return total, None
        rows = space.allowed(itertools.product(*axes))
    return len(rows), rows


@lru_cache(maxsize=8)  # the composer plans again at each keystroke
def _pairwise(sizes: tuple[int, ...], reference: MatrixRow, exclude: tuple[Any, ...]) -> list[MatrixRow]:
    return covering_rows(sizes, reference, list(map(dict, exclude)))


def resolve_space(resolver: Resolver, factors: dict[str, Factor | None]) -> FactorSpace | None:
    """None if a factor has an error, or the blueprint names a factor or a value that is not declared."""
    spec, names, before = resolver.blueprint.factors, list(factors), len(resolver.findings)

    def check_declared(name: str, code: str, at: KeyPath) -> bool:
        if name not in factors:
            hint = suggest(name, names, "declare it under `dimensions`")
            resolver.refuse(code, f"{at[1]} names {brief(name)}, which is not a factor; {hint}", at)
        return name in factors

    def partial_row(entry: dict[str, Any], at: KeyPath, code: str = "strategy_failed") -> PartialRow:
        row = {}
        for name, value in entry.items():
            if check_declared(name, code, (*at, name)) and (factor := factors[name]):
                if (index := factor.index(value)) is None:
                    cause = f"{at[1]} gives {name!r} the value {shown(value)}, which it does not have"
                    resolver.refuse(code, f"{cause}; {suggest(value, factor.labels)}", (*at, name))
                else:
                    row[names.index(name)] = index
        return row

    baseline = partial_row(spec.baseline, ("factors", "baseline"), "baseline_value_invalid")
    for name in spec.selected:
        check_declared(name, "strategy_failed", ("factors", "selected"))
    combinations = [partial_row(it, ("factors", "combinations", i)) for i, it in enumerate(spec.combinations)]
    exclude = [partial_row(it, ("factors", "exclude", i)) for i, it in enumerate(spec.exclude)]
    if (key := REQUIRED_KEYS.get(spec.strategy)) and not getattr(spec, key):
        message = f"{spec.strategy} needs `factors.{key}`; add it"
        resolver.refuse("strategy_failed", message, ("factors", "strategy"))
    resolved = list(filter(None, factors.values()))
    if len(resolved) < len(factors) or len(resolver.findings) > before:
        return None
    return FactorSpace(
        sizes=tuple(len(factor.values) for factor in resolved),
        reference=tuple(baseline.get(i, f.index(f.parameter.default) or 0) for i, f in enumerate(resolved)),
        selected=tuple(map(names.index, spec.selected)),
        combinations=tuple(combinations),
        exclude=tuple(exclude),
    )

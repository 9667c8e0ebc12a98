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


def resolve_space(resolver: Resolver, factors: list[Factor]) -> FactorSpace:
    """A factor or a value that the blueprint names but does not declare gets a finding, and is left out."""
    spec, names = resolver.blueprint.factors, [factor.name for factor in factors]

    def check_declared(name: str, code: str, at: KeyPath) -> bool:
        if name not in names:
            hint = suggest(name, names, "declare it under `dimensions`")
            resolver.refuse(code, f"{at[1]} names {brief(name)}, which is not a factor; {hint}", at)
        return name in names

    def partial_row(entry: dict[str, Any], at: KeyPath, code: str = "strategy_failed") -> PartialRow:
        row = {}
        for name, value in entry.items():
            if not check_declared(name, code, (*at, name)):
                continue
            position = names.index(name)
            index = factors[position].index(value)
            if index is None:
                cause = f"{at[1]} gives {name!r} the value {shown(value)}, which it does not have"
                resolver.refuse(code, f"{cause}; {suggest(value, factors[position].labels)}", (*at, name))
            else:
                row[position] = index
        return row

    def partial_rows(key: str) -> tuple[PartialRow, ...]:
        entries = enumerate(getattr(spec, key))
        return tuple(partial_row(entry, ("factors", key, index)) for index, entry in entries)

    required = REQUIRED_KEYS.get(spec.strategy)
    if required and not getattr(spec, required):
        message = f"{spec.strategy} needs `factors.{required}`; add it"
        resolver.refuse("strategy_failed", message, ("factors", "strategy"))
    baseline = partial_row(spec.baseline, ("factors", "baseline"), "baseline_value_invalid")
    defaults = [factor.index(factor.parameter.default) or 0 for factor in factors]
    selected = [
        name for name in spec.selected if check_declared(name, "strategy_failed", ("factors", "selected"))
    ]
    return FactorSpace(
        sizes=tuple(len(factor.values) for factor in factors),
        reference=tuple(baseline.get(position, default) for position, default in enumerate(defaults)),
        selected=tuple(map(names.index, selected)),
        combinations=partial_rows("combinations"),
        exclude=partial_rows("exclude"),
    )

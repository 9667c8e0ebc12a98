"""The five strategies, which choose the rows of the matrix."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ...formatting import brief, suggest
from ..checks.resolving import Refusal, Resolver
from ..schema.codes import KeyPath
from ..schema.values import shown
from .factors import Factor
from .pairwise import covering_rows

MatrixRow = tuple[int, ...]  # for each factor, the position of its value
PartialRow = dict[int, int]  # the same for some factors, by their positions

MAX_VARIANTS = 1_000_000  # past this many, variants are only counted, and before `exclude`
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
            rows = [row for row in rows if any(row[factor] != value for factor, value in rule.items())]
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
    """An entry that names an undeclared factor or value gets a finding."""
    spec, names = resolver.blueprint.factors, [factor.name for factor in factors]

    def position(name: str, code: str, at: KeyPath) -> int:
        if name not in names:
            hint = suggest(name, names, "declare it under `dimensions`")
            raise Refusal(code, f"{at[1]} names {brief(name)}, which is not a factor; {hint}", at)
        return names.index(name)

    def partial_row(entry: dict[str, Any], code: str, at: KeyPath) -> PartialRow:
        row = {}
        for name, value in entry.items():
            factor = position(name, code, (*at, name))
            index = factors[factor].index(value)
            if index is None:
                cause = f"{at[1]} gives {name!r} the value {shown(value)}, which it does not have"
                raise Refusal(code, f"{cause}; {suggest(value, factors[factor].labels)}", (*at, name))
            row[factor] = index
        return row

    def partial_rows(key: str) -> Iterator[PartialRow]:
        for index, entry in enumerate(getattr(spec, key)):
            yield resolver.attempt(partial_row, entry, "strategy_failed", ("factors", key, index)) or {}

    reference = {number: factor.index(factor.parameter.default) or 0 for number, factor in enumerate(factors)}
    baseline = resolver.attempt(partial_row, spec.baseline, "baseline_value_invalid", ("factors", "baseline"))
    return FactorSpace(
        sizes=tuple(len(factor.values) for factor in factors),
        reference=tuple((reference | (baseline or {})).values()),
        selected=tuple(position(name, "strategy_failed", ("factors", "selected")) for name in spec.selected),
        combinations=tuple(partial_rows("combinations")),
        exclude=tuple(partial_rows("exclude")),
    )

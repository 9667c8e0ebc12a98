"""The five strategies. A row holds, for each factor, the position of its value."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..formatting import brief, suggest
from ..schema.codes import KeyPath
from ..schema.values import shown
from .factors import Factor
from .pairwise import covering_rows
from .resolving import Resolver

Row = tuple[int, ...]
Partial = dict[int, int]

# Past this many, variants are counted, before `exclude`, but never listed.
MOST_VARIANTS = 1_000_000
MOST_REFUSED = 10_000  # a plan that is past its limits lists no more
OWN_KEYS = {"selected_factors": "selected", "custom_matrix": "combinations"}


@dataclass(frozen=True)
class Space:
    """The factors' values and what the blueprint says of their combinations."""

    sizes: Row
    reference: Row
    selected: tuple[int, ...] = ()
    combinations: tuple[Partial, ...] = ()
    exclude: tuple[Partial, ...] = ()

    def at_reference(self, changes: Partial) -> Row:
        return tuple(changes.get(factor, value) for factor, value in enumerate(self.reference))

    def single_changes(self) -> Iterator[Row]:
        yield self.reference
        for factor, size in enumerate(self.sizes):
            yield from (self.at_reference({factor: v}) for v in range(size) if v != self.reference[factor])

    def allows(self, row: Row) -> bool:
        return not any(all(row[factor] == value for factor, value in rule.items()) for rule in self.exclude)


def matrix(space: Space, strategy: str, most: int = MOST_VARIANTS) -> tuple[int, list[Row] | None]:
    """How many variants a strategy gives, and their rows unless counting shows more than `most`."""
    if strategy in ("full_factorial", "selected_factors"):
        crossed = range(len(space.sizes)) if strategy == "full_factorial" else space.selected
        axes = [range(n) if f in crossed else [space.reference[f]] for f, n in enumerate(space.sizes)]
        total = math.prod(map(len, axes))
        if total > MOST_VARIANTS or (total > most and not space.exclude):
            return total, None
        rows = list(itertools.product(*axes))
        if space.exclude:
            rows = list(itertools.compress(rows, _allowed(axes, total, space.exclude)))
    elif strategy == "pairwise":
        rows = list(_pairwise(space.sizes, space.reference, tuple(tuple(it.items()) for it in space.exclude)))
    else:
        custom = strategy == "custom_matrix"
        written = map(space.at_reference, space.combinations) if custom else space.single_changes()
        rows = list(filter(space.allows, dict.fromkeys(written)))
    return len(rows), rows


@lru_cache(maxsize=8)  # the composer plans again at each keystroke
def _pairwise(sizes: Row, reference: Row, exclude: tuple[tuple[tuple[int, int], ...], ...]) -> list[Row]:
    return covering_rows(sizes, reference, list(map(dict, exclude)))


def _allowed(axes: list[Any], total: int, exclude: tuple[Partial, ...]) -> list[bool]:
    import numpy as np  # slow to import

    position, allowed = np.arange(total), np.ones(total, dtype=bool)
    for rule in exclude:
        matches = np.ones(total, dtype=bool)
        for factor, value in rule.items():
            stride = math.prod(map(len, axes[factor + 1 :]))
            matches &= np.array(axes[factor])[position // stride % len(axes[factor])] == value
        allowed &= ~matches
    return allowed.tolist()


def read_space(review: Resolver, factors: dict[str, Factor | None]) -> Space | None:
    """None if a factor is at fault, or the blueprint names what is not declared."""
    spec, names, before = review.blueprint.factors, list(factors), len(review.findings)

    def is_declared(name: str, code: str, at: KeyPath) -> bool:
        if name not in factors:
            hint = suggest(name, names, "declare it under `dimensions`")
            review.refuse(code, f"{at[1]} names {brief(name)}, which is not a factor; {hint}", at)
        return name in factors

    def partial(assignment: dict[str, Any], code: str, at: KeyPath) -> Partial:
        found = {}
        for name, value in assignment.items():
            if is_declared(name, code, (*at, name)) and (factor := factors[name]):
                if (index := factor.index(value)) is None:
                    message = f"{at[1]} gives {name!r} the value {shown(value)}, which it does not have"
                    hint = (
                        "give one value in each entry"
                        if isinstance(value, list)
                        else suggest(value, factor.labels)
                    )
                    review.refuse(code, f"{message}; {hint}", (*at, name))
                found[names.index(name)] = index or 0
        return found

    def partials(key: str) -> tuple[Partial, ...]:
        entries = enumerate(getattr(spec, key))
        return tuple(partial(entry, "strategy_failed", ("factors", key, index)) for index, entry in entries)

    baseline = partial(spec.baseline, "baseline_value_invalid", ("factors", "baseline"))
    selected = [
        names.index(n) for n in spec.selected if is_declared(n, "strategy_failed", ("factors", "selected"))
    ]
    combinations, exclude = partials("combinations"), partials("exclude")
    if (key := OWN_KEYS.get(spec.strategy)) and not getattr(spec, key):
        message = f"{spec.strategy} needs `factors.{key}`; add it"
        review.refuse("strategy_failed", message, ("factors", "strategy"))
    sound = [factor for factor in factors.values() if factor]
    readable = len(sound) == len(factors) and len(review.findings) == before
    for strategy, key in OWN_KEYS.items():
        if getattr(spec, key) and spec.strategy != strategy:
            message = f"{spec.strategy} would ignore `{key}`; remove it, or set `strategy: {strategy}`"
            review.refuse("strategy_failed", message, ("factors", key))
    if not readable:
        return None
    reference = tuple(baseline.get(i, f.index(f.parameter.default) or 0) for i, f in enumerate(sound))
    return Space(tuple(len(f.values) for f in sound), reference, tuple(selected), combinations, exclude)

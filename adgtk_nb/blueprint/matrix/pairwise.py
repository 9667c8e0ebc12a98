"""Covering arrays: few rows in which every allowed pair of values occurs.

Rows are built greedily. Then the least useful row is dropped and tabu search repairs the coverage
(Nurmela 2004, "Upper bounds for covering arrays by tabu search"), until a repair fails or a lower bound is
met. Values are numbered across all factors, and a set of values or of rows is the bits of an integer.
Budgets count steps, and chance comes only from `Random.random`, whose sequence Python promises to keep, so
every machine gives the same rows.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, count
from math import comb, prod
from random import Random
from typing import TypeVar

from ...errors import AdgtkError

MAX_VALUES = 2_500
MAX_ROWS = 20_000
MAX_PAIRS = 1_000_000
MAX_CHOICES = 3_000_000

# Work is counted in units of about one check of a rule.
_SOLVER_WORK = 50_000_000
_SHRINK_WORK = 10_000_000
_MOVES_PER_PAIR = 20
_MOVES_PER_REPAIR = 20_000
_TABU_MOVES = 3
_KICK_CHANCE = 0.002
_DRIFT_CHANCE = 0.3

_T = TypeVar("_T")


def covering_rows(
    sizes: Sequence[int], reference: tuple[int, ...], exclude: Sequence[Mapping[int, int]] = ()
) -> list[tuple[int, ...]]:
    """Distinct allowed rows of value indices that cover every pair which some allowed row contains.

    Args:
        sizes: each factor's number of values.
        reference: the first row, if it is allowed.
        exclude: partial assignments, `{factor: value}`, that no row may match.

    Raises:
        AdgtkError: the model is past one of this module's limits.

    >>> covering_rows([2, 2, 2], (0, 0, 0))
    [(0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)]
    """
    _check_size(sizes)
    # Factors go by size and values count from the reference, so that neither the order of the factors nor
    # the choice of baseline changes the number of rows. Padding gives a lone factor something to pair with.
    order = sorted(range(len(sizes)), key=lambda factor: -sizes[factor])
    place = {factor: position for position, factor in enumerate(order)}
    model = _Model(
        [sizes[factor] for factor in order] + [1] * (2 - len(sizes)),
        [{place[f]: (value - reference[f]) % sizes[f] for f, value in rule.items()} for rule in exclude],
    )
    first = model.complete(model.origin, ())
    if first is None:
        return []
    rows = _shrink(model, _greedy(model, first), keep_first=first == model.origin)
    result = set()
    for row in rows:
        offsets = [value - values[0] for value, values in zip(_members(row), model.values, strict=True)]
        result.add(tuple((offsets[place[f]] + reference[f]) % size for f, size in enumerate(sizes)))
    return sorted(result, key=lambda row: (row != tuple(reference), row))


def _check_size(sizes: Sequence[int]) -> None:
    values, rows = sum(sizes), prod(sorted(sizes)[-2:])
    largest = "combinations of the two largest factors"
    for number, limit, what in [
        (values, MAX_VALUES, "values in all"),
        (rows, MAX_ROWS, largest),
        (rows * sum(sorted(sizes)[:-2]), MAX_CHOICES, f"{largest} with one more value"),
        ((values**2 - sum(size**2 for size in sizes)) // 2, MAX_PAIRS, "pairs of values"),
    ]:
        if number > limit:
            cause = f"pairwise takes at most {limit:,} {what}, and there are {number:,}"
            raise AdgtkError(f"{cause}; use fewer factors or values, or another strategy")


def _bits(members: Iterable[int]) -> int:
    return sum(1 << member for member in members)


def _members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


class _Model:
    """The factors, and which rows the exclusions allow."""

    def __init__(self, sizes: list[int], exclude: list[dict[int, int]]) -> None:
        self.values = [range(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]
        self.factor = [factor for factor, values in enumerate(self.values) for _ in values]
        self.masks = [_bits(values) for values in self.values]
        self.factor_mask = [self.masks[factor] for factor in self.factor]
        self.all_values = sum(self.masks)
        self.origin = _bits(values[0] for values in self.values)
        self.rules = sorted({_bits(self.values[f][value] for f, value in rule.items()) for rule in exclude})
        self.rules_with: list[list[int]] = [[] for _ in self.factor]
        for rule in self.rules:
            for value in _members(rule):
                self.rules_with[value].append(rule)
        self.times_broken: Counter[int] = Counter()
        self.work = 0

    def allows(self, row: int, changed: int) -> bool:
        """Whether a row that was allowed still is, now that it holds the value `changed`."""
        rules = self.rules_with[changed]
        self.work += len(rules)
        return not rules or all((rule & row) != rule for rule in rules)

    def complete(self, row: int, fixed: Iterable[int]) -> int | None:
        """An allowed row near `row` that holds the `fixed` values, if there is one.

        A backtracking search: one value of a broken rule is either banned or, failing that, fixed.
        """
        usable = self.all_values
        for value in fixed:
            row = (row & ~self.factor_mask[value]) | (1 << value)
            usable = (usable & ~self.factor_mask[value]) | (1 << value)
        stack = [(row, usable)]
        while stack:
            row, usable = stack.pop()
            broken = [rule for rule in self.rules if (rule & row) == rule]
            self.work += len(self.rules) + 40 * len(broken)
            if self.work > _SOLVER_WORK:
                raise AdgtkError(
                    "the exclusions are too many or too entangled for pairwise; "
                    "use fewer of them, or list the variants with custom_matrix"
                )
            if not broken:
                return row
            free = {r: [v for v in _members(r) if usable & self.factor_mask[v] != 1 << v] for r in broken}
            # Forced moves go first, then the rules that keep coming back: a contradiction is among them.
            rule = min(broken, key=lambda r: (min(len(free[r]), 2), -self.times_broken[r]))
            self.times_broken[rule] += 1
            if free[rule]:
                value = free[rule][0]
                others = (usable & self.factor_mask[value]) ^ (1 << value)
                if len(free[rule]) > 1:
                    stack.append((row, usable ^ others))
                lowest_other = others & -others
                stack.append(((row ^ (1 << value)) | lowest_other, usable ^ (1 << value)))
        return None


def _greedy(model: _Model, first: int) -> list[int]:
    """Start each row from a pair that is still missing, and fill it with the values that cover most."""
    possible = _bits(v for v in range(len(model.factor)) if model.complete(first, [v]) is not None)
    missing = [
        possible & ~factor_mask if possible >> v & 1 else 0 for v, factor_mask in enumerate(model.factor_mask)
    ]
    choices = [list(_members(possible & mask)) for mask in model.masks]

    def mark_covered(values: int) -> None:
        for value in _members(values):
            missing[value] &= ~values

    def fill(row: int, chosen: int) -> int:
        def coverage_gain(value: int) -> tuple[int, int]:
            return (missing[value] & chosen).bit_count(), missing[value].bit_count()

        for values, mask in zip(choices, model.masks, strict=True):
            for value in [] if chosen & mask else sorted(values, key=coverage_gain, reverse=True):
                trial = (row & ~mask) | (1 << value)
                found = (
                    trial if model.allows(trial, value) else model.complete(row, [*_members(chosen), value])
                )
                if found is not None:
                    row, chosen = found, chosen | (1 << value)
                    break
        return row

    rows = [first]
    for values in [first, *(rule for rule in model.rules if rule.bit_count() == 2)]:
        mark_covered(values)
    for value in range(len(missing)):
        while missing[value]:
            pair = [value, next(_members(missing[value]))]
            mark_covered(_bits(pair))
            row = model.complete(first, pair)
            if row is not None:
                rows.append(fill(row, _bits(pair)))
                mark_covered(rows[-1])
    return rows


def _lower_bound(model: _Model, rows: list[int]) -> int:
    """No covering is smaller than this, given `rows` that are one."""
    partners = [0] * len(model.factor)
    for row in rows:
        for value in _members(row):
            partners[value] |= row
    pairs = max(
        sum((partners[value] & mask).bit_count() for value in values)
        for factor, values in enumerate(model.values)
        for mask in model.masks[factor + 1 :]
    )
    # n rows cover at most C(n - 1, ceil(n / 2)) two-valued factors (Kleitman and Spencer 1973).
    free = sum(len(values) > 1 and not any(model.rules_with[v] for v in values) for values in model.values)
    if free < 2:
        return max(pairs, 1)
    return max(pairs, next(n for n in count(1) if comb(n - 1, (n + 1) // 2) >= free))


class _Coverage:
    """Rows by number, and how often each pair occurs in them as they change."""

    def __init__(self, model: _Model, rows: list[int]) -> None:
        self.model = model
        self.rows = dict(enumerate(rows))
        self.cells = [dict(enumerate(_members(row))) for row in rows]
        # Dictionaries serve as sets whose order is defined.
        self.rows_holding: list[dict[int, None]] = [{} for _ in model.factor]
        for number, cells in enumerate(self.cells):
            for value in cells.values():
                self.rows_holding[value][number] = None
        held = [_bits(rows_holding) for rows_holding in self.rows_holding]
        self.times = [
            [0 if i == j else (a & b).bit_count() for j, b in enumerate(held)] for i, a in enumerate(held)
        ]
        self.once = [_bits(value for value, n in enumerate(times) if n == 1) for times in self.times]
        self.missing = [0] * len(held)
        self.gaps: list[tuple[int, int]] = []

    def usefulness(self, number: int) -> int:
        """Twice the number of pairs that no other row covers."""
        return sum(
            (self.once[value] & self.rows[number]).bit_count() for value in self.cells[number].values()
        )

    def replace(self, number: int, row: int) -> None:
        """Change a row. Old values leave before new ones come, so that no forbidden pair is ever counted."""
        old, cells = self.rows[number], self.cells[number]
        for value in _members(old & ~row):
            del cells[self.model.factor[value]], self.rows_holding[value][number]
            self._count(value, cells.values(), -1)
        for value in _members(row & ~old):
            self._count(value, cells.values(), 1)
            cells[self.model.factor[value]], self.rows_holding[value][number] = value, None
        self.rows[number] = row
        self.model.work += (row ^ old).bit_count() * (len(cells) + len(self.gaps) // 4)

    def _count(self, a: int, others: Iterable[int], step: int) -> None:
        times, once, missing = self.times, self.once, self.missing
        for b in others:
            now = times[a][b] = times[b][a] = times[a][b] + step
            lesser = now - 1 if step > 0 else now
            if lesser < 2:
                once[a] ^= 1 << b
                once[b] ^= 1 << a
            if lesser == 0:
                missing[a] ^= 1 << b
                missing[b] ^= 1 << a
                pair = (a, b) if a < b else (b, a)
                if now:
                    self.gaps.remove(pair)
                else:
                    self.gaps.append(pair)


def _shrink(model: _Model, rows: list[int], *, keep_first: bool) -> list[int]:
    """Drop one row after another, for as long as the rest can be repaired."""
    bound = _lower_bound(model, rows)
    if len(rows) <= bound:
        return rows
    coverage, random, model.work = _Coverage(model, rows), Random(0), 0
    moves = min(_MOVES_PER_REPAIR, _MOVES_PER_PAIR * comb(len(model.factor), 2))
    movable = list(range(1 if keep_first else 0, len(rows)))
    while len(rows) > bound and model.work < _SHRINK_WORK:
        # Greedy rows cover less and less, so the last hundred hold a good one to drop.
        dropped = min(movable[-100:], key=coverage.usefulness)
        model.work += 100 * len(model.values) + len(rows) // 10
        movable.remove(dropped)
        coverage.replace(dropped, 0)
        del coverage.rows[dropped]
        _repair(coverage, movable, random, moves)
        if coverage.gaps:
            break
        rows = list(coverage.rows.values())
    return rows


def _repair(coverage: _Coverage, movable: list[int], random: Random, moves: int) -> None:
    """Close random gaps, each by the best change of one cell that has not just been changed."""
    model, rows, once = coverage.model, coverage.rows, coverage.once
    tabu_until: dict[tuple[int, int], int] = {}

    def pick(options: Sequence[_T]) -> _T:
        return options[int(random.random() * len(options))]

    for move in range(moves):
        if not coverage.gaps or model.work > _SHRINK_WORK:
            return
        if random.random() < _DRIFT_CHANCE:
            # Cells that cover nothing alone wander, and so come to free other cells.
            number, value = pick(movable), pick(range(len(model.factor)))
            row, old = rows[number], coverage.cells[number][model.factor[value]]
            changed = (row ^ (1 << old)) | (1 << value)
            if not once[old] & row and model.allows(changed, value):
                coverage.replace(number, changed)
                continue
        gap = pick(coverage.gaps)
        best: list[tuple[int, int, int]] = []
        most = -len(model.values)
        for held, wanted in (gap, gap[::-1]):
            factor, missing = model.factor[wanted], coverage.missing[wanted]
            model.work += 3 * len(coverage.rows_holding[held]) + 30
            for number in coverage.rows_holding[held]:
                row, old = rows[number], coverage.cells[number][factor]
                gain = (missing & row).bit_count() - (once[old] & row).bit_count()
                if gain < most or number < movable[0] or tabu_until.get((number, factor), 0) > move:
                    continue
                changed = (row ^ (1 << old)) | (1 << wanted)
                if model.allows(changed, wanted):
                    if gain > most:
                        best, most = [], gain
                    best.append((number, factor, changed))
        if best and random.random() > _KICK_CHANCE:
            number, factor, changed = pick(best)
            tabu_until[number, factor] = move + 1 + _TABU_MOVES
            coverage.replace(number, changed)
        else:  # Forcing the pair into any row ends cycles, and gets past rules that bar single changes.
            number = pick(movable)
            coverage.replace(number, model.complete(rows[number], gap) or rows[number])

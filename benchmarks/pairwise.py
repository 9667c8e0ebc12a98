"""Rows and seconds of the pairwise strategy beside allpairspy: `python benchmarks/pairwise.py`."""

import time
from collections.abc import Sequence
from itertools import combinations

from allpairspy import AllPairs
from common import print_header, print_row

from adgtk_nb.blueprint.matrix.pairwise import covering_rows

# {values: factors}, and the best known size, from Colbourn's covering array tables and pairwise.org.
MODELS = [
    ({3: 4}, 9),
    ({2: 10}, 6),
    ({4: 5}, 16),
    ({5: 6}, 25),
    ({5: 1, 3: 8, 2: 2}, 15),
    ({3: 13}, 15),
    ({4: 15, 3: 17, 2: 29}, 28),
    ({4: 1, 3: 39, 2: 35}, 20),
    ({2: 100}, 10),
    ({10: 20}, 155),
]


def describe(sizes: list[int], rows: Sequence[Sequence[int]]) -> str:
    """The number of rows, and of the pairs that they miss, if any."""
    missed = sum(
        sizes[a] * sizes[b] - len({(row[a], row[b]) for row in rows})
        for a, b in combinations(range(len(sizes)), 2)
    )
    return f"{len(rows)} (misses {missed} pairs)" if missed else str(len(rows))


def main() -> None:
    print_header("Values^factors", "Rows", "allpairspy", "Best known", "Seconds", "allpairspy (s)")
    for model, best in MODELS:
        sizes = [values for values, factors in model.items() for _ in range(factors)]
        start = time.perf_counter()
        ours = covering_rows(sizes, (0,) * len(sizes))
        middle = time.perf_counter()
        theirs = list(AllPairs([list(range(size)) for size in sizes]))
        end = time.perf_counter()
        name = " ".join(f"{values}^{factors}" for values, factors in model.items())
        seconds = f"{middle - start:.3f}", f"{end - middle:.3f}"
        print_row(name, describe(sizes, ours), describe(sizes, theirs), best, *seconds)


if __name__ == "__main__":
    main()

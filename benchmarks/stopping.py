"""Replay tables of scores, and simulations with no true difference, through the rule of `stop_early`.

    python benchmarks/stopping.py [TABLE.csv ...] [--trials 2000] [--only tables|nulls]

A table has a row for each task, with its id first, and a column of scores for each model. Each trial draws
models without replacement and tasks with, so the table's own means are the truth. It is seeded.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row
from scipy import special

from adgtk_nb.blueprint.planning.interim_looks import looks, significance_level
from adgtk_nb.stats.stopping_rule import Rule, Standing, difference, look, replay

Draw = Callable[[np.random.Generator, int], np.ndarray]  # scores for so many variants


def decide(scores: np.ndarray, rule: Rule) -> tuple[Standing, Standing, float]:
    """The standing after the early looks and at the end, and the share of the answers that was bought."""
    early = replay(scores, np.full(len(scores), rule.tasks), rule)
    bought = np.mean([early.needs(variant, rule.tasks) for variant in range(len(scores))]) / rule.tasks
    return early, early if early.is_decided else look(scores, rule, early), float(bought)


def on_table(table: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
    tasks = len(table)
    models = rng.choice(table.shape[1], min(6, table.shape[1]), replace=False)
    truth = table[:, models].mean(axis=0)
    scores = table[rng.integers(0, tasks, tasks)][:, models].T[..., None]
    race, pair = Rule("best", tasks), Rule("difference", tasks)
    _, raced, race_buys = decide(scores, race)
    _, compared, pair_buys = decide(scores[:2], pair)
    fixed = difference(scores[[1, 0]], bool(np.isin(scores[:2], (0, 1)).all()), 0.05)
    right = "better" if truth[1] > truth[0] else "worse"
    # Shuffling each task's scores among the models leaves no true difference.
    return {
        "`best`: buys": race_buys,
        "drops the best": truth.argmax() in raced.dropped,
        "`best`: false claims": bool(decide(rng.permuted(scores, axis=0), race)[1].dropped),
        "`difference`: buys": pair_buys,
        "finds": 1 in compared.dropped and compared.dropped[1].reason == right,
        "fixed size finds": fixed.low > 0 if right == "better" else fixed.high < 0,
        "`difference`: false claims": bool(decide(rng.permuted(scores[:2], axis=0), pair)[1].dropped),
    }


def rates(rate: float, repetitions: int = 1, lost: float = 0.0) -> Draw:
    """Tasks vary in difficulty. The first variant loses this share of its fails, which flatters it."""

    def draw(rng: np.random.Generator, variants: int) -> np.ndarray:
        chance = rng.beta(2 * rate, 2 * (1 - rate), (NULL_TASKS, 1))
        scores = (rng.random((variants, NULL_TASKS, repetitions)) < chance).astype(float)
        scores[0][(scores[0] == 0) & (rng.random(scores[0].shape) < lost)] = np.nan
        return scores

    return draw


def log_normal(rng: np.random.Generator, variants: int) -> np.ndarray:
    return np.exp(rng.normal(size=(NULL_TASKS, 1)) + rng.normal(size=(variants, NULL_TASKS, 1)))


NULL_TASKS = 400
NULLS: list[tuple[str, Draw, int]] = [
    ("rate 50%", rates(0.5), 2),
    ("rate 50%", rates(0.5), 4),
    ("rate 50%", rates(0.5), 10),
    ("rate 90%", rates(0.9), 4),
    ("rate 50%, 3 repetitions", rates(0.5, 3), 4),
    ("rate 50%, one variant loses a fifth of its fails", rates(0.5, lost=0.2), 4),
    ("log-normal", log_normal, 2),
    ("log-normal", log_normal, 6),
]


def on_null(draw: Draw, variants: int, rng: np.random.Generator) -> dict[str, float]:
    scores = draw(rng, variants)
    early, raced, _ = decide(scores, Rule("best", NULL_TASKS))
    return {
        "`best`: false claims": bool(raced.dropped),
        "drops a given variant": len(early.dropped) / len(scores),
        "`difference`: false claims": bool(decide(scores, Rule("difference", NULL_TASKS))[1].dropped),
    }


def at_the_margin(rng: np.random.Generator) -> dict[str, float]:
    """The true loss is exactly the margin, so "within the margin" is false."""
    scores = rates(0.7)(rng, 2)
    scores[1] *= rng.random(scores[1].shape) > 0.1 / 0.7
    dropped = decide(scores, Rule("difference", NULL_TASKS, margin=0.1))[1].dropped
    return {"false claims": 1 in dropped and dropped[1].reason == "within the margin"}


def error_of_the_looks(tasks: int, rng: np.random.Generator) -> dict[str, float]:
    """With a test that is exact, and so hides nothing by being cautious, in a million trials."""
    counts = np.array([*looks(tasks), tasks])
    critical = -special.ndtri([significance_level(count, tasks) / 2 for count in counts])
    total, early, crossed = np.zeros(10**6), np.zeros(10**6, bool), np.zeros(10**6, bool)
    for count, step, limit in zip(counts, np.diff(counts, prepend=0), critical, strict=True):
        total += rng.normal(0, np.sqrt(step), len(total))
        early, crossed = crossed, crossed | (np.abs(total) > limit * np.sqrt(count))
    return {"at an early look": early.mean(), "at any look": crossed.mean()}


def show(title: str, rows: Iterator[tuple[str, list[dict[str, float]]]]) -> None:
    for place, (name, trials) in enumerate(rows):
        means = pd.DataFrame(trials).mean()
        if not place:
            print_header(title, *means.index)
        print_row(name, *(f"{mean:.1%}" for mean in means))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--only", choices=["tables", "nulls"])
    options = parser.parse_args()

    def repeat(trial: Callable[[np.random.Generator], dict[str, float]], times: int = 1) -> list[dict]:
        return [trial(np.random.default_rng(seed)) for seed in range(times * options.trials)]

    def tables() -> Iterator[tuple[str, list[dict[str, float]]]]:
        for path in options.tables:
            table = pd.read_csv(path, index_col=0).dropna().to_numpy(dtype=float)
            yield f"{path.stem}, {len(table):,} tasks", repeat(partial(on_table, table))

    def nulls() -> Iterator[tuple[str, list[dict[str, float]]]]:
        for name, draw, variants in NULLS:
            times = 10 if variants == 2 else 1  # two variants come closest to 5%, and are quick
            yield f"{name}; {variants} variants", repeat(partial(on_null, draw, variants), times)

    if options.only != "nulls":
        show("Scores", tables())
    if options.only != "tables":
        sizes, rng = (27, 60, 400, 1319, 14042), np.random.default_rng(0)
        show("Tasks", ((f"{tasks:,}", [error_of_the_looks(tasks, rng)]) for tasks in sizes))
        show("True loss", iter([("10 points, as is the margin", repeat(at_the_margin))]))
        show(f"No true difference, {NULL_TASKS} tasks", nulls())


if __name__ == "__main__":
    main()

"""How often our 95% intervals hold the truth, beside the plain normal interval over runs.

Run with `python benchmarks/coverage.py [TRIALS]`. It is seeded, and exits with 1 if `summarize`
covers a rate less than 94% of the time on average, or less than 90% in any setting.
"""

import sys
from collections.abc import Iterator
from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
from scipy import stats

from adgtk_nb import compare, summarize
from adgtk_nb.stats.intervals import Arm, Estimate, Z, one_mean, paired, paired_over_variants, unpaired_rates

TASKS = (10, 20, 30, 100, 300)
RATES = (0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95)
# Repetitions, and the correlation between two runs of one task.
REPEATS = ((1, 0.5), *product((2, 3, 5), (0.1, 0.5, 0.9)))
CONTRASTS = ((0.05, 0.05), (0.5, 0.5), (0.8, 0.8), (0.05, 0.2), (0.4, 0.6), (0.3, 0.9), (0.9, 0.95))

Row = dict[str, object]


def chances(rng: np.random.Generator, rate: float, correlation: float, shape: tuple[int, ...]) -> np.ndarray:
    """Each task's own chance of passing: a beta distribution whose mean is the rate."""
    weight = 1 / correlation - 1
    return rng.beta(rate * weight, (1 - rate) * weight, shape)


def verdicts(rng: np.random.Generator, chance: np.ndarray, repetitions: int) -> np.ndarray:
    """Trials × tasks × repetitions."""
    return (rng.random((*chance.shape, repetitions)) < chance[..., None]).astype(float)


def arms(values: np.ndarray) -> list[Arm]:
    return [Arm.of_tasks(means, values[0].size) for means in values.mean(axis=2)]


def table(*sides: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {"side": side, "task_id": task, "value": value}
        for side, values in enumerate(sides)
        for (task, _), value in np.ndenumerate(values)
    )


def score(ours: list[Estimate], public: pd.DataFrame, truth: float, *sides: np.ndarray) -> Row:
    """Trials skip the DataFrames for speed, so the first is checked against the public function."""
    low, high = np.array([(estimate.low, estimate.high) for estimate in ours]).T
    np.testing.assert_allclose(public[["ci_low", "ci_high"]].iloc[0], (low[0], high[0]), atol=1e-9)
    runs = [side.reshape(len(side), -1) for side in sides]
    centre = runs[-1].mean(axis=1) - (runs[0].mean(axis=1) if len(runs) > 1 else 0)
    half = Z * np.sqrt(sum(side.var(axis=1, ddof=1) / side.shape[1] for side in runs))
    return {
        "truth": truth,
        "ours": np.mean((low <= truth) & (truth <= high)),
        "width": np.nanmean(high - low),
        "plain": np.mean(np.abs(centre - truth) <= half),
        "plain_width": np.mean(2 * half),
        "shown": np.mean([estimate.p_value < 0.05 for estimate in ours]),
    }


def rates(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    for tasks, rate, (repetitions, correlation) in product(TASKS, RATES, REPEATS):
        values = verdicts(rng, chances(rng, rate, correlation, (trials, tasks)), repetitions)
        ours = [one_mean(arm, is_rate=True) for arm in arms(values)]
        row = score(ours, summarize(table(values[0]), "value"), rate, values)
        yield {"Tasks": tasks, "Repetitions": repetitions, **row}


def lowest_exact_coverage() -> float:
    """With one repetition no simulation is needed, so nothing need fall between the settings."""
    truths = np.linspace(0.05, 0.95, 901)[:, None]
    lowest = 1.0
    for tasks in range(10, 301):
        passes = np.arange(tasks + 1)
        ours = [one_mean(Arm.of_runs((passes[:-1] < some) * 1.0), is_rate=True) for some in passes]
        low, high = np.array([(estimate.low, estimate.high) for estimate in ours]).T
        held = stats.binom.pmf(passes, tasks, truths) * ((low <= truths) & (truths <= high))
        lowest = min(lowest, held.sum(axis=1).min())
    return lowest


def amounts(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    """Half of the variance lies between tasks. The log-normal metric is skewed, as tokens and times are."""
    for shape, tasks, repetitions in product(("normal", "log-normal"), (10, 30, 300), (1, 5)):
        values = (
            rng.normal(size=(trials, tasks, 1)) + rng.normal(size=(trials, tasks, repetitions))
        ) / 2**0.5
        values, truth = (values, 0.0) if shape == "normal" else (np.exp(values), np.exp(0.5))
        ours = [one_mean(Arm.of_runs(means), is_rate=False) for means in values.mean(axis=2)]
        row = score(ours, summarize(table(values[0]), "value"), truth, values)
        yield {"Metric": shape, "Tasks": tasks, **row}


def paired_rates(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    """A task that is hard for one level is as hard for the other, or its difficulties are unrelated."""
    repeats = ((1, 0.8), (3, 0.2), (5, 0.8))
    for tasks, (base, rate), (repetitions, correlation), alike in product(
        (10, 30, 100, 300), CONTRASTS, repeats, (True, False)
    ):
        first = chances(rng, base, correlation, (trials, tasks))
        lifted = first + (1 - first) * (rate - base) / (1 - base)
        second = lifted if alike else chances(rng, rate, correlation, first.shape)
        before, after = verdicts(rng, first, repetitions), verdicts(rng, second, repetitions)
        ours = [
            paired(arm, other, is_rate=True) for arm, other in zip(arms(after), arms(before), strict=True)
        ]
        public = compare(table(before[0], after[0]), "value", by="side")
        yield {"Tasks": tasks, **score(ours, public, rate - base, before, after)}


def rates_over_variants(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    """The difference is averaged over a second factor, each of whose two values has its own contrast."""
    for tasks, contrasts, (repetitions, correlation) in product(
        (10, 30, 100, 300), combinations_with_replacement(CONTRASTS, 2), ((1, 0.8), (3, 0.2))
    ):
        hard = [chances(rng, base, correlation, (trials, tasks)) for base, _ in contrasts]
        lifted = [
            one + (1 - one) * (rate - base) / (1 - base)
            for one, (base, rate) in zip(hard, contrasts, strict=True)
        ]
        before, after = (
            np.concatenate([verdicts(rng, one, repetitions) for one in side], axis=2)
            for side in (hard, lifted)
        )
        ours = [
            paired_over_variants(*pair, is_rate=True) for pair in zip(arms(after), arms(before), strict=True)
        ]
        runs = table(before[0], after[0])
        public = compare(runs.assign(factor_other=runs.index // repetitions % 2), "value", by="side")
        truth = float(np.mean([rate - base for base, rate in contrasts]))
        yield {"Tasks": tasks, **score(ours, public, truth, before, after)}


def unpaired(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    for runs, (base, rate) in product((3, 10, 30), CONTRASTS):
        before, after = (verdicts(rng, np.full((trials, 1), chance), runs) for chance in (base, rate))
        ours = [
            unpaired_rates(Arm.of_runs(a[0]), Arm.of_runs(b[0])) for a, b in zip(after, before, strict=True)
        ]
        public = compare(table(before[0], after[0]), "value", by="side")
        yield {"Runs a side": runs, **score(ours, public, rate - base, before, after)}


def show(title: str, settings: pd.DataFrame, by: list[str], tests: bool = False) -> None:
    heads = [*by, "Coverage", "Lowest", "Width", "Normal: coverage", "Lowest", "Width"]
    heads += ["False positives", "Highest"] * tests
    print(f"\n{title} ({len(settings)} settings)\n\n| {' | '.join(heads)} |\n|{' --- |' * len(heads)}")
    for key, part in [*settings.groupby(by, sort=False), (["all"] * len(by), settings)]:
        cells = [str(value) for value in key]
        for coverage, width in (("ours", "width"), ("plain", "plain_width")):
            cells += [
                f"{part[coverage].mean():.1%}",
                f"{part[coverage].min():.1%}",
                f"{part[width].mean():.2f}",
            ]
        null = part.loc[part["truth"] == 0, "shown"]
        cells += [f"{null.mean():.1%}", f"{null.max():.1%}"] * tests
        print(f"| {' | '.join(cells)} |", flush=True)


def main(trials: int = 4000) -> int:
    rng = np.random.default_rng(0)
    summaries = pd.DataFrame(rates(rng, trials))
    show("summarize, a rate", summaries, ["Tasks"])
    show("summarize, a rate", summaries, ["Repetitions"])
    exact = lowest_exact_coverage()
    print(f"\nLowest exact coverage with one repetition, at any number of tasks and any rate: {exact:.1%}")
    show("summarize, a continuous metric", pd.DataFrame(amounts(rng, trials)), ["Metric", "Tasks"])
    show("compare, paired rates", pd.DataFrame(paired_rates(rng, trials // 2)), ["Tasks"], tests=True)
    show("compare, unpaired rates", pd.DataFrame(unpaired(rng, trials // 2)), ["Runs a side"], tests=True)
    averaged = pd.DataFrame(rates_over_variants(np.random.default_rng(1), trials // 4))
    show("compare, paired rates averaged over another factor", averaged, ["Tasks"], tests=True)
    return int(summaries["ours"].mean() < 0.94 or min(summaries["ours"].min(), exact) < 0.90)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

"""How often our 95% intervals hold the truth, beside the plain normal interval over runs.

Run with `python benchmarks/coverage.py [TRIALS] [--only plain|labels]`. It is seeded, and exits with 1 if
a rate, or a rate or difference corrected by labels, is covered less than 94% of the time on average or less
than 90% in any setting. Corrected intervals must also be no wider on average than the labels' alone, and
their estimates must match ppi-python's, which that part needs: `pip install ppi-python`.
"""

import argparse
import sys
from collections.abc import Iterator
from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
from common import print_header, print_row
from scipy import stats

from adgtk_nb import agreement, compare, summarize
from adgtk_nb.stats.correction import corrected_difference, corrected_mean
from adgtk_nb.stats.intervals import Arm, Estimate, Z, one_mean, paired, paired_over_variants, unpaired_rates

TASKS = (10, 20, 30, 100, 300)
RATES = (0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95)
# Repetitions, and the correlation between two runs of one task.
REPEATS = ((1, 0.5), *product((2, 3, 5), (0.1, 0.5, 0.9)))
CONTRASTS = ((0.05, 0.05), (0.5, 0.5), (0.8, 0.8), (0.05, 0.2), (0.4, 0.6), (0.3, 0.9), (0.9, 0.95))

LABELLED = (20, 50, 100, 200)
# The share of wrong answers that a grader passes, and of right answers that it fails.
GRADERS = {
    "perfect": (0, 0),
    "nearly perfect": (0.03, 0.03),
    "lenient": (0.25, 0),
    "strict": (0, 0.25),
    "noisy": (0.15, 0.15),
    "coin toss": (0.5, 0.5),
}

Row = dict[str, object]


def chances(rng: np.random.Generator, rate: float, correlation: float, shape: tuple[int, ...]) -> np.ndarray:
    """Each task's own chance of passing: a beta distribution whose mean is the rate."""
    weight = 1 / correlation - 1
    return rng.beta(rate * weight, (1 - rate) * weight, shape)


def lifted(chance: np.ndarray, base: float, rate: float) -> np.ndarray:
    """The same tasks, made easier so that their mean chance rises from `base` to `rate`."""
    return chance + (1 - chance) * (rate - base) / (1 - base)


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


def score(ours: list[Estimate], public: pd.DataFrame, truth: float) -> Row:
    """Trials skip the DataFrames for speed, so the first is checked against the public function."""
    low, high = np.array([(estimate.low, estimate.high) for estimate in ours]).T
    np.testing.assert_allclose(public[["ci_low", "ci_high"]].iloc[0], (low[0], high[0]), atol=1e-9)
    return {
        "truth": truth,
        "ours": np.mean((low <= truth) & (truth <= high)),
        "width": np.nanmean(high - low),
        "shown": np.mean([estimate.p_value < 0.05 for estimate in ours]),
    }


def score_beside_normal(ours: list[Estimate], public: pd.DataFrame, truth: float, *sides: np.ndarray) -> Row:
    runs = [side.reshape(len(side), -1) for side in sides]
    centre = runs[-1].mean(axis=1) - (runs[0].mean(axis=1) if len(runs) > 1 else 0)
    half = Z * np.sqrt(sum(side.var(axis=1, ddof=1) / side.shape[1] for side in runs))
    normal = {"plain": np.mean(np.abs(centre - truth) <= half), "plain_width": np.mean(2 * half)}
    return score(ours, public, truth) | normal


def rates(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    for tasks, rate, (repetitions, correlation) in product(TASKS, RATES, REPEATS):
        values = verdicts(rng, chances(rng, rate, correlation, (trials, tasks)), repetitions)
        ours = [one_mean(arm, is_rate=True) for arm in arms(values)]
        row = score_beside_normal(ours, summarize(table(values[0]), "value"), rate, values)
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
        row = score_beside_normal(ours, summarize(table(values[0]), "value"), truth, values)
        yield {"Metric": shape, "Tasks": tasks, **row}


def paired_rates(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    """A task that is hard for one level is as hard for the other, or its difficulties are unrelated."""
    repeats = ((1, 0.8), (3, 0.2), (5, 0.8))
    for tasks, (base, rate), (repetitions, correlation), alike in product(
        (10, 30, 100, 300), CONTRASTS, repeats, (True, False)
    ):
        first = chances(rng, base, correlation, (trials, tasks))
        second = lifted(first, base, rate) if alike else chances(rng, rate, correlation, first.shape)
        before, after = verdicts(rng, first, repetitions), verdicts(rng, second, repetitions)
        ours = [
            paired(arm, other, is_rate=True) for arm, other in zip(arms(after), arms(before), strict=True)
        ]
        public = compare(table(before[0], after[0]), "value", by="side")
        yield {"Tasks": tasks, **score_beside_normal(ours, public, rate - base, before, after)}


def rates_over_variants(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    """The difference is averaged over a second factor, each of whose two values has its own contrast."""
    for tasks, contrasts, (repetitions, correlation) in product(
        (10, 30, 100, 300), combinations_with_replacement(CONTRASTS, 2), ((1, 0.8), (3, 0.2))
    ):
        hard = [chances(rng, base, correlation, (trials, tasks)) for base, _ in contrasts]
        easier = [lifted(one, *contrast) for one, contrast in zip(hard, contrasts, strict=True)]
        before, after = (
            np.concatenate([verdicts(rng, one, repetitions) for one in side], axis=2)
            for side in (hard, easier)
        )
        ours = [
            paired_over_variants(*pair, is_rate=True) for pair in zip(arms(after), arms(before), strict=True)
        ]
        runs = table(before[0], after[0])
        public = compare(runs.assign(factor_other=runs.index // repetitions % 2), "value", by="side")
        truth = float(np.mean([rate - base for base, rate in contrasts]))
        yield {"Tasks": tasks, **score_beside_normal(ours, public, truth, before, after)}


def unpaired(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    for runs, (base, rate) in product((3, 10, 30), CONTRASTS):
        before, after = (verdicts(rng, np.full((trials, 1), chance), runs) for chance in (base, rate))
        ours = [
            unpaired_rates(Arm.of_runs(a[0]), Arm.of_runs(b[0])) for a, b in zip(after, before, strict=True)
        ]
        public = compare(table(before[0], after[0]), "value", by="side")
        yield {"Runs a side": runs, **score_beside_normal(ours, public, rate - base, before, after)}


def graded_by(rng: np.random.Generator, grader: str, true: np.ndarray) -> np.ndarray:
    false_pass, false_fail = GRADERS[grader]
    return np.where(rng.random(true.shape) < np.where(true, false_fail, false_pass), 1 - true, true)


def first_labelled(true: np.ndarray, labelled: int) -> np.ndarray:
    """Tasks are independent, so the first are a random sample."""
    return np.where(np.arange(true.shape[1])[:, None] < labelled, true, np.nan)


def score_corrected(ours: list[Estimate], public: pd.DataFrame, truth: float, alone: list[Estimate]) -> Row:
    return score(ours, public, truth) | {"alone_width": np.mean([estimate.width for estimate in alone])}


def corrected_rates(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    for labelled, grader, rate, (tasks, repetitions) in product(
        LABELLED, GRADERS, (0.02, *RATES, 0.98), ((250, 1), (1000, 1), (250, 3))
    ):
        true = verdicts(rng, chances(rng, rate, 0.5, (trials, tasks)), repetitions)
        graded, labels = graded_by(rng, grader, true), first_labelled(true, labelled)
        ours = [corrected_mean(*pair, True) for pair in zip(graded.mean(2), labels.mean(2), strict=True)]
        alone = [one_mean(arm, is_rate=True) for arm in arms(true[:200, :labelled])]
        public = summarize(table(graded[0]).assign(label=labels[0].ravel()), "value", labels="label")
        yield {"Labelled": labelled, "Grader": grader, **score_corrected(ours, public, rate, alone)}


def corrected_differences(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    """Each side has its grader, so that the bias may differ by variant."""
    graders = [(name, name) for name in GRADERS if name != "strict"]
    graders += [("perfect", "lenient"), ("lenient", "strict")]
    contrasts = (*CONTRASTS, (0.02, 0.02), (0.02, 0.98))
    for labelled, pair, (base, rate), (tasks, repetitions, alike) in product(
        LABELLED, graders, contrasts, ((250, 1, True), (1000, 1, False), (250, 3, True))
    ):
        first = chances(rng, base, 0.8, (trials, tasks))
        second = lifted(first, base, rate) if alike else chances(rng, rate, 0.8, first.shape)
        true = [verdicts(rng, chance, repetitions) for chance in (first, second)]
        graded = [graded_by(rng, name, side) for name, side in zip(pair, true, strict=True)]
        labels = [first_labelled(side, labelled) for side in true]
        each = zip((graded[1] - graded[0]).mean(2), labels[1].mean(2), labels[0].mean(2), strict=True)
        ours = [corrected_difference(*trial, True) for trial in each]
        before, after = (arms(side[:50, :labelled]) for side in true)
        alone = [paired(*sides, is_rate=True) for sides in zip(after, before, strict=True)]
        runs = table(graded[0][0], graded[1][0]).assign(label=np.ravel([side[0] for side in labels]))
        row = score_corrected(ours, compare(runs, "value", by="side", labels="label"), rate - base, alone)
        yield {"Labelled": labelled, "Grader": " and ".join(dict.fromkeys(pair)), **row}


def agreements(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    """Three answers to each task. A trial is a level of `by`."""
    for labelled, grader, rate in product((20, 50, 200), list(GRADERS)[1:], (0.1, 0.5, 0.8)):
        true = verdicts(rng, chances(rng, rate, 0.5, (trials, labelled)), 3)
        runs = table(*graded_by(rng, grader, true)).assign(label=true.ravel())
        found = agreement(runs, "value", "label", by="side")
        false_pass, false_fail = GRADERS[grader]
        agreed = 1 - rate * false_fail - (1 - rate) * false_pass
        passed = rate * (1 - false_fail) + (1 - rate) * false_pass
        by_chance = rate * passed + (1 - rate) * (1 - passed)
        kappa = (agreed - by_chance) / (1 - by_chance)
        truths = {"agreement": agreed, "kappa": kappa, "false_pass": false_pass, "false_fail": false_fail}
        for name, truth in truths.items():
            low, high = found[[f"{name}_ci_low", f"{name}_ci_high"]].dropna().to_numpy().T
            held = np.mean((low <= truth) & (truth <= high))
            yield {"Figure": name, "ours": held, "width": np.mean(high - low)}


def distance_from_ppi_python(rng: np.random.Generator) -> float:
    """The largest gap between the two point estimates, of rates and of differences."""
    sys.modules["coverage"] = None  # or numba, which ppi-python imports, takes this file for that package
    from ppi_py import ppi_mean_pointestimate

    gaps = []
    for labelled, grader, rate in product(LABELLED, GRADERS, RATES):
        true = verdicts(rng, chances(rng, rate, 0.5, (2, 500)), 1)
        graded = graded_by(rng, grader, true)
        runs = table(*graded).assign(label=first_labelled(true, labelled).ravel())
        mean = summarize(runs, "value", by="side", labels="label")["mean"][0]
        difference = compare(runs, "value", by="side", labels="label")["difference"][0]
        for ours, floor, labels, values in (
            (mean, 0, true[0], graded[0]),
            (difference, -1, true[1] - true[0], graded[1] - graded[0]),
        ):
            if not values.std():  # ppi-python would divide by zero
                continue
            theirs = ppi_mean_pointestimate(labels[:labelled], values[:labelled], values[labelled:])
            gaps.append(abs(ours - np.clip(theirs, floor, 1).item()))
    return float(np.max(gaps))


def show(title: str, settings: pd.DataFrame, by: list[str], tests: bool = False) -> None:
    lines = []
    for key, part in [*settings.groupby(by, sort=False), (["all"] * len(by), settings)]:
        cells = dict(zip(by, map(str, key), strict=True))
        for prefix, coverage, width in (("", "ours", "width"), ("Normal: ", "plain", "plain_width")):
            if coverage in part:
                cells[f"{prefix}Coverage"] = f"{part[coverage].mean():.1%}"
                cells[f"{prefix}Lowest"] = f"{part[coverage].min():.1%}"
                cells[f"{prefix}Width"] = f"{part[width].mean():.3f}"
        if "alone_width" in part:
            cells["Labels alone: Width"] = f"{part['alone_width'].mean():.3f}"
        if tests:
            null = part.loc[part["truth"] == 0, "shown"]
            cells |= {"False positives": f"{null.mean():.1%}", "Highest": f"{null.max():.1%}"}
        lines.append(cells.values())
    print(f"\n{title} ({len(settings)} settings)")
    print_header(*cells)
    for line in lines:
        print_row(*line)


def is_covered(settings: pd.DataFrame) -> bool:
    return settings["ours"].mean() >= 0.94 and settings["ours"].min() >= 0.90


def check_plain(trials: int) -> bool:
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
    return is_covered(summaries) and exact >= 0.90


def check_labels(trials: int) -> bool:
    rng = np.random.default_rng(2)
    distance = distance_from_ppi_python(rng)
    print(f"\nLargest distance from ppi-python's point estimate: {distance:.1e}")
    holds = distance < 1e-9
    for title, rows, tests in (
        ("summarize with labels", corrected_rates(rng, trials // 4), False),
        ("compare with labels", corrected_differences(rng, trials // 4), True),
    ):
        settings = pd.DataFrame(rows)
        show(title, settings, ["Labelled"], tests)
        show(title, settings, ["Grader"], tests)
        holds &= is_covered(settings) and settings["width"].mean() <= settings["alone_width"].mean()
    show("agreement", pd.DataFrame(agreements(rng, trials // 10)), ["Figure"])
    return holds


def main() -> int:
    checks = {"plain": check_plain, "labels": check_labels}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=int, nargs="?", default=4000)
    parser.add_argument("--only", choices=checks)
    options = parser.parse_args()
    held = [check(options.trials) for name, check in checks.items() if options.only in (None, name)]
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())

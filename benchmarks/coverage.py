"""How often our 95% intervals hold the truth, beside the plain normal interval over runs.

Run with `python benchmarks/coverage.py [TRIALS] [--only plain|labels|clusters|functions|skewed]`. It is
seeded, and exits with 1 if:
- a rate, or a rate or difference corrected by labels, is covered less than 94% of the time on average or less
  than 90% in any setting, or corrected intervals are wider on average than the labels' alone;
- equal variants differ in more than 6% of trials, with 20 clusters or more or by a function of a table;
- a log-normal mean is covered less than 91% of the time at 10 tasks, or 93% at 30.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
from common import print_header, print_row
from scipy import stats
from stopping import decide

from adgtk_nb import agreement, compare, summarize
from adgtk_nb.stats.methods.bootstrap import from_resamples, resamples
from adgtk_nb.stats.methods.correction import corrected
from adgtk_nb.stats.methods.intervals import ALPHA, Arm, Estimate, one_mean, paired, unpaired_rates
from adgtk_nb.stats.stopping_rule import Rule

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
    half = stats.norm.isf(ALPHA / 2) * np.sqrt(sum(side.var(axis=1, ddof=1) / side.shape[1] for side in runs))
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
            paired(*pair, True, over_variants=True) for pair in zip(arms(after), arms(before), strict=True)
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


def skewed_differences(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    """Log-normal on both sides, where one may use half as much again."""
    for tasks, factor in product((10, 30, 300), (1, 1.5)):
        before, after = np.exp(
            (rng.normal(size=(trials, tasks, 1)) + rng.normal(size=(2, trials, tasks, 1))) / 2**0.5
        )
        after *= factor
        ours = [paired(*pair, is_rate=False) for pair in zip(arms(after), arms(before), strict=True)]
        public = compare(table(before[0], after[0]), "value", by="side")
        yield {"Tasks": tasks, **score_beside_normal(ours, public, (factor - 1) * np.exp(0.5), before, after)}


def clustered(rng: np.random.Generator, trials: int, is_difference: bool) -> Iterator[Row]:
    """Ten tasks to a cluster, or from 1 to 40. At worst, as here, each side finds other clusters hard."""
    contrasts = (
        ((0.5, 0.5), (0.9, 0.9), (0.4, 0.6)) if is_difference else ((0.5, 0.5), (0.8, 0.8), (0.95, 0.95))
    )
    for count, is_even, correlation, (base, rate) in product(
        (6, 20, 50), (True, False), (0.05, 0.3, 0.9), contrasts
    ):
        sizes = np.full(count, 10) if is_even else np.geomspace(1, 40, count).round().astype(int)
        clusters = np.repeat(np.arange(count), sizes)
        sides = [
            verdicts(rng, chances(rng, chance, correlation, (trials, count))[:, clusters], 1)
            for chance in ((base, rate) if is_difference else (rate,))
        ]
        each = [[Arm.of_tasks(means, len(means), clusters) for means in side[..., 0]] for side in sides]
        runs = table(*(side[0] for side in sides)).assign(task_cluster=np.tile(clusters, len(sides)))
        if is_difference:
            ours = [paired(arm, other, is_rate=True) for other, arm in zip(*each, strict=True)]
            public, truth = compare(runs, "value", by="side"), rate - base
        else:
            ours, public, truth = (
                [one_mean(arm, is_rate=True) for arm in each[0]],
                summarize(runs, "value"),
                rate,
            )
        yield {"Clusters": count, **score_beside_normal(ours, public, truth, *sides)}


def clustered_and_stopped(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    """Two equal variants under `stop_early`, with ten tasks to a cluster."""
    for count, correlation in product((20, 50), (0.05, 0.3, 0.9)):
        clusters = np.repeat(np.arange(count), 10)
        rule = Rule("difference", len(clusters), clusters=clusters)
        scores = verdicts(rng, chances(rng, 0.5, correlation, (trials, 2, count))[..., clusters], 1)
        found = [bool(decide(trial, rule)[1].dropped) for trial in scores]
        yield {"Clusters": count, "Correlation": correlation, "False findings": np.mean(found)}


CLASSES = (0.6, 0.3, 0.1)


def macro_f1(confusion: np.ndarray) -> np.ndarray:
    """The last two axes are the expected and the given class."""
    totals = confusion.sum(axis=-1) + confusion.sum(axis=-2)
    return (2 * np.diagonal(confusion, axis1=-2, axis2=-1) / np.maximum(totals, 1e-9)).mean(axis=-1)


def f1_of_counts(times: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Macro-F1 when each task, whose value is its cell of the confusion matrix, is taken so many times."""
    return macro_f1((times @ np.eye(9)[cells]).reshape(-1, 3, 3))


def median_of_counts(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    order = np.argsort(values)
    below = times[:, order].cumsum(axis=1)
    half = below[:, -1:] / 2
    return (values[order][(below < half).sum(axis=1)] + values[order][(below <= half).sum(axis=1)]) / 2


def functions(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    """Macro-F1 of three classes, and a log-normal's median. All resamples of a trial are computed at once."""
    for name, (count, size), gain in product(("macro-F1", "median"), ((20, 1), (100, 1), (20, 5)), (0, 0.2)):
        clusters = np.repeat(np.arange(count), size)
        shape = trials, len(clusters)
        if name == "median":
            shared = rng.normal(size=shape) + rng.normal(size=(2, trials, count))[..., clusters]
            sides = np.exp(shared / 2**0.5 + np.reshape([0, gain], (2, 1, 1)))
            statistic, truth = median_of_counts, np.exp(gain) - 1
        else:  # an answer is either known, or a guess
            expected, known = rng.choice(3, shape, p=CLASSES), (0.6, 0.6 + gain)
            knows = [
                rng.random(shape) < chances(rng, rate, 0.3, (trials, count))[:, clusters] for rate in known
            ]
            sides = 3 * expected + np.where(knows, expected, rng.integers(0, 3, (2, *shape)))
            before, after = (
                macro_f1(np.diag(CLASSES) @ (rate * np.eye(3) + (1 - rate) / 3)) for rate in known
            )
            statistic, truth = f1_of_counts, after - before
        drawn = [np.bincount(rows, minlength=len(clusters)) for rows, _ in resamples([clusters, clusters])]
        times = np.array([np.ones(len(clusters)), *drawn])
        results = [
            statistic(times, after) - statistic(times, before) for before, after in zip(*sides, strict=True)
        ]
        ours = [from_resamples(result[0], result[1:], count) for result in results]
        runs = table(*sides[:, 0, :, None]).assign(task_cluster=np.tile(clusters, 2))
        public = compare(runs, partial(of_a_table, statistic), by="side")
        units = f"{count} clusters" if size > 1 else f"{count} tasks"
        yield {"Function": name, "Units": units, **score(ours, public, truth)}


def of_a_table(statistic: Callable[[np.ndarray, np.ndarray], np.ndarray], runs: pd.DataFrame) -> float:
    return statistic(np.ones((1, len(runs))), runs["value"].to_numpy()).item()


def graded_by(rng: np.random.Generator, grader: str, true: np.ndarray) -> np.ndarray:
    false_pass, false_fail = GRADERS[grader]
    return np.where(rng.random(true.shape) < np.where(true, false_fail, false_pass), 1 - true, true)


def first_labelled(true: np.ndarray, labelled: int) -> np.ndarray:
    """Tasks are independent, so the first are a random sample."""
    return np.where(np.arange(true.shape[1])[:, None] < labelled, true, np.nan)


def score_corrected(ours: list[Estimate], public: pd.DataFrame, truth: float, alone: list[Estimate]) -> Row:
    return score(ours, public, truth) | {"alone_width": np.mean([one.high - one.low for one in alone])}


def corrected_rates(rng: np.random.Generator, trials: int) -> Iterator[Row]:
    for labelled, grader, rate, (tasks, repetitions) in product(
        LABELLED, GRADERS, (0.02, *RATES, 0.98), ((250, 1), (1000, 1), (250, 3))
    ):
        true = verdicts(rng, chances(rng, rate, 0.5, (trials, tasks)), repetitions)
        graded, labels = graded_by(rng, grader, true), first_labelled(true, labelled)
        each = zip(graded.mean(2), labels.mean(2), strict=True)
        ours = [corrected(values, [known], np.arange(tasks), True, ALPHA) for values, known in each]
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
        ours = [corrected(values, sides, np.arange(tasks), True, ALPHA) for values, *sides in each]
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
    show("compare, paired rates", pd.DataFrame(paired_rates(rng, trials // 2)), ["Tasks"], tests=True)
    show("compare, unpaired rates", pd.DataFrame(unpaired(rng, trials // 2)), ["Runs a side"], tests=True)
    averaged = pd.DataFrame(rates_over_variants(np.random.default_rng(1), trials // 4))
    show("compare, paired rates averaged over another factor", averaged, ["Tasks"], tests=True)
    return is_covered(summaries) and exact >= 0.90


def check_labels(trials: int) -> bool:
    rng = np.random.default_rng(2)
    holds = True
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


def check_clusters(trials: int) -> bool:
    rng = np.random.default_rng(3)
    means = pd.DataFrame(clustered(rng, trials // 4, is_difference=False))
    show("summarize, a rate in clusters", means, ["Clusters"])
    differences = pd.DataFrame(clustered(rng, trials // 2, is_difference=True))
    show("compare, paired rates in clusters", differences, ["Clusters"], tests=True)
    stopped = pd.DataFrame(clustered_and_stopped(rng, trials // 2))
    print(f"\nstop_early in clusters\n{stopped.to_string(index=False)}")
    false = differences.query("truth == 0 and Clusters >= 20")["shown"]
    return max(false.max(), stopped["False findings"].max()) <= 0.06


def check_functions(trials: int) -> bool:
    settings = pd.DataFrame(functions(np.random.default_rng(4), trials // 2))
    show("compare, a function of a table", settings, ["Function", "Units"], tests=True)
    return settings.query("truth == 0")["shown"].max() <= 0.06


def check_skewed(trials: int) -> bool:
    rng = np.random.default_rng(5)
    means = pd.DataFrame(amounts(rng, trials))
    show("summarize, a continuous metric", means, ["Metric", "Tasks"])
    show("compare, a log-normal metric", pd.DataFrame(skewed_differences(rng, trials)), ["Tasks"], tests=True)
    lowest = means.query("Metric == 'log-normal'").groupby("Tasks")["ours"].min()
    return lowest[10] >= 0.91 and lowest[30] >= 0.93


def main() -> int:
    checks = {
        "plain": check_plain,
        "labels": check_labels,
        "clusters": check_clusters,
        "functions": check_functions,
        "skewed": check_skewed,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=int, nargs="?", default=4000)
    parser.add_argument("--only", choices=checks)
    options = parser.parse_args()
    held = [check(options.trials) for name, check in checks.items() if options.only in (None, name)]
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())

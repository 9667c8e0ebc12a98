import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from recorded import Results, manifest, runs_of

from adgtk_nb import AdgtkError, Project, compare, plots, summarize

OF_RUNS = [plots.estimates, plots.differences, plots.interactions, plots.heatmap, plots.tradeoff]


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("agg")
    yield
    from matplotlib import pyplot

    pyplot.close("all")


def matrix(models=("a", "b"), depths=(100, 2, 10), tasks=8, **keys):
    cells = [(model, depth, task) for model in models for depth in depths for task in range(tasks)]
    return runs_of(
        manifest(
            run=run,
            task=f"t{task}",
            factors={"model": model, "depth": depth},
            passed=task < depth,
            run_metrics={"total_tokens": depth + task},
            **keys,
        )
        for run, (model, depth, task) in enumerate(cells)
    )


def bare():
    return Figure(layout="constrained").subplots()


def rows(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def intervals(ax):
    return np.array([[start[0], end[0], start[1]] for start, end in ax.collections[0].get_segments()])


def test_estimates_draw_the_intervals_of_summarize_in_numeric_order():
    runs = matrix()
    ax = plots.estimates(runs, "passed", by="depth", ax=bare())
    assert rows(ax) == ["2", "10", "100"]
    assert intervals(ax)[:, :2] == pytest.approx(
        summarize(runs, by="depth")[["ci_low", "ci_high"]].to_numpy()
    )
    assert ax.get_xlabel() == "Pass rate\n95% interval; n = 8 tasks"


def test_differences_keep_a_row_for_the_baseline():
    runs = matrix()
    ax = plots.differences(runs, "passed", by="depth", baseline=10, ax=bare())
    expected = compare(runs, by="depth", baseline=10)[["ci_low", "ci_high"]].assign(row=[0, 2])
    assert intervals(ax) == pytest.approx(expected.to_numpy())
    assert [(text.get_text(), text.get_position()[1]) for text in ax.texts] == [("baseline", 1)]


def test_interactions_draw_a_line_for_each_value_of_the_smaller_factor():
    ax = plots.interactions(matrix(), ax=bare())
    assert [list(line.get_xdata()) for line in ax.lines] == [[0.25, 1, 1]] * 2


@pytest.mark.parametrize("max_tasks", [3, 6])
def test_the_heat_map_keeps_the_tasks_that_differ_most(max_tasks):
    ax = plots.heatmap(matrix(depths=(2, 5)), by="depth", max_tasks=max_tasks, ax=bare())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["t2", "t3", "t4"]
    assert ax.collections[0].get_array().tolist() == [[0, 0, 0], [1, 1, 1]]
    assert "3 of 8" in ax.get_xlabel()


def test_the_heat_map_does_not_favour_the_few_tasks_that_the_worse_level_wins():
    wins = [task % 5 == 0 for task in range(50)]
    runs = pd.DataFrame({"task_id": [*range(50)] * 2, "model": np.repeat(["a", "b"], 50)})
    runs["passed"] = [*wins, *np.logical_not(wins)]
    ax = plots.heatmap(runs, by="model", max_tasks=10, ax=bare())
    assert ax.collections[0].get_array().mean(axis=1).tolist() == [0.2, 0.8]


def test_tradeoff_sets_quality_against_tokens_or_else_time():
    runs = matrix(depths=(2,), models=("a",))
    ax = plots.tradeoff(runs, ax=bare())
    assert ax.lines[-1].get_xydata().tolist() == [[5.5, 0.25]]
    assert (
        plots.tradeoff(runs.drop(columns="metric_total_tokens"), ax=bare())
        .get_xlabel()
        .startswith("Run time (s)")
    )


def test_series_draw_each_levels_mean_by_step(tmp_path):
    results = Results(tmp_path)
    for repetition, (rate, loss) in enumerate([(1, [4, 2]), (1, [2, 0]), (2, [9, 8, 7])]):
        results.add(factors={"rate": rate}, repetition=repetition, series={"loss": loss, "gain": [1]})
    table = Project(tmp_path).series()
    assert [list(line.get_ydata()) for line in plots.series(table, "loss", ax=bare()).lines] == [
        [3, 1],
        [9, 8, 7],
    ]
    with pytest.raises(AdgtkError, match="name one label; use 'gain' or 'loss'"):
        plots.series(table)


def test_a_declared_unit_labels_the_axis():
    runs = matrix(result_metrics={"energy": 2.5}, declared_metrics={"energy": {"unit": "joules"}})
    assert plots.estimates(runs, "energy", ax=bare()).get_xlabel().startswith("Energy (joules)")


def test_any_dataframe_can_be_plotted():
    table = pd.DataFrame({"arm": list("aabb"), "score": [1.0, 2.0, 4.0, 7.0]})
    assert plots.differences(table, "score", by="arm", ax=bare()).collections[1].get_offsets().tolist() == [
        [4, 1]
    ]


@pytest.mark.parametrize("plot", [plots.heatmap, plots.tradeoff])  # rows, and a legend
def test_users_text_stays_text(plot):
    ax = plot(matrix(models=("$x$", r"$\nosuch{$", "_hidden"), depths=(2, 5), tasks=3), ax=bare())
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    assert all(text in svg.getvalue() for text in ("$x$", r"$\nosuch{$", "_hidden"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plot", [plots.estimates, plots.tradeoff])
def test_forty_variants_with_long_names_stay_legible(plot):
    models = [f"some-organisation/A-Very-Long-Model-Name-{size}B-Instruct-2026-preview" for size in range(20)]
    ax = plot(matrix(models, depths=(2, 5), tasks=4))
    ax.figure.canvas.draw()
    labels = ax.get_legend().get_texts() if plot is plots.tradeoff else ax.get_yticklabels()
    boxes = [label.get_window_extent() for label in labels]
    assert len({label.get_text() for label in labels}) == len(labels) >= 20
    assert all(
        box.count_overlaps(boxes) == 1 and box.x0 >= 0 and box.x1 <= ax.figure.bbox.x1 for box in boxes
    )
    assert min(label.get_fontsize() for label in labels) >= 8
    assert ax.get_position().width > 0.5


def test_an_empty_table_is_a_clear_error():
    for plot in OF_RUNS:
        with pytest.raises(AdgtkError):
            plot(runs_of([]))


@pytest.mark.parametrize("plot", [plots.estimates, plots.differences, plots.tradeoff])
def test_one_level_with_no_usable_run_still_gives_axes(plot):
    ax = bare()
    assert plot(matrix(("a",), (2,), tasks=2, verification="unverified"), by="model", ax=ax) is ax


@pytest.mark.slow  # Python must start cold
def test_drawing_on_given_axes_needs_no_pyplot():
    script = """
import sys, pandas
from matplotlib.figure import Figure
from adgtk_nb import plots
runs = pandas.DataFrame({"factor_a": [1, 1, 2, 2], "factor_b": [1, 2, 1, 2], "passed": 1})
runs = runs.assign(duration_seconds=2, task_id="t", label="loss", step=0, value=1.0)
for name in plots.__all__:
    ax = Figure().subplots()
    assert getattr(plots, name)(runs, ax=ax) is ax
assert "matplotlib.pyplot" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0

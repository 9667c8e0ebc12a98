import numpy as np
import pytest
from recorded import Results

from adgtk_nb import Project
from adgtk_nb.blueprint.schema.task import Task
from adgtk_nb.datasets.selection import seeded_order
from adgtk_nb.studies.sections.stopping import differences_over_looks
from adgtk_nb.studies.standings import standings

ORDER = [task.id for task in seeded_order([Task(id=f"t{n}") for n in range(100)], 0)]


@pytest.fixture
def study(tmp_path):
    def of(stop_early, **models):
        """Each model is (the tasks that it passes of every ten, the tasks that it ran on)."""
        keys = {"blueprint": {"stop_early": stop_early}, "planned_tasks": 100} if stop_early else {}
        results = Results(tmp_path)
        for model, (passes, tasks) in models.items():
            for rank, task in enumerate(ORDER[:tasks]):
                results.add(factors={"model": model}, task=task, passed=rank % 10 < passes, **keys)
        return Project(tmp_path).study({"experiments": "exp"})

    return of


def test_the_report_names_the_best_and_says_what_was_dropped_and_saved(study):
    stopped = study("best", a=(1, 24), b=(6, 38), c=(9, 38))

    assert "model=c is the best" in stopped.sentences[0]
    assert "saved 200 of 300 runs" in stopped.finding
    assert "tends to be too large" in stopped.finding
    text = repr(stopped.comparison())
    assert "| a | dropped after 24 tasks: clearly worse than model=c | 24 | 76 |" in text
    assert "not all measured on the same tasks" in text


def test_an_interrupted_experiment_is_not_said_to_have_saved_anything(study):
    interrupted = study("best", a=(5, 27), b=(6, 26))

    assert "all are still in the running" in interrupted.finding
    assert "saved" not in interrupted.finding
    assert "resume to make them" in repr(interrupted.comparison())


def test_the_rules_margin_is_the_studys(study):
    stopped = study({"goal": "difference", "margin": 0.2}, a=(5, 38), b=(5, 38))

    assert "no worse than the baseline" in stopped.finding
    assert "within the margin of the baseline" in repr(stopped.comparison())


def test_an_experiment_without_the_key_also_says_what_can_be_dropped(study):
    text = repr(study(None, a=(1, 30), b=(8, 30), c=(9, 30)).comparison())

    assert "model=b and model=c are still in the running" in text
    assert "| a | can be dropped: clearly worse than model=c |" in text


def test_the_plot_has_a_line_for_each_rival_that_ends_where_it_was_dropped(study):
    found = standings(study("best", a=(1, 24), b=(6, 38), c=(9, 38)).analysis)
    (ax,) = differences_over_looks(found).axes

    first, _ring, second, *_ = ax.lines
    assert np.round(first.get_xdata()).tolist() == [24]
    assert second.get_ydata() == pytest.approx([-6 / 24, -9 / 30, -11 / 38])
    assert "model=c" in ax.get_ylabel()

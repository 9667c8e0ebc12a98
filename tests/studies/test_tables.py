import json
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest
from recorded import Results, failure, manifest, runs_of

from adgtk_nb import Project

ADGTK = Path(__file__).parents[1] / "cases" / "adgtk-project"


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path)


def factor(*values):
    return runs_of(manifest(run=run, factors={"x": value}) for run, value in enumerate(values))["factor_x"]


@pytest.mark.parametrize(
    "layout", ["{name}/{run}/conclusions", "{name}/{run}.{name}/conclusion", "{run}.{name}/conclusion"]
)
def test_adgtk_results_give_their_expected_values_in_each_layout(tmp_path, layout):
    for folder in ADGTK.glob("results/*/*/conclusions"):
        shutil.copytree(
            folder, tmp_path / "results" / layout.format(name=folder.parts[-3], run=folder.parts[-2])
        )
    expected = pd.read_csv(
        ADGTK / "expected_study_results.csv",
        dtype={"run_id": str, "tag_negation": str},
    )
    expected = expected.sort_values(["experiment_name", "run_id"]).fillna("")
    runs = Project(tmp_path).runs()
    for name in expected.columns.drop(["timestamp_start", "timestamp_end"]):
        assert runs[name].tolist() == pytest.approx(expected[name].tolist()), name
    assert runs["passed"].tolist() == [1, 1, 0, 0, 0]


def test_runs_sort_by_experiment_and_run_number():
    runs = runs_of([manifest("b", 10), manifest("a", 100), manifest("b", 2), manifest("a", 9)])
    assert list(runs["experiment_name"] + runs["run_id"]) == ["a9", "a100", "b2", "b10"]


def test_columns_come_in_families_with_real_dtypes():
    runs = runs_of(
        [
            manifest(
                factors={"tone": "curt", "depth": 2, "fast": True},
                tags={"size": 7},
                observed={"model": "m"},
                run_metrics={"total_tokens": 12, "cost": 0.5},
                result_metrics={"cost": 0.25},
                metric_summaries={"loss": {"n": 2, "mean": 0.5, "std": 0.5, "min": 0.0, "max": 1.0}},
            )
        ]
    )
    first = runs.columns.get_loc("factor_tone")
    assert list(runs.columns[first : first + 7]) == [
        "factor_tone",
        "factor_depth",
        "factor_fast",
        "observed_model",
        "tag_size",
        "metric_total_tokens",
        "metric_cost",
    ]
    kinds = {name: runs[name].dtype.kind for name in runs}
    assert [kinds[name] for name in ("factor_depth", "repetition", "seed", "meas_loss_n")] == ["i"] * 4
    assert kinds["factor_fast"] == kinds["baseline"] == "b"
    assert (runs.at[0, "tag_size"], runs.at[0, "metric_cost"]) == ("7", 0.25)


@pytest.mark.parametrize(
    ("values", "ordered"),
    [
        ([100, 2, 10], [2, 10, 100]),
        (["100", "2", "10"], ["2", "10", "100"]),
        ([10, None, 2, "auto"], [2, 10, "auto", "null"]),
        ([True, 1, 0.5], [0.5, 1, "true"]),
        ([2**70, 1], [1, 2**70]),
    ],
)
def test_factor_values_order_numerically(values, ordered):
    assert factor(*values).sort_values().tolist() == ordered


def test_a_factor_that_another_experiment_lacks_stays_whole():
    runs = runs_of([manifest("a", factors={"depth": 2}), manifest("b")])
    assert str(runs.at[0, "factor_depth"]) == "2"
    assert pd.isna(runs.at[1, "factor_depth"])


def test_task_ids_stay_text():
    assert runs_of([manifest(run=1, task="NA"), manifest(run=2, task="007")])["task_id"].tolist() == [
        "NA",
        "007",
    ]


def test_passed_is_missing_unless_there_is_a_verdict():
    outcomes = ["timeout", "scenario_error", "infrastructure_error", "evaluation_error", "cancelled"]
    runs = runs_of(manifest(run=run, **failure(outcome)) for run, outcome in enumerate(outcomes))
    assert runs["passed"].fillna(-1).tolist() == [0, 0, -1, -1, -1]


def test_a_metric_of_two_types_loads_as_it_is():
    runs = runs_of([manifest(run=1, result_metrics={"x": 1.0}), manifest(run=2, result_metrics={"x": "I"})])
    assert runs["metric_x"].tolist() == [1.0, "I"]


def test_half_a_surrogate_pair_loads_as_its_escape():
    runs = runs_of([manifest(output="a\ud83d", factors={"x": "\ud83d"}, tags={"\ud83d": "b"})])
    assert runs.loc[0, ["output", "factor_x", "tag_\\ud83d"]].tolist() == ["a\\ud83d", "\\ud83d", "b"]


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be changed")
def test_times_with_no_offset_are_local_and_share_a_column_with_ours(monkeypatch):
    stamps = ["2026-01-05 12:00:00", "2026-01-05T12:00:00.125+02:00", "soon"]
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        runs = runs_of(manifest(run=run, timestamp_start=stamp) for run, stamp in enumerate(stamps))
    time.tzset()
    assert runs["timestamp_start"].tolist() == [
        pd.Timestamp("2026-01-05 17:00Z"),
        pd.Timestamp("2026-01-05 10:00:00.125Z"),
        pd.NaT,
    ]


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[:200],
        lambda whole: "",
        lambda whole: "[]",
        lambda whole: json.dumps(manifest(metric_summaries={"loss": 3})),
        lambda whole: json.dumps(manifest(items=["t1"])),
        lambda whole: json.dumps(manifest(run_metrics=[1])),
    ],
)
def test_a_damaged_manifest_is_named_and_the_others_load(results, damage):
    paths = [results.add(task=task) for task in "abc"]
    paths[1].write_text(damage(paths[1].read_text()))
    with pytest.warns(UserWarning, match=r"2\.exp/conclusion/run\.manifest\.json"):
        assert Project(results.root).runs()["task_id"].tolist() == ["a", "c"]


def test_a_later_attempt_supersedes_the_earlier(results):
    results.add(**failure("infrastructure_error"))
    results.add()
    assert Project(results.root).runs()["run_id"].tolist() == ["2"]


@pytest.mark.parametrize(
    ("table", "column"),
    [("runs", "passed"), ("items", "passed"), ("observations", "kind"), ("series", "value")],
)
def test_an_empty_table_has_its_columns(tmp_path, table, column):
    empty = getattr(Project(tmp_path), table)()
    assert empty.empty
    assert {"experiment_name", "run_id", "task_id", column} <= set(empty)


def test_items_carry_their_runs_variant(results):
    items = [
        {"task_id": "007", "passed": True, "output": "x", "metrics": {"f1": 0.5}},
        {"task_id": "8", "passed": None},
    ]
    results.add(task=None, factors={"depth": 2}, baseline=True, tags={"team": "a"}, items=items)
    results.add("other", items=items)
    table = Project(results.root).items("exp")
    assert table["task_id"].tolist() == ["007", "8"]
    assert table["passed"].fillna(-1).tolist() == [1, -1]
    assert table.loc[0, ["factor_depth", "baseline", "tag_team", "metric_f1"]].tolist() == [2, True, "a", 0.5]


def test_observations_keep_their_order_and_fields():
    table = Project(ADGTK).observations("plain").query("run_id == '2'")
    assert table["kind"].tolist()[:2] == ["config_note", "agent_turn"]
    assert table["tokens_in"].sum() == 21
    assert "Zażółć: not great." in table["prompt"].tolist()


def test_series_have_one_row_for_each_value():
    table = Project(ADGTK).series("plain").query("run_id == '2'")
    assert table["value"].tolist() == [1, 0, 1, 1, 0]
    assert table["step"].tolist() == [0, 1, 2, 3, 4]
    assert set(table["label"]) == {"eval.accuracy"}


def test_a_run_has_its_question_its_key_and_each_of_several_verdicts():
    def graded(**verdicts):
        return [{"scores": [{"evaluator": name, "passed": passed} for name, passed in verdicts.items()]}]

    both = graded(strict=False, loose=True, f1=None)
    runs = runs_of([manifest(task_input="2+2?", task_expected=["4", "four"], gradings=both)])
    assert runs.loc[0, ["input", "expected"]].tolist() == ["2+2?", ["4", "four"]]
    assert runs.filter(like="passed_").to_dict("records") == [{"passed_strict": 0, "passed_loose": 1}]
    assert runs_of([manifest(gradings=graded(only=True))]).filter(like="passed_").columns.empty


def test_a_task_id_pairs_as_a_number_or_as_text_and_unshared_tasks_are_named(empty):
    old = pd.DataFrame({"q": [1.0, 2, 3, 4], "system": "old", "score": [10, 20, 30, 40]})
    new = pd.DataFrame({"q": list("1234"), "system": "new", "score": [11, 21, 31.1, 41]})
    keys = {"by": "system", "metrics": ["score"], "task": "q"}
    assert "8 runs on 4 tasks" in empty.study(pd.concat([old, new]), **keys).finding
    assert "no task in common" in empty.study(pd.concat([old, new.assign(q=list("abcd"))]), **keys).finding

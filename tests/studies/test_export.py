import csv
import json

import pandas as pd
import pytest
from recorded import manifest, runs_of

from adgtk_nb.studies.export import export


@pytest.fixture
def awkward():
    return runs_of(
        [
            manifest(run=1, task="007", factors={"k": 10}, result_metrics={"x": 0.1 + 0.2, "mixed": 1.0}),
            manifest(run=2, task="NA", factors={"k": None}, result_metrics={"x": float("inf"), "mixed": "I"}),
            manifest(
                run=3,
                output="é\ud83d",
                seed=None,
                timestamp_end=None,
                result_metrics={"mixed": [1, "\ud83d"]},
            ),
        ]
    )


def cells(table, tmp_path):
    export(table, "csv", tmp_path / "runs.csv")
    with (tmp_path / "runs.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "-1+2"])
def test_no_csv_cell_becomes_a_formula(tmp_path, formula):
    runs = runs_of(
        [
            manifest(run=1, output=formula, tags={"t": formula}, factors={"k": formula}),
            manifest(run=2, factors={"k": 1}),
        ]
    )
    row = cells(runs, tmp_path)[0]
    assert row["output"] == row["tag_t"] == row["factor_k"] == f"'{formula}"


def test_a_line_break_in_a_cell_starts_no_new_row(tmp_path):
    assert [row["output"] for row in cells(runs_of([manifest(output="a\r=1")]), tmp_path)] == ["a\r=1"]


def test_negative_numbers_stay_numbers_in_csv(tmp_path):
    runs = runs_of(
        [
            manifest(run=1, result_metrics={"x": -1.5, "mixed": -1e-9}),
            manifest(run=2, result_metrics={"mixed": "I"}),
        ]
    )
    row = cells(runs, tmp_path)[0]
    assert (row["metric_x"], row["metric_mixed"]) == ("-1.5", "-1e-09")


def test_json_is_strict_and_exact(awkward, capsys):
    export(awkward, "json", None)
    rows = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert [row["metric_x"] for row in rows] == [0.1 + 0.2, None, None]
    assert [row["factor_k"] for row in rows] == [10, "null", None]
    assert [row["seed"] for row in rows] == [7, 7, None]
    assert rows[0]["timestamp_start"] == "2026-03-02T12:00:00.250000+00:00"


def test_parquet_keeps_dtypes_and_writes_mixed_columns_as_text(awkward, tmp_path):
    export(awkward, "parquet", tmp_path / "new" / "runs.parquet")
    back = pd.read_parquet(tmp_path / "new" / "runs.parquet")
    plain = ["task_id", "seed", "passed", "timestamp_end", "metric_x"]
    pd.testing.assert_frame_equal(back[plain], awkward[plain])
    assert back["metric_mixed"].tolist()[:2] == ["1.0", "I"]
    assert back["factor_k"].tolist()[:2] == ["10", "null"]
    export(awkward[:1], "parquet", tmp_path / "part.parquet")  # its factor still has the other categories
    assert pd.read_parquet(tmp_path / "part.parquet")["factor_k"].tolist() == ["10"]


@pytest.mark.parametrize(
    ("format", "read"), [("csv", pd.read_csv), ("json", pd.read_json), ("parquet", pd.read_parquet)]
)
def test_every_format_reads_back_with_or_without_rows(awkward, tmp_path, format, read):
    for table in (awkward, runs_of([])):
        export(table, format, tmp_path / "runs")
        assert len(read(tmp_path / "runs")) == len(table)

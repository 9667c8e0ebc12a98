"""A leaderboard's figures, its bold cells, and its names in HTML and LaTeX."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from adgtk_nb import AdgtkError, leaderboard, summarize

NAMES = ["<script>&", "[50%_of $5] #1 {a} ~^\\", "*a|b"]


def benchmarks(rates, sizes=(200, 100)):
    """`rates` has, for each model, the share of each benchmark's tasks that it passes."""
    return pd.DataFrame(
        {"experiment_name": name, "factor_model": model, "task_id": task, "passed": task < rate * size}
        for model, own in rates.items()
        for name, size, rate in zip(("law", "sums"), sizes, own, strict=False)
        for task in range(size)
    )


def test_benchmarks_weigh_equally_and_the_best_comes_first():
    runs = benchmarks({"a": (0.2, 0.4), "b": (0.5, 0.9)})
    board = leaderboard(runs)
    assert board.data.index.tolist() == ["b", "a"]
    assert board.data.loc["b"].to_dict() == approx({"law": 0.5, "sums": 0.9, "average": 0.7})
    law = summarize(runs[runs.experiment_name == "law"], by="model").set_index("model")
    cells = board.cells.loc["b"].set_index("benchmark")
    assert cells.ci_low["law"] == approx(law.ci_low["b"])
    below = cells["mean"] - cells.ci_low
    assert below["average"] == approx(np.hypot(below["law"], below["sums"]) / 2)
    assert "50.0 (43.1, 56.9)" in board.to_html()


def test_a_cell_is_bold_unless_it_is_clearly_below_the_best():
    runs = benchmarks({"a": (0.2, 0.9), "b": (0.5, 0.89), "c": (0.49, 0.3)})
    board = leaderboard(runs)
    bold = board.cells.query("is_bold").reset_index().groupby("benchmark").model.agg(set).to_dict()
    assert bold == {"law": {"b", "c"}, "sums": {"a", "b"}, "average": {"b"}}
    assert board.to_latex().count(r"\bfseries") == 5
    assert leaderboard(runs, lower_is_better=True).cells.query("is_bold").index.tolist() == ["a", "c", "c"]


def test_a_level_that_lacks_a_benchmark_has_no_average():
    board = leaderboard(benchmarks({"a": (0.9,), "b": (0.5, 0.5), "c": (0.1, 0.1)}))
    assert board.data["average"].fillna(-1).to_dict() == approx({"b": 0.5, "c": 0.1, "a": -1})


def test_levels_may_be_on_and_off():
    latex = leaderboard(benchmarks({False: (0.2, 0.4), True: (0.5, 0.9)})).to_latex()
    assert "False & 20.0 (" in latex and r"True & \bfseries 50.0 (" in latex


def test_any_table_can_be_ranked_by_several_columns():
    runs = benchmarks({"a": (0.2, 0.4), "b": (0.5, 0.9)}).set_axis(["set", "model", "doc_id", "acc"], axis=1)
    runs = pd.concat([runs.assign(shots=0), runs.assign(shots=5, acc=True)])
    board = leaderboard(runs, "acc", ["model", "shots"], "set", task="doc_id")
    assert board.data.loc[("b", 0), "average"] == approx(0.7)
    assert "70.0 (" in board.to_latex()
    with pytest.raises(AdgtkError, match="both `across` and in `by`"):
        leaderboard(runs, "acc", "set", "set", task="doc_id")


def test_caveats_name_their_benchmark():
    runs = benchmarks({"a": (0.5, 0.5), "b": (0.5, 0.9)})
    runs["problem"] = np.where((runs.factor_model == "a") & (runs.task_id >= 50), "cut_off", None)
    caveats = leaderboard(runs).attrs["caveats"]
    assert any(one.startswith("sums: In 50 of 100 runs of model=a the answer was cut off") for one in caveats)


def awkward_board():
    runs = benchmarks(dict.fromkeys(NAMES, (0.5, 0.5))).replace({"law": NAMES[0], "sums": NAMES[1]})
    return leaderboard(runs.rename(columns={"factor_model": "factor_<b>_model"}))


def test_names_stay_text():
    board = awkward_board()
    latex, page = board.to_latex(), board.to_html()
    assert "<script>" not in page and "<b>" not in page and page.count("&lt;script&gt;&amp;") == 2
    assert r"\textless{}b\textgreater{}\_model" in latex and r"{[}50\%\_of \$5{]} \#1" in latex
    assert board.data.index.tolist() == sorted(NAMES)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(tmp_path):
    awkward_board().to_latex(tmp_path / "table.tex", caption="Results")
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout

import math
import random

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from support import manifests, scenario, write

from adgtk_nb import (
    AdgtkError,
    Answer,
    ObservationWriter,
    RunResult,
    RunResultBuilder,
    Task,
    compare,
    current_run,
)

LOOP = """
    import pandas as pd
    from adgtk_nb import MetricTracker, ObservationWriter, current_run

    run = current_run()
    import helpers

    for row in pd.read_csv("data/words.csv").itertuples():
        run.record(row.id, output=helpers.cut(row.word, size), expected=row.start, letters=len(row.word))
    open("out.txt", "w").close()
    (run.folders.images / "a.txt").write_text("a")
    ObservationWriter("loop").note("done")
    tracker = MetricTracker()
    tracker.add_data("size", size)
    tracker.save_data(run.folders)
    """


@pytest.fixture
def looping(empty):
    write(empty.root, "data/words.csv", "id,word,start\n1,apple,ap\n2,pear,pe\n3,fig,f\n4,plum,\n")
    write(empty.root, "helpers.py", "def cut(word, size): return word[:size]")
    scenario(empty.root, "loop", LOOP, parameters="size = 1")
    blueprint = (
        "{factory_id: loop, inputs: [data], evaluators: [exact_match], factors: {dimensions: {size: [1, 2]}}}"
    )
    write(empty.root, "blueprints/loop.yaml", blueprint)
    return empty


def test_a_notebook_that_loops_records_items_which_are_graded_and_paired(looping):
    assert list(looping.run("loop").outcome) == ["completed"] * 2
    items = looping.items("loop")
    passed = items.pivot(index="task_id", columns="factor_size", values="passed")
    assert passed.dropna().to_dict("list") == {1: [0, 0, 1], 2: [1, 1, 0]}
    assert passed.loc["4"].isna().all(), "its expected answer is an empty cell"
    assert list(items.metric_letters[:4]) == [5, 4, 3, 4]
    difference = compare(items, "passed", by="size").iloc[0]
    assert (difference.n_pairs, difference.difference) == (3, pytest.approx(1 / 3))


@pytest.mark.slow
def test_opened_by_hand_the_same_notebook_works_and_records_nothing(looping):
    write(looping.root, "blueprints/half-written.yaml", "inputs: [")
    file = looping.root / "notebooks/scenarios/loop.ipynb"
    notebook = nbformat.read(file, 4)
    last = "result = run.evaluate(run.agent.solve(run.task)); run.finish(result); print(run, result.verdict)"
    notebook.cells.append(nbformat.v4.new_code_cell(last))

    def files():
        return {path for path in looping.root.rglob("*") if "__pycache__" not in path.parts}

    before = files()
    NotebookClient(notebook, resources={"metadata": {"path": str(file.parent)}}).execute()
    assert notebook.cells[-1].outputs[0].text == "<scratch run: nothing is recorded> inconclusive\n"
    assert files() == before


def test_an_example_is_the_task_of_a_scratch_run_only(inside, monkeypatch, tmp_path):
    example = Task("mine", "Why not?")
    assert current_run(example).task == inside.spec.task
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    inside(run_id=None, folder=None, workspace=tmp_path / "scratch")
    assert current_run(example).task == example


def test_scraps_are_the_metrics_of_a_notebook_that_does_not_finish(empty):
    glue = """
        from IPython.display import display
        scraps = {"accuracy": 0.75, "label": "good", "n": 2, "score": float("nan"), "loss": float("inf")}
        for name, data in scraps.items():
            encoder = "text" if name == "label" else "json"
            scrap = {"name": name, "data": data, "encoder": encoder, "version": 1}
            display({f"application/scrapbook.scrap.{encoder}+json": scrap}, raw=True)
        """
    scenario(empty.root, "glued", glue)
    run = empty.run({"factory_id": "glued"}).iloc[0]
    assert (run.metric_accuracy, run.metric_label, run.verdict) == (0.75, "good", "inconclusive")
    assert pd.isna(run.passed)
    stored = manifests(empty.root)[0]["result_metrics"]
    assert stored == {"accuracy": 0.75, "label": "good", "n": 2, "score": None, "loss": None}


def test_an_item_takes_numpys_values_and_refuses_a_verdict_in_words(inside):
    current_run().record(np.int64(7), passed=np.True_, expected=np.array([1, 2]), score=np.float32(0.5))
    (item,) = inside.record.item
    assert (item["task_id"], item["expected"], item["metrics"]) == ("7", ["1", "2"], {"score": 0.5})
    assert item["passed"] is True
    with pytest.raises(AdgtkError, match="should be True or False, not 'no'"):
        current_run().record("a", passed="no")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [(42.0, "42"), (np.float64(42), "42"), (np.float32(42), "42"), (2.5, "2.5"), ([42.0, np.nan], ["42"])]
    + [(gap, None) for gap in (np.nan, pd.NA, pd.NaT)],
)
def test_an_items_key_from_a_column_with_a_gap_is_read_as_a_dataset_reads_it(inside, cell, expected):
    current_run().record("a", output="42", expected=cell)
    assert inside.record.item[0]["expected"] == expected


def test_each_answers_tokens_count_once(inside):
    run = current_run()
    first, second = (Answer("a", {"prompt_tokens": n, "completion_tokens": 1}) for n in (2, 3))
    run.record("1", output=first)
    run.record("2", output=second)
    run.evaluate(second)
    ObservationWriter("mine").agent_turn("q", "a", tokens_in=4)
    run.evaluate(Answer("a", {"input_tokens": 4}))
    assert [turn["tokens_in"] for turn in inside.observations("agent_turn")] == [2, 3, 4]


def test_metrics_are_strict_json_or_an_error_that_names_them(inside):
    current_run().finish(RunResult({"n": np.int64(3), "ratio": math.nan}, "pass", tags={"fast": True}))
    assert (inside.record.result["metrics"], inside.record.result["tags"]) == (
        {"n": 3, "ratio": None},
        {"fast": "True"},
    )
    assert "'ratio' was nan" in inside.observations("warn")[0]["message"]
    with pytest.raises(AdgtkError, match="the metric 'table' is a DataFrame"):
        current_run().finish(RunResult({"table": pd.DataFrame()}))


def test_a_key_that_the_users_own_code_has_cut_is_redacted_too(inside, monkeypatch):
    key = "sk-" + random.Random(1).randbytes(30).hex()
    monkeypatch.setenv("KEY", key)
    inside(secrets=("KEY",))
    current_run().evaluate(f"from {key[:30]}... to ...{key[-30:]}, in Lima")
    assert inside.record.answer["text"] == "from [secret KEY]... to ...[secret KEY], in Lima"


def test_slips_in_a_notebook_say_how_to_fix_them(inside):
    with pytest.raises(AdgtkError, match=r"needs \.finalize\(\)"):
        current_run().finish(RunResultBuilder())
    with pytest.raises(AdgtkError, match="the blueprint has no `agent`"):
        current_run().agent.solve(inside.spec.task)
    assert "no `evaluators`" in current_run().evaluate(None).verdict_note

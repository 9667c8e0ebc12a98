"""What `compare` warns of, and that it is silent where nothing could change the finding."""

import numpy as np
import pandas as pd
import pytest

from adgtk_nb import compare, summarize

pytestmark = pytest.mark.filterwarnings("error")


def pair(first, second, size=40):
    """Two prompts, which pass the first so many tasks."""
    rows = [
        (prompt, task, task < most) for prompt, most in (("a", first), ("b", second)) for task in range(size)
    ]
    runs = pd.DataFrame(rows, columns=["factor_prompt", "task_id", "passed"])
    return runs.assign(outcome="completed", problem=None)


def last(runs, prompt, number):
    return (runs.factor_prompt == prompt) & (runs.task_id >= 40 - number)


def warned(runs, *args, **options):
    with pytest.warns(UserWarning) as caught:
        result = compare(runs, *args, **options)
    assert result.attrs["caveats"] == [str(one.message) for one in caught]
    return " ".join(result.attrs["caveats"])


def test_cut_off_answers_could_account_for_a_difference(monkeypatch):
    monkeypatch.setattr("adgtk_nb.stats.methods.bootstrap._RESAMPLES", 30)
    runs = pair(36, 20)
    runs.loc[last(runs, "b", 18), "problem"] = "cut_off"
    said = "In 18 of 40 runs of prompt=b the answer was cut off at the token limit"
    assert warned(runs) == f"{said}, which could account for the difference."
    assert summarize(runs, by="prompt").attrs["caveats"][0].startswith(said)
    assert warned(runs, lambda table: table.passed.mean()).startswith(said)


def test_lost_runs_could_hide_a_difference():
    runs = pair(20, 20)
    runs.loc[last(runs, "b", 15), "outcome"] = "infrastructure_error"
    assert "15 of 40 runs of prompt=b were lost to an error or cancelled, which could hide" in warned(runs)


def test_a_few_bad_runs_beside_a_plain_finding_are_only_counted():
    runs = pair(36, 4)
    runs.loc[last(runs, "a", 1), "outcome"] = "evaluation_error"
    runs.loc[last(runs, "b", 1), "problem"] = "unreadable"
    result = compare(runs)
    assert (result.n_errors[0], result.attrs["caveats"], summarize(runs).attrs["caveats"]) == (1, [], [])


def test_models_are_checked_against_their_names():
    runs = pair(20, 20)
    moved = runs.assign(observed_model=np.where(runs.task_id < 9, "m-may", "m-june"))
    assert warned(moved).startswith("m-june and m-may answered under one name")
    models = runs.rename(columns={"factor_prompt": "factor_agent.model"})
    assert warned(models.assign(observed_model="m")).startswith("m answered for each of a and b")
    assert not compare(models.assign(observed_model=runs.factor_prompt + "-1")).attrs["caveats"]


def test_a_shared_control_is_not_compared_with_itself():
    parts = [
        pair(12, most).replace({"a": "old", "b": rival}).assign(experiment_name=name)
        for name, rival, most in (("first", "weak", 2), ("second", "strong", 36))
    ]
    runs = pd.concat(parts).assign(variant_id=lambda table: table.factor_prompt)
    assert compare(runs).set_index("prompt").difference.to_dict() == pytest.approx(
        {"strong": 0.6, "weak": -0.25}
    )
    assert "are in no comparison: the experiments share this variant" in warned(runs, by="experiment")
    assert "40 of 80 runs of experiment=first" in warned(runs.drop(columns="variant_id"), by="experiment")

"""The shipped multiple-choice blueprint on its real model, at a small sample."""

import pytest

pytestmark = pytest.mark.model


def test_a_real_model_makes_choices_that_can_be_read(project):
    runs = project.run("airport-choices", sample=6, workers=2)
    assert runs["outcome"].tolist() == ["completed"] * 24
    assert runs["verification"].tolist() == ["verified"] * 24
    assert runs["passed"].any()
    assert runs["verdict_note"].str.contains("no one choice").mean() < 0.25
    tokens = runs.groupby("factor_agent.shots")["metric_input_tokens"].mean()
    assert tokens[0] < tokens[2]

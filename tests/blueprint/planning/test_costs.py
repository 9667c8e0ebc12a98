"""What a plan says of prices and cost. Planning sends nothing, so these name hosted providers."""

import pandas as pd
import pytest

OPENAI = {"base_url": "https://api.openai.com/v1"}
LOCAL = {"base_url": "http://127.0.0.1:9/v1"}


def keys(question="Why?", runtime=LOCAL, model="m", max_tokens=100, **more):
    agent = {"id": "chat", "config": {"model": model, "max_tokens": max_tokens}}
    return {"agent": agent, "runtime": runtime, "dataset": pd.DataFrame({"input": [question]})} | more


def per_token(input, output):
    return {"input": input * 1e6, "output": output * 1e6}


def test_the_plan_says_when_it_uses_list_prices(empty):
    plan = empty.plan(keys(runtime=OPENAI, model="gpt-4o-mini"))
    assert "List prices from genai-prices, in US dollars: gpt-4o-mini" in str(plan)
    assert plan.outlook.rough_cost == pytest.approx((1 * 0.15 + 100 * 0.6) / 1e6)
    declared = empty.plan(keys(runtime=OPENAI, model="gpt-4o-mini", prices={"gpt-4o-mini": per_token(0, 1)}))
    assert "List prices" not in str(declared) and declared.outlook.rough_cost == 100
    local = empty.plan(keys(model="gpt-4o-mini"))
    assert "prices" not in str(local) and local.outlook.rough_cost is None


def test_a_rough_cost_includes_the_judge(empty):
    judge = {"id": "judge", "config": {"rubric": "Is right.", "model": "j", "max_tokens": 7}}
    prices = {"m": per_token(0, 1), "j": per_token(0, 1000)}
    assert empty.plan(keys(prices=prices, evaluators=[judge])).outlook.rough_cost == 7100


def test_an_image_is_not_priced_by_its_length(empty):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400_000}}
    question = [{"role": "user", "content": [image, {"type": "text", "text": "Why?"}]}]
    assert empty.plan(keys(question, prices={"m": per_token(1, 0)})).outlook.rough_cost == 1001


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"model": "gpt-4o-mini", "max_tokens": None}, "give the agent `max_tokens`"),
        ({"model": "unlisted"}, "to `prices`"),
        ({"agent": lambda task: "", "prices": {"m": per_token(1, 1)}}, "run a few tasks first"),
    ],
)
def test_the_plan_says_what_would_let_it_estimate(empty, change, remedy):
    assert remedy in str(empty.plan(keys(runtime=OPENAI, **change)))


@pytest.mark.parametrize(
    ("change", "valid"),
    [
        ({"runtime": OPENAI}, True),
        ({"runtime": None}, True),
        ({"runtime": None, "agent": lambda task, model="any": ""}, True),
        ({"runtime": OPENAI, "model": "unlisted"}, False),
        ({"runtime": LOCAL}, False),
    ],
)
def test_a_budget_needs_a_price_only_where_the_plan_knows_that_there_is_none(empty, change, valid):
    blueprint = keys(**{"model": "gpt-4o-mini"} | change)
    assert empty.plan(blueprint | {"limits": {"max_cost": 1}}).valid == valid
    findings = empty.plan(blueprint | {"metrics": ["cost"]}).findings
    assert ("metric_unavailable" not in [finding.code for finding in findings]) == valid


@pytest.mark.parametrize(
    ("change", "priced", "warns"),
    [
        ({"model": "small"}, ["smal"], True),
        ({"runtime": None, "agent": lambda task, model="small": ""}, ["smal"], True),
        ({"model": "small"}, ["smal", "small"], False),
        ({"model": "small"}, ["huge"], False),
        ({"runtime": OPENAI, "model": "gpt-4o-mini"}, ["gpt-4o"], False),
    ],
)
def test_a_misspelt_price_is_a_warning(empty, change, priced, warns):
    plan = empty.plan(keys(prices=dict.fromkeys(priced, per_token(1, 1)), **change))
    messages = [finding.message for finding in plan.findings if finding.code == "price_missing"]
    expected = ["`prices` has 'smal', which no variant names; did you mean 'small'?"] if warns else []
    assert plan.valid and messages == expected


def test_running_repeats_the_warnings_that_suggest_a_mistake(empty):
    with pytest.warns(UserWarning) as caught:
        empty.run({"agent": lambda task, model="small": "", "prices": {"smal": per_token(1, 1)}})
    [warning] = caught
    assert "did you mean 'small'?" in str(warning.message) and warning.filename == __file__

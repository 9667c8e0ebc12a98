"""A request whose reply is stored is not sent again."""

import pytest
from fake_server import refusing
from support import manifests, scenario, write

ONE_A_CALL = {"m": {"input": 100_000, "output": 0}}  # the fake server counts 10 input tokens
TWO_TURNS = """
from adgtk_nb import current_run, register_to_factory

@register_to_factory(factory_id="twice")
class Twice:  # {comment}
    def solve(self, task):
        draft = current_run().ask(task.input, model="m")
        return current_run().ask("{check} " + draft, model="m")
"""
LOOP = """
from adgtk_nb import current_run

run = current_run()
for n in range(12):
    run.record(n, output=run.ask(f"item {n}", model="m"), expected=f"item {n}")
"""


@pytest.fixture
def keys(empty, server):
    write(empty.root, "datasets/q.csv", "id,input,expected\na,1?,1\nb,2?,2\n")
    return {
        "agent": {"id": "chat", "config": {"model": "m"}},
        "runtime": {"base_url": server.url},
        "dataset": "q",
        "evaluators": ["includes"],
        "metrics": ["execution_time"],
        "prices": ONE_A_CALL,
    }


@pytest.fixture
def loop(empty, keys):
    scenario(empty.root, "loop", LOOP)
    return keys | {"factory_id": "loop", "agent": None, "dataset": None, "retries": 0}


def test_a_comment_in_an_agent_costs_nothing_and_an_edit_only_what_it_changes(empty, server, keys):
    keys |= {"agent": "twice"}
    write(empty.root, "bootstrap.py", TWO_TURNS.format(comment="", check="Check"))
    assert empty.run(keys, workers=2).metric_execution_time.count() == 2

    write(empty.root, "bootstrap.py", TWO_TURNS.format(comment="asks twice", check="Check"))
    assert (empty.plan(keys).outlook.to_run, empty.plan(keys).outlook.to_replay) == (2, 2)
    # Reused replies count against no budget or rate limit.
    tight = {"runtime": {"base_url": server.url, "requests_per_minute": 0.1}, "limits": {"max_cost": 0.5}}
    execution = empty.start(keys | tight, workers=2)
    runs = execution.wait()
    assert (execution.progress.state, execution.progress.cost) == ("done", 0)
    assert (len(server.calls), runs.passed.tolist()) == (4, [1, 1])
    assert runs[["metric_cost", "metric_total_tokens"]].values.tolist() == [[2, 30]] * 2
    assert runs.reindex(columns=["metric_execution_time"]).count().item() == 0

    write(empty.root, "bootstrap.py", TWO_TURNS.format(comment="asks twice", check="Verify"))
    execution = empty.start(keys, workers=2)
    assert (execution.wait().metric_cost.sum(), execution.progress.cost) == (4, 2)
    assert [call["body"]["messages"][0]["content"][:6] for call in server.calls[4:]] == ["Verify"] * 2


def test_a_column_that_no_prompt_uses_and_a_trailing_slash_cost_nothing(empty, server, keys):
    empty.run(keys)
    write(empty.root, "datasets/q.csv", "id,input,expected,notes\na,1?,1,easy\nb,2!,2,reworded\nc,3?,3,new\n")
    plan = empty.plan(keys)
    assert (plan.outlook.to_run, plan.outlook.to_replay) == (3, 1)
    assert "1 can probably use stored replies" in str(plan)
    assert (empty.run(keys).passed.sum(), len(server.calls)) == (3, 4)

    keys["runtime"]["base_url"] += "/"
    assert (len(empty.run(keys)), len(server.calls)) == (3, 4)
    assert len(empty.runs().query("task_id == 'c'")) == 1


def test_a_503_at_item_9_costs_only_the_rest(empty, server, loop):
    echo = server.reply
    server.reply = lambda body: refusing(503) if len(server.calls) == 9 else echo(body)
    assert empty.run(loop).outcome.tolist() == ["infrastructure_error"]
    runs = empty.run(loop)
    assert (len(server.answered), runs.metric_cost.tolist()) == (12, [12])
    assert [item["passed"] for item in manifests(empty.root)[-1]["items"]] == [True] * 12


def test_the_budget_holds_inside_a_notebooks_loop(empty, server, loop):
    for bought in (5, 10):
        execution = empty.start(loop | {"limits": {"max_cost": bought}})
        assert execution.wait().outcome.tolist() == ["cancelled"]
        assert len(server.calls) == bought
        assert (execution.progress.state, execution.progress.cost) == ("stopped", 5)


def test_another_experiments_replies_are_taken_only_on_request(empty, server, keys):
    empty.run(keys, name="x")
    assert empty.plan(keys, name="y").outlook.reusable_from == ("x",)
    empty.run(keys, name="y")
    assert len(server.calls) == 4
    plan = empty.plan(keys | {"reuse": ["x"], "repetitions": 2}, name="z")
    assert plan.outlook.to_replay == 2
    assert (len(empty.run(plan)), len(server.calls)) == (4, 6)


def test_a_runtime_with_another_plugin_value_or_file_is_asked_again(empty, toy):
    starts = toy()
    factors = {"dimensions": {"level": ["a", "b"]}}
    keys = {"agent": "chat", "runtime": "toy", "factors": factors, "inputs": ["facts.txt"]}
    for facts in ("old", "new"):
        write(empty.root, "facts.txt", facts)
        assert sorted(empty.run(keys).output.str.strip()) == ["a", "b"]
    assert len(starts.read_text().splitlines()) == 4
    assert [turn for run in manifests(empty.root) for turn in run["observations"] if turn.get("reused")] == []


def test_repetitions_and_a_repeated_request_are_samples_of_their_own(empty, server, loop):
    server.reply = lambda body: f"sample {len(server.calls)}"
    code = LOOP.replace("12", "2").replace('ask(f"item {n}"', 'ask("the same"')
    for comment in ("", "# edited"):
        scenario(empty.root, "loop", code + comment)
        empty.run(loop | {"repetitions": 2})
    outputs = [item["output"] for run in manifests(empty.root) for item in run["items"]]
    assert outputs == ["sample 1", "sample 2", "sample 3", "sample 4"] * 2

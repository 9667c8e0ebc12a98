"""A run fails only when its variant had its chance."""

import os
import re
import socket
import threading
import time

import pandas as pd
import pytest
from fake_server import completion, refusing
from support import manifests, until, write

from adgtk_nb import AdgtkError, current_run

JUDGE = {"id": "judge", "config": {"model": "judge", "rubric": "Is it right?"}}
ONE_A_CALL = {"m": {"input": 100_000, "output": 0}}  # the fake server counts 10 input tokens


def ending_with(reason, **message):
    return {"choices": [{"finish_reason": reason, **({"message": message} if message else {})}]}


NO_VERDICT = {
    "region": (400, [{"error": {"code": 400, "message": "User location is not supported."}}], {}),
    "retired": refusing(400, "This model has been decommissioned.", code="model_decommissioned"),
    "settings clash": refusing(400, "`temperature` and `top_p` cannot both be specified."),
    "conflict": refusing(409),
    "tokens a minute": refusing(413, "Request too large on tokens per minute (TPM): Limit 6000"),
    "overloaded": refusing(529, "Overloaded"),
    "full cache": refusing(500, "Context size has been exceeded."),
    "never seen": (418, b"short and stout", {}),
    "interrupted": ending_with("insufficient_system_resource", content="It is"),
    "aborted": ending_with("abort", content="Lima"),
    "gateway": {"error": {"code": 502, "message": "Provider returned error"}},
}
FAIL = {
    "too long": refusing(400, "This model's maximum context length is 8192 tokens."),
    "too long, through a gateway": {"error": {"code": 400, "message": "maximum context length is 8192"}},
    "too long at Anthropic": refusing(400, "prompt is too long: 213462 tokens > 200000 maximum"),
    "too long at Gemini": refusing(400, "The input token count (1196265) exceeds the maximum number"),
    "moderated": refusing(403, "Your input was flagged", metadata={"reasons": ["violence"]}),
    "filtered": refusing(400, "The response was filtered", code="content_filter"),
    "output limit": refusing(
        400, "Could not finish the message because max_tokens or model output limit was reached."
    ),
    "a bad tool call": refusing(500, "error parsing tool call: raw='Incorrect API key', err=unexpected end"),
    "a policy code": refusing(400, "This request was flagged.", code="cyber_policy"),
    "blocked with no message": ending_with("content_filter: PROHIBITED_CONTENT"),
    "refused": ending_with("stop", content=None, refusal="I cannot."),
}


def question(body):
    return body["messages"][-1]["content"]


@pytest.fixture
def blueprint(empty, server):
    """Its keys, for some questions or that many. The right answer is always Lima, which the server gives."""
    server.reply = lambda body: "Lima"

    def make(questions=3, **changes):
        ids = [f"q{n}" for n in range(questions)] if isinstance(questions, int) else list(questions)
        rows = pd.DataFrame({"id": ids, "input": ids, "expected": "Lima"})
        write(empty.root, "datasets/q.csv", rows.to_csv(index=False))
        keys = {"dataset": "q", "evaluators": ["includes"], "retries": 0}
        agent = {"id": "chat", "config": {"model": "m"}}
        return keys | {"agent": agent, "runtime": {"base_url": server.url}} | changes

    return make


def test_only_a_known_fault_of_the_prompt_is_a_fail(empty, server, blueprint):
    server.reply = lambda body: (NO_VERDICT | FAIL)[question(body)]
    keys = blueprint(NO_VERDICT | FAIL)
    passed = empty.run(keys).set_index("task_id").passed
    assert (set(passed.index[passed.isna()]), set(passed.index[passed == 0])) == (set(NO_VERDICT), set(FAIL))

    server.calls.clear()
    server.reply = lambda body: "Lima"
    assert empty.run(keys).passed.sum() == len(server.calls) == len(NO_VERDICT)
    assert empty.run(keys, retry_failed=True).passed.sum() == len(NO_VERDICT) + 9


def test_spent_credit_stops_the_execution_and_a_resume_completes_it(empty, server, blueprint):
    spent = refusing(400, "Your credit balance is too low to access the API.")
    server.reply = lambda body: spent if len(server.calls) > 5 else "Lima"
    with pytest.raises(AdgtkError, match=r"credit balance is too low.*add credit"):
        empty.run(blueprint(12))
    assert empty.runs().passed.dropna().tolist() == [1] * 5
    server.reply = lambda body: "Lima"
    assert (empty.run(blueprint(12)).passed.sum(), len(server.answered)) == (12, 12)


def test_a_server_that_is_down_from_the_start_stops_the_execution(empty, blueprint):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        runtime = {"base_url": f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"}
        with pytest.raises(AdgtkError, match=r"10 errors in a row.*could not be reached"):
            empty.run(blueprint(30, runtime=runtime))
    assert len(manifests(empty.root)) == 10


def test_a_stalled_request_gives_its_slot_back_at_the_deadline(empty, server, blueprint):
    server.reply = lambda body: server.stall() if len(server.calls) == 1 else "Lima"
    keys = blueprint(runtime={"base_url": server.url, "max_concurrency": 1}, timeout_seconds=1.5)
    runs = empty.start(keys, workers=3).wait(60)
    assert sorted(runs.outcome) == ["completed", "completed", "infrastructure_error"]


@pytest.mark.parametrize("process", ["shared", pytest.param("run", marks=pytest.mark.slow)])
def test_a_judge_that_stalls_fails_no_answer_and_a_resume_grades_it(empty, server, blueprint, process):
    server.reply = lambda body: server.stall() if body["model"] == "judge" else "Lima"
    keys = blueprint(1, evaluators=[JUDGE], timeout_seconds=2, isolation={"process": process})
    runs = empty.run(keys)
    assert (runs.outcome.tolist(), runs.passed.count()) == (["evaluation_error"], 0)
    server.reply = lambda body: "PASS"
    assert empty.run(keys).passed.tolist() == [1]
    assert [call["body"]["model"] for call in server.answered] == ["m", "judge"]


def test_a_refused_seed_and_judges_temperature_are_tried_once(empty, server, blueprint):
    def reply(body):
        if "seed" in body:
            return 400, [{"error": {"message": 'Invalid JSON payload received. Unknown name "seed"'}}], {}
        if "temperature" in body:
            return refusing(400, "`temperature` is deprecated for this model.")
        return "PASS"

    server.reply = reply
    assert empty.run(blueprint(evaluators=[JUDGE])).passed.tolist() == [1, 1, 1]
    assert len(server.calls) == 3 * 2 + 2


def test_an_agent_that_swallows_a_servers_error_gets_no_fail(empty, server, blueprint):
    def careless(task):
        try:
            return current_run().ask(task.input)
        except Exception:
            return "I do not know"

    server.reply = lambda body: refusing(503)
    assert empty.run(blueprint(1, agent=careless)).outcome.tolist() == ["infrastructure_error"]


def test_a_timeout_of_a_client_that_the_gateway_does_not_see_is_no_fail(empty, server, blueprint):
    def impatient(task):
        import urllib.request

        import requests

        url = os.environ["OPENAI_BASE_URL"] + "/generate"
        if task.input == "urllib":
            return urllib.request.urlopen(url, b"{}", timeout=0.2).read()
        return requests.post(url, json={}, timeout=0.2).text

    server.reply = lambda body: server.stall()
    assert set(empty.run(blueprint(["urllib", "requests"], agent=impatient)).outcome) == {
        "infrastructure_error"
    }


def test_the_progress_says_that_the_server_asked_to_wait(empty, server, blueprint):
    server.reply = lambda body: (429, {}, {"retry-after-ms": "700"}) if len(server.calls) == 1 else "Lima"
    execution = empty.start(blueprint(1, retries=1))
    until(lambda: "answered 429" in execution.progress.trouble)
    assert execution.wait().passed.tolist() == [1]
    assert execution.progress.trouble == ""
    assert server.calls[1]["start"] - server.calls[0]["end"] >= 0.7


def test_no_part_of_a_key_survives_the_cutting_of_an_error(empty, server, blueprint, key):
    def reply(body):
        kind, width = re.search(r"(json|text|judge) (\d+)", question(body)).groups()
        text = "." * int(width) + key + "." * 3000
        if body["model"] == "judge":
            return text
        return {"json": refusing(400, text), "text": (400, text.encode(), {}), "judge": "x"}[kind]

    server.reply = reply
    questions = [f"{kind} {width}" for kind in ("json", "text", "judge") for width in (40, 160, 260, 460)]
    runtime = {"base_url": server.url, "api_key_env": "TEST_KEY"}
    empty.run(blueprint(questions, runtime=runtime, evaluators=[JUDGE]))
    server.reply = lambda body: (200, b"<" + b"." * 40 + key.encode(), {})
    with pytest.raises(AdgtkError, match="no reply of a model") as raised:
        empty.run(blueprint(1, runtime=runtime))
    assert key[:10] not in str(raised.value)
    assert [it for it in empty.root.rglob("*") if it.is_file() and key[:10].encode() in it.read_bytes()] == []


def test_a_key_that_is_a_word_of_our_own_files_harms_none(empty, server, blueprint, monkeypatch):
    monkeypatch.setenv("KEY", key := "token")
    keys = blueprint(1, runtime={"base_url": server.url, "api_key_env": "KEY"})
    server.reply = lambda body: f"a {key}"
    for note in ("first", "edited"):
        write(empty.root, "datasets/q.csv", f"id,input,expected,note\nq,What?,{key},{note}\n")
        runs = empty.run(keys)
        assert (runs[["passed", "metric_input_tokens"]].values.tolist(), len(server.calls)) == ([[1, 10]], 1)


def test_what_many_workers_spent_is_the_true_sum(empty, server, blueprint, capsys):
    all_in_flight = threading.Barrier(16)
    server.reply = lambda body: all_in_flight.wait(60) * 0 or time.sleep(0.1) or "Lima"
    runs = empty.run(blueprint(40, prices=ONE_A_CALL, limits={"max_cost": 0.5}), workers=16)
    assert runs.metric_cost.sum() == len(server.calls) == 16
    assert "spent: 16.00 of `max_cost` 0.50" in capsys.readouterr().err


@pytest.mark.parametrize(("price", "cost"), [({}, 10), ({"cached_input": 100_000}, 2.8)])
def test_cached_tokens_have_their_own_price_if_one_is_given(empty, server, blueprint, price, cost):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 8}}
    server.reply = lambda body: completion(body, "Lima", usage=usage)
    runs = empty.run(blueprint(1, prices={"m": {"input": 1_000_000, "output": 0} | price}))
    assert runs.metric_cost.tolist() == [pytest.approx(cost)]


def test_runs_are_made_again_when_the_variable_names_another_server(empty, server, blueprint, monkeypatch):
    keys = blueprint(1, runtime=None)
    for address, calls in ((server.url, 1), (f"{server.url}/", 1), (f"{server.url}/other", 2)):
        monkeypatch.setenv("OPENAI_BASE_URL", address)
        assert ("OPENAI_BASE_URL changed" in str(empty.plan(keys))) == (calls == 2)
        assert (len(empty.run(keys)), len(server.calls)) == (1, calls)

"""Rate limits, retries and deadlines. The assertions are lower bounds, which a slow machine cannot break."""

import os
import time
import urllib.request

import pytest
from support import manifests, scenario

from adgtk_nb import AdgtkError, Blueprint
from adgtk_nb.gateway.limits import backoff


def chat(server, *, runtime=None, **keys):
    return Blueprint(agent="chat", runtime={"base_url": server.url, **(runtime or {})}, **keys)


def most_at_once(calls):
    return max(sum(other["start"] <= call["start"] < other["end"] for other in calls) for call in calls)


def test_max_concurrency_holds_across_workers(empty, server):
    server.reply = lambda body: time.sleep(0.2) or "x"
    empty.run(chat(server, runtime={"max_concurrency": 2}, repetitions=6), workers=6)
    assert (len(server.calls), most_at_once(server.calls)) == (6, 2)


@pytest.mark.slow
def test_requests_per_minute_holds_and_waiting_is_off_the_clock(empty, server):
    blueprint = chat(server, runtime={"requests_per_minute": 60}, repetitions=4, timeout_seconds=2)
    runs = empty.run(blueprint, workers=4)
    assert runs.outcome.tolist() == ["completed"] * 4
    assert server.calls[-1]["start"] - server.calls[0]["start"] > 2.5
    assert runs.duration_seconds.max() > 2


@pytest.mark.slow
def test_retry_after_is_honoured_off_the_clock(empty, server):
    server.reply = lambda body: (429, {}, {"Retry-After": "3"}) if len(server.calls) == 1 else "x"
    runs = empty.run(chat(server, retries=1, timeout_seconds=2))
    assert runs.outcome.tolist() == ["completed"]
    assert server.calls[1]["start"] - server.calls[0]["end"] >= 3


def test_the_wait_between_tries_doubles_up_to_half_a_minute():
    for attempt, longest in ((0, 0.5), (1, 1), (2, 2), (99, 30)):
        assert 0.75 * longest <= backoff(attempt) <= longest


def test_a_scenarios_own_error_is_not_retried(empty):
    scenario(empty.root, "broken", "1 / 0")
    empty.run(Blueprint(factory_id="broken", retries=3))
    assert [(it["outcome"], it["attempts"]) for it in manifests(empty.root)] == [("scenario_error", 1)]


@pytest.mark.parametrize(("status", "said"), [(401, "Incorrect API key"), (404, "The model does not exist")])
def test_a_bad_key_or_model_stops_the_execution_with_the_cause(empty, server, status, said):
    server.reply = lambda body: (status, {"error": {"message": said}}, {})
    with pytest.raises(AdgtkError, match=said):
        empty.run(chat(server, repetitions=20, retries=3))
    assert (len(server.calls), empty.runs().outcome.tolist()) == (1, ["infrastructure_error"])


@pytest.fixture
def plain():
    """An agent whose client the gateway does not see."""

    def plain(task):
        return urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b"{}").read()

    return plain


def test_a_503_through_another_client_is_retried_and_is_no_failed_task(empty, server, plain):
    server.reply = lambda body: (503, {}, {})
    runs = empty.run(Blueprint(agent=plain, runtime={"base_url": server.url}, retries=1))
    assert (runs.outcome.tolist(), len(server.calls)) == (["infrastructure_error"], 2)


def test_a_budget_stops_at_an_agent_that_reports_no_tokens(empty, server, plain, capsys):
    server.reply = lambda body: "x"
    money = {"prices": {"m": {"input": 1, "output": 1}}, "limits": {"max_cost": 1}}
    empty.run(Blueprint(agent=plain, runtime={"base_url": server.url}, repetitions=3, **money))
    assert (len(server.calls), "`max_cost` cannot be enforced" in capsys.readouterr().err) == (1, True)

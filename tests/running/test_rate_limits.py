"""Rate limits, retries and deadlines. The assertions are lower bounds, which a slow machine cannot break."""

import time

import pytest
from support import manifests, scenario, write

from adgtk_nb import AdgtkError, Blueprint


def chat(server, *, runtime=None, **keys):
    return Blueprint(agent="chat", runtime={"base_url": server.url, **(runtime or {})}, **keys)


def most_at_once(calls):
    return max(sum(other["start"] <= call["start"] < other["end"] for other in calls) for call in calls)


def test_max_concurrency_holds_across_workers(empty, server):
    server.reply = lambda body: time.sleep(0.4) or "x"
    empty.run(chat(server, runtime={"max_concurrency": 2}, repetitions=12), workers=6)
    assert (len(server.calls), most_at_once(server.calls)) == (12, 2)


@pytest.mark.slow
def test_requests_per_minute_holds_and_waiting_is_off_the_clock(empty, server):
    runs = empty.run(
        chat(server, runtime={"requests_per_minute": 30}, repetitions=6, timeout_seconds=7), workers=6
    )
    assert runs.outcome.tolist() == ["completed"] * 6
    assert server.calls[-1]["start"] - server.calls[0]["start"] > 8.5
    assert runs.duration_seconds.max() > 7


@pytest.mark.slow
def test_retry_after_is_honoured_off_the_clock(empty, server):
    server.reply = lambda body: (429, {}, {"Retry-After": "7"}) if len(server.calls) == 1 else "x"
    runs = empty.run(chat(server, retries=1, timeout_seconds=6))
    assert runs.outcome.tolist() == ["completed"]
    assert server.calls[1]["start"] - server.calls[0]["end"] >= 7


def test_retries_back_off_and_are_counted_exactly(empty, server):
    server.reply = lambda body: (503, {}, {})
    assert empty.run(chat(server, retries=2)).outcome.tolist() == ["infrastructure_error"]
    first, second, third = (call["start"] for call in server.calls)
    assert second - first > 0.37
    assert third - second > 0.75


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


OWN_AGENTS = """
import os, urllib.request
from adgtk_nb import current_run, register_to_factory

@register_to_factory(group="agent")
class Plain:
    factory_id = "plain"

    def solve(self, task):
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        return urllib.request.urlopen(url, b"{}").read().decode()
"""


def test_a_503_through_another_client_is_retried_and_is_no_failed_task(empty, server):
    write(empty.root, "bootstrap.py", OWN_AGENTS)
    server.reply = lambda body: (503, {}, {})
    runs = empty.run(Blueprint(agent="plain", runtime={"base_url": server.url}, retries=1))
    assert (runs.outcome.tolist(), len(server.calls)) == (["infrastructure_error"], 2)


def test_a_budget_stops_at_an_agent_that_reports_no_tokens(empty, server, capsys):
    write(empty.root, "bootstrap.py", OWN_AGENTS)
    server.reply = lambda body: "x"
    money = {"prices": {"m": {"input": 1, "output": 1}}, "limits": {"max_cost": 1}}
    empty.run(Blueprint(agent="plain", runtime={"base_url": server.url}, repetitions=3, **money))
    assert (len(server.calls), "`max_cost` cannot be enforced" in capsys.readouterr().err) == (1, True)

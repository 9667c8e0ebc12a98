import threading

import pandas as pd
import pytest
from support import manifests, scenario, until
from widget_user import buttons, markup, press, words

from adgtk_nb import AdgtkError, RunMonitor


def chat(server, **keys):
    return {
        "agent": {"id": "chat", "config": {"model": "small"}},
        "runtime": {"base_url": server.url},
        "dataset": "capitals",
        "evaluators": ["includes"],
        **keys,
    }


@pytest.fixture
def held(server):
    """The server answers its first request, and the others once this event is set."""
    event = threading.Event()
    server.reply = lambda body: (len(server.calls) == 1 or event.wait()) and "Warsaw Reykjavík Windhoek"
    yield event
    event.set()


def test_it_shows_cost_and_time_left_and_a_second_press_ends_started_runs(lab, server, held):
    monitor = RunMonitor(lab.start(chat(server, prices={"small": {"input": 10_000, "output": 30_000}})))
    until(lambda: "100% 1 of 1" in words(monitor) and len(server.calls) == 2)
    assert "0.25 spent" in words(monitor)
    assert "– left" not in words(monitor)
    assert "interrupt the kernel" in words(monitor)
    press(monitor, "Cancel")
    until(lambda: "draft stopping" in words(monitor))
    press(monitor, "End started runs")
    until(lambda: not buttons(monitor))
    assert "draft cancelled 1 of 3 runs" in words(monitor)
    assert "interrupt the kernel" not in words(monitor)
    assert monitor.execution.progress.state == "cancelled"


def test_cancel_lets_a_request_in_flight_finish_so_none_is_repeated(lab, server, held):
    monitor = RunMonitor(lab.start(chat(server)))
    until(lambda: len(server.calls) == 2)
    press(monitor, "Cancel")
    held.set()
    until(lambda: not buttons(monitor))
    assert "draft cancelled 2 of 3 runs" in words(monitor)
    assert [run["outcome"] for run in manifests(lab.root)] == ["completed"] * 2
    lab.run(chat(server), resume=True)
    assert len(server.calls) == 3


def test_a_cell_that_is_run_again_shows_and_cancels_the_running_execution(lab, server, held):
    first = RunMonitor(lab.start(chat(server), resume=True))
    until(lambda: len(server.calls) == 2)
    again = RunMonitor(lab.start(chat(server), resume=True))
    assert "draft running 1 of 3 runs" in words(again)
    press(again, "Cancel")
    again.execution.wait()
    assert "cancelled" not in words(again)  # a request is still under way
    held.set()
    until(lambda: not buttons(again) and not buttons(first))
    assert "draft cancelled 2 of 3 runs" in words(again)
    assert len(server.calls) == 2


def test_it_names_a_silent_server(lab, server, monkeypatch):
    monkeypatch.setattr("adgtk_nb.gateway.proxy.SILENT_SECONDS", 0.1)
    server.reply = lambda body: server.stall()
    monitor = RunMonitor(lab.start(chat(server)))
    until(lambda: f"{server.url} has not answered" in words(monitor))
    monitor.execution.cancel()


def test_it_names_an_error_that_is_being_retried(lab, server):
    server.reply = lambda body: (429, {"error": {"message": "come back later"}}, {"Retry-After": "40"})
    monitor = RunMonitor(lab.start(chat(server)))
    until(lambda: (trouble := monitor.execution.progress.trouble) and trouble in words(monitor))
    assert "draft running" in words(monitor) and "come back later" in words(monitor)
    monitor.execution.cancel()


def test_it_says_why_stopping_early_found_no_winner(empty):
    def answer(task, word: str = ""):
        return "right"

    tasks = pd.DataFrame({"input": range(26), "expected": "right"})
    factors = {"dimensions": {"agent.word": ["one", "other"]}}
    keys = {"dataset": tasks, "factors": factors, "evaluators": ["exact_match"], "stop_early": "best"}
    monitor = RunMonitor(empty.start(keys | {"agent": answer, "isolation": {"process": "shared"}}))
    until(lambda: not buttons(monitor))
    why = monitor.execution.progress.message
    assert "one" in why and "other" in why and why in words(monitor)


def test_the_first_error_shows_at_once_and_the_end_is_not_green(lab, server):
    event = threading.Event()
    server.reply = lambda body: (
        (503, {"error": "overloaded"}, {}) if len(server.calls) == 1 else event.wait() and "x"
    )
    monitor = RunMonitor(lab.start(chat(server, retries=0)))
    try:
        until(lambda: "overloaded" in words(monitor))
        assert "draft running" in words(monitor)
    finally:
        event.set()
    until(lambda: not buttons(monitor))
    assert "draft ended with errors" in words(monitor)
    assert "adg-good" not in markup(monitor)


def test_a_server_that_is_down_ends_in_red_with_the_cause(lab, server):
    server.reply = lambda body: (503, {"error": "overloaded"}, {})
    monitor = RunMonitor(lab.start(chat(server, retries=0, repetitions=10)))
    until(lambda: not buttons(monitor))
    assert "draft failed 10 of 30 runs" in words(monitor)
    assert "10 errors in a row" in words(monitor)
    assert "adg-good" not in markup(monitor)


def test_it_shows_what_stopping_early_dropped_and_saved(empty):
    def answer(task, word: str = "right"):
        return word

    tasks = pd.DataFrame({"input": range(40), "expected": "right"})
    factors = {"dimensions": {"agent.word": ["right", "wrong"]}}
    keys = {"dataset": tasks, "factors": factors, "evaluators": ["exact_match"], "stop_early": "best"}
    monitor = RunMonitor(empty.start(keys | {"agent": answer}, resume=True))
    until(lambda: not buttons(monitor))
    assert "32 saved by stopping early" in words(monitor)
    assert "dropped after 24 tasks" in words(monitor)


def test_failures_with_one_cause_share_a_line_of_text(lab):
    scenario(lab.root, "broken", "raise ValueError('<img src=x>')")
    execution = lab.start({"factory_id": "broken", "repetitions": 2})
    execution.wait()
    monitor = RunMonitor(execution)
    assert "2 errors 2 runs, scenario_error" in words(monitor)
    assert words(monitor).count("<img src=x>") == 1
    assert "<img" not in markup(monitor)


def test_it_says_what_it_takes():
    with pytest.raises(AdgtkError, match=r"give it lab\.start"):
        RunMonitor("depth")

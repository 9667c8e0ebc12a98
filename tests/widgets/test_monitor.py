import threading

import pytest
from support import scenario, until
from widget_user import buttons, markup, press, words

from adgtk_nb import AdgtkError, RunMonitor


def test_it_shows_cost_and_time_left_and_cancels(lab, server):
    held = threading.Event()
    server.reply = lambda body: "Warsaw Reykjavík Windhoek" if len(server.calls) == 1 else held.wait() and ""
    blueprint = {
        "agent": {"id": "chat", "config": {"model": "small"}},
        "runtime": {"base_url": server.url},
        "dataset": "capitals",
        "evaluators": ["includes"],
        "prices": {"small": {"input": 10_000, "output": 30_000}},
    }
    monitor = RunMonitor(lab.start(blueprint))
    try:
        until(lambda: "1 of 3 runs" in words(monitor) and "100% 1 of 1" in words(monitor))
        assert "0.25 spent" in words(monitor)
        assert "– left" not in words(monitor)
        assert "interrupt the kernel" in words(monitor)
        press(monitor, "Cancel")
        until(lambda: not buttons(monitor))
    finally:
        held.set()
    assert "cancelled" in words(monitor)
    assert "interrupt the kernel" not in words(monitor)
    assert monitor.execution.progress.state == "cancelled"


def test_failures_with_one_cause_share_a_line_of_text(lab):
    scenario(lab.root, "broken", "raise ValueError('<img src=x>')")
    execution = lab.start({"factory_id": "broken", "repetitions": 2})
    execution.wait()
    monitor = RunMonitor(execution)
    assert "2 errors scenario_error runs 1, 2" in words(monitor)
    assert words(monitor).count("<img src=x>") == 1
    assert "<img" not in markup(monitor)


def test_it_says_what_it_takes():
    with pytest.raises(AdgtkError, match=r"give it lab\.start"):
        RunMonitor("depth")

import socket
from collections import Counter

import psutil
import pytest
from support import scenario, until

from adgtk_nb import AdgtkError, Blueprint


def levels(*values, **keys):
    return Blueprint(
        **{"agent": "chat", "runtime": "toy", "factors": {"dimensions": {"level": list(values)}}} | keys
    )


def started(starts):
    return [(line.split()[0], int(line.split()[1])) for line in starts.read_text().splitlines()]


def test_each_environment_starts_once_two_live_at_most_and_all_stop(empty, toy, key):
    starts, alive = toy(), []
    execution = empty.start(levels(*"abcde", repetitions=3, secrets=["TEST_KEY"]), workers=3)

    def has_ended():
        ended = execution.progress.ended
        alive.append(sum(psutil.pid_exists(pid) for _, pid in started(starts)) if starts.exists() else 0)
        return ended

    until(has_ended)
    runs = execution.wait()
    assert (runs.output.str.strip() == runs.factor_level.astype(str)).all()
    assert Counter(runs.verification) == {"verified": 15}
    assert sorted(level for level, _ in started(starts)) == list("abcde")
    assert (max(alive), alive[-1]) == (2, 0)
    logs = sorted(path.read_text() for path in empty.root.glob(".tracking/logs/*/toy-*.log"))
    assert logs == [f"loading {level} [secret TEST_KEY]\n" for level in "abcde"]


def test_a_runtime_that_fails_to_start_or_dies_is_no_failed_task(empty, toy):
    starts = toy()
    runs = empty.run(levels("fine", "broken", "fragile", repetitions=3, retries=0)).set_index("factor_level")
    assert set(runs.outcome["fine"]) == {"completed"}
    for level, log in (("broken", "no such model on this machine"), ("fragile", "out of memory")):
        assert (set(runs.outcome[level]), runs.passed[level].count()) == ({"infrastructure_error"}, 0)
        assert runs.verdict_note[level].str.endswith(log).all()
    assert Counter(level for level, _ in started(starts))["broken"] == 1


def test_a_runtime_that_never_answers_is_stopped(empty, toy):
    starts = toy("start_timeout_seconds: 1,")
    [note] = empty.run(levels("deaf")).verdict_note
    assert "did not answer at /v1/models in 1 s" in note
    assert not psutil.pid_exists(started(starts)[0][1])


def test_in_direct_mode_a_managed_runtime_runs_beside_an_agent_that_finds_its_own_model(empty, server, toy):
    starts = toy()
    agent = {"id": "chat", "config": {"base_url": server.url}}
    runs = empty.run(Blueprint(agent=agent, runtime={"id": "toy", "mode": "direct"}))
    assert (runs.outcome.tolist(), len(server.calls), len(starts.read_text().splitlines())) == (
        ["completed"],
        1,
        1,
    )


def test_runtimes_are_a_factor(empty, server, toy):
    toy()
    (empty.root / "registry/far.yaml").write_text(
        f"{{kind: runtime, id: far, modes: [router], lifecycles: [external], base_url: '{server.url}'}}"
    )
    runs = empty.run(Blueprint(agent="chat", factors={"dimensions": {"runtime": ["toy", "far"]}}))
    assert (runs.outcome.tolist(), len(server.calls)) == (["completed"] * 2, 1)


def test_an_absent_extra_is_said_before_the_first_run(empty, toy):
    toy("requires: [no_such_module],")
    with pytest.raises(AdgtkError, match="runtime 'toy' cannot import no_such_module; install"):
        empty.run(levels("a"))
    assert not (empty.root / "results").exists()


def test_a_variable_factor_reaches_the_run(empty):
    (empty.root / "registry").mkdir()
    (empty.root / "registry/d.yaml").write_text("{kind: dimension, id: loud, source: env.LOUD, type: bool}")
    code = "current_run().finish(RunResult(summary='', tags={'loud': os.environ['LOUD']}))"
    scenario(empty.root, "env", "import os; from adgtk_nb import RunResult, current_run", code)
    runs = empty.run(Blueprint(factory_id="env", factors={"dimensions": {"loud": ["on", "off"]}}))
    assert dict(zip(runs.factor_loud, runs.tag_loud, strict=True)) == {True: "true", False: "false"}


def test_a_judge_that_would_change_with_the_variant_is_refused(empty, toy):
    toy()
    plan = empty.plan(levels("a", "b", evaluators=[{"id": "judge", "config": {"rubric": "Right?"}}]))
    assert [it.code for it in plan.findings if it.severity == "error"] == ["factor_config_conflict"]


def test_a_notebooks_own_client_sends_a_runtime_nothing_meant_for_openai(empty, server, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer meant-for-another")
    monkeypatch.setenv("OPENAI_ORG_ID", "meant-for-another")
    scenario(
        empty.root, "own", "import openai", "openai.OpenAI().chat.completions.create(model='m', messages=[])"
    )
    server.reply = lambda body: "x"
    empty.run(Blueprint(factory_id="own", runtime={"base_url": server.url}))
    (call,) = server.calls
    assert "meant-for-another" not in str(call["headers"])


def test_runtimes_with_a_fixed_port_take_turns(empty, toy):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    toy()
    descriptors = empty.root / "registry/toy.yaml"
    descriptors.write_text(descriptors.read_text().replace("{port}", str(port)))
    runs = empty.run(levels("a", "b", repetitions=2), workers=2)
    assert Counter(runs.verification) == {"verified": 4}


def test_a_runtimes_port_is_none_that_another_socket_may_get_while_it_loads(empty, toy):
    starts = toy()
    runs = empty.run(levels("a", "b"))
    ports = [int(line.split()[2]) for line in starts.read_text().splitlines()]
    assert (set(runs.outcome), len(set(ports))) == ({"completed"}, 2)
    assert max(ports) < 32_768  # Linux hands out ports from here on, and other systems from 49,152

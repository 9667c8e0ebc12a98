import json
import socket

import numpy as np
import openai
import pytest
from fake_server import completion, refusing
from support import scenario, write

from adgtk_nb import AdgtkError, current_run
from adgtk_nb.gateway.destinations import Connection
from adgtk_nb.gateway.server_errors import SETUP_FAULTS, error_of
from adgtk_nb.scenario import model_requests
from adgtk_nb.scenario.spec import InfrastructureError


@pytest.fixture
def ask(inside, server):
    inside(connection=Connection(server.url), retries=2)
    return lambda **options: current_run().ask("Hi", **{"model": "small"} | options)


def stops(inside):
    """The error that would stop the execution, if there is one."""
    return next(
        (each["error"] for each in inside.record.unanswered.values() if each["kind"] in SETUP_FAULTS), None
    )


def saying(message, finish_reason="stop", **more):
    return completion({"model": "small"}, "", **more) | {
        "choices": [{"message": message, "finish_reason": finish_reason}]
    }


def test_a_turn_is_recorded_with_tokens_latency_and_both_models(ask, inside, server):
    server.reply = lambda body: completion(body, "Hello", model="small-2026")
    answer = ask(temperature=0, top_p=None)
    assert (answer, answer.usage) == ("Hello", {"input_tokens": 10, "output_tokens": 5})
    messages = [{"role": "user", "content": "Hi"}]
    assert server.calls[0]["body"] == {"model": "small", "messages": messages, "temperature": 0}
    (turn,) = inside.observations("agent_turn")
    assert (turn["requested_model"], turn["model"], turn["tokens_in"]) == ("small", "small-2026", 10)
    assert turn["latency_ms"] > 0


@pytest.mark.parametrize(
    "fault",
    [
        refusing(429),
        refusing(500),
        refusing(402, "in flight", metadata={"limit_source": "openrouter_in_flight_budget"}),
        refusing(503, "busy", failed_generation="Your credit balance is too low"),
        (502, b"<html>Bad Gateway</html>", {"Content-Type": "text/html"}),
        (200, b'{"choices": [{"mess', {}),
        (200, b"", {}),
        {"choices": []},
        {"error": {"message": "the provider is down"}},
        saying({"content": "half"}, "error"),
    ],
)
def test_a_passing_fault_is_tried_again_by_us_and_not_by_the_client(ask, inside, server, fault):
    server.reply = lambda body: fault
    with pytest.raises(InfrastructureError, match="`retries` is 2"):
        ask()
    assert (len(server.calls), len(inside.observations("warn")), stops(inside)) == (3, 2, None)
    server.reply = lambda body: fault if len(server.calls) < 6 else "at last"
    assert ask() == "at last"
    assert len(inside.observations("agent_turn")) == 1


def test_a_refused_connection_is_an_infrastructure_error(inside):
    with socket.socket() as deaf:  # bound, so that it is ours, but not listening
        deaf.bind(("127.0.0.1", 0))
        inside(connection=Connection(f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"), retries=1)
        with pytest.raises(InfrastructureError, match=r"could not be reached.*is it running"):
            current_run().ask("Hi")
    assert len(inside.observations("warn")) == 1


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "7"}, {}, 7),
        ({"retry-after": "99999"}, {}, 600),
        ({"retry-after": "soon"}, {}, 0),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, {}, 0),
        ({"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}, {}, 600),
        ({"retry-after": "3", "retry-after-ms": "2500"}, {}, 2.5),
        ({}, [{"error": {"code": 429, "details": [{"retryDelay": "41s"}]}}], 41),
    ],
)
def test_the_wait_that_a_server_asks_for_is_read(headers, body, seconds):
    assert error_of(429, json.dumps(body), headers).retry_after == seconds


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (refusing(401, "Incorrect key"), "401: Incorrect key; check the key"),
        ((400, [{"error": {"message": "API key not valid."}}], {}), "400: API key not valid; check the key"),
        (refusing(429, code="insufficient_quota"), "add credit"),
        (refusing(400, "Your credit balance is too low to access the API."), "add credit"),
        (refusing(400, "You have reached your specified API usage limits."), "add credit"),
        (refusing(429, "You have reached your specified workspace API usage limits."), "add credit"),
        (
            refusing(429, "Limit reached", details={"error_code": "enforced_spend_limit_reached"}),
            "add credit",
        ),
        (refusing(402, "Insufficient Balance"), "add credit"),
        ((200, {"error": {"code": 402, "message": "Insufficient credits"}}, {}), "add credit"),
        ((400, [{"error": {"code": 400, "message": "API key expired."}}], {}), "check the key"),
        (refusing(403, "Country not supported"), "403: Country not supported"),
        (refusing(404), "check the model 'small'"),
        ((400, {"detail": "model 'small' not found"}, {}), "not found; check the model 'small'"),
        (refusing(503, code="model_not_found"), "check the model 'small'"),
        (refusing(400, "Unknown parameter: 'seed'"), "leave that parameter out"),
        ((200, b"<html>Welcome</html>", {"Content-Type": "text/html"}), "check base_url"),
        ((307, b"", {"Location": "/login"}), "check base_url"),
    ],
)
def test_what_every_run_would_meet_is_fatal_and_not_tried_again(ask, inside, server, reply, advice):
    server.reply = lambda body: reply
    with pytest.raises(InfrastructureError):
        ask()
    assert advice in stops(inside)
    assert len(server.calls) == 1


def test_a_prompt_that_is_too_long_fails_its_own_run_alone(ask, inside, server):
    server.reply = lambda body: refusing(400, "This model's maximum context length is 512 tokens")
    with pytest.raises(AdgtkError, match="maximum context length") as raised:
        ask()
    assert not isinstance(raised.value, InfrastructureError)
    assert (stops(inside), inside.record.unanswered, len(server.calls)) == (None, {}, 1)
    assert inside.observations("warn")[0]["fault"] == "too long"


def test_the_token_limit_takes_its_new_name_where_the_server_asks_for_that(ask, inside, server):
    inside(retries=0)
    said = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    server.reply = lambda body: (
        refusing(400, said, code="unsupported_parameter") if "max_tokens" in body else "ok"
    )
    assert ask(max_tokens=9) == "ok"
    assert server.answered[0]["body"]["max_completion_tokens"] == 9


@pytest.mark.parametrize(
    ("message", "text", "reasoning"),
    [
        ({"content": "Oslo", "reasoning_content": "Bergen?"}, "Oslo", "Bergen?"),
        ({"content": "<think>\nBergen?\n</think>\n\nOslo"}, "Oslo", "Bergen?"),
        ({"content": "Bergen?\n</think>\nOslo"}, "Oslo", "Bergen?"),
        ({"content": "Bergen? No.</think>Oslo"}, "Oslo", "Bergen? No."),
        ({"content": "[THINK]Bergen?[/THINK]Oslo"}, "Oslo", "Bergen?"),
        ({"content": "<thinking>Bergen?</thinking>Oslo"}, "Oslo", "Bergen?"),
        ({"content": "◁think▷Bergen?◁/think▷Oslo"}, "Oslo", "Bergen?"),
        ({"content": "Oslo", "reasoning": "Bergen?"}, "Oslo", "Bergen?"),
        ({"content": "<think>Bergen, or"}, "", "Bergen, or"),
        ({"content": "Use <think> and\n</think>."}, "Use <think> and\n</think>.", None),
        ({"content": [{"type": "thinking"}, {"type": "text", "text": "Oslo"}]}, "Oslo", None),
        ({"content": None, "refusal": "I cannot."}, "I cannot.", None),
        ({"content": None, "tool_calls": []}, "", None),
    ],
)
def test_the_answer_is_the_text_without_the_reasoning(ask, inside, server, message, text, reasoning):
    server.reply = lambda body: saying(message, "length")
    assert ask() == text
    assert inside.observations("agent_turn")[0].get("reasoning") == reasoning
    assert ["raise max_tokens" in warning["message"] for warning in inside.observations("warn")] == [True] * (
        not text
    )


@pytest.mark.parametrize("usage", [None, {}, "many", {"prompt_tokens": 0, "completion_tokens": 0}])
def test_tokens_that_were_not_counted_are_missing(ask, server, usage):
    server.reply = lambda body: completion(body, "ok", usage=usage)
    assert ask().usage == {"input_tokens": None, "output_tokens": None}


@pytest.mark.parametrize(
    ("completion_tokens", "total", "thinking", "billed"),
    [(1, 407, 386, 387), (424, 1016, None, 996), (500, 520, 400, 500), (1, None, 386, 387), (9, 29, 11, 9)],
)
def test_thinking_is_billed_as_output(ask, server, completion_tokens, total, thinking, billed):
    usage = {"prompt_tokens": 20, "completion_tokens": completion_tokens, "total_tokens": total}
    usage["completion_tokens_details"] = {"reasoning_tokens": thinking}
    server.reply = lambda body: completion(body, "ok", usage=usage)
    assert ask().usage == {"input_tokens": 20, "output_tokens": billed}


def test_a_field_that_we_added_is_left_out_once_refused_but_never_the_users_own(ask, inside, server):
    server.reply = lambda body: (
        refusing(400, 'Unknown name "seed": Cannot find it') if "seed" in body else "ok"
    )
    for _ in range(2):
        assert model_requests.ask("Hi", "small", {}, defaults={"seed": 1, "temperature": 0}) == "ok"
    assert [sorted(call["body"])[2:] for call in server.calls] == [
        ["seed", "temperature"],
        ["temperature"],
        ["temperature"],
    ]
    assert [turn["left_out"] for turn in inside.observations("agent_turn")] == [["seed"]] * 2
    with pytest.raises(InfrastructureError, match="leave that parameter out"):
        ask(seed=1)


def test_an_error_that_merely_echoes_our_field_teaches_nothing(ask, inside, server):
    server.reply = lambda body: (422, {"detail": "messages: bad role", "input": body}, {})
    with pytest.raises(InfrastructureError, match="bad role"):
        model_requests.ask("Hi", "small", {}, defaults={"seed": 1})
    server.reply = lambda body: str(body.get("seed"))
    assert model_requests.ask("Hi", "small", {}, defaults={"seed": 1}) == "1"


def test_a_conversation_with_tools_stores_each_message_once(ask, inside, server):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    server.reply = lambda body: saying({"role": "assistant", "tool_calls": [call]}, "tool_calls")
    messages, run = [{"role": "user", "content": "Hi"}], current_run()
    answer = run.ask(messages, tools=[], max_tokens=np.int64(5), extra_body={"top_k": 3})
    assert (answer.tool_calls, answer.finish_reason, answer.reply["id"]) == ([call], "tool_calls", "c")
    assert (server.calls[0]["body"]["max_tokens"], server.calls[0]["body"]["top_k"]) == (5, 3)
    typed = openai.types.chat.ChatCompletionMessage(role="assistant", tool_calls=[call])
    run.ask([*messages, typed, {"role": "tool", "tool_call_id": "1", "content": "4"}])
    first, second = inside.observations("agent_turn")
    assert [message["role"] for message in second["messages"]] == ["assistant", "tool"]
    assert (second["continues"], inside.observations("warn")) == (first["request_digest"], [])


def test_a_base_url_keeps_its_query(inside, server):
    model_requests.ask("Hi", None, {}, base_url=f"{server.url}/?api-version=2024-10-21")
    assert server.calls[0]["path"] == "/v1/chat/completions?api-version=2024-10-21"


def test_the_openai_clients_variables_reach_only_the_server_that_they_name(inside, server, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer gateway\nX-Team: ours")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("KEY", "its-own")
    model_requests.ask("Hi", None, {})
    inside(connection=Connection(server.url, "KEY"))
    model_requests.ask("Hi", None, {})
    names = ("Authorization", "X-Team", "OpenAI-Organization")
    assert [[call["headers"][name] for name in names] for call in server.calls] == [
        ["Bearer gateway", "ours", "org-1"],
        ["Bearer its-own", None, None],
    ]


def test_json_under_another_content_type_is_read(ask, server):
    server.reply = lambda body: (200, completion(body, "ok"), {"Content-Type": "text/plain"})
    assert ask() == "ok"


def test_with_no_server_named_nothing_is_contacted(inside):
    with pytest.raises(InfrastructureError, match="no server to call"):
        current_run().ask("Hi")


def test_each_server_gets_only_its_own_key(inside, server, monkeypatch):
    for name, value in {
        "OPENAI_BASE_URL": server.url,
        "OPENAI_API_KEY": "usual",
        "OTHER": " other\n",
    }.items():
        monkeypatch.setenv(name, value)
    model_requests.ask("Hi", None, {})
    model_requests.ask("Hi", None, {}, base_url=server.url)
    model_requests.ask("Hi", None, {}, base_url=server.url, api_key_env="OTHER")
    inside(connection=Connection(server.url))
    model_requests.ask("Hi", None, {})
    model_requests.ask("Hi", None, {}, api_key_env="OTHER")
    keys = [call["headers"]["Authorization"].removeprefix("Bearer ") for call in server.calls]
    assert keys == ["usual", "none", "other", "none", "other"]


def test_a_key_pasted_with_curly_quotes_is_named_but_not_shown(inside, server, monkeypatch):
    monkeypatch.setenv("KEY", "“hunter22”")
    with pytest.raises(InfrastructureError, match="KEY is not set, or has odd characters") as raised:
        model_requests.ask("Hi", None, {}, base_url=server.url, api_key_env="KEY")
    assert "hunter22" not in str(raised.value)


def test_plugins_go_with_each_request_and_only_their_signal_verifies_them(lab, server):
    write(
        lab.root,
        "registry/switch.yaml",
        f"""
        kind: runtime
        id: switch
        modes: [router]
        lifecycles: [external]
        base_url: {server.url}
        capabilities: {{per_run_plugin_control: verified}}
        """,
    )
    write(lab.root, "datasets/q.csv", "id,input\nhonest,honest\nsilent,silent\nstuck,stuck\n")

    def reply(body):
        asked = json.loads(server.calls[-1]["headers"]["X-Plugins"])["memory"]
        state = {"honest": asked, "silent": None, "stuck": False}[body["messages"][0]["content"]]
        return completion(body, "ok", model="rewritten", plugins={"memory": {"enabled": state}})

    server.reply = reply
    factors = {"dimensions": {"memory": [False, True]}}
    runs = lab.run({"agent": "terse", "runtime": "switch", "dataset": "q", "factors": factors})
    assert runs.set_index(["task_id", "factor_memory"]).verification.to_dict() == {
        ("honest", False): "verified",
        ("honest", True): "verified",
        ("silent", False): "unverified",
        ("silent", True): "unverified",
        ("stuck", False): "verified",
        ("stuck", True): "mismatch",
    }
    assert set(runs.observed_served_by) == {"rewritten"}
    assert set(lab.observations().requested_model) == {"small"}


def test_tokens_add_up_over_turns_and_a_part_is_no_total(empty, server):
    scenario(
        empty.root,
        "twice",
        """
        from adgtk_nb import current_run
        run = current_run()
        draft = run.ask("first", model="small")
        run.finish(run.evaluate(run.ask([{"role": "user", "content": second}], model="small")))
        """,
        parameters="second = ''",
    )
    server.reply = lambda body: completion(body, "ok", usage=None) if "uncounted" in str(body) else "ok"
    runs = empty.run(
        {
            "factory_id": "twice",
            "runtime": {"base_url": server.url},
            "factors": {"dimensions": {"second": ["counted", "uncounted"]}},
            "prices": {"small": {"input": 0.5, "output": 3}},
        }
    ).set_index("factor_second")
    spent = runs[["metric_input_tokens", "metric_output_tokens", "metric_total_tokens", "metric_cost"]]
    assert list(spent.loc["counted"]) == pytest.approx([20, 10, 30, 40e-6])
    assert spent.loc["uncounted"].isna().all()
    assert runs.verification.isna().all()

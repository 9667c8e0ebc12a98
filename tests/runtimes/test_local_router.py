"""The example model server, started as a user starts it and called through the openai client."""

import csv
import json
import os
import runpy
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import openai
import psutil
import pytest
from support import new_project

from adgtk_nb import Project

pytestmark = pytest.mark.model

ROOT = Path(__file__).parents[2]
ROUTER = str(ROOT / "runtimes" / "local_router.py")
T5, SMOL = "google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Which city does Senador Petronio Portela Airport serve?"
STORY = "Write a long story about a pilot who flies around the world."


@contextmanager
def router(knowledge):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {**os.environ, "KNOWLEDGE_ENABLED": knowledge}
    with subprocess.Popen([sys.executable, ROUTER, "--port", str(port)], env=environment) as process:
        try:
            deadline = time.monotonic() + 180
            while True:
                assert process.poll() is None and time.monotonic() < deadline, "the router did not start"
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
                    break
                time.sleep(0.1)
            sockets = psutil.Process(process.pid).net_connections()
            assert [s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
            with openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="x", max_retries=0) as client:
                yield client
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def client():
    with router("false") as client:
        yield client


def ask(client, content=QUESTION, *, plugins=None, **options):
    request = {"model": "default", "messages": [{"role": "user", "content": content}], "max_tokens": 12}
    headers = {} if plugins is None else {"X-Plugins": json.dumps(plugins)}
    return client.chat.completions.create(**{**request, **options}, extra_headers=headers)


def text(response):
    return response.choices[0].message.content


def test_default_is_routed_and_usage_counts_real_tokens(client):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(T5)
    response = ask(client, "Translate to German: Thank you")
    assert (response.model, response.choices[0].finish_reason) == (T5, "stop")
    assert response.usage.prompt_tokens == len(tokenizer("Translate to German: Thank you").input_ids)
    assert response.usage.completion_tokens == len(tokenizer(text(response)).input_ids)
    assert response.usage.total_tokens == response.usage.prompt_tokens + response.usage.completion_tokens
    assert {"default", T5} <= {model.id for model in client.models.list()}


def test_the_header_turns_knowledge_on_for_one_request(client):
    on, off = ask(client, plugins={"knowledge": True}), ask(client)
    assert "Teresina" in text(on) and on.plugins == {"knowledge": {"enabled": True}}
    assert "Teresina" not in text(off) and off.plugins == {"knowledge": {"enabled": False}}


def test_the_variable_turns_knowledge_on_and_the_header_overrides_it():
    with router("true") as client:
        on, off = ask(client, plugins={}), ask(client, plugins={"knowledge": False})
    assert "Teresina" in text(on) and on.plugins == {"knowledge": {"enabled": True}}
    assert "Teresina" not in text(off) and off.plugins == {"knowledge": {"enabled": False}}


def test_as_an_external_runtime_it_serves_both_values_of_the_plugin(client, tmp_path):
    new_project(tmp_path)
    lab = Project(tmp_path)
    runtime = {"id": "local-router", "lifecycle": "external", "base_url": str(client.base_url)}
    changes = {"runtime": runtime, "dataset": {"id": "airports", "task_ids": ["name-THE"]}}
    runs = lab.run(lab.plan("knowledge-on-off").blueprint.to_dict() | changes).sort_values("factor_knowledge")
    assert runs[["verification", "verdict"]].to_numpy().tolist() == [
        ["verified", "fail"],
        ["verified", "pass"],
    ]


@pytest.mark.parametrize("content", ["", "🙂", "zzzqqq"])
def test_a_message_that_matches_no_airport_gets_no_passage(client, content):
    assert ask(client, content, plugins={"knowledge": True}).usage == ask(client, content).usage


@pytest.mark.parametrize("model", [T5, SMOL])
@pytest.mark.parametrize("key", ["max_tokens", "max_completion_tokens"])
def test_an_answer_cut_short_says_so(client, model, key):
    response = ask(client, STORY, model=model, **{"max_tokens": openai.omit, key: 3})
    assert (response.usage.completion_tokens, response.choices[0].finish_reason) == (3, "length")


@pytest.mark.parametrize("model", [T5, SMOL])
def test_a_stop_sequence_ends_generation(client, model):
    whole = text(ask(client, STORY, model=model))
    stop = f" {whole.split()[2]}"
    response = ask(client, STORY, model=model, stop=[stop])
    assert (text(response), response.choices[0].finish_reason) == (whole[: whole.index(stop)], "stop")
    assert response.usage.completion_tokens < 12


def test_a_causal_model_reads_the_whole_conversation(client):
    messages = [
        {"role": "system", "content": "Answer briefly."},
        {"role": "user", "content": [{"type": "text", "text": "My cat is called Biscuit."}]},
        {"role": "assistant", "content": "Noted."},
        {"role": "user", "content": "What is my cat called?"},
    ]
    response = ask(client, model=SMOL, messages=messages, max_tokens=24)
    assert response.model == SMOL and "Biscuit" in text(response)


def test_concurrent_requests_keep_their_own_seed_and_plugins(client):
    def sample(seed):
        response = ask(client, STORY, temperature=1, top_p=0.9, seed=seed, plugins={"knowledge": seed > 3})
        return text(response), response.plugins

    alone = [sample(seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(sample, range(8))) == alone
    assert len({answer for answer, _ in alone}) > 4


@pytest.mark.parametrize(
    "options", [{"temperature": 0}, {"temperature": 1e-300}, {"temperature": 1, "top_p": 0}]
)
def test_the_default_is_greedy(client, options):
    assert text(ask(client, STORY, **options)) == text(ask(client, STORY))


def test_a_stream_carries_the_same_answer(client):
    whole = ask(client)
    first, last, usage = ask(client, stream=True, stream_options={"include_usage": True})
    assert first.choices[0].delta.content == text(whole) and first.plugins == whole.plugins
    assert (last.choices[0].finish_reason, usage.usage) == (whole.choices[0].finish_reason, whole.usage)


@pytest.mark.parametrize("model", ["google/flan-t5-smal", "not a name"])
def test_an_unknown_model_is_not_found(client, model):
    with pytest.raises(openai.NotFoundError, match=model) as caught:
        ask(client, model=model)
    assert caught.value.code == "model_not_found"


def test_code_that_comes_with_a_model_is_not_run(client, tmp_path):
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(openai.NotFoundError):
        ask(client, model=str(tmp_path))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "messages.0.role"),
        ({"content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}, "messages.0.content"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"temperature": -1}, "temperature"),
        ({"n": 2}, "n: "),
        ({"logprobs": True}, "logprobs: not supported"),
        ({"plugins": {"knowledge": "false"}}, "X-Plugins header: knowledge"),
        ({"plugins": {"memory": True}}, "memory: not supported"),
        ({"content": "word " * 600}, "601 tokens"),
        ({"content": "word " * 9000, "model": SMOL}, "fewer than 8,192"),
        ({"content": "word " * 300_000}, "over 1,000,000 bytes"),
    ],
)
def test_a_bad_request_names_its_cause(client, options, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        ask(client, **options)


@pytest.mark.parametrize(("kind", "cause"), [("application/json", "JSON"), ("text/plain", "Content-Type")])
def test_a_body_that_is_not_json_is_refused(client, kind, cause):
    request = urllib.request.Request(f"{client.base_url}chat/completions", b"{", {"Content-Type": kind})
    with pytest.raises(urllib.error.HTTPError) as caught:
        urllib.request.urlopen(request)
    assert caught.value.code == 400 and cause in json.load(caught.value)["error"]["message"]


def test_without_the_extra_it_exits_with_one_line():
    # -S leaves out site-packages.
    done = subprocess.run([sys.executable, "-I", "-S", ROUTER, "--port", "0"], capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and "extra `local`" in line


def test_an_unclear_variable_stops_the_start():
    environment = {**os.environ, "KNOWLEDGE_ENABLED": "maybe"}
    command = [sys.executable, ROUTER, "--port", "0"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180)
    assert done.returncode == 1 and "set it to true or false" in done.stderr


def test_no_question_gives_its_answer_away():
    script = runpy.run_path(str(ROOT / "datasets" / "draw_airports.py"))
    with (ROOT / "datasets" / "airports.csv").open(encoding="utf-8") as file:
        shipped = list(csv.DictReader(file))
    for tasks in (shipped, script["draw"]()):
        assert len({task["id"] for task in tasks}) == 60
        assert not [task for task in tasks if task["expected"].lower() in task["input"].lower()]

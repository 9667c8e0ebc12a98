"""A real server that speaks all three APIs, behind the gateway. `.ci/llama-server` installs it."""

import os
import re
import socket
import subprocess
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
import pytest
from support import manifests, until

pytestmark = pytest.mark.model

INSTALLED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "adgtk-nb")
QUESTION = "What is the capital of France?"


class LlamaServer:
    def __init__(self, port):
        self.root = f"http://127.0.0.1:{port}"

    def tokens(self):
        """How many it has read and written since it started, by its own counters."""
        with urlopen(f"{self.root}/metrics") as response:
            counters = dict(re.findall(r"^llamacpp:(\w+) (\S+)", response.read().decode(), re.M))
        return pd.Series([int(counters["prompt_tokens_total"]), int(counters["tokens_predicted_total"])])

    def is_ready(self):
        try:
            return self.tokens() is not None
        except OSError:
            return False


@pytest.fixture(scope="module")
def llama():
    program = INSTALLED / "llama.cpp/bin/llama-server"
    assert program.exists(), "run `sh .ci/llama-server python3` first"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --metrics --threads 1 --parallel 1 --ctx-size 256 --temp 0"
    command = [program, "--model", INSTALLED / "smollm2-135m.gguf", *options.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            server = LlamaServer(port)
            until(server.is_ready)
            yield server
        finally:
            process.terminate()


def keys(llama, agent, tasks, **more):
    # At these prices, a cost is the number of tokens that the server did not have in its cache.
    prices = {"m": {"input": 1e6, "cached_input": 0, "output": 0}}
    given = {"agent": agent, "dataset": tasks.assign(expected="Paris"), "evaluators": ["includes"]}
    return given | {"runtime": {"base_url": f"{llama.root}/v1"}, "prices": prices} | more


def run_and_replay(project, llama, blueprint):
    """Our counts are the server's own, and another experiment gets the same answers with no request."""
    before = llama.tokens()
    runs = project.run(blueprint, name="first")
    after = llama.tokens()
    assert runs.passed.tolist() == [1] * len(runs)
    assert [runs.metric_cost.sum(), runs.metric_output_tokens.sum()] == (after - before).tolist()
    assert set(runs.metric_input_tokens) == {37}  # the question in the model's chat template

    replayed = project.run(blueprint | {"reuse": ["first"]}, name="second")
    assert replayed.output.tolist() == runs.output.tolist()
    assert llama.tokens().equals(after)
    return runs


def test_chat_in_each_api(empty, llama):
    agent = {"id": "chat", "config": {"model": "m", "max_tokens": 20}}
    factors = {"dimensions": {"agent.api": ["chat", "responses", "messages"]}}
    blueprint = keys(llama, agent, pd.DataFrame({"input": [QUESTION]}), factors=factors)
    assert len(run_and_replay(empty, llama, blueprint)) == 3


def sdk_agent(task):
    import anthropic
    import openai

    api, root, streamed = (task.fields[name] for name in ("api", "root", "streamed"))
    asked, options = [{"role": "user", "content": task.input}], {"model": "m", "stream": streamed}
    client = openai.OpenAI(base_url=f"{root}/v1", api_key="none")
    if api == "chat":
        reply = client.chat.completions.create(messages=asked, max_tokens=20, **options)
        if streamed:
            return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
        return reply.choices[0].message.content
    if api == "responses":
        reply = client.responses.create(input=asked, max_output_tokens=20, **options)
        if streamed:
            return "".join(event.delta for event in reply if event.type == "response.output_text.delta")
        return reply.output_text
    client = anthropic.Anthropic(base_url=root, api_key="none")
    if not streamed:
        return client.messages.create(model="m", messages=asked, max_tokens=20).content[0].text
    with client.messages.stream(model="m", messages=asked, max_tokens=20) as stream:
        return stream.get_final_text()


def test_the_sdks_plain_and_streamed(empty, llama):
    rows = [
        {"input": QUESTION, "api": api, "streamed": streamed, "root": llama.root}
        for api in ("chat", "responses", "messages")
        for streamed in (False, True)
    ]
    assert len(run_and_replay(empty, llama, keys(llama, sdk_agent, pd.DataFrame(rows)))) == 6


def test_a_prompt_that_is_too_long_is_a_fail_in_each_api(empty, llama):
    factors = {"dimensions": {"agent.api": ["chat", "responses", "messages"]}}
    tasks = pd.DataFrame({"input": [QUESTION * 100]})
    runs = empty.run(keys(llama, {"id": "chat", "config": {"model": "m"}}, tasks, factors=factors))
    assert runs.passed.tolist() == [0, 0, 0]
    assert all("context size" in str(run["error"]) for run in manifests(empty.root))

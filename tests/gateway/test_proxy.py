"""The gateway as a program meets it, with nothing but an address."""

import json
import threading
import time
import urllib.error
import urllib.request
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fake_server import refusing
from support import until

from adgtk_nb.gateway import proxy
from adgtk_nb.gateway.destinations import Connection
from adgtk_nb.gateway.limits import Clock, Limits
from adgtk_nb.gateway.server import Gateway
from adgtk_nb.gateway.sessions import Session
from adgtk_nb.store.events import Events

HI = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
KEY = "real-key-0123456789"


class Program:
    def __init__(self, gateway, base_url):
        self.events = Events()
        keys = {"connection": Connection(base_url, "KEY"), "variables": {"KEY": KEY}, "retries": 1}
        self.address = gateway.open(Session(self.events.add, Clock(None, 0), **keys))

    def post(self, body, path="/v1/chat/completions", **headers):
        request = urllib.request.Request(self.address.url + path, json.dumps(body).encode(), headers)
        try:
            return urllib.request.urlopen(request)
        except urllib.error.HTTPError as error:
            return error

    @property
    def turns(self):
        return [each for each in self.events.observation if each["kind"] == "agent_turn"]


@pytest.fixture
def troubles():
    return []


@pytest.fixture
def gateway(monkeypatch, troubles):
    monkeypatch.setattr(proxy, "backoff", lambda attempt: 0)
    with closing(Gateway(Limits(), troubles.append)) as gateway:
        yield gateway


@pytest.fixture
def streaming(gateway):
    """A program whose server sends `script`: events, and things to wait for."""
    script = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for step in script:
                step.wait(60) if hasattr(step, "wait") else self.wfile.write(f"data: {step}\n\n".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield Program(gateway, f"http://127.0.0.1:{server.server_port}/v1"), script
        server.shutdown()


def chunk(text, finish=None):
    return json.dumps(
        {"model": "m", "choices": [{"index": 0, "delta": {"content": text}, "finish_reason": finish}]}
    )


USAGE = json.dumps({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}})


def test_the_program_never_sees_the_key_and_cannot_choose_another_server(gateway, server):
    program = Program(gateway, server.url)
    server.reply = lambda body: refusing(400, f"{KEY} is not allowed that")
    route = json.dumps({"key": program.address.token, "to": f"{server.url}/elsewhere"})
    assert KEY not in program.post(HI, **{"Adgtk-Route": route}).read().decode() + str(program.events)
    [call] = server.calls
    assert (call["path"], call["headers"]["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")


def test_a_token_works_only_while_its_run_does(gateway, server):
    program = Program(gateway, server.url)
    assert program.post(HI).status == 200
    gateway.end(program.address)
    assert (program.post(HI).status, len(server.calls)) == (401, 1)


def test_a_body_past_the_limit_is_refused(gateway, server, monkeypatch):
    monkeypatch.setattr(proxy, "LARGEST_BODY", 1000)
    response = Program(gateway, server.url).post(HI | {"user": "x" * 1000})
    assert (response.status, b"larger than the limit" in response.read(), server.calls) == (413, True, [])


def test_other_paths_are_passed_on_and_not_recorded(gateway, server):
    program = Program(gateway, server.url)
    server.reply = lambda body: {"data": [0.5]}
    assert json.load(program.post({"model": "m", "input": "Hi"}, "/v1/embeddings?x=1")) == {"data": [0.5]}
    assert (server.calls[0]["path"], program.turns) == ("/v1/embeddings?x=1", [])


def test_a_silent_server_and_a_retried_error_are_named_while_they_last(
    gateway, server, troubles, monkeypatch
):
    monkeypatch.setattr(proxy, "SILENT_SECONDS", 0.3)
    server.reply = lambda body: refusing(503, "busy") if len(server.calls) == 1 else time.sleep(0.6) or "ok"
    assert Program(gateway, server.url).post(HI).status == 200
    assert any(f"{server.url} answered 503: busy; trying again" in trouble for trouble in troubles)
    assert (f"{server.url} has not answered" in troubles[-2], troubles[-1]) == (True, "")


def test_a_stream_is_passed_on_as_it_arrives_and_outlives_its_client(streaming):
    program, script = streaming
    script += [chunk("Hel"), gone := threading.Event(), chunk("lo", "stop"), USAGE, "[DONE]"]
    with program.post(HI | {"stream": True}) as response:
        assert b"Hel" in response.readline()
    gone.set()
    [turn] = until(lambda: program.turns)
    assert (turn["response"], turn["tokens_out"]) == ("Hello", 2)


def test_a_client_that_did_not_ask_for_usage_does_not_get_it(streaming):
    program, script = streaming
    script += [chunk("Hello", "stop"), USAGE, "[DONE]"]
    assert program.post(HI | {"stream": True}).read().decode() == f"data: {script[0]}\n\ndata: [DONE]\n\n"


@pytest.mark.parametrize("end", [[], [json.dumps({"error": {"message": "Overloaded"}})]])
def test_a_stream_that_breaks_off_is_no_answer(streaming, end):
    program, script = streaming
    script += [chunk("Hel"), *end]
    response = program.post(HI | {"stream": True})
    with pytest.raises(Exception, match="IncompleteRead"):
        response.read()
    assert (program.turns, [each["kind"] for each in program.events.unanswered.values()]) == (
        [],
        ["transient"],
    )


def test_a_stream_that_fails_before_its_first_content_is_tried_again(streaming):
    program, script = streaming
    failed = {"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded"}}}
    script += map(json.dumps, [{"type": "response.created"}, failed])
    assert program.post({"model": "m", "input": "Hi", "stream": True}, "/v1/responses").status == 502
    assert ["trying again" in warning["message"] for warning in program.events.observation] == [True]

"""openai clients whose transport is `ask`, so that a framework's requests are limited and recorded."""

import asyncio
import json
import threading
from concurrent.futures import Future
from typing import Any

from ..errors import AdgtkError
from . import model_requests, replies
from .context import RunContext, run_context
from .http_client import NO_KEY, httpx

# No request goes to this address. Code that copies it to a client of its own fails, and buys nothing unseen.
_OPTIONS: dict[str, Any] = {"base_url": "http://current-run.invalid/v1", "api_key": NO_KEY, "max_retries": 0}
_CODES = {"too long": "context_length_exceeded", "filtered": "content_filter"}  # as frameworks expect them


def sync_client(own: RunContext) -> Any:
    import openai

    transport = httpx().MockTransport(lambda request: _respond(run_context(own), request))
    return openai.OpenAI(http_client=httpx().Client(transport=transport, trust_env=False), **_OPTIONS)


def async_client(own: RunContext) -> Any:
    import openai

    async def respond(request: Any) -> Any:
        # The loop's own executor has a few threads, which would cap the requests of all runs in a kernel.
        response: Future[Any] = Future()
        threading.Thread(target=_respond_to, args=(response, run_context(own), request), daemon=True).start()
        return await asyncio.wrap_future(response)

    http_client = httpx().AsyncClient(transport=httpx().MockTransport(respond), trust_env=False)
    return openai.AsyncOpenAI(http_client=http_client, **_OPTIONS)


def _respond_to(response: Future[Any], context: RunContext, request: Any) -> None:
    if response.set_running_or_notify_cancel():
        try:
            response.set_result(_respond(context, request))
        except Exception as error:
            response.set_exception(error)


def _respond(context: RunContext, request: Any) -> Any:
    try:
        with context.activated():
            context.require_run()
            if (request.method, request.url.path) != ("POST", "/v1/chat/completions"):
                raise context.fatal(
                    f"the run's client takes chat completions only, not {request.url.path}; choose the "
                    "framework's Chat Completions model, and use `openai.OpenAI()` for other requests"
                )
            body = json.loads(request.content)
            answer = model_requests.ask(body.pop("messages"), body.pop("model", None), body)
    except replies.PromptError as error:
        return _error(400, str(error), _CODES[error.fault])
    except AdgtkError as error:
        return _error(503, str(error))
    assert answer.reply
    if body.get("stream"):
        events = f"data: {json.dumps(_as_chunk(answer.reply))}\n\ndata: [DONE]\n\n"
        return httpx().Response(200, text=events, headers={"Content-Type": "text/event-stream"})
    return httpx().Response(200, text=json.dumps(answer.reply), headers={"Content-Type": "application/json"})


def _error(status: int, message: str, code: str | None = None) -> Any:
    """The retries are spent already, whatever `max_retries` a framework has set."""
    error = {"error": {"message": message, "code": code}}
    return httpx().Response(status, json=error, headers={"x-should-retry": "false"})


def _as_chunk(reply: dict[str, Any]) -> dict[str, Any]:
    """The whole reply as a stream's only chunk."""
    choices = []
    for index, choice in enumerate(reply["choices"]):
        delta = dict(choice.get("message") or {})
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": number} for number, call in enumerate(calls)]
        rest = {name: value for name, value in choice.items() if name != "message"}
        choices.append(rest | {"index": index, "delta": delta})
    return reply | {"object": "chat.completion.chunk", "choices": choices}

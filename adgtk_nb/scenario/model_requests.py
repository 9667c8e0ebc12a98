"""Asking a model: `run.ask` and the built-ins are ordinary clients of the gateway."""

import json
import os
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlsplit

from ..errors import AdgtkError
from ..formatting import one_of
from ..gateway.apis import APIS
from ..gateway.destinations import RESULT_HEADER, ROUTE_HEADER, RUN_HEADER, GatewayAddress, destination
from ..gateway.server_errors import PROMPT_FAULTS
from .context import RunContext, run_context
from .results import Answer, measured
from .spec import InfrastructureError

Message = dict[str, Any]
NO_MODEL = "default"  # the protocols insist on some name

_NOT_SENT = ("extra_body", "stream", "stream_options")  # `ask` returns a whole answer
_idle_connections: dict[tuple[int, str], list[HTTPConnection]] = defaultdict(list)  # by process and address


def request_body(
    prompt: str | list[Message], model: str | None, options: dict[str, Any], defaults: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """The body that `ask` sends, in the form of chat completions, and the names of the `defaults` in it."""
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    # The openai client's messages are pydantic models.
    messages = [one.model_dump(exclude_none=True) if hasattr(one, "model_dump") else one for one in messages]
    options = options | (options.get("extra_body") or {})
    given = {name: value for name, value in options.items() if value is not None and name not in _NOT_SENT}
    added = {name: value for name, value in defaults.items() if name not in given}
    return {"model": model or NO_MODEL, "messages": messages} | added | given, list(added)


def ask(
    prompt: str | list[Message],
    model: str | None,
    options: dict[str, Any],
    *,
    defaults: dict[str, Any] | None = None,
    usable: Callable[[Answer], Any] | None = None,
    base_url: str | None = None,
    api_key_env: str | None = None,
    api: str | None = None,
) -> Answer:
    """One reply. Raises InfrastructureError, or AdgtkError if the server refuses this prompt.

    Args:
        defaults: fields that the user did not ask for, which are left out if the server refuses them.
        usable: whether a stored reply will do; if not, the model is asked again.
        api: by default the runtime's, else chat completions.
    """
    context = run_context()
    context.require_run()
    runtime = context.spec.connection
    api = api or (runtime.api if runtime and not base_url else None) or "chat"
    if api not in APIS:
        raise AdgtkError(f"there is no API {api!r}; use {one_of(APIS)}")
    server = destination(api, runtime, os.environ, base_url, api_key_env, context.fatal)
    body, optional = request_body(prompt, model, options, defaults or {})
    content = json.dumps(APIS[api].request(body), default=measured).encode()
    gateway = context.spec.gateway or _scratch_gateway()
    route = {"key": gateway.route_key, "to": server.base_url, "grading": context.grading}
    route |= {"own_server": bool(base_url), "optional": [*optional, "max_tokens"]}
    headers = server.headers | {"Content-Type": "application/json", ROUTE_HEADER: json.dumps(route)}
    while True:
        whole, was_replayed = _post(f"{gateway.url}/v1{APIS[api].PATH}", content, headers)
        reply = APIS[api].read(whole)
        assert reply
        context.reports_turns |= not route["grading"]
        usage = {"input_tokens": reply.tokens.input, "output_tokens": reply.tokens.output}
        answer = Answer(reply.text, usage)
        answer.reply, answer.message = whole, reply.message
        answer.tool_calls, answer.finish_reason = reply.tool_calls, reply.finish_reason
        if not (was_replayed and usable) or usable(answer):
            return answer


def _post(url: str, content: bytes, headers: dict[str, str]) -> tuple[dict[str, Any], bool]:
    """The reply, and whether it is a stored one. An SDK would take several times as long."""
    address = urlsplit(url)
    idle = _idle_connections[os.getpid(), address.netloc]
    try:
        connection = idle.pop()
    except IndexError:
        connection = HTTPConnection(address.netloc)
    try:
        connection.request("POST", address.path, content, headers)
        response = connection.getresponse()
        text, result = response.read(), response.getheader(RESULT_HEADER)
    except (OSError, HTTPException) as error:
        raise InfrastructureError(f"the gateway did not answer: {error}") from None
    idle.append(connection)
    if response.status < 300:
        return json.loads(text), result == "replayed"
    kind, message = json.loads(str(result))
    raise AdgtkError(message) if kind in PROMPT_FAULTS else InfrastructureError(message)


@cache
def _scratch_gateway() -> GatewayAddress:
    """For a notebook that was opened by hand. It records nothing, and lasts as long as the process."""
    from ..gateway.limits import Clock, Limits
    from ..gateway.server import Gateway
    from ..gateway.sessions import Session

    return Gateway(Limits()).open(Session(lambda event, data: None, Clock(None, 0), retries=2))


def openai_client(context: RunContext, name: str) -> Any:
    """A plain client of the run's server. Its requests go through the gateway like any other client's."""
    import openai

    server = destination("chat", context.spec.connection, os.environ, fail=context.fatal)
    own = {RUN_HEADER: json.dumps(context.spec.gateway)} if context.spec.gateway else {}
    return getattr(openai, name)(base_url=server.base_url, api_key=server.key, default_headers=own)

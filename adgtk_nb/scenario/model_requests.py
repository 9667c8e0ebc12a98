"""Calling a model: rate limits, retries, signals and the record of each exchange."""

import json
import os
import random
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from ..redaction import DEFAULT_KEY
from ..schema.validation import check_url, check_variable
from ..store.manifest import JUDGE_TAG
from . import replies
from .context import run_context
from .permits import permit
from .replies import TransientError
from .results import Answer
from .spec import Connection, InfrastructureError
from .tracking import observe

PLUGIN_HEADER = "X-Plugins"
NO_KEY = "none"  # the client insists on some key
LONGEST_BACKOFF = 30

_jitter = random.SystemRandom()  # the scenario's own random numbers must not depend on retries


def backoff(attempt: int) -> float:
    return min(0.5 * 2 ** min(attempt, 10), LONGEST_BACKOFF) * _jitter.uniform(0.75, 1)


def endpoint_plan_errors(arguments: dict[str, Any]) -> Iterator[str]:
    for key, check in (("base_url", check_url), ("api_key_env", check_variable)):
        try:
            if arguments.get(key):
                check(str(arguments[key]))
        except ValueError as error:
            yield f"{key}: {error}"


def _connection(base_url: str | None, api_key_env: str | None) -> Connection:
    """The caller's own server, else the runtime, else where the client's variables point."""
    if base_url:
        return Connection(base_url, api_key_env)
    if runtime := run_context().spec.connection:
        return replace(runtime, api_key_env=api_key_env or runtime.api_key_env)
    # Only the client's default address gets its default key.
    variable = api_key_env or (DEFAULT_KEY if os.environ.get(DEFAULT_KEY) else None)
    if not (address := os.environ.get("OPENAI_BASE_URL", "")) and not variable:
        raise run_context().fatal(
            "there is no server to call; add `runtime: {base_url: …}` to the blueprint, "
            f"or set OPENAI_BASE_URL or {DEFAULT_KEY}"
        )
    return Connection(address, variable)


def key_in(variable: str | None) -> str:
    key = os.environ.get(variable, "").strip() if variable else NO_KEY
    if not key:
        raise run_context().fatal(f"the variable {variable} is not set; set it to the server's key")
    if not (key.isascii() and key.isprintable()):
        raise run_context().fatal(f"the key in {variable} holds a character that no key has; copy it again")
    return key


@cache
def _client(base_url: str, key: str) -> Any:
    import openai

    address = urlsplit(base_url)
    local = address.scheme == "http" and address.hostname in ("127.0.0.1", "localhost", "::1")
    # Loopback needs no proxy, and no certificates, which are slow to load.
    direct = {"trust_env": False, "verify": False, "follow_redirects": False}
    return openai.OpenAI(
        base_url=base_url or None,
        api_key=key,
        max_retries=0,  # ours are counted
        timeout=openai.Timeout(None, connect=20),  # the run has a deadline of its own
        http_client=openai.DefaultHttpxClient(**direct) if local else None,  # type: ignore[arg-type]
    )


def ask(
    prompt: str | list[dict[str, Any]],
    model: str | None,
    options: dict[str, Any],
    *,
    base_url: str | None = None,
    api_key_env: str | None = None,
    judging: bool = False,
) -> Answer:
    """One chat completion, recorded as a turn."""
    spec, connection = run_context().spec, _connection(base_url, api_key_env)
    if judging:  # a judge must be the same for every variant
        connection = replace(connection, plugins={})
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    body = {"model": model or replies.NO_MODEL, "messages": messages}
    body |= {name: value for name, value in options.items() if value is not None}
    tags = [JUDGE_TAG if judging else "component:chat"]
    reply, latency = _with_retries(connection, body, tags, limited=not base_url)

    answer, reasoning = replies.answer_in(reply)
    ending = replies.field(reply, "choices.0.finish_reason")
    lines = (f"[{message.get('role')}] {replies.text_of(message)}" for message in messages)
    observe(
        "agent_turn",
        tags,
        prompt=prompt if isinstance(prompt, str) else "\n\n".join(lines),
        response=answer.text,
        model=reply.get("model"),
        tokens_in=answer.usage["input_tokens"],
        tokens_out=answer.usage["output_tokens"],
        latency_ms=latency,
        requested_model=model,
        finish_reason=ending,
        **({"reasoning": reasoning} if reasoning else {}),
    )
    if not answer.strip():
        cause = (
            "it reached the token limit, so raise max_tokens" if ending == "length" else f"reason: {ending}"
        )
        observe("warn", tags, message=f"the model's answer is empty; {cause}")
    if not judging:
        observed = replies.fields(reply, {"model": "model"} | spec.observed)
        signals = {} if base_url else replies.fields(reply, spec.signals)
        run_context().record("response", {"observed": observed, "signals": signals})
    return answer


def _with_retries(
    connection: Connection, body: dict[str, Any], tags: list[str], limited: bool
) -> tuple[dict[str, Any], float]:
    """The reply, and the milliseconds that its own try took."""
    client, retries = _client(connection.base_url, key_in(connection.api_key_env)), run_context().spec.retries
    wait: dict[str, float] = {}
    for attempt in range(retries + 1):
        with permit(limited=limited, **wait):
            began = time.perf_counter()
            try:
                return _post(client, body, connection), round(1000 * (time.perf_counter() - began), 1)
            except TransientError as fault:
                cause, delay = str(fault), max(fault.retry_after, backoff(attempt))
                wait = {"delay": delay, "hold": fault.retry_after, "credit": time.perf_counter() - began}
        if attempt < retries:
            observe("warn", tags, message=f"{cause}; trying again")
    raise InfrastructureError(f"{cause} (`retries` is {retries})")


def _post(client: Any, body: dict[str, Any], connection: Connection) -> dict[str, Any]:
    import openai

    where = str(client.base_url).rstrip("/")
    headers = {PLUGIN_HEADER: json.dumps(connection.plugins)} if connection.plugins else {}
    try:
        # As text: signals are fields that the client's own types do not know.
        text = client.post("/chat/completions", body=body, cast_to=str, options={"headers": headers})
    except openai.APIConnectionError as error:
        raise TransientError(
            f"{where} could not be reached ({error.__cause__ or error}); is it running?"
        ) from None
    except openai.APIStatusError as error:
        # Some servers know only the old name of this limit, and OpenAI's reasoning models only the new.
        if error.status_code == 400 and "max_tokens" in body and replies.wants_new_limit(error.body):
            body["max_completion_tokens"] = body.pop("max_tokens")
            return _post(client, body, connection)
        raise replies.refusal(error, where, body["model"], connection.api_key_env) from None
    return replies.parse(text, where)

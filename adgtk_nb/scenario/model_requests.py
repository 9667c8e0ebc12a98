"""Asking a model: a reply that is paid for already is reused, and each exchange is recorded."""

import itertools
import json
from collections.abc import Callable
from typing import Any

from ..blueprint.schema.digests import digest_text
from ..redaction import redact
from ..store.manifest import JUDGE_TAG
from . import replies
from .context import run_context
from .http_client import NO_MODEL, Server
from .results import Answer, measured
from .spec import InfrastructureError
from .tracking import observe

Message = dict[str, Any]
CHAT_TAG = "component:chat"

_NOT_SENT = ("extra_body", "stream", "stream_options")  # a reply is stored whole, so it is asked for whole


def request_body(
    prompt: str | list[Message], model: str | None, options: dict[str, Any], defaults: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """The body that `ask` sends, and the names of the `defaults` that are in it."""
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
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
    judging: bool = False,
) -> Answer:
    """One chat completion, recorded as a turn.

    Args:
        defaults: fields that the user did not ask for, which are left out if the server refuses them.
        usable: whether a stored reply will do; if not, the request is sent again.
        judging: a judge must be the same for every variant, so it gets no plugins.
    """
    context, server = run_context(), Server.choose(base_url, api_key_env, with_plugins=not judging)
    spec, tags = context.spec, [JUDGE_TAG if judging else CHAT_TAG]
    if not isinstance(prompt, str):  # the openai client's messages are pydantic models
        prompt = [it.model_dump(exclude_none=True) if hasattr(it, "model_dump") else it for it in prompt]
    body, optional = request_body(prompt, model, options, defaults or {})

    setup = [server.identity, sorted(server.connection.plugins.items()), spec.task.id, spec.repetition]
    if base_url and spec.connection and not judging:  # it may be the runtime's address, or a proxy of it
        setup.append(spec.connection.identity)
    digest = _numbered(_digest([sorted(body.items()), *setup]))
    # A stored reply gets its secrets back, or the key "token" would change answers that hold that word.
    reply = redact(spec.replies.get(digest), {mark: value for value, mark in context.secrets.items()})
    sending: dict[str, Any] = {"latency_ms": None, "reused": True}
    if reply is None or (usable and not usable(replies.answer_in(reply))):
        try:
            reply, sending = _send(server, body, optional, digest, tags)
        except BaseException:
            del context.requests[digest]  # if the caller tries again, that is still this request
            raise

    answer = replies.answer_in(reply)
    if_any = {
        "reasoning": replies.reasoning_in(reply),
        "fault": replies.fault_of(answer),
        "tokens_cached": replies.field(reply, "usage.prompt_tokens_details.cached_tokens"),
        "has_tools": "tools" in body,
    }
    observe(
        "agent_turn",
        tags,
        **_new_messages(prompt, digest),
        response=answer.text,
        model=reply.get("model"),
        tokens_in=answer.usage["input_tokens"],
        tokens_out=answer.usage["output_tokens"],
        requested_model=model,
        finish_reason=answer.finish_reason,
        **sending,
        **{name: value for name, value in if_any.items() if value},
        request_digest=digest,
        reply=reply,
    )
    if not (answer.strip() or answer.tool_calls):
        cause = f"reason: {answer.finish_reason}"
        if answer.finish_reason == "length":
            cause = "it reached the token limit, so raise max_tokens"
        observe("warn", tags, message=f"the model's answer is empty; {cause}")
    if not judging:
        observed = _fields(reply, {"model": "model"} | spec.observed)
        signals = {} if base_url else _fields(reply, spec.signals)
        context.record("response", {"observed": observed, "signals": signals})
    return answer


def _digest(data: Any) -> str:
    """Stored replies are found by it, so it never changes. Keys keep their order, which shapes a reply."""
    return digest_text(json.dumps(data, default=measured))[7:39]


def _numbered(request: str) -> str:
    """The digest with its occurrence in this run, since asking the same twice means two samples."""
    taken, mine = run_context().requests, object()  # `setdefault` gives each number to only one thread
    numbered = (f"{request}-{occurrence}" for occurrence in itertools.count(1))
    return next(digest for digest in numbered if taken.setdefault(digest, mine) is mine)


def _send(
    server: Server, body: dict[str, Any], optional: list[str], digest: str, tags: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The journal holds the request as unanswered until its turn is there, whatever the caller catches."""
    request = {"digest": digest, "judge": JUDGE_TAG in tags, "error": None}
    run_context().record("request", request)
    try:
        return server.send(body, optional, tags)
    except replies.PromptError as error:
        observe("warn", tags, message=str(error), fault=error.fault, answers=digest)
        raise
    except InfrastructureError as error:
        run_context().record("request", request | {"error": str(error)})
        raise


def _new_messages(prompt: str | list[Message], digest: str) -> dict[str, Any]:
    """What a turn stores of its request. One that `continues` another holds only what has been added."""
    if isinstance(prompt, str):
        return {"prompt": prompt}
    conversations, new, link = run_context().conversations, prompt, {}
    replied_at = [at for at, message in enumerate(prompt) if message.get("role") == "assistant"]
    last_reply = max(replied_at, default=0)
    if last_reply and (earlier := conversations.get(_digest(prompt[:last_reply]))):
        new, link = prompt[last_reply:], {"continues": earlier}
    conversations[_digest(prompt)] = digest
    lines = (f"[{message.get('role')}] {replies.text_of(message)}" for message in new)
    return {"prompt": "\n\n".join(lines), "messages": new} | link


def _fields(reply: dict[str, Any], paths: dict[str, str]) -> dict[str, Any]:
    found = {name: measured(replies.field(reply, path)) for name, path in paths.items()}
    return {name: value for name, value in found.items() if value is not None}

"""Asking a model: a reply that is paid for already is reused, and each exchange is recorded."""

import itertools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from ..redaction import redact
from ..schema.digests import digest_text
from ..schema.validation import check_url, check_variable
from ..store.manifest import JUDGE_TAG
from . import replies
from .context import RunContext, run_context
from .http_client import Server
from .replies import PromptError, ServerError
from .results import Answer, measured
from .spec import InfrastructureError
from .tracking import observe

Messages = list[dict[str, Any]]

_NOT_SENT = ("extra_body", "stream", "stream_options")  # a reply is stored whole, so it is asked for whole


@dataclass
class _Asked:
    """What one run has asked so far."""

    digests: dict[str, object] = field(default_factory=dict)  # of its requests, answered or under way
    conversations: dict[str, str] = field(default_factory=dict)  # the request, by the digest of its messages
    refused_fields: set[str] = field(default_factory=set)


_asked: WeakKeyDictionary[RunContext, _Asked] = WeakKeyDictionary()


def endpoint_plan_errors(arguments: dict[str, Any]) -> Iterator[str]:
    for key, check in (("base_url", check_url), ("api_key_env", check_variable)):
        try:
            if arguments.get(key):
                check(str(arguments[key]))
        except ValueError as error:
            yield f"{key}: {error}"


def ask(
    prompt: str | Messages,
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
    spec, asked = context.spec, _asked.setdefault(context, _Asked())
    if not isinstance(prompt, str):  # the openai client's messages are pydantic models
        prompt = [it.model_dump(exclude_none=True) if hasattr(it, "model_dump") else it for it in prompt]
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    options = options | (options.get("extra_body") or {})
    given = {name: value for name, value in options.items() if value is not None and name not in _NOT_SENT}
    ours = {
        name: value for name, value in (defaults or {}).items() if value is not None and name not in given
    }
    body = {"model": model or replies.NO_MODEL, "messages": messages} | ours | given
    tags = [JUDGE_TAG if judging else "component:chat"]

    setup = [server.identity, sorted(server.connection.plugins.items()), spec.task.id, spec.repetition]
    if base_url and spec.connection and not judging:  # it may be the runtime's address, or a proxy of it
        setup.append(spec.connection.identity)
    digest = _claim(asked, _digest([sorted(body.items()), *setup]))
    # A stored reply gets its secrets back, or the key "token" would change answers that hold that word.
    reply = redact(spec.replies.get(digest), {mark: value for value, mark in context.secrets.items()})
    facts: dict[str, Any] = {"latency_ms": None, "reused": True}
    if reply is None or (usable and not usable(replies.answer_in(reply)[0])):
        try:
            reply, facts = _buy(server, body, list(ours), digest, tags)
        except BaseException:
            del asked.digests[digest]  # if the caller tries again, that is still this request
            raise

    answer, reasoning = replies.answer_in(reply)
    if_any = {
        "reasoning": reasoning,
        "fault": replies.fault_of(answer),
        "tokens_cached": replies.field(reply, "usage.prompt_tokens_details.cached_tokens"),
        "has_tools": "tools" in body,
    }
    observe(
        "agent_turn",
        tags,
        **_new_messages(asked, prompt, digest),
        response=answer.text,
        model=reply.get("model"),
        tokens_in=answer.usage["input_tokens"],
        tokens_out=answer.usage["output_tokens"],
        requested_model=model,
        finish_reason=answer.finish_reason,
        **facts,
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
        observed = replies.fields(reply, {"model": "model"} | spec.observed)
        signals = {} if base_url else replies.fields(reply, spec.signals)
        context.record("response", {"observed": observed, "signals": signals})
    return answer


def _digest(data: Any) -> str:
    """Stored replies are found by it, so it never changes. Keys keep their order, which shapes a reply."""
    return digest_text(json.dumps(data, default=measured))[7:39]


def _claim(asked: _Asked, request: str) -> str:
    """The digest with its occurrence in this run, since asking the same twice means two samples."""
    mine = object()
    numbered = (f"{request}-{occurrence}" for occurrence in itertools.count(1))
    return next(digest for digest in numbered if asked.digests.setdefault(digest, mine) is mine)


def _buy(
    server: Server, body: dict[str, Any], ours: list[str], digest: str, tags: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The journal holds the request as unanswered until its turn is there, whatever the caller catches."""
    context = run_context()
    request = {"digest": digest, "judge": JUDGE_TAG in tags, "error": None}
    context.record("request", request)
    try:
        return server.send(body, ours, _asked[context].refused_fields, tags)
    except ServerError as error:
        final = error.final(body["model"], server.connection.api_key_env, server.where)
    except InfrastructureError as error:
        final = error
    if isinstance(final, PromptError):
        observe("warn", tags, message=str(final), fault=final.fault, answers=digest)
    else:
        context.record("request", request | {"error": str(final)})
    raise final


def _new_messages(asked: _Asked, prompt: str | Messages, digest: str) -> dict[str, Any]:
    """What a turn stores of its request. One that `continues` another holds only what has been added."""
    if isinstance(prompt, str):
        return {"prompt": prompt}
    stored: dict[str, Any] = {}
    last_reply = max(
        (at for at, message in enumerate(prompt) if message.get("role") == "assistant"), default=0
    )
    if last_reply and (earlier := asked.conversations.get(_digest(prompt[:last_reply]))):
        stored["continues"] = earlier
    asked.conversations[_digest(prompt)] = digest
    new = prompt[last_reply:] if stored else prompt
    lines = (f"[{message.get('role')}] {replies.text_of(message)}" for message in new)
    return {"prompt": "\n\n".join(lines), "messages": new} | stored

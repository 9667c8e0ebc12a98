"""One run as the gateway knows it, and what is recorded of each of its requests."""

import asyncio
import itertools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from secrets import token_hex
from typing import Any

from ..blueprint.schema.descriptors import Runtime
from ..blueprint.schema.digests import digest_text
from ..redaction import redact
from . import apis
from .apis import Api, Reply
from .destinations import CHAT_TAG, JUDGE_TAG, Connection, Route
from .limits import Clock
from .prices import listed_cost

_ABOUT_STREAMING = ("stream", "stream_options")  # a reply is stored whole, and replayed in either form


@dataclass(eq=False)
class Session:
    """The gateway's thread uses it while the run lasts.

    Attributes:
        add: takes each of the run's events.
        replies: those that are paid for already, by the digest of the request.
        variables: the environment in which a program's server and key are looked up.
        signals, observed: for each plugin and each dimension, the field of a reply that reports it.
    """

    add: Callable[[str, Any], None]
    clock: Clock
    task_id: str | None = None
    repetition: int = 1
    retries: int = 0
    connection: Connection | None = None
    runtime: Runtime | None = None
    replies: Mapping[str, Any] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    signals: Mapping[str, str] = field(default_factory=dict)
    observed: Mapping[str, str] = field(default_factory=dict)

    route_key: str = field(default_factory=token_hex)
    is_over: bool = False
    open_requests: set[asyncio.Task[Any]] = field(default_factory=set)
    digests: set[str] = field(default_factory=set)  # of the requests that are answered or under way
    conversations: dict[str, str] = field(default_factory=dict)  # a request's digest, by that of its messages


class Exchange:
    """One model request of a run."""

    def __init__(self, session: Session, api: Api, body: dict[str, Any], route: Route) -> None:
        self.session, self.api, self.body, self.route = session, api, body, route
        self.base_url, self.model = route["to"], str(body["model"])
        self.where = self.base_url.partition("?")[0].rstrip("/")  # for messages, since a query may hold a key
        self.is_graders = route.get("grading", False)
        runtime, address = session.connection, self.base_url.rstrip("/")
        is_runtime = runtime and runtime.base_url.rstrip("/") == address and not route.get("own_server")
        self.connection = runtime if is_runtime else None
        self.limited_by = session.runtime if is_runtime else None
        # A grader must be the same for every variant, so it gets no plugins.
        self.plugins = self.connection.plugins if self.connection and not self.is_graders else {}
        self.server = (self.connection and self.connection.identity) or address
        self.digest = self._numbered_digest()
        session.digests.add(self.digest)

    def _numbered_digest(self) -> str:
        """Stored replies are found by it, so its definition never changes. Asking twice is two samples."""
        session = self.session
        given = sorted(self.body.items())
        sent = [(key, value) for key, value in given if value is not None and key not in _ABOUT_STREAMING]
        parts = [sent, self.server, sorted(self.plugins.items()), session.task_id, session.repetition]
        if session.connection and not self.connection and not self.is_graders:
            parts.append(session.connection.identity)  # this server may be a proxy of the runtime
        request = _digest(parts if self.api.NAME == "chat" else [*parts, self.api.NAME])
        numbered = (f"{request}-{occurrence}" for occurrence in itertools.count(1))
        return next(digest for digest in numbered if digest not in session.digests)

    def stored_reply(self) -> dict[str, Any] | None:
        """It gets its secrets back, or a key such as "token" would change the answers that hold that word."""
        reply = self.session.replies.get(self.digest)
        return reply and redact(reply, {mark: value for value, mark in self.session.secrets.items()})

    def _record(self, event: str, data: dict[str, Any]) -> None:
        self.session.add(event, redact(data, self.session.secrets))

    def observe(self, kind: str, **fields: Any) -> None:
        now = datetime.now().astimezone().isoformat(timespec="milliseconds")
        tag = JUDGE_TAG if self.is_graders else CHAT_TAG
        self._record("observation", {"timestamp": now, "tags": [tag], "kind": kind} | fields)

    def record_state(self, error: str | None = None, kind: str | None = None) -> None:
        """The run holds the request as unanswered until its turn is there, whatever its code catches."""
        state = {"digest": self.digest, "judge": self.is_graders, "error": error, "kind": kind}
        self.session.add("request", state)

    def record_turn(self, whole: dict[str, Any], reply: Reply, latency_ms: float | None, **how: Any) -> None:
        model = whole["model"] if isinstance(whole.get("model"), str) else None
        if_any = how | {
            "api": self.api.NAME != "chat" and self.api.NAME,
            "reasoning": reply.reasoning,
            "fault": reply.fault,
            "tokens_cached": reply.tokens.cached,
            "tokens_cache_write": reply.tokens.cache_write,
            "listed_cost": listed_cost(self.base_url, model, self.model, reply.tokens),
            "has_tools": "tools" in self.body,
            "n_tool_calls": len(reply.tool_calls),
        }
        self.observe(
            "agent_turn",
            **self._new_messages(),
            parameters={key: value for key, value in self.body.items() if key not in self.api.CONVERSATION},
            response=reply.text,
            model=model,
            tokens_in=reply.tokens.input,
            tokens_out=reply.tokens.output,
            requested_model=self.model,
            finish_reason=reply.finish_reason,
            latency_ms=latency_ms,
            **{name: value for name, value in if_any.items() if value},
            request_digest=self.digest,
            reply=whole,
        )
        if not (reply.text.strip() or reply.tool_calls):
            remedy = "; raise max_tokens" if reply.fault == "cut off" else ""
            self.observe("warn", message=f"the model's answer is empty ({reply.finish_reason}){remedy}")
        if not self.is_graders:
            observed = _fields(whole, {"model": "model", **self.session.observed})
            signals = _fields(whole, self.session.signals) if self.connection else {}
            self._record("response", {"observed": observed, "signals": signals})

    def _new_messages(self) -> dict[str, Any]:
        """A turn that `continues` another stores only what has been added to the conversation."""
        messages, conversations = self.api.messages(self.body), self.session.conversations
        roles = [message.get("role") for message in messages]
        last_reply = max((at for at, role in enumerate(roles) if role == "assistant"), default=0)
        earlier = conversations.get(_digest(messages[:last_reply])) if last_reply else None
        conversations[_digest(messages)] = self.digest
        if roles == ["user"] and isinstance(messages[0].get("content"), str):
            return {"prompt": messages[0]["content"]}
        new = messages[last_reply:] if earlier else messages
        prompt = "\n\n".join(f"[{message.get('role')}] {apis.text_of(message)}" for message in new)
        return {"prompt": prompt, "messages": new} | ({"continues": earlier} if earlier else {})


def _digest(data: Any) -> str:
    return digest_text(json.dumps(data))[7:39]  # keys keep their order, which shapes a reply


def _fields(reply: dict[str, Any], paths: Mapping[str, str]) -> dict[str, Any]:
    found = {name: apis.field(reply, path) for name, path in paths.items()}
    return {name: value for name, value in found.items() if value is not None}

"""One run as the gateway knows it, and what is recorded of each of its requests."""

import asyncio
import itertools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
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
        runtime = session.connection
        is_runtime = (
            runtime
            and not route.get("own_server")
            and runtime.base_url.rstrip("/") == self.base_url.rstrip("/")
        )
        self.connection = runtime if is_runtime else None
        # A grader must be the same for every variant, so it gets no plugins.
        self.plugins = self.connection.plugins if self.connection and not self.is_graders else {}
        self.server = (self.connection and self.connection.identity) or self.base_url.rstrip("/")
        self.digest = self._numbered_digest()
        session.digests.add(self.digest)

    def _numbered_digest(self) -> str:
        """Stored replies are found by it, so its definition never changes. Asking twice is two samples."""
        session = self.session
        sent = sorted(
            (key, value)
            for key, value in self.body.items()
            if value is not None and key not in _ABOUT_STREAMING
        )
        parts = [sent, self.server, sorted(self.plugins.items()), session.task_id, session.repetition]
        if session.connection and not (
            self.connection or self.is_graders
        ):  # it may be a proxy of the runtime
            parts.append(session.connection.identity)
        request = _digest(parts if self.api.NAME == "chat" else [*parts, self.api.NAME])
        numbered = (f"{request}-{occurrence}" for occurrence in itertools.count(1))
        return next(digest for digest in numbered if digest not in session.digests)

    def stored_reply(self) -> dict[str, Any] | None:
        """It gets its secrets back, or a key such as "token" would change the answers that hold that word."""
        reply = self.session.replies.get(self.digest)
        return reply and redact(reply, {mark: value for value, mark in self.session.secrets.items()})

    def observe(self, kind: str, **fields: Any) -> None:
        now = datetime.now().astimezone().isoformat(timespec="milliseconds")
        observation = {"timestamp": now, "tags": [JUDGE_TAG if self.is_graders else CHAT_TAG], "kind": kind}
        self.session.add("observation", redact(observation | fields, self.session.secrets))

    def record_state(self, error: str | None = None, kind: str | None = None) -> None:
        """The run holds the request as unanswered until its turn is there, whatever its code catches."""
        if error:
            self.session.digests.discard(self.digest)  # if the code tries again, that is still this request
        self.session.add(
            "request", {"digest": self.digest, "judge": self.is_graders, "error": error, "kind": kind}
        )

    def record_turn(self, whole: dict[str, Any], reply: Reply, **sending: Any) -> None:
        if_any = {
            "api": self.api.NAME != "chat" and self.api.NAME,
            "reasoning": reply.reasoning,
            "fault": reply.fault,
            "tokens_cached": reply.tokens_cached,
            "tokens_cache_write": reply.tokens_cache_write,
            "listed_cost": listed_cost(self.base_url, self.model, reply),
            "has_tools": "tools" in self.body,
            "n_tool_calls": len(reply.tool_calls),
        }
        self.observe(
            "agent_turn",
            **self._new_messages(),
            parameters={key: value for key, value in self.body.items() if key not in self.api.CONVERSATION},
            response=reply.text,
            model=reply.model,
            tokens_in=reply.tokens_in,
            tokens_out=reply.tokens_out,
            requested_model=self.model,
            finish_reason=reply.finish_reason,
            **sending,
            **{name: value for name, value in if_any.items() if value},
            request_digest=self.digest,
            reply=whole,
        )
        if not (reply.text.strip() or reply.tool_calls):
            at_limit = reply.finish_reason == "length"
            cause = (
                "it reached the token limit, so raise max_tokens"
                if at_limit
                else f"reason: {reply.finish_reason}"
            )
            self.observe("warn", message=f"the model's answer is empty; {cause}")
        if not self.is_graders:
            observed = _fields(whole, {"model": "model", **self.session.observed})
            signals = _fields(whole, self.session.signals) if self.connection else {}
            self.session.add(
                "response", redact({"observed": observed, "signals": signals}, self.session.secrets)
            )

    def _new_messages(self) -> dict[str, Any]:
        """A turn that `continues` another stores only what has been added to the conversation."""
        messages, conversations = self.api.messages(self.body), self.session.conversations
        last_reply = max(
            (at for at, message in enumerate(messages) if message.get("role") == "assistant"), default=0
        )
        earlier = conversations.get(_digest(messages[:last_reply])) if last_reply else None
        conversations[_digest(messages)] = self.digest
        if (
            len(messages) == 1
            and messages[0].get("role") == "user"
            and isinstance(messages[0].get("content"), str)
        ):
            return {"prompt": messages[0]["content"]}
        new = messages[last_reply:] if earlier else messages
        prompt = "\n\n".join(f"[{message.get('role')}] {apis.text_of(message)}" for message in new)
        return {"prompt": prompt, "messages": new} | ({"continues": earlier} if earlier else {})


def _digest(data: Any) -> str:
    return digest_text(json.dumps(data))[7:39]  # keys keep their order, which shapes a reply


def _fields(reply: dict[str, Any], paths: Mapping[str, str]) -> dict[str, Any]:
    found = {name: apis.field(reply, path) for name, path in paths.items()}
    return {name: value for name, value in found.items() if value is not None}

"""Getting one reply from a server: rate limits, retries, and fields that it refuses."""

import json
import os
import random
import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from ..errors import AdgtkError
from ..redaction import DEFAULT_KEY
from . import providers, replies
from .context import run_context
from .rate_limit_client import permit
from .replies import PromptError, ServerError
from .results import measured
from .spec import Connection, InfrastructureError
from .tracking import observe

PLUGIN_HEADER = "X-Plugins"
NO_KEY = "none"  # the openai client insists on some key
NO_MODEL = "default"  # the protocol insists on some name
LONGEST_BACKOFF = 30
_OPENAI = "https://api.openai.com/v1"

_jitter = random.SystemRandom()  # the scenario's own random numbers must not depend on retries


def backoff(attempt: int) -> float:
    return min(0.5 * 2 ** min(attempt, 10), LONGEST_BACKOFF) * _jitter.uniform(0.75, 1)


def key_in(variable: str | None) -> str:
    key = os.environ.get(variable, "").strip() if variable else NO_KEY
    if not key:
        raise run_context().fatal(f"the variable {variable} is not set; set it to the server's key")
    if not (key.isascii() and key.isprintable()):
        raise run_context().fatal(f"the key in {variable} holds a character that no key has; copy it again")
    return key


@dataclass(frozen=True)
class Server:
    connection: Connection
    limited: bool = True  # by the runtime's rate limits
    from_variables: bool = False  # the openai client's variables name it

    @classmethod
    def choose(cls, base_url: str | None, api_key_env: str | None, with_plugins: bool) -> "Server":
        """The caller's own server, else the runtime, else where the openai client's variables point."""
        if base_url:
            return cls(Connection(base_url, api_key_env), limited=False)
        if runtime := run_context().spec.connection:
            variable, plugins = api_key_env or runtime.api_key_env, runtime.plugins if with_plugins else {}
            return cls(Connection(runtime.base_url, variable, plugins, runtime.identity))
        # Only the client's default address gets its default key.
        variable = api_key_env or (DEFAULT_KEY if os.environ.get(DEFAULT_KEY) else None)
        if not (address := os.environ.get("OPENAI_BASE_URL", "")) and not variable:
            raise run_context().fatal(
                "there is no server to call; add `runtime: {base_url: …}` to the blueprint, "
                f"or set OPENAI_BASE_URL or {DEFAULT_KEY}"
            )
        return cls(Connection(address or _OPENAI, variable), from_variables=True)

    @property
    def identity(self) -> str:
        return self.connection.identity or self.connection.base_url.rstrip("/")

    @property
    def where(self) -> str:
        """For messages: without the query, which may hold a key."""
        return self.connection.base_url.partition("?")[0].rstrip("/")

    def send(
        self, body: dict[str, Any], optional: Collection[str], tags: list[str]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The reply, and its turn's `latency_ms` and `left_out`. Raises PromptError or InfrastructureError.

        Args:
            optional: the fields that we added, which are left out if the server refuses them.
        """
        context, scope = run_context(), f"{self.identity} {body['model']} "
        known = context.refused_fields | context.spec.refused_fields
        dropped = {name for name in (*optional, "max_tokens") if name in body and scope + name in known}
        wait: dict[str, float] = {}
        attempt = 0
        while True:
            with permit(limited=self.limited, **wait):
                began = time.perf_counter()
                try:
                    reply = self._post(_without(body, dropped))
                    latency = round(1000 * (time.perf_counter() - began), 1)
                    break
                except ServerError as raised:
                    error, wait = raised, {"credit": time.perf_counter() - began}
            if named := _refused_in(error, optional, body) - dropped:
                dropped |= named
            elif error.kind == "transient" and attempt < context.spec.retries:
                observe("warn", tags, message=f"{self.where} {error}; trying again")
                wait |= {"delay": max(error.retry_after, backoff(attempt)), "hold": error.retry_after}
                attempt += 1
            else:
                raise self._final_error(error, body["model"])
        for name in dropped:
            if scope + name not in known:  # only now is it sure to be the cause
                context.refused_fields.add(scope + name)
                context.record("refused_field", scope + name)
                remedy = "sent as max_completion_tokens" if name == "max_tokens" else "left out"
                observe("note", tags, message=f"the server refuses `{name}`, so it is {remedy}")
        if left_out := sorted(dropped - {"max_tokens"}):
            return reply, {"latency_ms": latency, "left_out": left_out}
        return reply, {"latency_ms": latency}

    def _post(self, body: dict[str, Any]) -> dict[str, Any]:
        connection = self.connection
        client, url = _client(connection.base_url, key_in(connection.api_key_env), self.from_variables)
        headers = {PLUGIN_HEADER: json.dumps(connection.plugins)} if connection.plugins else None
        try:
            response = client.post(url, content=json.dumps(body, default=measured).encode(), headers=headers)
        except httpx().RequestError as error:
            raise ServerError(f"could not be reached ({error}); is it running?", "transient") from None
        return replies.parse(response.status_code, response.text, response.headers, body["model"])

    def _final_error(self, error: ServerError, model: str) -> AdgtkError:
        """What to raise once no further try is made."""
        what, key_variable = f"{self.where} {error}", self.connection.api_key_env
        if error.kind in ("too long", "filtered"):
            return PromptError(what, error.kind)
        if error.kind == "transient":
            return InfrastructureError(f"{what} (`retries` is {run_context().spec.retries})")
        if error.kind == "unknown":
            return InfrastructureError(what)
        check_model = "name a `model`" if model == NO_MODEL else f"check the model {model!r}"
        advice = {
            "key": f"check the key in {key_variable}" if key_variable else "name its key in `api_key_env`",
            "credit": "add credit or raise the account's limit, then resume",
            "model": f"{check_model}, and check base_url, which usually ends in /v1",
            "parameter": "leave that parameter out",
        }
        return run_context().fatal(f"{what}; {advice[error.kind]}")


def _refused_in(error: ServerError, optional: Collection[str], body: dict[str, Any]) -> set[str]:
    if error.kind not in ("parameter", "model", "unknown"):
        return set()
    if "max_tokens" in body and providers.wants_new_limit(error.details):
        return {"max_tokens"}
    return {name for name in optional if re.search(rf"(?<![a-z]){name}\b", error.details, re.IGNORECASE)}


def _without(body: dict[str, Any], dropped: set[str]) -> dict[str, Any]:
    sent = {name: value for name, value in body.items() if name not in dropped}
    if "max_tokens" in dropped:
        sent["max_completion_tokens"] = body["max_tokens"]
    return sent


@cache
def httpx() -> Any:
    """The HTTP library under the openai client, whose name depends on that client's version."""
    return import_module(import_module("openai").DefaultHttpxClient.__base__.__module__.partition(".")[0])


@cache
def _client(base_url: str, key: str, from_variables: bool) -> tuple[Any, Any]:
    """An HTTP client, and the address of chat requests. The openai client would add a millisecond to each."""
    import openai

    address = urlsplit(base_url)
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    if from_variables or address.hostname == "api.openai.com":
        # OPENAI_ORG_ID, OPENAI_CUSTOM_HEADERS and the like are meant for this server, and for no other.
        given = openai.OpenAI(api_key=key).default_headers
        extra = {name: value for name, value in given.items() if isinstance(value, str)}
        headers = headers | extra if from_variables else extra | headers
    local = address.scheme == "http" and address.hostname in ("127.0.0.1", "localhost", "::1")
    # Loopback needs no proxy, and no certificates, which are slow to load.
    direct: dict[str, Any] = {"trust_env": False, "verify": False, "follow_redirects": False} if local else {}
    timeout = openai.Timeout(None, connect=20)  # the run has a deadline of its own
    url = address._replace(path=address.path.rstrip("/") + "/chat/completions").geturl()
    return openai.DefaultHttpxClient(headers=headers, timeout=timeout, **direct), httpx().URL(url)

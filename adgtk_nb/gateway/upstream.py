"""One try at sending a request to its server, and handing the reply back as it arrives."""

import json
import re
import ssl
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import certifi
from aiohttp import ClientError, ClientResponse, ClientSession, ClientTimeout, SocketTimeoutError, web

from ..redaction import redact
from .apis import Json, Reply, field, json_object
from .destinations import ROUTE_HEADER, NoDestination, Route, destination
from .server_errors import ServerError, error_in, error_of
from .sessions import Exchange, Session

LONGEST_WAIT = 600

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_PER_HOP = {
    *("host", "connection", "keep-alive", "transfer-encoding", "expect", "proxy-authorization"),
    *("content-length", "content-encoding", "accept-encoding"),
}
_EVENT_END = re.compile(rb"\r?\n\r?\n")
_OPENING_EVENTS = ("message_start", "ping", "response.created", "response.queued", "response.in_progress")
_LAST_EVENTS = ("response.completed", "response.incomplete", "message_stop")
_EVENTS = "text/event-stream"


def _end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if name.lower() not in _PER_HOP}


@cache
def _options(scheme: str, host: str) -> dict[str, Any]:
    """Loopback needs no proxy, and plain HTTP no certificates, which are slow to load."""
    options: dict[str, Any] = {"allow_redirects": False}
    if host not in ("127.0.0.1", "localhost", "::1") and not urllib.request.proxy_bypass(host):
        options["proxy"] = urllib.request.getproxies().get(scheme)
    if scheme == "https":
        options["ssl"] = ssl.create_default_context()
        options["ssl"].load_verify_locations(certifi.where())
    return options


def whole_response(exchange: Exchange, whole: Json, content: bytes, headers: dict[str, str]) -> web.Response:
    """A whole reply, in the form that the client asked for."""
    if not exchange.body.get("stream"):
        return web.Response(body=content, headers=headers | {"content-type": "application/json"})
    events = [event for event in exchange.api.stream(whole) if not _is_unasked_usage(event, exchange.body)]
    if exchange.api.NAME == "chat":
        text = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
    else:
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return web.Response(body=text.encode(), headers=headers | {"content-type": _EVENTS})


def _is_unasked_usage(event: Json, body: Json) -> bool:
    is_usage = event.get("usage") and not (event.get("choices") or event.get("type"))  # chat's last chunk
    return bool(is_usage) and not field(body, "stream_options.include_usage")


class Sending:
    """A client's request on its way. If the client goes away, the reply is still read, since it is paid for.

    Attributes:
        stream: the response to the client, once a part of a stream has been passed on.
    """

    def __init__(self, client: ClientSession, request: web.BaseRequest, session: Session, path: str) -> None:
        self._client, self._request, self._headers = client, request, _end_to_end(request.headers)
        self.route: Route = json.loads(self._headers.pop(ROUTE_HEADER.lower(), "{}"))
        if self.route.get("key") != session.route_key:
            self._route_for_program(session, path)
        keys = [self._headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS]
        self.secrets = {key: "[secret key]" for key in keys if len(key) >= 12} | dict(session.secrets)
        base = urlsplit(self.route["to"])
        query = "&".join(filter(None, [base.query, request.rel_url.raw_query_string]))
        self._url = base._replace(path=base.path.rstrip("/") + path, query=query)
        self.stream: web.StreamResponse | None = None
        self._last_event = b""

    def _route_for_program(self, session: Session, path: str) -> None:
        """A program knows neither its server nor that one's key."""
        api = "messages" if path.startswith("/messages") or "anthropic-version" in self._headers else "chat"
        try:
            server = destination(api, session.connection, session.variables)
        except NoDestination as error:
            session.add("fatal", str(error))
            raise ServerError(str(error), "key", 401) from None
        self.route = {"to": server.base_url}
        own = {name: value for name, value in self._headers.items() if name not in _KEY_HEADERS}
        self._headers = own | _end_to_end(server.headers)

    @asynccontextmanager
    async def _opened(self, content: bytes) -> AsyncIterator[ClientResponse]:
        seconds = min(self.route.get("timeout") or LONGEST_WAIT, LONGEST_WAIT)
        options: Json = {
            "data": content or None,
            "timeout": ClientTimeout(sock_connect=20, sock_read=seconds),
        }
        options |= {"headers": self._headers, **_options(self._url.scheme, self._url.hostname or "")}
        try:
            async with self._client.request(self._request.method, self._url.geturl(), **options) as response:
                yield response
        except SocketTimeoutError:
            cause = f"sent nothing for {seconds:g} s"
            raise ServerError(cause, "transient" if seconds < LONGEST_WAIT else "unknown", 504) from None
        except (ClientError, OSError) as error:
            cause = f"could not be reached ({redact(str(error), self.secrets)}); is it running?"
            raise ServerError(cause, "transient") from None

    def _redacted(self, content: bytes) -> str:
        return redact(content.decode(errors="replace"), self.secrets)

    async def pass_on(self, content: bytes) -> web.Response:
        """For a request that asks no model, such as one for embeddings."""
        async with self._opened(content) as response:
            body = await response.read()
        body = body if response.ok else self._redacted(body).encode()
        return web.Response(status=response.status, body=body, headers=_end_to_end(response.headers))

    async def ask(self, exchange: Exchange, content: bytes) -> tuple[Json, Reply, web.StreamResponse]:
        """The whole reply, what it says, and the response for the client. Raises ServerError."""
        self._last_event = b""
        if exchange.plugins:
            self._headers["x-plugins"] = json.dumps(exchange.plugins)
        async with self._opened(content) as response:
            is_stream = response.status < 300 and response.content_type == _EVENTS
            text = await (self._relay(exchange, response) if is_stream else response.read())
        whole = json_object(text)
        reply = exchange.api.read(whole) if response.status < 300 else None
        if not reply:
            raise error_of(response.status, self._redacted(text), response.headers)
        headers = _end_to_end(response.headers)
        return whole, reply, self.stream or whole_response(exchange, whole, text, headers)

    async def _relay(self, exchange: Exchange, response: ClientResponse) -> bytes:
        """Pass each event on. Returns the reply that they add up to, or the error among them."""
        events: list[Json] = []
        held = b""  # the opening events: a stream that fails right after them can still be tried again
        async for block in _blocks(response):
            data = b"\n".join(line[5:] for line in block.splitlines() if line.startswith(b"data:"))
            event = json_object(data)
            if error_in(event):
                self._last_event = self._redacted(block).encode()
                return json.dumps({"error": error_in(event)}).encode()
            events.append(event)
            if data.strip() == b"[DONE]" or event.get("type") in _LAST_EVENTS:
                self._last_event = block  # it waits until the reply is stored, since a client may exit on it
            elif not self.stream and (not event or event.get("type") in _OPENING_EVENTS):
                held += block + b"\n\n"
            elif not _is_unasked_usage(event, exchange.body):
                self.stream = self.stream or web.StreamResponse(headers=_end_to_end(response.headers))
                await self._write(held + block)
                held = b""
        return json.dumps(exchange.api.assemble(events) or {}).encode()

    async def _write(self, block: bytes) -> None:
        if self.stream and block:
            with suppress(ConnectionError):
                await self.stream.prepare(self._request)
                await self.stream.write(block + b"\n\n")

    async def finish(self, whole: bool) -> None:
        """End a stream. One that is not whole ends in its error, or else is cut, so that the client knows."""
        await self._write(self._last_event)
        if not whole and self._request.transport:
            self._request.transport.close()


async def _blocks(response: ClientResponse) -> AsyncIterator[bytes]:
    rest = b""
    async for chunk in response.content.iter_any():
        *blocks, rest = _EVENT_END.split(rest + chunk)
        for block in blocks:
            yield block
    if rest.strip():
        yield rest

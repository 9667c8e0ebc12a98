"""One try at sending a request to its server, and handing the reply back as it arrives."""

import json
import re
import ssl
import urllib.request
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import certifi
from aiohttp import web

from ..redaction import redact
from .apis import Reply
from .server_errors import ServerError, error_of
from .sessions import Exchange

PLUGIN_HEADER = "X-Plugins"
LONGEST_WAIT = 600

_PER_HOP = {
    *("host", "connection", "keep-alive", "transfer-encoding", "expect", "proxy-authorization"),
    *("content-length", "content-encoding", "accept-encoding"),
}
_EVENT_END = re.compile(rb"\r?\n\r?\n")
_OPENING_EVENTS = ("message_start", "ping", "response.created", "response.queued", "response.in_progress")
_LAST_EVENTS = ("response.completed", "response.incomplete", "message_stop")
_EVENTS = "text/event-stream"


def client() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar())


def end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if name.lower() not in _PER_HOP}


@cache
def _way_to(scheme: str, host: str) -> dict[str, Any]:
    """Loopback needs no proxy, and plain HTTP no certificates, which are slow to load."""
    options: dict[str, Any] = {}
    if host not in ("127.0.0.1", "localhost", "::1") and not urllib.request.proxy_bypass(host):
        options["proxy"] = urllib.request.getproxies().get(scheme)
    if scheme == "https":
        options["ssl"] = ssl.create_default_context()
        options["ssl"].load_verify_locations(certifi.where())
    return options


def whole_response(exchange: Exchange, whole: dict[str, Any], content: bytes) -> web.Response:
    """A whole reply, in the form that the client asked for."""
    if exchange.body.get("stream"):
        return web.Response(body=b"".join(exchange.api.stream(whole, exchange.body)), content_type=_EVENTS)
    return web.Response(body=content, content_type="application/json")


class Sending:
    """A client's request on its way. If the client goes away, the reply is still read, since it is paid for.

    Attributes:
        stream: the response to the client, once a part of a stream has been passed on.
    """

    def __init__(
        self,
        client: aiohttp.ClientSession,
        request: web.BaseRequest,
        base_url: str,
        path: str,
        headers: dict[str, str],
        secrets: Mapping[str, str],
    ) -> None:
        self._client, self._request, self._headers, self.secrets = client, request, headers, secrets
        base = urlsplit(base_url)
        query = "&".join(filter(None, [base.query, request.rel_url.raw_query_string]))
        self._url = base._replace(path=base.path.rstrip("/") + path, query=query).geturl()
        self._way = _way_to(base.scheme, base.hostname or "")
        self.stream: web.StreamResponse | None = None
        self._last_event = b""

    @asynccontextmanager
    async def _opened(
        self, content: bytes, seconds: float | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        seconds = min(seconds or LONGEST_WAIT, LONGEST_WAIT)
        options: dict[str, Any] = {
            "timeout": aiohttp.ClientTimeout(sock_connect=20, sock_read=seconds),
            "allow_redirects": False,
        }
        try:
            async with self._client.request(
                self._request.method,
                self._url,
                data=content or None,
                headers=self._headers,
                **options,
                **self._way,
            ) as response:
                yield response
        except aiohttp.SocketTimeoutError:
            worth_another = seconds < LONGEST_WAIT
            raise ServerError(
                f"sent nothing for {seconds:g} s", "transient" if worth_another else "unknown", 504
            ) from None
        except (aiohttp.ClientError, OSError) as error:
            raise ServerError(
                f"could not be reached ({redact(str(error), self.secrets)}); is it running?", "transient"
            ) from None

    async def pass_on(self, content: bytes) -> web.Response:
        """For a request that asks no model, such as one for embeddings."""
        async with self._opened(content) as response:
            body = await response.read()
            if response.status >= 400:
                body = redact(body.decode(errors="replace"), self.secrets).encode()
            return web.Response(status=response.status, body=body, headers=end_to_end(response.headers))

    async def ask(
        self, exchange: Exchange, content: bytes, heard: Callable[[], None]
    ) -> tuple[dict[str, Any], Reply, web.StreamResponse]:
        """The whole reply, what it says, and the response for the client. Raises ServerError."""
        self._last_event = b""
        if exchange.plugins:
            self._headers[PLUGIN_HEADER.lower()] = json.dumps(exchange.plugins)
        async with self._opened(content, exchange.route.get("timeout")) as response:
            if response.status < 300 and response.content_type == _EVENTS:
                whole = await self._relay(exchange, response, heard)
                text = json.dumps(whole).encode() if whole else b""
            else:
                text = await response.read()
                whole = _parsed(text)
        reply = exchange.api.read(whole) if response.status < 300 and whole else None
        if not (whole and reply):
            raise self._error(exchange, response, text)
        answer = self.stream or whole_response(exchange, whole, text)
        if not self.stream:
            answer.headers.update(end_to_end(response.headers) | {"content-type": answer.content_type})
        return whole, reply, answer

    def _error(self, exchange: Exchange, response: aiohttp.ClientResponse, text: bytes) -> ServerError:
        said = redact(text.decode(errors="replace"), self.secrets)
        return error_of(response.status, said, response.headers, exchange.model)

    async def _relay(
        self, exchange: Exchange, response: aiohttp.ClientResponse, heard: Callable[[], None]
    ) -> dict[str, Any] | None:
        """Pass each event on, and return the reply that they add up to."""
        events: list[dict[str, Any]] = []
        held = b""  # the opening events: a stream that fails right after them can still be tried again
        hides_usage = exchange.api.NAME == "chat" and not exchange.body.get("stream_options")
        async for block in _blocks(response):
            data = b"\n".join(line[5:] for line in block.splitlines() if line.startswith(b"data:"))
            event = _parsed(data)
            error = event and exchange.api.error_in(event)
            if error:
                self._last_event = redact(block.decode(errors="replace"), self.secrets).encode()
                raise self._error(exchange, response, json.dumps(error).encode())
            if event:
                heard()
                events.append(event)
            if data.strip() == b"[DONE]" or (event and event.get("type") in _LAST_EVENTS):
                self._last_event = block  # it waits until the reply is stored, since a client may exit on it
            elif not self.stream and (not event or event.get("type") in _OPENING_EVENTS):
                held += block + b"\n\n"
            elif not (hides_usage and event and event.get("usage") and not event.get("choices")):
                await self._write(response, held + block)
                held = b""
        return exchange.api.assemble(events)

    async def _write(self, response: aiohttp.ClientResponse, block: bytes) -> None:
        self.stream = self.stream or web.StreamResponse(headers=end_to_end(response.headers))
        with suppress(ConnectionError):
            await self.stream.prepare(self._request)
            await self.stream.write(block + b"\n\n")

    async def finish(self, whole: bool) -> None:
        """End a stream. One that is not whole ends in its error, or else is cut, so that the client knows."""
        if self.stream and self._last_event:
            with suppress(ConnectionError):
                await self.stream.write(self._last_event + b"\n\n")
        if not whole and self._request.transport:
            self._request.transport.close()


async def _blocks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    rest = b""
    async for chunk in response.content.iter_any():
        *blocks, rest = _EVENT_END.split(rest + chunk)
        for block in blocks:
            yield block
    if rest.strip():
        yield rest


def _parsed(text: bytes) -> dict[str, Any] | None:
    with suppress(ValueError):
        data = json.loads(text, parse_constant=lambda name: None)  # log probabilities can be -Infinity
        return data if isinstance(data, dict) else None
    return None

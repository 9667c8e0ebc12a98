"""What the gateway does with a request: replay it, or send it on within the limits, and record it."""

import asyncio
import json
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any

from aiohttp import web

from ..formatting import duration
from ..redaction import redact
from . import upstream
from .apis import APIS
from .destinations import RESULT_HEADER, ROUTE_HEADER, NoDestination, Route, destination
from .limits import Limits, backoff
from .server_errors import PROMPT_FAULTS, ServerError, advice, refused_fields
from .sessions import Exchange, Session

LARGEST_BODY = 64_000_000
SILENT_SECONDS = 15

_BY_PATH = {api.PATH: api for api in APIS.values()}
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")


class Proxy:
    def __init__(
        self, sessions: Mapping[str, tuple[Session, str]], limits: Limits, on_trouble: Callable[[str], None]
    ) -> None:
        self._sessions, self._limits, self._on_trouble = sessions, limits, on_trouble
        self._troubles: dict[Exchange, str] = {}
        self._refused: dict[tuple[str, str], set[str]] = {}  # by server and model, the fields that it refuses

    async def serve(self, listeners: list[socket.socket], closed: Future[None]) -> None:
        runner = web.ServerRunner(
            web.Server(self._handle, access_log=None, keepalive_timeout=1e9), shutdown_timeout=0.1
        )
        await runner.setup()
        async with upstream.client() as self._client:
            for listener in listeners:
                await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
            await asyncio.wrap_future(closed)
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        _, token, *rest = request.path.split("/")
        if token not in self._sessions or ".." in rest:
            return _error_response(ServerError("this address is of no run that is under way", "unknown", 401))
        (session, route_key), path = self._sessions[token], "/".join(["", *rest]).removeprefix("/v1")
        try:
            content = await request.clone(client_max_size=LARGEST_BODY).read()
        except web.HTTPRequestEntityTooLarge:
            limit = f"the request is larger than the limit of {LARGEST_BODY // 10**6} MB"
            return _error_response(ServerError(limit, "too long", 413))
        headers = upstream.end_to_end(request.headers)
        route: Route = json.loads(headers.pop(ROUTE_HEADER.lower(), "{}"))
        if route.get("key") != route_key:  # a program, which knows neither its server nor that one's key
            try:
                speaks = (
                    "messages" if path.startswith("/messages") or "anthropic-version" in headers else "chat"
                )
                server = destination(speaks, session.connection, session.variables)
            except NoDestination as error:
                session.add("fatal", str(error))
                return _error_response(ServerError(str(error), "key", 401))
            route = {"to": server.base_url}
            headers = {name: value for name, value in headers.items() if name not in _KEY_HEADERS}
            headers |= {name.lower(): value for name, value in server.headers.items()}
        keys = {
            headers[name].removeprefix("Bearer "): "[secret key]" for name in _KEY_HEADERS if name in headers
        }
        secrets = {key: mark for key, mark in keys.items() if len(key) >= 12} | dict(session.secrets)
        sending = upstream.Sending(self._client, request, route["to"], path, headers, secrets)

        task = asyncio.current_task()
        assert task
        session.open_requests.add(task)
        try:
            body = _model_request(content) if request.method == "POST" and path in _BY_PATH else None
            if body is None:
                return await sending.pass_on(content)
            return await self._answer(Exchange(session, _BY_PATH[path], body, route), sending, content)
        except ServerError as error:
            return _error_response(error)
        finally:
            session.open_requests.discard(task)

    async def _answer(
        self, exchange: Exchange, sending: upstream.Sending, content: bytes
    ) -> web.StreamResponse:
        stored = exchange.stored_reply()
        reply = stored and exchange.api.read(stored)
        if stored and reply:
            exchange.record_turn(stored, reply, latency_ms=None, reused=True)
            response = upstream.whole_response(exchange, stored, json.dumps(stored).encode())
            response.headers[RESULT_HEADER] = "replayed"
            return response
        exchange.record_state()
        try:
            return await self._send_with_retries(exchange, sending, content)
        except ServerError as error:
            said = f"{exchange.where} {error}{advice(error, exchange.model, exchange.session.retries)}"
            error.args = (redact(said, sending.secrets),)
            if error.kind in PROMPT_FAULTS:
                exchange.session.digests.discard(exchange.digest)
                exchange.observe("warn", message=str(error), fault=error.kind, answers=exchange.digest)
            else:
                exchange.record_state(str(error), error.kind)
            if sending.stream:  # the client has had a part of it
                await sending.finish(whole=False)
                return sending.stream
            raise
        finally:
            self._report(exchange, None)

    async def _send_with_retries(
        self, exchange: Exchange, sending: upstream.Sending, content: bytes
    ) -> web.StreamResponse:
        session, body, optional = exchange.session, exchange.body, exchange.route.get("optional", [])
        if exchange.api.NAME == "chat" and body.get("stream") and not body.get("stream_options"):
            # Else a stream reports no tokens. The client does not get the chunk that this adds.
            body, optional = body | {"stream_options": {"include_usage": True}}, [*optional, "stream_options"]
        known = self._refused.setdefault((exchange.server, exchange.model), set())
        left_out = known.intersection(optional, body)
        tries, delay, lost_time = 0, 0.0, 0.0
        while True:
            sent = content if body is exchange.body and not left_out else _without(body, left_out)
            async with self._permit(exchange, delay, lost_time):
                began = time.perf_counter()
                try:
                    with self._watching(exchange) as heard:
                        whole, reply, response = await sending.ask(exchange, sent, heard)
                    break
                except ServerError as raised:
                    error, lost_time = raised, time.perf_counter() - began
            refused, delay = refused_fields(error, optional) - left_out, 0.0
            if refused:
                left_out |= refused
                continue
            if error.kind != "transient" or tries >= session.retries or sending.stream or session.is_over:
                raise error
            delay, tries = max(error.retry_after, backoff(tries)), tries + 1
            if error.retry_after and exchange.connection and session.runtime:
                self._limits.hold(session.runtime, error.retry_after)
            exchange.observe("warn", message=f"{exchange.where} {error}; trying again")
            self._report(exchange, f"{exchange.where} {error}; trying again in {duration(delay)}")
        for name in left_out - known:  # only now is it sure to be the cause
            remedy = "sent as max_completion_tokens" if name == "max_tokens" else "left out"
            exchange.observe("note", message=f"the server refuses `{name}`, so it is {remedy}")
        known |= left_out
        missing = sorted(left_out - {"max_tokens", "stream_options"})
        latency = round(1000 * (time.perf_counter() - began), 1)
        exchange.record_turn(whole, reply, latency_ms=latency, **({"left_out": missing} if missing else {}))
        await sending.finish(whole=True)
        return response

    @asynccontextmanager
    async def _permit(self, exchange: Exchange, delay: float, lost_time: float) -> AsyncIterator[None]:
        """Wait, off the run's clock, for `delay` seconds and for the runtime's limits."""
        clock, runtime = exchange.session.clock, exchange.session.runtime if exchange.connection else None
        async with AsyncExitStack() as held:
            clock.pause(credit=lost_time)
            try:
                if delay:
                    await asyncio.sleep(delay)
                if runtime and runtime.max_concurrency:
                    await held.enter_async_context(self._limits.slot(runtime))
                if runtime:
                    await self._limits.take_turn(runtime)
            finally:
                clock.go()
            if self._limits.exhausted:
                raise ServerError("was not asked, since the budget `max_cost` is spent", "budget", 402)
            yield

    @contextmanager
    def _watching(self, exchange: Exchange) -> Iterator[Callable[[], None]]:
        """Name the server if it is silent for long. Gives the function to call once it is heard."""
        silent = f"{exchange.where} has not answered for over {SILENT_SECONDS} s"
        timer = asyncio.get_running_loop().call_later(SILENT_SECONDS, self._report, exchange, silent)

        def heard() -> None:
            timer.cancel()
            self._report(exchange, None)

        try:
            yield heard
        finally:
            timer.cancel()

    def _report(self, exchange: Exchange, trouble: str | None) -> None:
        before = next(iter(self._troubles.values()), "")
        if trouble:
            self._troubles[exchange] = trouble
        else:
            self._troubles.pop(exchange, None)
        oldest = next(iter(self._troubles.values()), "")
        if oldest != before:
            self._on_trouble(oldest)


def _model_request(content: bytes) -> dict[str, Any] | None:
    """The body, if it asks a model. A request for the background has no reply to wait for."""
    with suppress(ValueError):
        body = json.loads(content)
        if isinstance(body, dict) and "model" in body and not body.get("background"):
            return body
    return None


def _without(body: dict[str, Any], left_out: set[str]) -> bytes:
    sent = {name: value for name, value in body.items() if name not in left_out}
    if "max_tokens" in left_out:
        sent["max_completion_tokens"] = body["max_tokens"]
    return json.dumps(sent).encode()


def _error_response(error: ServerError) -> web.Response:
    """The retries are spent already, whatever the client would like to do."""
    body = error.body or json.dumps(
        {"type": "error", "error": {"type": "gateway_error", "message": str(error)}}
    )
    headers = {"x-should-retry": "false", RESULT_HEADER: json.dumps([error.kind, str(error)])}
    return web.Response(
        status=error.status, body=body.encode(), content_type="application/json", headers=headers
    )

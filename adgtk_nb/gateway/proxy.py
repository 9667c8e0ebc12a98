"""What the gateway does with a request: replay it, or send it on within the limits, and record it."""

import asyncio
import json
import socket
import time
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
from aiohttp import web

from ..formatting import duration
from ..redaction import redact
from .apis import APIS, json_object
from .destinations import RESULT_HEADER
from .limits import Limits, backoff
from .server_errors import PROMPT_FAULTS, ServerError, advice, refused_fields
from .sessions import Exchange, Session
from .upstream import Sending, whole_response

LARGEST_BODY = 64_000_000
SILENT_SECONDS = 15

_BY_PATH = {api.PATH: api for api in APIS.values()}


class Proxy:
    def __init__(self, sessions: Mapping[str, Session], limits: Limits, on_trouble: Callable[[str], None]):
        self._sessions, self._limits, self._on_trouble = sessions, limits, on_trouble
        self._troubles: dict[Exchange, str] = {}
        self._refused: dict[tuple[str, str], set[str]] = {}  # by server and model, the fields that it refuses

    async def serve(self, listeners: list[socket.socket], closed: Future[None]) -> None:
        self._loop = asyncio.get_running_loop()
        server = web.Server(self._handle, access_log=None, keepalive_timeout=1e9)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        unlimited, no_cookies = aiohttp.TCPConnector(limit=0), aiohttp.DummyCookieJar()
        async with aiohttp.ClientSession(connector=unlimited, cookie_jar=no_cookies) as self._client:
            for listener in listeners:
                await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
            await asyncio.wrap_future(closed)
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        _, token, *rest = request.path.split("/")
        session, path = self._sessions.get(token), "/".join(["", *rest]).removeprefix("/v1")
        if not session or ".." in rest:
            return _error_response(ServerError("this address is of no run that is under way", "unknown", 401))
        task = asyncio.current_task()
        assert task
        session.open_requests.add(task)
        try:
            content = await request.clone(client_max_size=LARGEST_BODY).read()
            sending, body = Sending(self._client, request, session, path), json_object(content)
            # A request for the background has no reply to wait for.
            if path not in _BY_PATH or "model" not in body or body.get("background"):
                return await sending.pass_on(content)
            exchange = Exchange(session, _BY_PATH[path], body, sending.route)
            return await self._answer(exchange, sending, content)
        except web.HTTPRequestEntityTooLarge:
            limit = f"the request is larger than the limit of {LARGEST_BODY // 10**6} MB"
            return _error_response(ServerError(limit, "too long", 413))
        except ServerError as error:
            return _error_response(error)
        finally:
            session.open_requests.discard(task)

    async def _answer(self, exchange: Exchange, sending: Sending, content: bytes) -> web.StreamResponse:
        stored = exchange.stored_reply()
        reply = stored and exchange.api.read(stored)
        if stored and reply:
            exchange.record_turn(stored, reply, latency_ms=None, reused=True)
            return whole_response(exchange, stored, json.dumps(stored).encode(), {RESULT_HEADER: "replayed"})
        exchange.record_state()
        try:
            return await self._send(exchange, sending, content)
        except ServerError as error:
            said = f"{exchange.where} {error}{advice(error, exchange.model, exchange.session.retries)}"
            error.args = (redact(said, sending.secrets),)
            exchange.session.digests.discard(exchange.digest)  # if the code tries again, it is this request
            if error.kind in PROMPT_FAULTS:
                exchange.observe("warn", message=str(error), fault=error.kind, answers=exchange.digest)
            else:
                exchange.record_state(str(error), error.kind)
            if sending.stream:  # the client has had a part of it
                await sending.finish(whole=False)
                return sending.stream
            raise
        finally:
            self._report(exchange, None)

    async def _send(self, exchange: Exchange, sending: Sending, content: bytes) -> web.StreamResponse:
        """Try until the server answers or the retries are spent."""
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
                silence = self._loop.call_later(SILENT_SECONDS, self._report_silence, exchange, sending)
                try:
                    whole, reply, response = await sending.ask(exchange, sent)
                    break
                except ServerError as raised:
                    error, lost_time = raised, time.perf_counter() - began
                finally:
                    silence.cancel()
            refused, delay = refused_fields(error, optional) - left_out, 0.0
            if refused:
                left_out |= refused
                continue
            if error.kind != "transient" or tries >= session.retries or sending.stream or session.is_over:
                raise error
            delay, tries = max(error.retry_after, backoff(tries)), tries + 1
            if error.retry_after and exchange.limited_by:
                self._limits.hold(exchange.limited_by, error.retry_after)
            exchange.observe("warn", message=f"{exchange.where} {error}; trying again")
            self._report(exchange, f"{exchange.where} {error}; trying again in {duration(delay)}")
        known |= left_out  # only now is it sure to be the cause
        missing = sorted(left_out - {"max_tokens", "stream_options"})
        exchange.record_turn(whole, reply, round(1000 * (time.perf_counter() - began), 1), left_out=missing)
        await sending.finish(whole=True)
        return response

    @asynccontextmanager
    async def _permit(self, exchange: Exchange, delay: float, lost_time: float) -> AsyncIterator[None]:
        """Wait, off the run's clock, for `delay` seconds and for the runtime's limits."""
        clock, runtime = exchange.session.clock, exchange.limited_by
        async with AsyncExitStack() as held:
            clock.pause(credit=lost_time)
            try:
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

    def _report_silence(self, exchange: Exchange, sending: Sending) -> None:
        if not sending.stream:
            self._report(exchange, f"{exchange.where} has not answered for over {SILENT_SECONDS} s")

    def _report(self, exchange: Exchange, trouble: str | None) -> None:
        """The oldest trouble is the one that is shown."""
        if trouble:
            self._troubles[exchange] = trouble
        if trouble or self._troubles.pop(exchange, None):
            self._on_trouble(next(iter(self._troubles.values()), ""))


def _without(body: dict[str, object], left_out: set[str]) -> bytes:
    sent = {name: value for name, value in body.items() if name not in left_out}
    if "max_tokens" in left_out:
        sent["max_completion_tokens"] = body["max_tokens"]
    return json.dumps(sent).encode()


def _error_response(error: ServerError) -> web.Response:
    """The retries are spent already, whatever the client would like to do."""
    own = {"type": "error", "error": {"type": "gateway_error", "message": str(error)}}
    headers = {"x-should-retry": "false", RESULT_HEADER: json.dumps([error.kind, str(error)])}
    return web.json_response(text=error.body or json.dumps(own), status=error.status, headers=headers)

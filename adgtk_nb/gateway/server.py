"""The gateway: an HTTP server on loopback, through which every model request of every run passes."""

import asyncio
import secrets
import socket
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path

from .destinations import GatewayAddress
from .limits import Limits
from .sessions import Session


class Gateway:
    """It serves from a thread of its own until it is closed.

    Args:
        on_trouble: is told what holds requests up, such as a silent server, or "" once nothing does.
        with_socket: whether it also listens on a Unix socket, for a sandbox that has no network.
    """

    def __init__(
        self,
        limits: Limits,
        on_trouble: Callable[[str], None] = lambda trouble: None,
        with_socket: bool = False,
    ) -> None:
        self.limits = limits
        self._sessions: dict[str, Session] = {}  # by token
        self._listeners = [socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)]
        self._url, self._socket = f"http://127.0.0.1:{self._listeners[0].getsockname()[1]}", None
        self._cleanup = ExitStack()
        if with_socket:
            self._socket = str(Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "gateway"))
            self._listeners.append(socket.create_server(self._socket, family=socket.AF_UNIX))
        self._loop, self._closed = asyncio.new_event_loop(), Future[None]()
        self._thread = threading.Thread(target=self._serve, args=(on_trouble,), name="gateway", daemon=True)
        self._thread.start()

    def _serve(self, on_trouble: Callable[[str], None]) -> None:
        from .proxy import Proxy  # aiohttp loads while the first kernel starts

        serving = Proxy(self._sessions, self.limits, on_trouble).serve(self._listeners, self._closed)
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serving)

    def open(self, session: Session) -> GatewayAddress:
        token = secrets.token_hex(16)
        self._sessions[token] = session
        return GatewayAddress(f"{self._url}/{token}", token, self._socket, session.route_key)

    def end(self, address: GatewayAddress) -> None:
        """Its token stops working, and the requests that it still has open are given up."""
        for request in list(self._sessions.pop(address.token).open_requests):
            self._loop.call_soon_threadsafe(request.cancel)

    def close(self) -> None:
        self._closed.set_result(None)
        self._thread.join()
        self._cleanup.close()

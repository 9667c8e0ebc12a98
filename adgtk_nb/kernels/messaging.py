"""Sending requests to a kernel and waiting for its messages.

nbclient's own waiting needs an event loop in each thread, sleeps at the start and the end, and cannot
be stopped.
"""

import logging
import signal
import time
from collections.abc import Callable
from typing import Any

import zmq
from jupyter_client import BlockingKernelClient

from .kernel_processes import Kernel
from .notebook_job import POLL_SECONDS, KernelDied

IDLE_SECONDS = 4  # another kernel may drop messages in a flood, the one that ends a cell among them
QUIET = logging.Logger(__name__, logging.CRITICAL)  # the libraries log outputs, which may hold secrets

Message = dict[str, Any]


class KernelConnection:
    """While it waits it calls `on_poll` twenty times a second, which may raise to end the wait."""

    def __init__(self, kernel: Kernel, on_poll: Callable[[], None]) -> None:
        self._kernel, self._on_poll = kernel, on_poll
        self._next_poll = 0.0
        self._poller = zmq.Poller()
        self._context: zmq.Context = zmq.Context()
        for option, value in {zmq.RECONNECT_IVL: 2, zmq.RECONNECT_IVL_MAX: 20, zmq.RCVHWM: 16}.items():
            self._context.setsockopt(option, value)
        self.client: Any = BlockingKernelClient(context=self._context, log=QUIET)

    def open(self) -> Message:
        """Wait for the kernel to start, and return what it says about itself."""
        self.client.load_connection_info(self._kernel.connection)
        self.client.start_channels(stdin=False, hb=False, control=False)
        self.client.shell_channel.socket.sndtimeo = 1000
        for channel in (self.client.iopub_channel, self.client.shell_channel):
            self._poller.register(channel.socket, zmq.POLLIN)

        # Until something comes by iopub our subscription may not have arrived, and outputs would be lost.
        self.client.kernel_info()
        info, subscribed = None, False
        while not (info and subscribed):
            message = self._receive()
            if not message:
                if info:
                    self.client.kernel_info()
            elif message["msg_type"] == "kernel_info_reply":
                info = message["content"]
            else:
                subscribed = True
        return info

    def close(self) -> None:
        self._context.destroy(linger=0)

    def evaluate(self, expression: str) -> str:
        """Send a request that leaves no cell, history or execution count, and return its id."""
        asked = {"result": expression}
        return self.client.execute("", silent=True, store_history=False, user_expressions=asked)

    def reply_to(self, request: str, on_output: Callable[[Message], None] = lambda _: None) -> Message:
        """The reply to a request, once its outputs are handled."""
        reply, idle, last_message = None, False, time.monotonic()
        while not (reply and (idle or time.monotonic() - last_message > IDLE_SECONDS)):
            message = self._receive()
            if not message or message["parent_header"].get("msg_id") != request:
                continue
            if message["msg_type"] == "execute_reply":
                reply = message["content"]
            else:
                idle = idle or message["content"].get("execution_state") == "idle"
                on_output(message)
            last_message = time.monotonic()
        return reply

    def _receive(self) -> Message | None:
        """The next message, or None if none comes soon."""
        ready = dict(self._poller.poll(int(POLL_SECONDS * 1000)))
        if not ready or time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + POLL_SECONDS
            self._on_poll()
        status = None if ready else self._kernel.wait(0)
        if status is not None:
            raise KernelDied(_describe_exit(status))
        for channel in (self.client.shell_channel, self.client.iopub_channel):
            if channel.socket in ready:
                return channel.get_msg(0)
        return None


def _describe_exit(status: int) -> str:
    name = {128 + number: number.name for number in signal.Signals}.get(status)
    if name == "SIGKILL":
        return "it got SIGKILL, as happens when memory runs out"
    return f"it got {name}" if name else f"it exited with status {status}"

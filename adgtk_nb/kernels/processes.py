"""Kernel processes and fork servers, as the calling process holds them."""

import contextlib
import itertools
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from . import guard
from .choice import Choice

CHANNELS = ("shell", "iopub", "stdin", "control", "hb")
SERVER_DIED = -1  # in place of an exit status
COMMAND = [sys.executable, "-m", str(__package__)]


def private_folder() -> Path:
    too_long = sys.platform != "win32" and len(os.fsencode(tempfile.gettempdir())) > 60  # for a socket
    return Path(tempfile.mkdtemp(prefix="adgtk-", dir="/tmp" if too_long else None))


def _connection(folder: Path, ports: list[int] | None = None) -> dict[str, Any]:
    """Write the connection file: loopback ports if given, else sockets in the folder."""
    info: dict[str, Any] = {"key": secrets.token_hex(16), "signature_scheme": "hmac-sha256"}
    info |= (
        {"transport": "tcp", "ip": "127.0.0.1"} if ports else {"transport": "ipc", "ip": str(folder / "s")}
    )
    info |= {f"{name}_port": port for name, port in zip(CHANNELS, ports or range(1, 6), strict=True)}
    (folder / "connection.json").write_text(json.dumps(info))
    return info


class ColdKernel:
    """A kernel started from nothing, under a guard."""

    start = "cold"
    _ports_lock = threading.Lock()

    def __init__(self, choice: Choice, environment: dict[str, str], workspace: Path) -> None:
        with contextlib.ExitStack() as undo:
            folder = private_folder()
            undo.callback(shutil.rmtree, folder, ignore_errors=True)
            # Not every language's kernel can use Unix sockets.
            use_ports = sys.platform == "win32" or choice.language != "python"
            self.connection = _connection(folder, self._reserve_ports(undo) if use_ports else None)
            argv, cwd = [*COMMAND, "cold", str(folder)], folder
            if choice.spec:
                from jupyter_client import KernelManager

                manager = KernelManager(connection_file=str(folder / "connection.json"))
                manager._kernel_spec = choice.spec
                argv, cwd = manager.format_kernel_cmd(), workspace
                environment = (
                    environment | _spec_environment(choice, environment) | {"IPYTHONDIR": str(folder)}
                )
            self._process = guard.start(
                argv, env=environment, cwd=cwd, stdout=subprocess.PIPE, grace=0, scratch=folder
            )
            self._undo = undo.pop_all()
        self._said = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _reserve_ports(self, undo: contextlib.ExitStack) -> list[int]:
        import jupyter_client

        with self._ports_lock:
            cache = jupyter_client.connect.LocalPortCache.instance()
            ports = [cache.find_available_port("127.0.0.1") for _ in CHANNELS]
        for port in ports:
            undo.callback(cache.return_port, port)
        return ports

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            while data := os.read(pipe.fileno(), 65536):
                self._said = (self._said + data)[-65536:]

    def last_words(self) -> str:
        """The last lines that the process wrote to its own output."""
        self._reader.join(0.1)
        return "\n".join(self._said.decode(errors="replace").splitlines()[-30:])

    def wait(self, seconds: float) -> int | None:
        """The exit status, if the kernel and all that it started end in time."""
        deadline = time.monotonic() + seconds
        while (status := self._process.poll()) is None and time.monotonic() < deadline:
            time.sleep(0.005)
        return status

    def kill(self) -> None:
        self._process.stop()
        self._reader.join(1)
        self._undo.close()


def _spec_environment(choice: Choice, environment: dict[str, str]) -> dict[str, str]:
    from string import Template

    return {name: Template(value).safe_substitute(environment) for name, value in choice.spec.env.items()}


class WarmKernel:
    """A kernel forked by a server; `server.py` describes the line."""

    start = "warm"

    def __init__(self, requests: socket.socket, folder: Path) -> None:
        folder.mkdir()
        self.connection = _connection(folder)
        self._folder = folder
        self._status: int | None = None
        self._line, theirs = socket.socketpair()
        with theirs, contextlib.suppress(OSError):  # a dead server shows as a dead kernel
            socket.send_fds(requests, [folder.name.encode()], [theirs.fileno()], socket.MSG_NOSIGNAL)

    def last_words(self) -> str:
        return ""

    def wait(self, seconds: float) -> int | None:
        """The exit status, if the kernel and all that it started end in time."""
        if self._status is None:
            self._line.settimeout(seconds)
            with contextlib.suppress(TimeoutError, BlockingIOError):
                self._status = int(self._line.recv(16) or SERVER_DIED)
        return self._status

    def kill(self) -> None:
        if self._line.fileno() < 0:
            return
        with self._line:
            self._line.shutdown(socket.SHUT_WR)
            self.wait(10)
        shutil.rmtree(self._folder, ignore_errors=True)


Kernel = ColdKernel | WarmKernel


class ForkServer:
    """One environment's server, with a kernel that starts while the run before it works."""

    def __init__(self, environment: dict[str, str], modules: tuple[str, ...]) -> None:
        self.users = 0
        self._folder = private_folder()
        self._names = itertools.count()
        self._lock = threading.Lock()
        self._spare: WarmKernel | None = None
        self._loaded: set[str] | None = None
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, contextlib.ExitStack() as undo:
            undo.callback(shutil.rmtree, self._folder)
            undo.callback(self._requests.close)
            # Not multiprocessing, which cannot start children from a daemon such as a Dask worker.
            self._process = subprocess.Popen(
                [*COMMAND, "server", str(self._folder), str(os.getpid()), *modules],
                env=environment,
                cwd=self._folder,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            undo.pop_all()

    def alive(self) -> bool:
        return self._process.poll() is None

    def loaded(self) -> set[str] | None:
        """The top-level modules that it imported for the notebook; None until it is ready."""
        if self._loaded is None and (listing := self._folder / "loaded").exists():
            self._loaded = set(listing.read_text().split())
        return self._loaded

    def take(self) -> WarmKernel:
        with self._lock:
            kernel, self._spare = self._spare or self._fork(), None
            with contextlib.suppress(OSError):
                self._spare = self._fork()
            return kernel

    def _fork(self) -> WarmKernel:
        return WarmKernel(self._requests, self._folder / str(next(self._names)))

    def close(self) -> None:
        with self._lock:
            self._process.terminate()
            try:
                self._process.wait(10)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
            self._requests.close()
            if spare := self._spare:
                self._spare = None
                spare.kill()
            shutil.rmtree(self._folder, ignore_errors=True)

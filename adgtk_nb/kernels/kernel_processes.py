"""Kernel processes and fork servers, as the calling process holds them."""

import contextlib
import itertools
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from string import Template
from typing import Any

from . import process_guard
from .kernelspecs import KernelChoice

SERVER_DIED = -1  # in place of an exit status
COMMAND = [sys.executable, "-m", str(__package__)]


def private_folder() -> Path:
    too_long = sys.platform != "win32" and len(os.fsencode(tempfile.gettempdir())) > 60  # for a socket
    return Path(tempfile.mkdtemp(prefix="adgtk-", dir="/tmp" if too_long else None))


def _write_connection_file(folder: Path, *, tcp: bool = False) -> Any:
    """The kernel will listen on loopback ports, or else on Unix sockets in the folder."""
    import jupyter_client

    return jupyter_client.write_connection_file(
        str(folder / "connection.json"),
        transport="tcp" if tcp else "ipc",
        ip="127.0.0.1" if tcp else str(folder / "s"),
        key=secrets.token_hex(16).encode(),
    )[1]


class ColdKernel:
    """A kernel started from nothing. The guard deletes its folder."""

    start = "cold"

    def __init__(self, choice: KernelChoice, environment: dict[str, str], workspace: Path) -> None:
        import jupyter_client

        folder = private_folder()
        try:
            # Not every language's kernel can use Unix sockets.
            tcp = sys.platform == "win32" or choice.language != "python"
            self.connection = _write_connection_file(folder, tcp=tcp)
            argv, cwd = [*COMMAND, "cold", str(folder)], folder
            if choice.spec:
                manager = jupyter_client.KernelManager(connection_file=str(folder / "connection.json"))
                manager._kernel_spec = choice.spec
                argv, cwd = manager.format_kernel_cmd(), workspace
                own = {
                    name: Template(text).safe_substitute(environment)
                    for name, text in choice.spec.env.items()
                }
                environment = environment | own | {"IPYTHONDIR": str(folder)}
            self._process = process_guard.start(
                argv, env=environment, cwd=cwd, stdout=subprocess.PIPE, grace=0, scratch=folder
            )
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        self._output = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            while data := os.read(pipe.fileno(), 65536):
                self._output = (self._output + data)[-65536:]

    def recent_output(self) -> str:
        """The last lines that the process wrote to its own output."""
        self._reader.join(0.1)
        return "\n".join(self._output.decode(errors="replace").splitlines()[-30:])

    def wait(self, seconds: float) -> int | None:
        """The exit status, if the kernel and all that it started end in time."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(seconds)
        return None

    def close(self) -> None:
        self._process.stop()
        self._reader.join(1)


class WarmKernel:
    """A kernel forked by a server; `fork_server.py` describes its status socket."""

    start = "warm"

    def __init__(self, requests: socket.socket, folder: Path) -> None:
        folder.mkdir()
        self.connection = _write_connection_file(folder)
        self._folder = folder
        self._status: int | None = None
        self._status_socket, their_end = socket.socketpair()
        with their_end, contextlib.suppress(OSError):  # a dead server shows as a dead kernel
            socket.send_fds(requests, [folder.name.encode()], [their_end.fileno()], socket.MSG_NOSIGNAL)

    def recent_output(self) -> str:
        return ""

    def wait(self, seconds: float) -> int | None:
        """The exit status, if the kernel and all that it started end in time."""
        if self._status is None:
            self._status_socket.settimeout(seconds)
            with contextlib.suppress(TimeoutError, BlockingIOError):
                self._status = int(self._status_socket.recv(16) or SERVER_DIED)
        return self._status

    def close(self) -> None:
        if self._status_socket.fileno() < 0:
            return
        with self._status_socket:
            self._status_socket.shutdown(socket.SHUT_WR)
            self.wait(10)
        shutil.rmtree(self._folder, ignore_errors=True)


Kernel = ColdKernel | WarmKernel


class ForkServer:
    """The process that `fork_server.py` runs in. A spare kernel starts while the one before it works."""

    def __init__(self, environment: dict[str, str], modules: tuple[str, ...]) -> None:
        self._folder = private_folder()
        self._names = itertools.count()
        self._lock = threading.Lock()
        self._spare: WarmKernel | None = None
        self._preloaded: set[str] | None = None
        self._requests, their_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with their_end, contextlib.ExitStack() as undo:
            undo.callback(shutil.rmtree, self._folder)
            undo.callback(self._requests.close)
            # Not multiprocessing, which cannot start children from a daemon such as a Dask worker.
            self._process = subprocess.Popen(
                [*COMMAND, "server", str(self._folder), str(os.getpid()), *modules],
                env=environment,
                cwd=self._folder,
                stdin=their_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            undo.pop_all()

    def alive(self) -> bool:
        return self._process.poll() is None

    def preloaded(self) -> set[str] | None:
        """The top-level modules that it imported for the notebook; None until it is ready."""
        if self._preloaded is None and (listing := self._folder / "preloaded").exists():
            self._preloaded = set(listing.read_text().split())
        return self._preloaded

    def take_kernel(self) -> WarmKernel:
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
                spare.close()
            shutil.rmtree(self._folder, ignore_errors=True)

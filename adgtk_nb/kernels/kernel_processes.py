"""Kernel processes and fork servers, as the calling process holds them."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections import deque
from pathlib import Path
from string import Template
from typing import Any

from . import process_guard
from .kernelspecs import KernelChoice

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

    def __init__(self, choice: KernelChoice, environment: dict[str, str], workspace: Path) -> None:
        import jupyter_client

        folder = private_folder()
        # Not every language's kernel can use Unix sockets.
        tcp = sys.platform == "win32" or choice.language != "python"
        self.connection = _write_connection_file(folder, tcp=tcp)
        argv, cwd = [*COMMAND, str(folder)], folder
        spec = choice.spec
        if spec:
            manager = jupyter_client.KernelManager(connection_file=str(folder / "connection.json"))
            manager._kernel_spec = spec
            argv, cwd = manager.format_kernel_cmd(), workspace
            own = {name: Template(text).safe_substitute(environment) for name, text in spec.env.items()}
            environment = environment | own | {"IPYTHONDIR": str(folder)}
        self._process = process_guard.start(
            argv, env=environment, cwd=cwd, stdout=subprocess.PIPE, grace=0, scratch=folder
        )
        self._output: deque[bytes] = deque(maxlen=30)
        self._reader = threading.Thread(target=self._read, args=(self._process.stdout,), daemon=True)
        self._reader.start()

    def _read(self, pipe: Any) -> None:
        with pipe:
            self._output.extend(iter(pipe.read1, b""))

    def recent_output(self) -> str:
        """The last lines that the process wrote to its own output."""
        self._reader.join(0.1)
        return b"".join(self._output).decode(errors="replace")

    def wait(self, seconds: float) -> int | None:
        """The exit status, if the kernel and all that it started end in time."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(seconds)
        return None

    def close(self) -> None:
        self._process.stop()
        self._reader.join(1)


class WarmKernel:
    """A kernel forked by a server; `fork_server.py` describes the connection to it."""

    def __init__(self, server_folder: Path) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=server_folder))
        self.connection = _write_connection_file(self._folder)
        self._status: int | None = None
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(str(server_folder / "socket"))
        self._socket.send(self._folder.name.encode(), socket.MSG_NOSIGNAL)

    def recent_output(self) -> str:
        return ""

    def wait(self, seconds: float) -> int | None:
        """The exit status, if the kernel and all that it started end in time."""
        if self._status is None:
            self._socket.settimeout(seconds)
            with contextlib.suppress(OSError):  # no answer yet
                self._status = int(self._socket.recv(16) or 137)  # a dead server's kernels get SIGKILL
        return self._status

    def close(self) -> None:
        with self._socket, contextlib.suppress(OSError):  # it may be closed already
            self._socket.shutdown(socket.SHUT_WR)
            self.wait(10)
        shutil.rmtree(self._folder, ignore_errors=True)


Kernel = ColdKernel | WarmKernel


class ForkServer:
    """The process that `fork_server.py` runs in. A spare kernel starts while the one before it works."""

    def __init__(self, environment: dict[str, str], modules: tuple[str, ...]) -> None:
        self._folder = folder = private_folder()
        self._lock = threading.Lock()
        self._spare: WarmKernel | None = None
        # Not multiprocessing, which cannot start children from a daemon such as a Dask worker.
        # Requests wait in the socket's queue while the server imports.
        with socket.create_server(str(folder / "socket"), family=socket.AF_UNIX, backlog=1024) as listener:
            argv = [*COMMAND, str(folder), str(listener.fileno()), *modules]
            self._process = process_guard.start(
                argv, env=environment, cwd=folder, grace=0, scratch=folder, pass_fds=[listener.fileno()]
            )

    def alive(self) -> bool:
        return self._process.poll() is None

    def take_kernel(self) -> WarmKernel:
        with self._lock:
            kernel, self._spare = self._spare or WarmKernel(self._folder), None
            with contextlib.suppress(OSError):
                self._spare = WarmKernel(self._folder)
            return kernel

    def close(self) -> None:
        """The guard ends the server and its kernels, and deletes the folder."""
        with self._lock:
            self._process.stop()
            if self._spare:
                self._spare.close()

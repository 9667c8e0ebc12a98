"""What runs in a kernel's process: a real ipykernel that starts and exits quickly."""

import atexit
import contextlib
import ctypes
import gc
import importlib
import io
import logging
import os
import sys
import threading
from pathlib import Path
from typing import Any, NoReturn

import zmq
from ipykernel import iostream
from ipykernel.kernelapp import IPKernelApp
from ipykernel.zmqshell import ZMQInteractiveShell
from IPython.core.profiledir import ProfileDir
from traitlets.config import Config

# No debugger can attach to a run, and importing one is a fifth of a kernel's start.
sys.modules["debugpy"] = None  # type: ignore[assignment]
importlib.import_module("ipykernel.debugger")
del sys.modules["debugpy"]

MESSAGE_SIZE = 1_000_000  # characters in one message
THREAD_SECONDS = 2  # how long the notebook's unfinished threads may hold up its exit hooks


class OutStream(iostream.OutStream):
    """Sends a flood of text in pieces and waits for each, so that it piles up nowhere."""

    _unsent = 0

    def write(self, string: str) -> int:
        if not isinstance(string, str) or self._unsent + len(string) < MESSAGE_SIZE:
            super().write(string)
            self._unsent += len(string)
            return len(string)
        for start in range(0, len(string), MESSAGE_SIZE):
            super().write(string[start : start + MESSAGE_SIZE])
            self.flush()
        self._unsent = 0
        return len(string)


class KernelApp(IPKernelApp):
    def parse_command_line(self, argv: Any = None) -> None:
        """There are no options, and building the parser is a tenth of a forked kernel's start."""

    def init_heartbeat(self) -> None:
        """The client watches the process instead."""

    def init_shell(self) -> None:
        super().init_shell()
        shell: Any = self.shell  # it may be older than this process, and must share no file with another
        shell.parent = shell.kernel = self.kernel
        shell.ipython_dir, shell.profile_dir = self.ipython_dir, self.profile_dir
        shell.db = type(shell.db)(Path(self.ipython_dir, "db"))
        # IPython keeps a copy of all that is printed, for %notebook; a flood would fill the memory.
        shell._tee = lambda *_, **__: contextlib.nullcontext()

    def _bind_socket(self, s: zmq.Socket, port: int) -> Any:
        if s.type == zmq.XPUB:  # by default it queues 1,000 outputs and then drops any more
            s.sndhwm = 16
            s.setsockopt(zmq.XPUB_NODROP, 1)
        return super()._bind_socket(s, port)


def _config(folder: Path) -> Config:
    config = Config()
    config.HistoryManager.hist_file = ":memory:"
    config.IPKernelApp.outstream_class = f"{__name__}.OutStream"
    config.IPKernelApp.ipython_dir = str(folder)
    config.Kernel._execute_sleep = 0.0  # the client waits for the idle message, so needs no pause
    return config


def build_shell(folder: Path) -> Any:
    """IPython's shell, which the kernel will adopt. It has no thread or socket, so it can be forked."""
    profile = ProfileDir.create_profile_dir(str(folder / "profile_default"))
    return ZMQInteractiveShell.instance(config=_config(folder), ipython_dir=str(folder), profile_dir=profile)


def run_kernel(folder: Path) -> NoReturn:
    """Be the kernel that `folder/connection.json` describes, until the client ends the event loop."""
    sys.argv = [sys.argv[0], "-f", str(folder / "connection.json")]
    app: Any = KernelApp.instance(config=_config(folder), connection_file=sys.argv[2])
    app.initialize([])
    # The system frees sockets and threads at once; these hooks take from 0.1 s to several.
    for hook in (app.close, app.iopub_thread.stop, app.shell.atexit_operations):
        atexit.unregister(hook)
    gc.freeze()  # so that gc.get_objects() lists only what the notebook makes
    app.start()
    try:
        _shut_down(app)
    finally:
        os._exit(0)


def _shut_down(app: Any) -> None:
    """Do the parts of Python's own exit that a notebook can notice. Unloading libraries is slow."""
    _for_open_files("flush")
    # threading's own exit hook ends idle pools, then joins without a limit.
    for hook in reversed(threading._threading_atexits):  # type: ignore[attr-defined]
        threading.Thread(target=hook).start()
    waiter = threading.Thread(target=_join_threads, daemon=True)
    waiter.start()
    waiter.join(THREAD_SECONDS)
    atexit._run_exitfuncs()
    logging.shutdown()
    _for_open_files("flush")
    app.shell.user_ns.clear()  # an archive is completed by its finalizer
    gc.collect()
    _for_open_files("close")
    if sys.platform != "win32":
        ctypes.CDLL(None).fflush(None)


def _join_threads() -> None:
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.main_thread():
            thread.join()


def _for_open_files(action: str) -> None:
    """Flush or close the files opened since the kernel started, wrappers before what they wrap."""
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if io.IOBase.__base__ in kind.__mro__}
    files = [file for file in objects if type(file) in kinds]
    layers: dict[type, int] = {io.TextIOWrapper: 0, io.BufferedWriter: 2, io.BufferedRandom: 2, io.FileIO: 3}
    for file in sorted(files, key=lambda file: layers.get(type(file), 1)):
        with contextlib.suppress(Exception):
            if file.writable():  # a reader's lock may be held by a thread that waits for input
                getattr(file, action)()

"""What runs in a kernel's process: a real ipykernel that starts and exits quickly."""

import atexit
import contextlib
import ctypes
import gc
import importlib
import io
import os
import sys
import threading
from pathlib import Path
from typing import Any, NoReturn

import zmq
from ipykernel.kernelapp import IPKernelApp
from ipykernel.zmqshell import ZMQInteractiveShell
from IPython.core.profiledir import ProfileDir
from traitlets.config import Config

# No debugger can attach to a run, and importing one is a fifth of a kernel's start.
sys.modules["debugpy"] = None  # type: ignore[assignment]
importlib.import_module("ipykernel.debugger")
del sys.modules["debugpy"]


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
    config.IPKernelApp.ipython_dir = str(folder)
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
    threading._shutdown()  # type: ignore[attr-defined]  # ends idle pools, and waits for other threads
    atexit._run_exitfuncs()
    _for_open_files("flush")
    app.shell.user_ns.clear()  # an archive is completed by its finalizer
    gc.collect()
    _for_open_files("close")
    if sys.platform != "win32":
        ctypes.CDLL(None).fflush(None)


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

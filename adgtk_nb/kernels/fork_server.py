"""The fork server: imports libraries once, then forks a kernel for each connection. Linux only.

The caller sends the name of the kernel's folder. When it closes the connection, the kernel is killed. When
the kernel and all that it started have ended, the server answers with the exit status. Kernels adopt their
own orphans, so any child of the server that is not a kernel was left by a dead one.
"""

import contextlib
import gc
import importlib
import os
import selectors
import signal
import socket
import sys
from pathlib import Path

from .kernel_app import build_shell
from .process_guard import adopt_orphans, exit_status, kill_children


def serve(folder: Path, listener: socket.socket, modules: list[str]) -> Path:
    """Serve until killed. Returns only in a forked child, with that kernel's folder."""
    adopt_orphans()
    _preload(folder, modules)

    signals, signal_writer = socket.socketpair()
    signal_writer.setblocking(False)
    signal.set_wakeup_fd(signal_writer.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    selector = selectors.PollSelector()
    selector.register(listener, selectors.EVENT_READ)
    selector.register(signals, selectors.EVENT_READ)
    kernels: dict[int, socket.socket] = {}
    while True:
        for key, _ in selector.select():
            if key.fileobj is signals:
                signals.recv(4096)
            elif key.fileobj is not listener:
                selector.unregister(key.fileobj)
                os.kill(key.data, signal.SIGKILL)
            else:
                connection, _ = listener.accept()
                name = connection.recv(256).decode()
                try:
                    pid = os.fork()
                except OSError:  # out of processes or memory, which must not end the other kernels
                    connection.close()
                    continue
                if not pid:
                    signal.set_wakeup_fd(-1)
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    for inherited in (listener, signals, signal_writer, connection, *kernels.values()):
                        inherited.close()
                    os.setsid()
                    adopt_orphans()
                    return folder / name
                kernels[pid] = connection
                selector.register(connection, selectors.EVENT_READ, pid)
        _report_ended(kernels, selector)


def _report_ended(kernels: dict[int, socket.socket], selector: selectors.BaseSelector) -> None:
    for pid in list(kernels):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            with kernels.pop(pid) as connection, contextlib.suppress(OSError):  # the caller may have gone
                kill_children(keep=kernels)
                if connection in selector.get_map():
                    selector.unregister(connection)
                connection.send(b"%d" % exit_status(os.waitstatus_to_exitcode(status)))


def _preload(folder: Path, modules: list[str]) -> None:
    """Import what can be imported, and tell `kernel_setup` the top-level modules that came with it."""
    shell = build_shell(folder)
    importlib.import_module("IPython.core.debugger")  # each kernel would import a copy of its own
    before = set(sys.modules)
    # Libraries must find what they would in a cell: matplotlib picks its backend by this variable,
    # and pandas its display options by get_ipython().
    os.environ["MPLBACKEND"] = os.environ.get("MPLBACKEND") or "module://matplotlib_inline.backend_inline"
    for name in modules:
        with shell.builtin_trap, contextlib.suppress(Exception):  # the notebook's own import will say why
            importlib.import_module(name)
    preloaded = {name for name in set(sys.modules) - before if "." not in name} - sys.stdlib_module_names
    os.environ["ADGTK_PRELOADED"] = " ".join(preloaded)
    gc.freeze()  # a child's collector would otherwise touch, and so copy, every page

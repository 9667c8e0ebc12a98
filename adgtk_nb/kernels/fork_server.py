"""The fork server: imports libraries once, then forks a kernel for each request. Linux only.

Standard input is a socket. A request on it is a folder's name and one end of a new socket, the
kernel's status socket. When the caller closes that, the kernel is killed. When the kernel and all
that it started have ended, the exit status is sent on it. Kernels adopt their own orphans, so any
child of the server that is not a kernel was left by a dead one.
"""

import contextlib
import gc
import importlib
import os
import selectors
import shutil
import signal
import socket
import sys
from pathlib import Path
from typing import NoReturn

from .process_guard import PR_SET_CHILD_SUBREAPER, PR_SET_PDEATHSIG, kill_children, prctl

# What a kernel, or a library, would import only when first used. With the caches that `_preload` fills,
# this saves a tenth of a small run. A name that has gone is ignored.
KERNEL_MODULES = [
    "IPython.core.debugger",
    "IPython.extensions.storemagic",
    "faulthandler",
    "importlib.readers",
    "tornado.platform.asyncio",
]
LAZY_MODULES = {
    "numpy": ["numpy.random"],
    "pandas": [
        "pandas.io.formats.html",
        "pandas.io.formats.string",
        "pyarrow.pandas_compat",
        "pyarrow.vendored.version",
    ],
    "matplotlib.pyplot": ["matplotlib.backends.backend_agg"],
}


def serve(folder: Path, owner: int, modules: list[str]) -> Path:
    """Serve until the owner goes. Returns only in a forked child, with that kernel's folder."""

    def end() -> NoReturn:
        kill_children()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    def watch_owner(*_: object) -> None:
        if os.getppid() != owner:
            end()

    prctl(PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGTERM, lambda *_: end())
    signal.signal(signal.SIGALRM, watch_owner)
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
    requests = socket.socket(fileno=os.dup(0))
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    (folder / "loading").write_text(" ".join(_preload(folder, modules)))
    (folder / "loading").rename(folder / "preloaded")

    signals, signal_writer = socket.socketpair()
    signal_writer.setblocking(False)
    signal.set_wakeup_fd(signal_writer.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    selector = selectors.PollSelector()
    selector.register(requests, selectors.EVENT_READ)
    selector.register(signals, selectors.EVENT_READ)
    kernels: dict[int, socket.socket] = {}
    server = os.getpid()
    while True:
        for key, _ in selector.select():
            if key.fileobj is signals:
                signals.recv(4096)
            elif key.fileobj is not requests:
                selector.unregister(key.fileobj)
                os.kill(key.data, signal.SIGKILL)
            else:
                name, fds, _, _ = socket.recv_fds(requests, 256, 1)
                if not name:
                    end()
                if not fds:  # out of descriptors; the caller sees its socket close
                    continue
                status_socket = socket.socket(fileno=fds[0])
                try:
                    pid = _fork()
                except OSError:  # out of processes or memory, which must not end the other kernels
                    status_socket.close()
                    continue
                if pid:
                    kernels[pid] = status_socket
                    selector.register(status_socket, selectors.EVENT_READ, pid)
                    continue
                for inherited in (requests, signals, signal_writer, status_socket, *kernels.values()):
                    inherited.close()
                if os.getppid() != server:
                    os._exit(1)
                return folder / name.decode()
        _report_ended(kernels, selector)


def _fork() -> int:
    handled = {signal.SIGTERM, signal.SIGALRM, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, handled)
    try:
        if not (pid := os.fork()):
            signal.set_wakeup_fd(-1)
            for number in handled:
                signal.signal(number, signal.SIG_DFL)
            os.setsid()
            prctl(PR_SET_CHILD_SUBREAPER, 1)
            prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        return pid
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, handled)


def _report_ended(kernels: dict[int, socket.socket], selector: selectors.BaseSelector) -> None:
    for pid in list(kernels):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            with kernels.pop(pid) as status_socket:
                with contextlib.suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
                kill_children(keep=kernels)
                with contextlib.suppress(KeyError):
                    selector.unregister(status_socket)
                with contextlib.suppress(OSError):
                    code = os.waitstatus_to_exitcode(status)
                    status_socket.send(b"%d" % (code if code >= 0 else 128 - code))


def _preload(folder: Path, modules: list[str]) -> set[str]:
    """Import what can be imported, and name the top-level modules that `modules` brought in."""
    from .kernel_app import build_shell

    shell = build_shell(folder)
    _import(KERNEL_MODULES)
    # These fill caches, mostly of regular expressions, that every kernel needs.
    shell.transform_cell("x = 'text'")
    shell.display_formatter.format([1.5])
    shell.db.keys()
    before = set(sys.modules)
    # Libraries must find what they would in a cell: matplotlib picks its backend by this variable,
    # and pandas its display options by get_ipython().
    os.environ["MPLBACKEND"] = os.environ.get("MPLBACKEND") or "module://matplotlib_inline.backend_inline"
    with shell.builtin_trap:
        _import(modules)
        _import([lazy for name in LAZY_MODULES if name in sys.modules for lazy in LAZY_MODULES[name]])
    gc.freeze()  # a child's collector would otherwise touch, and so copy, every page
    return {name for name in set(sys.modules) - before if "." not in name} - sys.stdlib_module_names


def _import(modules: list[str]) -> None:
    for name in modules:
        with contextlib.suppress(Exception):  # if it matters, the notebook's own import says why
            importlib.import_module(name)

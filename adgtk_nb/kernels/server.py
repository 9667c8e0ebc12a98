"""The fork server: imports libraries once, then forks a kernel for each request. Linux only.

Standard input is a socket. A request on it is a folder's name and one end of a new socket, the
kernel's line. When the caller hangs up the line, the kernel is killed. When the kernel and all
that it started have ended, the line gets the exit status. Kernels adopt their own orphans, so any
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

from .guard import PR_SET_CHILD_SUBREAPER, PR_SET_PDEATHSIG, kill_children, prctl

# What a kernel, or a library, would import only when first used. A name that has gone is ignored.
KERNEL_MODULES = [
    "IPython.core.debugger",
    "IPython.extensions.storemagic",
    "faulthandler",
    "importlib.readers",
    "tornado.platform.asyncio",
]
LATE_MODULES = {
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
    (folder / "loading").rename(folder / "loaded")

    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    selector = selectors.PollSelector()
    selector.register(requests, selectors.EVENT_READ)
    selector.register(woken, selectors.EVENT_READ)
    lines: dict[int, socket.socket] = {}
    server = os.getpid()
    while True:
        for key, _ in selector.select():
            if key.fileobj is woken:
                woken.recv(4096)
            elif key.fileobj is not requests:
                selector.unregister(key.fileobj)
                os.kill(key.data, signal.SIGKILL)
            else:
                name, fds, _, _ = socket.recv_fds(requests, 256, 1)
                if not name:
                    end()
                if not fds:  # out of descriptors; the caller sees its line close
                    continue
                line = socket.socket(fileno=fds[0])
                try:
                    pid = _fork()
                except OSError:  # out of processes or memory, which must not end the other kernels
                    line.close()
                    continue
                if pid:
                    lines[pid] = line
                    selector.register(line, selectors.EVENT_READ, pid)
                    continue
                for inherited in (requests, woken, wake, line, *lines.values()):
                    inherited.close()
                if os.getppid() != server:
                    os._exit(1)
                return folder / name.decode()
        _report_ended(lines, selector)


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


def _report_ended(lines: dict[int, socket.socket], selector: selectors.BaseSelector) -> None:
    for pid in list(lines):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            with lines.pop(pid) as line:
                with contextlib.suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
                kill_children(but=lines)
                with contextlib.suppress(KeyError):
                    selector.unregister(line)
                with contextlib.suppress(OSError):
                    code = os.waitstatus_to_exitcode(status)
                    line.send(b"%d" % (code if code >= 0 else 128 - code))


def _preload(folder: Path, modules: list[str]) -> set[str]:
    """Import what can be imported, and name the top-level modules that `modules` brought in."""
    gc.disable()
    from .inside import build_shell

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
        _import([late for name in LATE_MODULES if name in sys.modules for late in LATE_MODULES[name]])
    gc.freeze()  # a child's collector would otherwise touch, and so copy, every page
    gc.enable()
    return {name for name in set(sys.modules) - before if "." not in name} - sys.stdlib_module_names


def _import(modules: list[str]) -> None:
    for name in modules:
        with contextlib.suppress(Exception):  # if it matters, the notebook's own import says why
            importlib.import_module(name)

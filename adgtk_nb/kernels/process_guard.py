"""Running a command so that nothing it starts outlives it, or us.

A killed process cleans up nothing, so a small second process, this file run as a script, stands
between us and the command and ends the whole tree when either side goes.
"""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import psutil

PR_SET_CHILD_SUBREAPER = 36


class GuardedProcess(subprocess.Popen[bytes]):
    """The guard. It exits with the command's status (128 + N after signal N) once the tree has ended."""

    def stop(self) -> None:
        """Ask the tree to end, kill what is left after the grace period, and wait for that."""
        assert self.stdin
        # Closing alone would go unseen while a fork of this process holds the pipe.
        with contextlib.suppress(OSError, ValueError), self.stdin as pipe:  # it may be closed already
            pipe.write(b"\n")
        self.wait()


def start(
    argv: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | Path | None = None,
    stdout: int | IO[Any] | None = subprocess.DEVNULL,
    grace: float = 1.5,
    scratch: Path | None = None,
    pass_fds: Sequence[int] = (),
) -> GuardedProcess:
    """Start a command, out of reach of the terminal's Ctrl-C.

    `env` is its whole environment, `stdout` takes both of its streams, `grace` is the seconds between
    SIGTERM and SIGKILL, and `scratch` a folder to delete once it has ended.
    """
    guard = GuardedProcess(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=subprocess.STDOUT,
        pass_fds=pass_fds,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    command = {"args": argv, "env": env and dict(env), "cwd": cwd, "pass_fds": pass_fds}
    request = {"command": command, "grace": grace, "scratch": scratch, "owner": os.getpid()}
    assert guard.stdin
    with contextlib.suppress(BrokenPipeError):  # then poll() tells
        guard.stdin.write(json.dumps(request, default=os.fspath).encode() + b"\n")
        guard.stdin.flush()
    return guard


# From here on, the code runs in the guard's process or in a fork server.


def adopt_orphans() -> None:
    """On Linux, become the parent of each descendant whose own parent ends."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def exit_status(returncode: int) -> int:
    """As a shell gives it: 128 + N after signal N."""
    return returncode if returncode >= 0 else 128 - returncode


def kill_children(keep: Container[int] = ()) -> None:
    """After `adopt_orphans`, kill each child's tree: its orphans become children in turn."""
    refused: set[psutil.Process] = set()  # such as a command under sudo
    while children := {child for child in psutil.Process().children() if child.pid not in keep} - refused:
        for child in children:
            try:
                child.kill()
                child.wait()
            except psutil.Error:
                refused.add(child)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _descendants(known: set[psutil.Process]) -> set[psutil.Process]:
    """Our descendants, with those seen earlier: outside Linux an orphan leaves the tree."""
    return set(filter(is_alive, known | set(psutil.Process().children(recursive=True))))


def _send(processes: set[psutil.Process], action: str) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            getattr(process, action)()


def _guard(request: dict[str, Any], adopts_orphans: bool = sys.platform == "linux") -> int:
    if adopts_orphans:
        adopt_orphans()
    signalled = []
    signal.signal(signal.SIGTERM, lambda *_: signalled.append(True))
    try:
        owner = psutil.Process(request["owner"])
        command = subprocess.Popen(**request["command"], stdin=subprocess.DEVNULL, start_new_session=True)
    except (OSError, ValueError, psutil.Error) as error:
        print(f"cannot start {request['command']['args'][0]!r}: {error}", flush=True)
        return 127

    waiting = threading.Thread(target=sys.stdin.buffer.readline, daemon=True)  # for `stop`
    waiting.start()
    known: set[psutil.Process] = set()
    while waiting.is_alive() and command.poll() is None and not signalled and is_alive(owner):
        waiting.join(0.05 if adopts_orphans else 0.2)
        if not adopts_orphans:
            known = _descendants(known)

    if request["grace"]:
        known = _descendants(known)
        _send(known, "terminate")
        deadline = time.monotonic() + request["grace"]
        while (known := _descendants(known)) and time.monotonic() < deadline:
            time.sleep(0.02)
    _send(_descendants(known), "kill")
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(command.pid, signal.SIGKILL)
    status = command.wait()
    if adopts_orphans:
        kill_children()
    return exit_status(status)


if __name__ == "__main__":
    _request = json.loads(sys.stdin.buffer.readline())
    try:
        _status = _guard(_request)
    finally:  # if the caller is already dead, even printing fails
        if _request["scratch"]:
            shutil.rmtree(_request["scratch"], ignore_errors=True)
    os._exit(_status)  # a thread still holds standard input

"""Running a command so that nothing it starts outlives it, or us.

A killed process cleans up nothing, so a small second process, this file run as a script, stands
between us and the command and ends the whole tree when either side goes.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import psutil

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36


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
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    env = dict(os.environ if env is None else env)
    request = {"argv": argv, "env": env, "cwd": cwd, "grace": grace, "scratch": scratch, "owner": os.getpid()}
    assert guard.stdin
    with contextlib.suppress(BrokenPipeError):  # then poll() tells
        guard.stdin.write(json.dumps(request, default=os.fspath).encode() + b"\n")
        guard.stdin.flush()
    return guard


# From here on, the code runs in the guard's process or in a fork server.


def prctl(option: int, value: int) -> None:
    import ctypes

    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def kill_children(keep: Container[int] = ()) -> None:
    """In a Linux subreaper, kill each child's tree: its orphans become children in turn."""
    listing = Path(f"/proc/self/task/{os.getpid()}/children")  # psutil reads all of /proc
    not_ours: set[int] = set()
    while True:
        if listing.exists():
            children = [int(pid) for pid in listing.read_text().split()]
        else:
            children = [child.pid for child in psutil.Process().children()]
        if not (targets := {pid for pid in children if pid not in keep} - not_ours):
            return
        for pid in targets:
            try:
                os.kill(pid, signal.SIGKILL)
            except PermissionError:
                not_ours.add(pid)
        for pid in targets - not_ours:
            os.waitpid(pid, 0)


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
        prctl(PR_SET_CHILD_SUBREAPER, 1)
    finished = threading.Event()
    signalled = []
    signal.signal(signal.SIGTERM, lambda *_: signalled.append(True))
    try:
        owner = psutil.Process(request["owner"])
        command = subprocess.Popen(
            request["argv"],
            env=request["env"],
            cwd=request["cwd"],
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
    except (OSError, ValueError, psutil.Error) as error:
        print(f"cannot start {request['argv'][0]!r}: {error}", flush=True)
        return 127

    def end_after(wait: Any) -> None:
        wait()
        finished.set()

    for wait in (command.wait, sys.stdin.buffer.readline):
        threading.Thread(target=end_after, args=(wait,), daemon=True).start()
    known: set[psutil.Process] = set()
    while not finished.wait(0.2) and not signalled and is_alive(owner):
        if not adopts_orphans:
            known = _descendants(known)

    if request["grace"]:
        _send(known := _descendants(known), "terminate")
        deadline = time.monotonic() + request["grace"]
        while (known := _descendants(known)) and time.monotonic() < deadline:
            time.sleep(0.02)
    known = _descendants(known)
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(command.pid, signal.SIGKILL)
    _send(known, "kill")
    status = command.wait()
    if adopts_orphans:
        kill_children()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    import shutil

    _request = json.loads(sys.stdin.buffer.readline())
    try:
        _status = _guard(_request)
    finally:  # if the caller is already dead, even printing fails
        if _request["scratch"]:
            shutil.rmtree(_request["scratch"], ignore_errors=True)
    os._exit(_status)  # a thread still holds standard input

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support import until

from adgtk_nb.kernels import process_guard

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and sessions")

# Prints its own id and that of a child in a session of its own.
TREE = """
import os, subprocess, sys, time
child = subprocess.Popen(["sleep", "300"], start_new_session=True)
print(os.getpid(), child.pid, flush=True)
"""


def python(code, **options):
    return process_guard.start([sys.executable, "-c", code], stdout=subprocess.PIPE, **options)


def tree(pipe):
    return [psutil.Process(int(pid)) for pid in pipe.readline().split()]


def test_a_command_gets_its_environment_and_folder_and_gives_its_output_and_status(tmp_path):
    code = "import os, sys; print(os.environ['A'], os.getcwd(), flush=True); sys.exit('é')"
    command = python(code, env=os.environ | {"A": "b c"}, cwd=tmp_path)
    assert command.stdout.read().decode() == f"b c {tmp_path}\né\n"
    until(lambda: command.poll() == 1, 20)


def test_a_missing_executable_is_an_exit_with_a_clear_line():
    command = process_guard.start(["no-such-program"], stdout=subprocess.PIPE)
    assert b"cannot start 'no-such-program'" in command.stdout.read()
    until(lambda: command.poll() == 127, 20)
    command.stop()


def test_stop_asks_first_and_can_be_repeated():
    handler = "import signal, sys; signal.signal(signal.SIGTERM, lambda *_: sys.exit('asked'))"
    command = python(f"{handler}{TREE}time.sleep(300)", grace=20)
    processes = tree(command.stdout)
    assert command.poll() is None
    command.stop()
    command.stop()
    assert command.stdout.read() == b"asked\n"
    assert not any(map(process_guard.is_alive, processes))


def test_stop_kills_a_tree_that_ignores_the_request():
    command = python(f"import signal; signal.signal(15, signal.SIG_IGN){TREE}time.sleep(300)", grace=0.1)
    processes = tree(command.stdout)
    command.stop()
    assert command.poll() == 128 + signal.SIGKILL
    assert not any(map(process_guard.is_alive, processes))


def test_children_end_when_the_command_exits():
    command = python(TREE + "time.sleep(0.5)")
    child = int(command.stdout.readline().split()[1])
    until(lambda: command.poll() == 0, 20)
    until(lambda: not psutil.pid_exists(child), 20)


def test_the_tree_outlives_ctrl_c_but_not_a_killed_caller(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    caller = f"""
import signal, sys, time
from adgtk_nb.kernels import process_guard
signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
argv = [sys.executable, "-c", {TREE + "time.sleep(300)"!r}]
command = process_guard.start(argv, stdout=None, scratch={str(scratch)!r})
time.sleep(300)
"""
    with subprocess.Popen([sys.executable, "-c", caller], stdout=subprocess.PIPE, process_group=0) as owner:
        try:
            tree(owner.stdout)
            processes = psutil.Process(owner.pid).children(recursive=True)
            os.killpg(owner.pid, signal.SIGINT)
            assert owner.stdout.readline() == b"interrupted\n"
            time.sleep(0.3)
            assert [process_guard.is_alive(process) for process in processes] == [True] * 3
        finally:
            owner.kill()
    until(lambda: not any(map(process_guard.is_alive, processes)), 20)
    assert not scratch.exists()


def test_where_orphans_cannot_be_adopted_they_are_remembered():
    """The path taken on macOS and Windows."""
    code = f"""
import os, sys
from adgtk_nb.kernels.process_guard import _guard
command = dict(args=[sys.executable, "-c", {TREE + "time.sleep(1)"!r}])
os._exit(_guard(dict(command=command, grace=0, owner=os.getppid()), adopts_orphans=False))
"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as own:
        processes = tree(own.stdout)
        assert own.wait(20) == 0
    until(lambda: not any(map(process_guard.is_alive, processes)), 20)

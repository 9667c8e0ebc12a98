import compileall
import os
import shutil
import signal
import subprocess
from pathlib import Path
from unittest.mock import Mock

import adgtk_nb.kernels.quick_jsonschema

# isort: split
import pytest
from fake_server import FakeServer
from support import CASES

from adgtk_nb import Project
from adgtk_nb.kernels import pool


def pytest_configure():
    """The tests start thousands of processes, so what each one would repeat is done once or not at all."""
    compileall.compile_dir(Path(adgtk_nb.__file__).parent, quiet=2)  # even under PYTHONDONTWRITEBYTECODE
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_servers():
    """The fork servers that were used last, by their environment and modules."""
    servers = {}
    yield servers
    for server in servers.values():
        server.close()


@pytest.fixture(autouse=True)
def reuse_fork_servers(shared_servers, monkeypatch):
    """An execution would start a fork server of its own, which takes longer than most tests.

    Kernels are as fresh as ever. `tests/kernels` and every test of a subprocess start their own.
    """
    start_server = pool.ForkServer

    def borrow(environment, modules):
        key = (frozenset(environment.items()), modules)
        server = shared_servers.pop(key, None)
        if server and not server.alive():
            server.close()
        if not server or not server.alive():
            server = start_server(environment, modules)
        shared_servers[key] = server
        return Mock(wraps=server, close=lambda: None)

    monkeypatch.setattr(pool, "ForkServer", borrow)
    yield
    for key in list(shared_servers)[:-6]:
        shared_servers.pop(key).close()


@pytest.fixture(autouse=True)
def no_provider(monkeypatch):
    """No test reaches the provider that the developer's own variables name."""
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def lab(tmp_path):
    return Project(shutil.copytree(CASES / "lab", tmp_path / "lab"))


@pytest.fixture
def empty(tmp_path):
    (tmp_path / "project" / "blueprints").mkdir(parents=True)
    return Project(tmp_path / "project")


@pytest.fixture
def server():
    server = FakeServer()
    yield server
    server.close()


@pytest.fixture(scope="session")
def bwrap():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    if subprocess.run(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"]).returncode:
        pytest.skip("this system lets bubblewrap make no namespaces")

import compileall
import os
import shutil
from pathlib import Path

import pytest
from fake_server import FakeServer
from support import CASES

import adgtk_nb
from adgtk_nb import Project


def pytest_configure():
    """The tests start thousands of processes, so what each one would repeat is done once or not at all."""
    compileall.compile_dir(Path(adgtk_nb.__file__).parent, quiet=2)  # even under PYTHONDONTWRITEBYTECODE
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def no_provider(monkeypatch):
    """No test reaches the provider that the developer's own variables name."""
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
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

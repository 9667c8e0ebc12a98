import json
import os
import shutil
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
from support import write

from adgtk_nb import Task
from adgtk_nb.gateway import proxy
from adgtk_nb.gateway.limits import Clock, Limits
from adgtk_nb.gateway.server import Gateway
from adgtk_nb.gateway.sessions import Session
from adgtk_nb.redaction import secret_values
from adgtk_nb.scenario import context, model_requests, workspace
from adgtk_nb.scenario.context import RunContext
from adgtk_nb.scenario.spec import RunSpec
from adgtk_nb.store.events import Events


class Inside:
    """Makes the test's own process a run, which spares a kernel where none is needed."""

    def __init__(self, home, stack, gateway):
        self.root, self.folder, self.workspace = home / "project", home / "run", home / "workspace"
        self._stack, self._gateway, self._retries = stack, gateway, 0
        for folder in (self.root, self.folder):
            folder.mkdir(parents=True)
        self.spec = RunSpec("unit", Task("t", "Why?"), 7, self.root, self.workspace, "1", self.folder)
        self.record = Events()

    def send(self, run_id, event, data):
        self.record.add(event, json.loads(json.dumps(data, allow_nan=False)))

    def __call__(self, retries=None, **changes):
        self.spec, self._retries = (
            replace(self.spec, **changes),
            self._retries if retries is None else retries,
        )
        keys = {"connection": self.spec.connection, "retries": self._retries, "variables": os.environ}
        session = Session(
            self.record.add,
            Clock(None, 0),
            secrets=secret_values(self.spec.secrets, self.spec.project_root),
            **keys,
        )
        self.spec = replace(self.spec, gateway=self._gateway.open(session))
        shutil.rmtree(self.workspace, ignore_errors=True)
        workspace.fill(self.workspace, self.spec.task, self.root, self.spec.inputs)
        self._stack.enter_context(RunContext(self.spec).activated())
        return self

    def observations(self, kind):
        return [seen for seen in self.record.observation if seen["kind"] == kind]


@pytest.fixture
def inside(tmp_path, monkeypatch):
    monkeypatch.setattr(proxy, "backoff", lambda attempt: 0)
    with ExitStack() as stack:
        inside = Inside(tmp_path / "unit", stack, stack.enter_context(closing(Gateway(Limits()))))
        monkeypatch.setattr(context, "runner_line", lambda: inside)
        yield inside()
    # A later test's gateway may get the same port.
    for connections in model_requests._idle_connections.values():
        while connections:
            connections.pop().close()


@pytest.fixture
def bug():
    """Writes a folder task: `add` subtracts, which one of its two hidden tests shows."""

    def make(root, tests=None):
        folder = root / "datasets/bugs/add"
        write(folder, "description.md", "Fix add.")
        write(folder, "workspace/sums.py", "def add(a, b):\n    return a - b\n")
        write(folder, "solution/sums.py", "def add(a, b):\n    return a + b\n")
        usual = """
            from sums import add

            def test_zero():
                assert add(1, 0) == 1

            def test_two():
                assert add(1, 2) == 3
            """
        write(folder, "hidden_tests/test_sums.py", tests or usual)
        return Task("add", "Fix add.", folder=folder)

    return make

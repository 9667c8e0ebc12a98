import random

import pytest
from support import toy_runtime

KEY = "sk-" + random.Random(1).randbytes(30).hex()


@pytest.fixture
def set_variables(tmp_path_factory, monkeypatch):
    """Each distinct environment costs a fork server, so the tests that need these variables share one."""
    starts = tmp_path_factory.getbasetemp() / "starts"

    def set_variables():
        monkeypatch.setenv("TEST_KEY", KEY)
        monkeypatch.setenv("STARTS", str(starts))
        return starts

    starts.unlink(missing_ok=True)
    return set_variables


@pytest.fixture
def key(set_variables):
    """A long random secret, in the variable TEST_KEY."""
    set_variables()
    return KEY


@pytest.fixture
def toy(empty, monkeypatch, set_variables):
    """Describes the runtime `toy` in the project `empty`, and returns the file of its starts."""

    def describe(more=""):
        toy_runtime(empty.root, monkeypatch, more)
        return set_variables()

    return describe

"""Stored runs are recognised by ids and digests, so one that moves makes users pay for their runs again."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support import CASES

FROZEN = json.loads((CASES / "digests/frozen.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def today():
    script = subprocess.run([sys.executable, CASES / "digests/digests.py"], capture_output=True, text=True)
    assert script.returncode == 0, script.stderr
    return json.loads(script.stdout)


@pytest.mark.parametrize("name", FROZEN)
def test_ids_pins_and_the_first_request_are_as_released(today, name):
    if name.startswith("cell-") and sys.version_info[:2] != (3, 11):
        pytest.skip("the pin of code from a cell depends on Python's version")
    if name == "math" and not find_spec("math_verify"):
        pytest.skip("it needs the extra `math`")
    assert today[name] == FROZEN[name]

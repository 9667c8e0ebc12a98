"""What differs on Windows, simulated on this system."""

import sys

from support import write

from adgtk_nb import Blueprint


def test_a_python_child_prints_utf_8_whatever_the_locale(empty, monkeypatch):
    for name, value in {"LC_ALL": "POSIX", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}.items():
        monkeypatch.setenv(name, value)
    write(empty.root, "datasets/q.csv", "input,expected\ncity?,Kraków\n")
    agent = {"id": "command", "config": {"command": [sys.executable, "-c", r"print('Krak\xf3w')"]}}
    assert empty.run(Blueprint(agent=agent, dataset="q", evaluators=["includes"])).passed.tolist() == [1]

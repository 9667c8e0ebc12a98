"""Plan, run and compare experiments on LLMs and agents in Jupyter.

>>> lab = Project()
>>> runs = lab.run("knowledge-on-off")
>>> compare(runs, "passed", by="knowledge")
"""

import ast
from pathlib import Path
from typing import Any

# The stub lists the public names. Each loads on first use, so that a run's process pays for no statistics.
_STUB = ast.parse(Path(__file__).with_suffix(".pyi").read_bytes())
_HOMES = {alias.name: line.module for line in _STUB.body for alias in line.names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(__import__(f"{__name__}.{_HOMES[name]}", fromlist=[name]), name)


def __dir__() -> list[str]:
    return __all__

"""The one run that this process belongs to."""

import os
import pickle
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from ..components.importing import find_root
from ..redaction import secret_values
from ..schema.task import Task
from ..store.journal import Journal
from .spec import SPEC_VARIABLE, InfrastructureError, RunSpec


@cache
def spec() -> RunSpec:
    if path := os.environ.get(SPEC_VARIABLE):
        return pickle.loads(Path(path).read_bytes())
    task = Task(id="scratch", input="What is the capital of Poland?", expected="Warsaw")
    workspace = Path(_scratch().name).resolve() / "workspace"
    return RunSpec("scratch", task, 0, find_root(Path.cwd()) or Path.cwd(), workspace)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="adgtk-nb-scratch-")


@cache
def secrets() -> dict[str, str]:
    return secret_values(spec().secrets)


def record(event: str, data: Any) -> None:
    try:
        Journal(spec().folder, secrets()).add(event, data)
    except OSError as error:
        raise InfrastructureError(f"the run's folder cannot be written: {error}") from None


def fatal(message: str) -> InfrastructureError:
    """An error that every other run would meet too, so the execution stops."""
    record("fatal", message)
    return InfrastructureError(message)

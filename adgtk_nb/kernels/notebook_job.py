"""A notebook to execute, and how its execution ended."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class NotebookJob:
    """One notebook to execute."""

    source: str  # the notebook's JSON text
    output: Path | None
    workspace: Path
    import_root: Path
    parameters: Mapping[str, Any] = field(default_factory=dict)  # an unknown class goes in as its repr
    environment: Mapping[str, str] = field(default_factory=dict)  # set before any import
    run_environment: Mapping[str, str] = field(default_factory=dict)  # set before the first cell
    seed: int | None = None
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    kernel: Literal["auto", "warm", "cold"] = "auto"
    heading: str = ""  # Markdown, for a first cell of the executed copy
    preload: tuple[str, ...] = ()  # modules that are safe to import before a fork
    prelude: str = ""  # Python code that runs unseen before the first cell
    started: Callable[[], None] = lambda: None  # is called just before the first cell
    should_stop: Callable[[], bool] = lambda: False  # is asked twenty times a second


@dataclass(frozen=True)
class NotebookOutcome:
    """How a notebook ended. `no_kernel` is the machine's fault, and `error` the notebook's."""

    kind: Literal["finished", "error", "stopped", "no_kernel"]
    error_type: str = ""
    message: str = ""
    traceback: str = ""
    kernel: dict[str, str] = field(default_factory=dict)
    scraps: dict[str, Any] = field(default_factory=dict)

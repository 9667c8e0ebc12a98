"""What the runner tells a run's process, and the errors by which the process answers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import AdgtkError
from ..schema.task import Task
from ..store.manifest import Item, StoredScore, is_gradable

SPEC_VARIABLE = "ADGTK_NB_RUN"  # holds the path of a pickled RunSpec


class InfrastructureError(AdgtkError):
    """The model could not be reached, however often it was tried. That says nothing of the task."""


class EvaluationError(AdgtkError):
    """An evaluator failed. That says nothing of the answer."""


class Locator(NamedTuple):
    """Where a run's process finds a component."""

    group: str
    id: str
    module: str
    qualname: str
    builtin: bool
    needs: frozenset[str] = frozenset()


class BuildRequest(NamedTuple):
    """A component to build."""

    name: str
    locator: Locator
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Connection:
    """How the run reaches its runtime."""

    base_url: str
    api_key_env: str | None = None
    plugins: dict[str, Any] = field(default_factory=dict)  # sent with each request


@dataclass(frozen=True)
class StoredAnswer:
    """What an earlier run left, to be graded again."""

    answer: str | None
    changes: bytes
    deleted: list[str]
    items: list[Item]
    scores: list[StoredScore]


@dataclass(frozen=True)
class RunSpec:
    experiment: str
    task: Task
    seed: int
    project_root: Path
    workspace: Path = Path()
    folder: Path | None = None  # None for a scratch run
    scenario: BuildRequest | None = None  # of a class scenario
    agent: BuildRequest | None = None
    evaluators: tuple[BuildRequest, ...] = ()
    nested: dict[str, Locator] = field(default_factory=dict)
    connection: Connection | None = None
    signals: dict[str, str] = field(default_factory=dict)  # plugin id: field of a response
    observed: dict[str, str] = field(default_factory=dict)  # dimension id: field of a response
    retries: int = 0
    permits: tuple[int, str] | None = None  # the loopback port and the token to ask for a permit with
    secrets: tuple[str, ...] = ()  # names, keys among them
    declared: tuple[str, ...] = ()  # the names of the variables that the blueprint gives its agent
    inputs: tuple[str, ...] = ()
    sandbox: bool = False
    network: bool = True
    stored: StoredAnswer | None = None
    overrule: bool = False  # a regrade has put the evaluators' verdicts in place of the notebook's own

    def grades(self, item: Item) -> bool:
        """Whether the evaluators give this recorded item its verdict."""
        return bool(self.evaluators) and is_gradable(item, self.overrule)

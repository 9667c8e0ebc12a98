"""What the runner tells a run's process, and the errors by which the process answers."""

from dataclasses import dataclass, field
from pathlib import Path

from ..blueprint.schema.task import Task
from ..components.component import Component
from ..errors import AdgtkError
from ..gateway.destinations import Connection, GatewayAddress
from ..store.manifest import Manifest

SPEC_VARIABLE = "ADGTK_NB_RUN"  # the port of the line to the runner, and its token


class InfrastructureError(AdgtkError):
    """The model could not be reached, however often it was tried. That says nothing of the task."""


class EvaluationError(AdgtkError):
    """An evaluator failed. That says nothing of the answer."""


@dataclass(frozen=True)
class RunSpec:
    experiment: str
    task: Task
    seed: int
    project_root: Path
    workspace: Path = Path()
    run_id: str | None = None  # None for a scratch run, and for a shared kernel outside its runs
    folder: Path | None = None  # for the run's own files; it is made when there are any
    shared: bool = False  # its kernel makes many runs
    overlaps: bool = False  # and makes them at once
    watches_data: bool = False  # it reports a run that changes the user's data
    cell_objects: bytes = field(default=b"", repr=False)  # a pickle of them by id
    pinned: dict[str, str] = field(default_factory=dict)  # the project's pinned files: for `run` or `grading`
    scenario: Component | None = None  # of a class scenario
    agent: Component | None = None
    evaluators: tuple[Component, ...] = ()
    examples: tuple[Task, ...] = ()  # the tasks of `shots_from`
    nested: dict[str, Component] = field(default_factory=dict)
    connection: Connection | None = None
    gateway: GatewayAddress | None = None
    secrets: tuple[str, ...] = ()  # names, keys among them
    declared: tuple[str, ...] = ()  # the names of the variables that the blueprint gives its agent
    inputs: tuple[str, ...] = ()
    sandbox: bool = False
    network: bool = True
    stored: Manifest | None = None  # of the run to grade again
    stored_changes: bytes = b""  # an archive of the files that it changed, if any
    keeps_scores: bool = False  # of the user's evaluators, since only the built-ins have changed
    overrule: bool = False  # a regrade has put the evaluators' verdicts in place of the notebook's own

    @property
    def is_scratch(self) -> bool:
        return not (self.run_id or self.shared)

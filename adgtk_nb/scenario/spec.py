"""What the runner tells a run's process, and the errors by which the process answers."""

import hashlib
import os
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..blueprint.schema.task import Task
from ..errors import AdgtkError
from ..store.manifest import Item, StoredScore
from .build_requests import BuildRequest, Locator

SPEC_VARIABLE = "ADGTK_NB_RUN"  # holds what `write_spec` returns
_OWN_FIELDS = (
    *("task", "seed", "repetition", "folder", "workspace", "permits"),
    *("stored", "overrule", "replies", "refused_fields", "pricing"),
)


class InfrastructureError(AdgtkError):
    """The model could not be reached, however often it was tried. That says nothing of the task."""


class EvaluationError(AdgtkError):
    """An evaluator failed. That says nothing of the answer."""


@dataclass(frozen=True)
class Connection:
    """How the run reaches its runtime."""

    base_url: str
    api_key_env: str | None = None
    plugins: dict[str, Any] = field(default_factory=dict)  # sent with each request
    identity: str = ""  # of a runtime, whose address may change: a digest of all that shapes its replies


@dataclass(frozen=True)
class StoredAnswer:
    """What an earlier run left, to be graded again."""

    answer: str | None
    changes: bytes  # an archive; empty if the run changed no file
    deleted: list[str]
    items: list[Item]
    scores: list[StoredScore]
    choice_order: list[int] | None = None


@dataclass(frozen=True)
class RunSpec:
    experiment: str
    task: Task
    seed: int
    project_root: Path
    workspace: Path = Path()
    folder: Path | None = None  # None for a scratch run, and for a shared kernel outside its runs
    repetition: int = 1
    batch: tuple[int, bytes] | None = None  # in a shared kernel, the port and token to ask for runs with
    scenario: BuildRequest | None = None  # of a class scenario
    agent: BuildRequest | None = None
    evaluators: tuple[BuildRequest, ...] = ()
    examples: tuple[Task, ...] = ()  # the tasks of `shots_from`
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
    replies: dict[str, Any] = field(default_factory=dict)  # paid for already, by the request's digest
    refused_fields: frozenset[str] = frozenset()  # the `refused_field` events of earlier runs
    pricing: dict[str, Any] | None = None  # under `max_cost`, the configuration that prices a turn

    @property
    def is_scratch(self) -> bool:
        return not (self.folder or self.batch)

    def own_fields(self) -> dict[str, Any]:
        """Those that differ between the runs of one shared kernel."""
        return {name: getattr(self, name) for name in _OWN_FIELDS}


def write_spec(spec: RunSpec, file: Path) -> str:
    """Returns the key and the path. The file is encrypted, since a cell's variables may hold secrets."""
    key = os.urandom(32).hex()
    file.write_bytes(_xor_with_stream(pickle.dumps(spec), key))
    return f"{key}:{file}"


def read_spec(key_and_path: str) -> RunSpec:
    key, _, path = key_and_path.partition(":")
    spec: RunSpec = pickle.loads(_xor_with_stream(Path(path).read_bytes(), key))
    return spec


def _xor_with_stream(data: bytes, key: str) -> bytes:
    stream = hashlib.shake_256(key.encode()).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))

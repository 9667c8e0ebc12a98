"""What goes into a run, and what comes out of it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..blueprint.schema.task import Task
from ..store.events import Events, RunEnd
from ..store.manifest import Manifest, is_turn
from ..store.metrics import turn_cost


class Work(NamedTuple):
    """One run to make or to grade again. It is plain data, which can travel to a Dask worker."""

    variant: str  # its id
    task: Task  # its folder, if it has one, is relative to the project once it starts
    repetition: int
    seed: int
    manifest: Manifest | None = None  # of the run to grade again; a new run gets its own as it starts
    retried: bool = False  # it is made again though it had failed
    attempt: int = 1
    alone: bool = False  # its shared kernel failed; one of its own will show whether this run is to blame
    replies: Mapping[str, Any] = {}  # that are paid for already, by the digest of the request
    spec: Mapping[str, Any] = {}  # the fields of its `RunSpec` that are not its job's
    regraded_as: Mapping[str, Any] = {}  # the keys of its manifest that a regrade sets

    @property
    def is_regrade(self) -> bool:
        return bool(self.manifest and self.manifest.status)


class Record(NamedTuple):
    """A run as it has been stored, and what happened in this attempt."""

    manifest: Manifest
    events: Events
    ending: RunEnd

    @property
    def costs(self) -> list[float | None]:
        """Of each request that this attempt has paid for; None where the price or the tokens are unknown."""
        turns = filter(is_turn, self.events.observation)
        return [turn_cost(turn, self.manifest) for turn in turns if not turn.get("reused")]

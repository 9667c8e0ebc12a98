"""What a run needs in order to build a component."""

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ..components.snapshots import Snapshot


class Locator(NamedTuple):
    """Where a run's process finds a component."""

    group: str
    id: str
    module: str
    qualname: str
    builtin: bool
    needs: frozenset[str] = frozenset()
    snapshot: "Snapshot | None" = None  # of an object from a cell, which no process can import


class BuildRequest(NamedTuple):
    """A component to build."""

    name: str
    locator: Locator
    arguments: dict[str, Any]
    required: bool = True  # of an evaluator: it has a say in the verdict

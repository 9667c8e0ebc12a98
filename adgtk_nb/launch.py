"""From a plan to an execution: the last checks before anything runs.

The runner and pandas are imported inside the functions, so that planning does not wait for them.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import AdgtkError
from .formatting import brief
from .planning.experiment import Experiment
from .planning.plan import Outlook, Plan
from .store.manifest import Manifest
from .store.reading import run_folders

if TYPE_CHECKING:
    import pandas as pd

    from .running.execution import Execution


def require_valid(plan: Plan) -> Plan:
    if not plan.valid:
        raise AdgtkError("\n".join([f"{plan.name} is refused, so nothing ran:", *_errors(plan)]))
    return plan


def require_unchanged(earlier: Plan, current: Plan) -> Plan:
    """`current` is the same blueprint planned again. It must depend on the same files as `earlier`."""
    before, now = earlier.pins, current.pins
    if current.valid and before == now:
        return current
    changed = ", ".join(name for name in sorted(before | now) if before.get(name) != now.get(name))
    if not current.valid:  # a refused plan has no pins, so all of them seem to differ
        changed = f"one or more of {changed}"
    message = f"{changed} changed since {earlier.name} was planned; plan it again"
    raise AdgtkError("\n  ".join([message, *_errors(current)]))


def _errors(plan: Plan) -> list[str]:
    return [str(finding) for finding in plan.findings if finding.severity == "error"]


def start(plan: Plan, workers: int | None, **options: Any) -> "Execution":
    from .running.execution import Execution

    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise AdgtkError(f"`workers` is a whole number from 1 up, not {brief(workers)}")
    return Execution(plan, _runs_frame, workers=workers, **options)


def _runs_frame(manifests: Iterable[Manifest]) -> "pd.DataFrame":
    from .studies.tables import runs_frame

    return runs_frame(manifests)


def start_regrade(root: Path, plan: Plan, workers: int | None) -> "Execution":
    from .datasets.selection import all_tasks

    assert plan.blueprint and plan._experiment
    if not plan.blueprint.evaluators:
        raise AdgtkError(f"{plan.name} has no `evaluators` to grade with; add one")
    if not run_folders(root, [plan.name]):
        raise AdgtkError(f"{plan.name} has no runs to regrade; run it first")
    dataset = plan.blueprint.dataset
    tasks = all_tasks(root, dataset) if dataset else plan._experiment.tasks
    return start(plan, workers, resume=True, regrade=tasks)


def look_ahead(experiment: Experiment) -> Outlook:
    """What a resume would do. Planning lies below the runner, so it is handed this function."""
    from .running.outlook import outlook

    return outlook(experiment)

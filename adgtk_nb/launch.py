"""From a plan to an execution: the last checks before anything runs.

The runner and pandas are imported inside the functions, so that planning does not wait for them.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .blueprint.planning.experiment import Experiment
from .blueprint.planning.plan import Outlook, Plan
from .errors import AdgtkError
from .formatting import brief
from .store.executions import latest_plan
from .store.manifest import Manifest
from .store.reading import run_folders

if TYPE_CHECKING:
    import pandas as pd

    from .running.execution import Execution


def sampled(blueprint: Any, size: int) -> Any:
    """A blueprint's keys, cut down to a smoke test. Mistakes in them are left for the plan to name."""
    if not isinstance(size, int) or size < 1:
        raise AdgtkError(f"`sample` is a whole number from 1 up, not {brief(size)}")
    if not isinstance(blueprint, dict) or blueprint.get("dataset") is None:
        return blueprint
    dataset = blueprint["dataset"] if isinstance(blueprint["dataset"], dict) else {"id": blueprint["dataset"]}
    if isinstance(own := dataset.get("sample"), int):
        size = min(size, own)
    keys = {key: value for key, value in blueprint.items() if key != "stop_early"}
    return keys | {"dataset": dataset | {"sample": size}}


def with_known_addresses(root: Path, name: str, blueprint: Any) -> Any:
    """The keys, with each `base_url` spelled as the experiment has it: a final slash is in the hashes."""
    known: dict[str, str] = {}
    _map_addresses(
        latest_plan(root, name).get("blueprint"), lambda url: known.setdefault(url.rstrip("/"), url)
    )
    return _map_addresses(blueprint, lambda url: known.get(url.rstrip("/"), url)) if known else blueprint


def _map_addresses(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, list):
        return [_map_addresses(item, change) for item in data]
    if not isinstance(data, dict):
        return data
    changed = {key: _map_addresses(value, change) for key, value in data.items()}
    if isinstance(url := data.get("base_url"), str):
        changed["base_url"] = change(url)
    return changed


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
        advice = "if they have another name, pass `lab.plan(blueprint, name=NAME)`; else run it first"
        raise AdgtkError(f"{plan.name} has no runs to regrade; {advice}")
    dataset = plan.blueprint.dataset
    tasks = all_tasks(root, dataset) if dataset else plan._experiment.tasks
    return start(plan, workers, resume=True, regrade=tasks)


def look_ahead(experiment: Experiment) -> Outlook:
    """What a resume would do. Planning lies below the runner, so it is handed this function."""
    from .running.cost_forecast import outlook

    return outlook(experiment, _runs_frame)

"""From a plan to an execution: the last checks before anything runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .blueprint.planning.plan import Plan
from .errors import AdgtkError
from .formatting import brief
from .store.plans import latest_blueprint


def sampled(blueprint: Any, size: int) -> Any:
    """A blueprint's keys, cut down to a smoke test. Mistakes in them are left for the plan to name."""
    if not isinstance(size, int) or size < 1:
        raise AdgtkError(f"`sample` is a whole number from 1 up, not {brief(size)}")
    if not isinstance(blueprint, dict) or blueprint.get("dataset") is None:
        return blueprint
    dataset = blueprint["dataset"] if isinstance(blueprint["dataset"], dict) else {"id": blueprint["dataset"]}
    if isinstance(dataset.get("sample"), int):
        size = min(size, dataset["sample"])
    keys = {key: value for key, value in blueprint.items() if key != "stop_early"}
    return keys | {"dataset": dataset | {"sample": size}}


def with_known_addresses(root: Path, name: str, blueprint: Any) -> Any:
    """The keys, with each `base_url` spelled as the experiment has it: a final slash is in the hashes."""
    known: dict[str, str] = {}
    _map_addresses(latest_blueprint(root, name), lambda url: known.setdefault(url.rstrip("/"), url))
    return _map_addresses(blueprint, lambda url: known.get(url.rstrip("/"), url)) if known else blueprint


def _map_addresses(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, list):
        return [_map_addresses(item, change) for item in data]
    if not isinstance(data, dict):
        return data
    changed = {key: _map_addresses(value, change) for key, value in data.items()}
    if isinstance(data.get("base_url"), str):
        changed["base_url"] = change(data["base_url"])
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

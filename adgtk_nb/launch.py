"""From a plan to an execution: the last checks before anything runs."""

import warnings
from typing import Any

from .blueprint.planning.plan import Plan
from .errors import AdgtkError
from .formatting import brief

_ROUTINE = ("cluster_assumed", "plugin_applied_at_start", "timeout_undeclared")  # no sign of a mistake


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


def with_known_addresses(data: Any, earlier: Any, key: Any = None) -> Any:
    """Keys with each `base_url` spelled as the `earlier` ones had it: a final slash is in the hashes."""
    if isinstance(data, dict) and isinstance(earlier, dict):
        return {name: with_known_addresses(value, earlier.get(name), name) for name, value in data.items()}
    if isinstance(data, list) and isinstance(earlier, list):
        return list(map(with_known_addresses, data, earlier)) + data[len(earlier) :]
    return earlier if key == "base_url" and str(data).rstrip("/") == str(earlier).rstrip("/") else data


def require_runnable(plan: Plan, earlier: Plan | None = None) -> Plan:
    """The plan must be valid, and depend on the same files as the `earlier` one of its blueprint."""
    if not plan.valid:
        errors = [str(finding) for finding in plan.findings if finding.severity == "error"]
        raise AdgtkError("\n".join([f"{plan.name} is refused, so nothing ran:", *errors]))
    before, now = (earlier or plan).pins, plan.pins
    changed = [name for name in sorted(before | now) if before.get(name) != now.get(name)]
    if changed:
        raise AdgtkError(f"{', '.join(changed)} changed since {plan.name} was planned; plan it again")
    return plan


def with_warnings_shown(plan: Plan) -> Plan:
    """For a plan that its user never sees, since they gave `run` a blueprint."""
    for finding in plan.findings:
        if finding.code not in _ROUTINE:
            warnings.warn(f"{plan.name}: {finding.code}: {finding.message}", stacklevel=5)
    return plan

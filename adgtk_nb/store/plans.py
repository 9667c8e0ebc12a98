"""The plans that an experiment was executed under: `results/NAME.plans.jsonl`."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict

from . import older_formats
from .lines import append_lines, read_lines
from .manifest import Manifest
from .metrics import remeasure

_SUFFIX = ".plans.jsonl"


class PlannedVariant(TypedDict):
    factors: dict[str, Any]
    baseline: bool
    setup_hash: str
    conditions: dict[str, str]


@dataclass(frozen=True)
class StoredPlan:
    execution_id: str
    blueprint: dict[str, Any]
    pins: dict[str, str]
    prices: dict[str, Any]
    declared_metrics: dict[str, dict[str, Any]]
    variants: dict[str, PlannedVariant]
    dataset: str | None
    edited_tasks: dict[str, str]  # the hash of each task that some earlier run has in another wording
    removed_tasks: list[str]  # those that earlier runs have, and the dataset has no more
    clusters: dict[str, str | None] = field(default_factory=dict)  # where earlier runs have another
    n_runs: int | None = None  # None under `stop_early`, which may need fewer

    def has_other_arguments_than(self, other: "StoredPlan") -> bool:
        """For the scenario or the agent, besides factors and the server, which changes with the model."""
        if self.variants.keys() & other.variants.keys():  # so at most a default has been spelled out
            return False
        factors = (next(iter(plan.variants.values()))["factors"] for plan in (self, other))
        varied = {name.rpartition(".")[2] for names in factors for name in names}
        ours, theirs = _arguments(self.blueprint), _arguments(other.blueprint)
        names = {*ours, *theirs} - varied - {"base_url", "api_key_env", "api"}
        return any(ours.get(name) != theirs.get(name) for name in names)

    def has_setup_of(self, run: Manifest) -> bool:
        variant = self.variants.get(run.variant_id or "")
        return variant is not None and variant["setup_hash"] == run.setup_hash

    def changed_since(self, run: Manifest) -> str | None:
        """For a run with one of its setups: what has changed, so that the run is out of date."""
        if self.edited_tasks.get(run.task_id or "", run.task_hash) != run.task_hash:
            return "the task"
        return self.changed_condition(run)

    def changed_condition(self, run: Manifest) -> str | None:
        planned = self.variants[run.variant_id or ""]["conditions"]
        return next((name for name, then in run.conditions.items() if planned.get(name, then) != then), None)


def _arguments(blueprint: dict[str, Any]) -> dict[str, Any]:
    agent = blueprint.get("agent")
    config = agent.get("config") if isinstance(agent, dict) else None
    return (blueprint.get("init_config") or {}) | (config or {})


def read_plans(results: Path, experiment: str) -> list[StoredPlan]:
    """From the oldest."""
    plans = [StoredPlan(**line) for _, line in read_lines(results / f"{experiment}{_SUFFIX}")]
    return sorted(plans, key=lambda plan: plan.execution_id)


def append_plans(results: Path, experiment: str, plans: list[StoredPlan]) -> None:
    results.mkdir(exist_ok=True)
    if plans:
        append_lines(results / f"{experiment}{_SUFFIX}", map(vars, plans))


def says_the_same(one: StoredPlan, other: StoredPlan) -> bool:
    return replace(one, execution_id="") == replace(other, execution_id="")


def planned_experiments(root: Path) -> list[str]:
    return sorted(path.name.removesuffix(_SUFFIX) for path in (root / "results").glob(f"*{_SUFFIX}"))


def latest_blueprint(root: Path, experiment: str) -> dict[str, Any] | None:
    plans = read_plans(root / "results", experiment)
    return plans[-1].blueprint if plans else older_formats.latest_plan(root, experiment).get("blueprint")


def _join_reads(runs: list[Manifest], plans: list[StoredPlan]) -> None:
    """What a run read becomes one of its `conditions` once a plan has found it changed."""
    changed = {name for plan in plans for variant in plan.variants.values() for name in variant["conditions"]}
    joined: dict[int, dict[str, str]] = {}
    for run in runs if changed else ():
        if run.reads:
            if id(run.reads) not in joined:
                read = {name: run.reads[name] for name in sorted(run.reads.keys() & changed)}
                joined[id(run.reads)] = run.conditions | read
            run.conditions = joined[id(run.reads)]


def join_plans(runs: list[Manifest], plans: list[StoredPlan]) -> None:
    """Give one experiment's runs the latest factor names, baseline, clusters, metrics and prices."""
    names = {(run.execution_id or "", run.variant_id): (run.factors, run.baseline) for run in runs}
    has_runs = {variant for _, variant in names if variant}
    declared = {}
    for plan in plans:
        for id in has_runs & plan.variants.keys():
            names[plan.execution_id, id] = plan.variants[id]["factors"], plan.variants[id]["baseline"]
            declared[id] = plan.declared_metrics
    factors, baseline = {}, None
    for key in sorted(names, key=lambda key: key[0]):
        factors[key[1]], is_baseline = names[key]
        if is_baseline:
            baseline = key[1]
    _join_reads(runs, plans)
    prices, clusters = (plans[-1].prices, plans[-1].clusters) if plans else ({}, {})
    for run in runs:
        if not run.variant_id:  # ADGTK's
            continue
        run.factors = factors[run.variant_id]
        run.task_cluster = clusters.get(run.task_id or "", run.task_cluster)
        run.baseline = baseline is not None and run.factors == factors[baseline]
        metrics = declared.get(run.variant_id, run.declared_metrics)
        if metrics != run.declared_metrics or not prices.items() <= run.prices.items():
            run.declared_metrics, run.prices = metrics, run.prices | prices
            remeasure(run)

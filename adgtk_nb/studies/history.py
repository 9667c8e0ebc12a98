"""An experiment's versions: what each edit changed, whether it helped, and what it cost."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from ..blueprint.schema.values import variant_label
from ..formatting import join
from ..stats.columns import factor_columns, group_numbers
from ..stats.estimates import compare, summarize
from ..store.counting import Status, count_runs, variant_of
from ..store.manifest import UNANSWERED, Manifest
from ..store.metrics import turn_cost
from ..store.plans import read_plans
from ..store.reading import read_runs
from ..store.views.tables import in_order, runs_frame

_COLUMNS = "version changed mean ci_low ci_high difference p_value n_runs spent against current"
_SMALLEST_P = 1e-6  # below it, pandas writes the whole column with exponents


@dataclass
class _Version:
    """One combination of factor values, between two edits."""

    number: int
    setup: tuple[str, str | None]  # the variant's id, and its `setup_hash`
    settings: dict[str, str]
    conditions: dict[str, str] = field(default_factory=dict)
    runs: dict[Any, Manifest] = field(default_factory=dict)  # the attempt that counts at each run
    costs: list[float | None] = field(default_factory=list)  # None for a request with no price
    replaced: list["_Version"] = field(default_factory=list)  # those before it; the one that was edited last
    is_current: bool = False

    def fits(self, run: Manifest) -> bool:
        """Runs need not all read the same files, so only a contradiction makes another version."""
        agrees = all(self.conditions.get(name, value) == value for name, value in run.conditions.items())
        return agrees and self.setup == (variant_of(run), run.setup_hash)

    def add(self, run: Manifest, status: Status) -> None:
        self.conditions |= run.conditions
        self.is_current |= status == Status.CURRENT
        self.costs += [turn_cost(turn, run) for turn in run.turns if not turn.get("reused")]
        key = (run.task_id, run.repetition) if run.setup_hash else run.run_id  # ADGTK has no repetitions
        is_failed_retry = key in self.runs and run.outcome in UNANSWERED
        if status != Status.REMOVED_TASK and not is_failed_retry:
            self.runs[key] = run

    @property
    def spent(self) -> float:
        known = [cost for cost in self.costs if cost is not None]
        return math.fsum(known) if known or not self.costs else math.nan

    def changed_since(self, earlier: "_Version") -> str:
        then, now = earlier.settings | earlier.conditions, self.settings | self.conditions
        names = {*earlier.settings, *self.settings, *(earlier.conditions.keys() & self.conditions.keys())}
        if earlier.setup[0] == self.setup[0]:  # an argument that one of them lacks is only a default
            names -= {
                name for name in then.keys() ^ now.keys() if name.startswith(("agent.", "init_config."))
            }
        return join(sorted(name.replace(":", " ", 1) for name in names if then.get(name) != now.get(name)))


def settings(config: dict[str, Any]) -> dict[str, str]:
    """What a blueprint or a variant's configuration says that can change an answer, by dotted name."""
    chosen = {key: config.get(key) for key in ("factory_id", "init_config", "agent", "runtime")}
    (flat,) = pd.json_normalize(chosen).to_dict("records")
    return {str(name).replace(".config.", "."): json.dumps(value) for name, value in flat.items()}


def _versions(root: Path, name: str) -> list[list[_Version]]:
    """For each combination of factor values, from the oldest. An edit that is undone makes no new one."""
    statuses = {counted.run: counted.status for counted in read_runs(root, [name])}
    plans = read_plans(root / "results", name)

    @cache
    def current_before(execution: str) -> set[Manifest]:
        earlier = [run for run in statuses if (run.execution_id or "") < execution]
        counted = count_runs(earlier, [plan for plan in plans if plan.execution_id < execution])
        return {run for run, status in counted if status == Status.CURRENT}

    by_factors: dict[str, list[_Version]] = defaultdict(list)
    for run in in_order(statuses):
        versions = by_factors[variant_label(run.factors)]
        version = next((version for version in reversed(versions) if version.fits(run)), None)
        if version is None:
            setup = variant_of(run), run.setup_hash
            version = _Version(len(versions) + 1, setup, settings(run.config_snapshot) | run.setup)
            if versions:  # after an undo, the one that was edited is not the latest
                current = current_before(run.execution_id or "")
                version.replaced = sorted(versions, key=lambda old: not current.isdisjoint(old.runs.values()))
            versions.append(version)
        version.add(run, statuses[run])
    return list(by_factors.values())


def _runs_of(versions: list[_Version]) -> pd.DataFrame:
    numbers = {run: version.number for version in versions for run in version.runs.values()}
    return runs_frame(numbers).assign(version=[numbers[run] for run in in_order(numbers)])


def runs_with_history(root: Path, names: list[str]) -> pd.DataFrame:
    """The runs of every version, with the column `version`."""
    return _runs_of([version for name in names for own in _versions(root, name) for version in own])


def history(root: Path, name: str, metric: str) -> pd.DataFrame:
    """The table of `Project.history`."""
    rows = [row for versions in _versions(root, name) for row in _rows(versions, metric)]
    table = pd.DataFrame(rows, columns=None if rows else _COLUMNS.split())
    order = group_numbers(table, factor_columns(table)).argsort(kind="stable")
    return table.iloc[order].reset_index(drop=True)


def _rows(versions: list[_Version], metric: str) -> Iterator[dict[str, Any]]:
    runs = _runs_of(versions)
    if runs.empty:
        return
    factors = runs[factor_columns(runs)].iloc[0].to_dict()
    summary = summarize(runs, metric, by="version").set_index("version").reindex(range(1, len(versions) + 1))
    has_runs = summary["n_runs"] > 0  # a mistyped address is no version to compare the next with
    for version, figures in zip(versions, summary.to_dict("records"), strict=True):
        previous = next((old for old in reversed(version.replaced) if has_runs[old.number]), None)
        row = figures | {"version": version.number, "changed": version.changed_since(previous or versions[0])}
        row |= {"spent": version.spent, "against": previous.number if previous else math.nan}
        row["current"] = version.is_current
        if previous and has_runs[version.number]:
            pair = runs[runs["version"].isin([previous.number, version.number])]
            compared = compare(pair, metric, by="version", baseline=previous.number)
            row["difference"] = compared["difference"][0]
            row["p_value"] = compared["p_value"].clip(lower=_SMALLEST_P)[0]
        yield factors | {column: row.get(column, math.nan) for column in _COLUMNS.split()}

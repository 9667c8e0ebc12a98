"""The runs that a study rests on: read once, and cut down to the latest setups and tasks."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..formatting import encodable, join
from ..stats.measurements import factor_columns
from ..store.counting import Status, variant_of
from ..store.manifest import NO_VERDICT, Manifest
from ..store.metrics import answer_fault
from ..store.reading import read_runs, warn_of_damage
from ..store.tables import in_order, items_frame, runs_frame
from .display_names import CAUSES, evaluator_names, passes_if
from .labels import with_labels

VARIANT = ["experiment_name", "variant_id"]
# A provider's prefix, a masked middle, or 16 letters and digits in a row.
_KEY = re.compile(r"^(sk|gsk|hf|xai)[-_]|\w\*{3}|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}")


@dataclass(frozen=True)
class Evidence:
    runs: pd.DataFrame  # as users get them
    items: pd.DataFrame
    rows: pd.DataFrame  # the runs, ready to compare, with what only the report needs of their manifests
    item_rows: pd.DataFrame  # the items likewise
    outdated: pd.DataFrame  # the rows that ran under an earlier setup, with `new_setup` and `new_config`
    on_old_tasks: pd.DataFrame  # the rows whose task was edited afterwards
    removed: pd.DataFrame  # `experiment` and `task_id` of the runs whose task has left the dataset
    n_false_starts: int  # the runs under other setups that never gave a result
    damaged: list[str]

    def table(self, metric: str) -> pd.DataFrame:
        """The rows to compare on a metric: items wherever they measure it, else runs."""
        if not self.on_items(metric):
            return self.rows
        measured = self.item_rows[self.item_rows[metric].notna()]
        itemised = self.rows["experiment_name"].isin(measured["experiment_name"])
        others = self.rows[~itemised | (self.rows["n_items"] == 0)].copy()
        # A loop that recorded nothing is not one more task. Its row stays, so that its variant shows.
        if metric in others:
            others[metric] = others[metric].mask(itemised & others["task_id"].isna())
        items = self.item_rows[self.item_rows["experiment_name"].isin(measured["experiment_name"])]
        table = pd.concat([items, others], ignore_index=True) if len(others) else items
        table.attrs = self.rows.attrs
        return table

    def on_items(self, metric: str) -> bool:
        return metric in self.item_rows and bool(self.item_rows[metric].notna().any())


Cells = dict[str, Any]


def gather(root: Path, experiments: list[str]) -> Evidence:
    damaged: list[str] = []
    listed, removed = _read(root, experiments, damaged.append)
    for message in damaged:
        warn_of_damage(message)
    damaged = [message.replace(f"{root}{os.sep}", "") for message in damaged]
    runs = runs_frame(listed)
    items = items_frame(listed)
    if not listed:
        return Evidence(runs, items, runs, items, runs, runs, removed, 0, damaged)

    facts = pd.DataFrame(list(listed.values()))
    status = facts.pop("status")
    rows = _comparable(runs.assign(**facts), experiments)
    kept = rows[status == Status.CURRENT].sort_values("experiment_name", kind="stable")
    kept = with_labels(root, kept, sample=True)

    items.index = runs.index.repeat(facts["n_items"])  # each item under its run's position
    items = items.loc[kept.index[kept["n_items"] > 0]]
    own = ["task_id", "passed", "output", "input", "expected", *items.filter(regex="^(metric|passed)_")]
    of_the_run = ("metric_", "passed_", "meas_", "duration", "task_hash")
    shared = [name for name in rows if name not in own and not name.startswith(of_the_run)]
    of_items = rows.loc[items.index, shared].assign(**{name: items[name].array for name in own})
    return Evidence(
        runs=runs.loc[kept.index].assign(**kept.filter(["label"])).reset_index(drop=True),
        items=items.reset_index(drop=True),
        rows=kept.reset_index(drop=True),
        item_rows=of_items.reset_index(drop=True),
        outdated=rows[status == Status.OLD_SETUP],
        on_old_tasks=rows[status == Status.OLD_TASK],
        removed=removed,
        n_false_starts=int((status == Status.FALSE_START).sum()),
        damaged=damaged,
    )


def _read(
    root: Path, experiments: list[str], on_damage: Callable[[str], None]
) -> tuple[dict[Manifest, Cells], pd.DataFrame]:
    """The runs that tables list, in their order, and those whose task has left the dataset."""
    listed, removed = {}, []
    for counted in read_runs(root, experiments, on_damage):
        run = counted.run
        if counted.status == Status.REMOVED_TASK:
            removed.append((run.experiment_name, run.task_id))
        if not counted.in_tables:
            continue
        if run.error:
            run.verdict_note = _without_keys(run.verdict_note)
        facts = _facts(run) | {"status": counted.status}
        if counted.replaced_by:
            new = _facts(counted.replaced_by)
            facts.update(new_setup=new["setup"], new_config=new["config"])
        listed[run] = facts
    return {run: listed[run] for run in in_order(listed)}, pd.DataFrame(
        removed, columns=["experiment", "task_id"]
    )


def _facts(run: Manifest) -> Cells:
    """What only the report needs of a manifest."""
    grading: Mapping[str, Any] = run.gradings[-1] if run.gradings else {}
    graders = run.last_graders if run.gradings else {}
    pins = graders.get("pins") or grading.get("pins", {})
    pinned = [pin.removeprefix("evaluator:") for pin in pins if pin.startswith("evaluator:")]
    evaluators = graders.get("evaluators", pinned)
    entries = [one if isinstance(one, dict) else {"id": one} for one in evaluators]
    advisory = {score.get("evaluator") for score in run.scores if score.get("passed", True) is None}
    advisory |= {_name(one) for one in entries if not one.get("required", True)}
    judges = {one.get("evaluator", "") for one in [*run.scores, *run.items] if one.get("model_labelled")}
    regraded = len(run.gradings) > 1 or str(grading.get("timestamp", "")) > str(run.timestamp_end)
    config = run.blueprint or run.config_snapshot
    error = [run.error["type"], run.error["message"]] if run.error else []
    facts = {
        "variant_id": variant_of(run),
        "setup": json.dumps(run.setup),
        "config": json.dumps(config | {"evaluators": evaluators} if regraded else config),
        "software": _software(run.environment),
        "kernel_note": _kernel_note(run.environment.get("kernel") or {}),
        "n_items": len(run.items),
        "retried": run.retried,
        "cause": _cause(run),
        "error": _without_keys(": ".join(filter(None, error))),
        "tool_error": next(map(_without_keys, run.tool_errors), None),
        "left_out": join(sorted({name for turn in run.turns for name in turn.get("left_out", ())})) or None,
        "grading_hash": run.grading_hash,
        "regraded": regraded,
        "evaluators": json.dumps(evaluators) if "evaluators" in grading else None,
        "graded_by": evaluator_names(evaluators),
        "passes_if": passes_if(str(one.get("id")) for one in entries if _name(one) not in advisory),
        "model_labelled": bool(judges - advisory),
        "other_judges": join(sorted(map(str, judges & advisory))) or None,
    }
    # Thousands of runs have the same blueprint, and one copy of it will do.
    return facts | {name: sys.intern(encodable(it)) for name, it in facts.items() if isinstance(it, str)}


def _without_keys(message: str) -> str:
    """A server's error may echo only a part of a key, which redaction by value cannot find."""
    return re.sub(r"[\w*-]{8,}", lambda word: "[hidden]" if _KEY.search(word[0][:200]) else word[0], message)


def _name(evaluator: dict[str, Any]) -> Any:
    return evaluator.get("name") or evaluator.get("id")


def _cause(run: Manifest) -> str | None:
    """The first of `CAUSES` that says why the run does not count, or else why it did not pass."""
    fault = answer_fault(run) if run.verdict != "pass" else None
    lost = run.outcome if run.outcome in NO_VERDICT else None
    return next((cause for cause in (lost, run.verification, fault, run.outcome) if cause in CAUSES), None)


def _kernel_note(kernel: dict[str, str]) -> str | None:
    """Why the notebook did not get the kernel that it names."""
    return None if kernel.get("requested") in (None, "", kernel.get("name")) else kernel.get("note")


def _software(environment: dict[str, Any]) -> str:
    packages, git = environment.get("packages") or {}, environment.get("git") or {}
    commit = str(git.get("commit") or "")[:10]
    if commit and git.get("dirty"):
        commit += " with edits"
    parts = {"Python": environment.get("python"), "adgtk-nb": packages.get("adgtk-nb"), "commit": commit}
    return ", ".join(f"{name} {version}" for name, version in parts.items() if version)


def _declared_order(rows: pd.DataFrame, factor: str) -> list[str]:
    """A factor's texts as the blueprints list them: 'small, base, large' is not alphabetical."""
    declared: list[str] = []
    for config in reversed(rows["config"].unique()):
        with contextlib.suppress(KeyError, TypeError):
            values = json.loads(config)["factors"]["dimensions"][factor.removeprefix("factor_")]
            declared += [value for value in values if isinstance(value, str)]
    complete = rows[factor].dtype != "category" and set(rows[factor].dropna()) <= set(declared)
    return list(dict.fromkeys(map(encodable, declared))) if complete else []


def _comparable(rows: pd.DataFrame, experiments: list[str]) -> pd.DataFrame:
    """The study's order of experiments, and the blueprints' order of levels."""
    order = dict.fromkeys([*experiments, *rows["experiment_name"]])
    rows["experiment_name"] = pd.Categorical(rows["experiment_name"], list(order), ordered=True)
    for name in factor_columns(rows):
        if order_of_texts := _declared_order(rows, name):
            rows[name] = pd.Categorical(rows[name], order_of_texts, ordered=True)
    return rows

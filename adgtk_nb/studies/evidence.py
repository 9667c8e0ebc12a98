"""The runs that a study rests on: read once, and cut down to the latest setups and tasks."""

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..formatting import encodable
from ..schema.values import as_text
from ..stats.levels import codes
from ..stats.measurements import factor_columns, unanswered
from ..store.reading import Manifest, read_manifests
from .display_names import evaluator_names
from .tables import items_frame, run_order, runs_frame

BROKEN = ["scenario_error", "timeout"]
VARIANT = ["experiment_name", "variant_id"]
_FACTS = [
    *("variant_id", "error", "setup", "config", "software", "n_items", "task_input", "task_expected"),
    *("grading_hash", "model_labelled", "evaluators", "graded_by", "regraded", "cut_off", "kernel_note"),
]


@dataclass(frozen=True)
class Evidence:
    runs: pd.DataFrame  # as users get them
    items: pd.DataFrame
    rows: pd.DataFrame  # the runs, ready to compare, with what only the report needs of their manifests
    item_rows: pd.DataFrame  # the items likewise
    outdated: pd.DataFrame  # the rows that ran under an earlier setup, with `new_setup` and `new_config`
    on_old_tasks: pd.DataFrame  # the rows whose task was edited afterwards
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


def gather(root: Path, experiments: list[str]) -> Evidence:
    facts: list[dict[str, Any]] = []
    itemised: list[Manifest] = []
    damaged: list[str] = []
    texts: dict[str, str] = {}

    def manifests() -> Iterator[Manifest]:
        for _, manifest in read_manifests(root, experiments, damaged.append):
            facts.append(_facts(manifest, texts))
            if manifest.get("items"):
                itemised.append(manifest | {"observations": None})
            yield manifest

    # All three are sorted by one key, so a run's facts and items are found by position.
    runs, items = runs_frame(manifests()), items_frame(itemised)
    extra = pd.DataFrame(sorted(facts, key=run_order), columns=_FACTS)
    items.index = pd.Index(np.repeat(runs.index, extra["n_items"].to_numpy(dtype=int)))
    rows = _comparable(runs.assign(**extra), experiments)

    # An edited setting or named value gives a new variant under the old labels. ADGTK's runs have none.
    cells = rows.assign(adgtk=rows["variant_id"].where(rows["setup_hash"].isna()))
    setup = codes(rows, [*VARIANT, "setup_hash"])
    fruitful = np.isin(setup, setup[~unanswered(rows)])
    successor = _last_of(cells, ["experiment_name", "adgtk", *factor_columns(rows)], fruitful)
    latest = setup == setup[successor]
    version = codes(rows, ["task_hash"])
    newest = version[_last_of(rows, ["experiment_name", "task_id"], latest)]
    current = rows["task_hash"].isna() | (version == newest)
    kept = rows[latest & current].sort_values("experiment_name", kind="stable")
    items = items.loc[kept.index[kept["n_items"] > 0]]
    own = ["task_id", "passed", "output", *items.filter(regex="^metric_")]
    of_the_run = ("metric_", "meas_", "duration", "task_hash")
    shared = [name for name in rows if name not in own and not name.startswith(of_the_run)]
    item_rows = rows.loc[items.index, shared].assign(**{name: items[name].array for name in own})
    for name in ("input", "expected"):
        item_rows[f"task_{name}"] = items[name].astype(object).map(_text, na_action="ignore").array
    return Evidence(
        runs=runs.loc[kept.index].reset_index(drop=True),
        items=items.reset_index(drop=True),
        rows=kept.reset_index(drop=True),
        item_rows=item_rows.reset_index(drop=True),
        outdated=rows.assign(
            new_setup=rows["setup"].array[successor], new_config=rows["config"].array[successor]
        )[~latest & fruitful],
        on_old_tasks=rows[latest & ~current],
        n_false_starts=int((~latest & ~fruitful).sum()),
        damaged=[message.replace(f"{root}{os.sep}", "") for message in reversed(damaged)],
    )


def _last_of(rows: pd.DataFrame, columns: list[str], preferred: np.ndarray) -> np.ndarray:
    """For each row, the position of the last one that has the same values; a preferred one if any is."""
    ranks = pd.Series(np.arange(len(rows)) + preferred * len(rows))
    return ranks.groupby(codes(rows, columns)).transform("max").to_numpy(dtype=int) % len(rows)


def _facts(manifest: Manifest, texts: dict[str, str]) -> dict[str, Any]:
    def shared(value: Any) -> str:
        """Thousands of runs have the same blueprint, and one copy of it will do."""
        text = json.dumps(value)
        return texts.setdefault(text, text)

    error = manifest.get("error") or {}
    *earlier, grading = manifest.get("gradings") or [{}]
    scores = grading.get("scores") or []
    pinned = [
        pin.removeprefix("evaluator:") for pin in grading.get("pins") or {} if pin.startswith("evaluator:")
    ]
    evaluators = grading.get("evaluators", pinned)
    regraded = bool(earlier) or str(grading.get("timestamp", "")) > str(manifest.get("timestamp_end"))
    config = manifest.get("blueprint") or manifest.get("config_snapshot") or {}
    turns = [one for one in manifest.get("observations") or [] if one.get("finish_reason") == "length"]
    return {
        "experiment_name": manifest["experiment_name"],
        "run_id": manifest["run_id"],
        "variant_id": manifest.get("variant_id") or _adgtk_variant(manifest.get("config_snapshot")),
        "grading_hash": manifest.get("grading_hash"),
        "model_labelled": any(one.get("model_labelled") for one in [*scores, *(manifest.get("items") or [])]),
        "error": encodable(": ".join(str(error[key]) for key in ("type", "message") if error.get(key))),
        "setup": shared(manifest.get("setup") or {}),
        "config": shared(config | {"evaluators": evaluators} if regraded else config),
        "software": sys.intern(_software(manifest.get("environment"))),
        "n_items": len(manifest.get("items") or []),
        "task_input": _text(manifest.get("task_input")),
        "task_expected": _text(manifest.get("task_expected")),
        "evaluators": shared(evaluators) if "evaluators" in grading else None,
        "graded_by": sys.intern(encodable(evaluator_names(evaluators))),
        "regraded": regraded,
        "cut_off": any("component:judge" not in (turn.get("tags") or []) for turn in turns),
        "kernel_note": _kernel_note(manifest.get("environment")),
    }


def _text(value: Any) -> str | None:
    return None if value in (None, "") else sys.intern(encodable(as_text(value)))


def _kernel_note(environment: Any) -> str | None:
    kernel = (isinstance(environment, dict) and environment.get("kernel")) or {}
    return (
        _text(kernel.get("note")) if kernel.get("requested") not in (None, "", kernel.get("name")) else None
    )


def _software(environment: Any) -> str:
    if not isinstance(environment, dict):
        return ""
    packages, git = environment.get("packages") or {}, environment.get("git") or {}
    parts = {
        "Python": environment.get("python"),
        "adgtk-nb": packages.get("adgtk-nb"),
        "commit": str(git.get("commit") or "")[:10]
        + " with edits" * bool(git.get("commit") and git.get("dirty")),
    }
    return encodable(", ".join(f"{name} {version}" for name, version in parts.items() if version))


def _adgtk_variant(snapshot: Any) -> str:
    """ADGTK has no variants, but runs of an edited blueprint must not pass for repetitions."""
    settings = snapshot.get("init_config") if isinstance(snapshot, dict) else None
    return "adgtk-" + hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:6]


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

"""What a reader must know before trusting a study's figures."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from ..blueprint.files.project_files import find_file
from ..blueprint.files.yaml_files import YAML_SUFFIXES, read_document
from ..blueprint.schema.blueprint import Blueprint
from ..blueprint.schema.values import to_json
from ..errors import AdgtkError
from ..formatting import count, join
from ..stats.levels import group_numbers
from ..stats.measurements import factor_columns
from ..store.manifest import BROKEN
from .analysis import variant_names
from .display_names import date_range, describe, evaluator_names, excerpt, short_level
from .evidence import Evidence

# The keys of a blueprint that can change an answer, by dotted name.
_SETTING = re.compile(r"factory_id|init_config|agent|runtime(\.id)?$|factors\.dimensions\..+\.")


def notes(root: Path, evidence: Evidence, experiments: list[str]) -> Iterator[str]:
    rows = evidence.rows
    present = set(rows["experiment_name"])
    if absent := [repr(name) for name in dict.fromkeys(experiments) if name not in present]:
        yield f"There are no results for {join(absent)}; check the name, or run the blueprint."
    for message in evidence.damaged[:3]:
        yield f"A damaged run was skipped: {message}."
    if len(evidence.damaged) > 3:
        yield f"In all, {count(len(evidence.damaged), 'damaged run')} were skipped."
    if rows.empty:
        return
    rows = rows.assign(variant=variant_names(rows))
    for name, part in evidence.outdated.groupby("experiment_name", observed=True):
        yield _outdated_setup(str(name), part, rows[rows["experiment_name"] == name])
    for name, part in evidence.on_old_tasks.groupby("experiment_name", observed=True):
        yield (
            f"Tasks were edited between runs of {name}: {_task_names(part['task_id'])}. "
            f"Only the latest version is used, which leaves out {count(len(part), 'earlier run')}."
        )
    for name, part in evidence.removed.groupby("experiment"):
        yield (
            f"Tasks have left the dataset of {name}: {_task_names(part['task_id'])}. "
            f"That leaves out {count(len(part), 'run')}."
        )
    for name, part in rows.groupby("experiment_name", observed=True):
        yield from _different_setups(str(name), part)
        yield from _different_gradings(root, str(name), part)
    for check in (
        _clashing_task_ids,
        _different_days,
        _unexpected_models,
        _unfinished_loops,
        _cut_off_answers,
        _tool_errors,
        _not_as_asked,
    ):
        yield from check(rows)


def _outdated_setup(experiment: str, old: pd.DataFrame, kept: pd.DataFrame) -> str:
    changes: set[str] = set()
    for row in old.drop_duplicates(["variant_id", "setup"]).to_dict("records"):
        changes.update(_changed(map(json.loads, (row["setup"], row["new_setup"])), shared_only=False))
        changes.update(_changed(map(_settings, (row["config"], row["new_config"])), shared_only=False))
    by = [name for name in factor_columns(old) if group_numbers(pd.concat([old, kept]), [name]).any()]
    levels = dict.fromkeys(describe(level) for level in old[by].drop_duplicates().to_dict("records"))
    whole = not by or len(levels) == kept["variant_id"].nunique()
    which = experiment if whole else f"{join(levels, most=4)} in {experiment}"
    if changes:
        which += f" ({join(sorted(changes))})"
    return (
        f"The setup changed between runs of {which}. "
        f"Only the latest setup is used, which leaves out {count(len(old), 'earlier run')}."
    )


def _different_setups(experiment: str, rows: pd.DataFrame) -> Iterator[str]:
    variants = rows.drop_duplicates("variant_id", keep="last").set_index("variant_id")
    ours = variants.dropna(subset="setup_hash")
    settings = _changed(map(_settings, ours["config"].unique()), shared_only=True)
    # A named value affects only the variants that have it.
    settings = [name for name in settings if not name.startswith("factors.")]
    if differing := _changed(map(json.loads, ours["setup"].unique()), shared_only=True) + settings:
        yield (
            f"The variants of {experiment} ran with different versions of {join(differing)}, "
            "which may explain a difference between them."
        )
    if len(set(group_numbers(variants, factor_columns(variants)))) < len(variants):
        yield (
            f"The settings of {experiment} changed between runs, so it has variants that no factor "
            f"tells apart: {join(variants.index, most=4)}. Grouping by experiment, factor or tag pools them."
        )


def _settings(config: str) -> dict[str, str]:
    """What a blueprint says that can change an answer, by dotted name."""
    flat = pd.json_normalize(json.loads(config))
    names = filter(_SETTING.match, flat.columns)
    return {name.removesuffix(".id"): json.dumps(flat[name].tolist()) for name in names}


def _changed(versions: Iterable[dict[str, str]], shared_only: bool) -> list[str]:
    """The names that have more than one value."""
    distinct = pd.DataFrame(list(versions)).nunique(dropna=shared_only)
    return sorted(distinct.index[distinct > 1])


def _task_names(ids: Iterable[object]) -> str:
    return join((short_level(str(task), 40) for task in dict.fromkeys(ids)), most=4)


def _clashing_task_ids(rows: pd.DataFrame) -> Iterator[str]:
    versions = rows.groupby("task_id")["task_hash"].nunique()
    if unlike := versions.index[versions > 1].tolist():
        yield f"Experiments have different tasks under one id, which are not paired: {_task_names(unlike)}."


def _different_gradings(root: Path, experiment: str, rows: pd.DataFrame) -> Iterator[str]:
    used = [json.loads(text) for text in rows["evaluators"].dropna().unique()]
    if any(one != used[0] for one in used):
        shares = rows.loc[rows["graded_by"] != "", "graded_by"].value_counts().items()
        which = join((f"{number:,} by {names}" for names, number in shares), most=3)
        yield f"The runs of {experiment} were graded by different evaluators: {which}; regrade them."
        return
    if (rows.groupby("task_id", dropna=False)["grading_hash"].nunique() > 1).any():
        yield f"The runs of {experiment} were not all graded alike; regrade them."
    try:
        if not used or not (path := find_file(root / "blueprints", experiment, YAML_SUFFIXES)):
            return
        now = to_json(Blueprint.parse(read_document(path).data).to_dict().get("evaluators", []))
    except AdgtkError:  # a half-edited blueprint must not hide its results
        return
    if now != used[0]:
        yield (
            f"The blueprint {experiment} now has other evaluators ({evaluator_names(now) or 'none'}) "
            "than those that gave these verdicts; regrade to use them."
        )


def _cut_off_answers(rows: pd.DataFrame) -> Iterator[str]:
    if len(cut := rows[rows["cause"] == "cut off"]):
        yield (
            f"{len(cut):,} of {count(len(rows), 'run')} failed with an answer cut off at the token limit"
            f"{_by_variant(cut, rows)}; raise max_tokens unless that is meant."
        )


def _tool_errors(rows: pd.DataFrame) -> Iterator[str]:
    """A tool with a bug looks like a tool that does not help."""
    if len(raised := rows.dropna(subset="tool_error")):
        commonest = excerpt(raised["tool_error"].mode()[0])
        yield (
            f"In {len(raised):,} of {count(len(rows), 'run')}{_by_variant(raised, rows)} the model got "
            f"an error from a tool, as when {commonest}. If the tool is at fault, fix it and resume."
        )


def _by_variant(some: pd.DataFrame, rows: pd.DataFrame) -> str:
    shares = (f"{number:,} for {name}" for name, number in some["variant"].value_counts().items())
    return f" ({join(shares, most=4)})" if rows["variant"].nunique() > 1 else ""


def _not_as_asked(rows: pd.DataFrame) -> Iterator[str]:
    for note, number in rows["kernel_note"].value_counts().items():
        yield f"In {count(number, 'run')} the notebook did not get the kernel that it names: {note}."
    for fields, number in rows["left_out"].value_counts().items():
        yield f"In {count(number, 'run')} the server refused {fields}, so the request was sent without."


def _different_days(rows: pd.DataFrame) -> Iterator[str]:
    variants = defaultdict(list)
    for name, times in rows.groupby("variant", sort=False)["timestamp_start"]:
        if dates := date_range(times):
            variants[dates].append(str(name))
    if len(variants) > 1:
        when = (
            f"{names[0] if len(names) == 1 else count(len(names), 'variant')} on {dates}"
            for dates, names in sorted(variants.items())
        )
        yield (
            f"The variants ran on different days: {join(when, most=4)}. "
            "A model or service that changed in between would look like an effect."
        )


def _unexpected_models(rows: pd.DataFrame) -> Iterator[str]:
    if "observed_model" not in rows:
        return
    mixed = []
    for name, part in rows.dropna(subset="observed_model").groupby("variant", sort=False):
        answered = sorted(set(map(str, part["observed_model"])))
        if len(answered) > 1:
            mixed.append(f"{name} ({join(answered, most=3)})")
    if mixed:
        yield f"More than one model answered for {join(mixed, most=3)}."
    if "factor_model" in rows:
        for model, asked in rows.groupby(rows["observed_model"].dropna().map(str))["factor_model"]:
            if asked.nunique() > 1:
                names = join(map(short_level, asked.dropna().unique()), most=4)
                yield f"The same model, {short_level(model)}, answered where the variants ask for {names}."


def _unfinished_loops(rows: pd.DataFrame) -> Iterator[str]:
    looping = rows["experiment_name"].isin(rows.loc[rows["n_items"] > 0, "experiment_name"])
    if broken := int((looping & rows["outcome"].isin(BROKEN)).sum()):
        yield f"{count(broken, 'run')} stopped early; items that were never recorded are missing, not failed."

"""What a reader must know before trusting a study's figures."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path

import pandas as pd

from ..errors import AdgtkError
from ..formatting import count
from ..schema.blueprint import Blueprint
from ..schema.values import to_json
from ..schema.yaml_files import YAML_SUFFIXES, find_file, read_document
from ..stats.levels import codes
from ..stats.measurements import factor_columns
from .analysis import variant_columns
from .display_names import describe, evaluator_names, level_name, listing, shorten
from .evidence import BROKEN, VARIANT, Evidence

_SHAPING = re.compile(r"factory_id|init_config|agent|runtime(\.id)?$|factors\.dimensions\..+\.")


def notes(root: Path, evidence: Evidence, experiments: list[str]) -> Iterator[str]:
    rows = evidence.rows
    present = set(rows["experiment_name"])
    if absent := [repr(name) for name in dict.fromkeys(experiments) if name not in present]:
        yield f"There are no results for {listing(absent)}; check the name, or run the blueprint."
    for message in evidence.damaged[:3]:
        yield f"A damaged run was skipped: {message}."
    if len(evidence.damaged) > 3:
        yield f"In all, {count(len(evidence.damaged), 'damaged run')} were skipped."
    if rows.empty:
        return
    rows = rows.assign(variant=variant_names(rows))
    for name, part in evidence.outdated.groupby("experiment_name", observed=True):
        yield _outdated(str(name), part, rows[rows["experiment_name"] == name])
    for name, part in evidence.on_old_tasks.groupby("experiment_name", observed=True):
        yield (
            f"Tasks were edited between runs of {name}: {_task_names(part['task_id'])}. "
            f"Only the latest version is used, which leaves out {count(len(part), 'earlier run')}."
        )
    for name, part in rows.groupby("experiment_name", observed=True):
        yield from _setups(str(name), part)
        yield from _gradings(root, str(name), part)
    for check in (_tasks, _days, _models, _broken_loops, _cut_off, _kernels):
        yield from check(rows)


def variant_names(rows: pd.DataFrame) -> pd.Series:
    """For each run, the fewest words that name its variant within the study."""
    several = rows["experiment_name"].nunique() > 1
    names = {}
    for experiment, part in rows.groupby("experiment_name", observed=True):
        by = variant_columns(part)
        for row in part.drop_duplicates("variant_id").to_dict("records"):
            level = describe({name: row[name] for name in by})
            within = f"{experiment} ({level})" if several else level
            names[experiment, row["variant_id"]] = within if level else str(experiment)
    return pd.Series([names[key] for key in zip(*(rows[name] for name in VARIANT), strict=True)], rows.index)


def days(times: pd.Series) -> list[date]:
    """The local dates of these times, in order."""
    minutes = times.dropna().dt.floor("min").unique()
    return sorted({time.to_pydatetime().astimezone().date() for time in minutes})


def period(dates: list[date]) -> str:
    return " to ".join(dict.fromkeys(map(str, dates[:1] + dates[-1:])))


def _outdated(experiment: str, old: pd.DataFrame, kept: pd.DataFrame) -> str:
    changes: set[str] = set()
    for row in old.drop_duplicates(["variant_id", "setup"]).to_dict("records"):
        changes.update(_changed(map(json.loads, (row["setup"], row["new_setup"])), shared_only=False))
        changes.update(_changed(map(_settings, (row["config"], row["new_config"])), shared_only=False))
    by = [name for name in factor_columns(old) if codes(pd.concat([old, kept]), [name]).any()]
    levels = dict.fromkeys(describe(level) for level in old[by].drop_duplicates().to_dict("records"))
    whole = not by or len(levels) == kept["variant_id"].nunique()
    which = experiment if whole else f"{listing(levels, 4)} in {experiment}"
    return (
        f"The setup changed between runs of {which}{f' ({listing(sorted(changes))})' if changes else ''}. "
        f"Only the latest setup is used, which leaves out {count(len(old), 'earlier run')}."
    )


def _setups(experiment: str, rows: pd.DataFrame) -> Iterator[str]:
    variants = rows.drop_duplicates("variant_id", keep="last").set_index("variant_id")
    ours = variants.dropna(subset="setup_hash")
    settings = _changed(map(_settings, ours["config"].unique()), shared_only=True)
    # A named value shapes only the variants that have it.
    differing = [name for name in settings if not name.startswith("factors.")]
    if differing := _changed(map(json.loads, ours["setup"].unique()), shared_only=True) + differing:
        yield (
            f"The variants of {experiment} ran with different versions of {listing(differing)}, "
            "which may explain a difference between them."
        )
    if len(set(codes(variants, factor_columns(variants)))) < len(variants):
        yield (
            f"The settings of {experiment} changed between runs, so it has variants that no factor "
            f"tells apart: {listing(variants.index, 4)}. Grouping by experiment, factor or tag pools them."
        )


def _settings(config: str) -> dict[str, str]:
    """What a blueprint says that can change an answer, by dotted name."""

    def flat(name: str, value: object) -> Iterator[tuple[str, str]]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from flat(f"{name}.{key}" if name else key, inner)
        elif _SHAPING.match(name):
            yield name.removesuffix(".id"), json.dumps(value)

    return dict(flat("", json.loads(config)))


def _changed(versions: Iterable[dict[str, str]], shared_only: bool) -> list[str]:
    """The names that have more than one value."""
    distinct = pd.DataFrame(list(versions)).nunique(dropna=shared_only)
    return sorted(distinct.index[distinct > 1])


def _task_names(ids: Iterable[object]) -> str:
    return listing((shorten(str(task), 40) for task in dict.fromkeys(ids)), 4)


def _tasks(rows: pd.DataFrame) -> Iterator[str]:
    versions = rows.groupby("task_id")["task_hash"].nunique()
    if unlike := versions.index[versions > 1].tolist():
        yield f"Experiments have different tasks under one id, which are not paired: {_task_names(unlike)}."


def _gradings(root: Path, experiment: str, rows: pd.DataFrame) -> Iterator[str]:
    used = [json.loads(text) for text in rows["evaluators"].dropna().unique()]
    if any(one != used[0] for one in used):
        shares = rows.loc[rows["graded_by"] != "", "graded_by"].value_counts().items()
        which = listing((f"{number:,} by {names}" for names, number in shares), 3)
        yield f"The runs of {experiment} were graded by different evaluators: {which}; regrade them."
        return
    if (rows.groupby("task_id", dropna=False)["grading_hash"].nunique() > 1).any():
        yield f"The runs of {experiment} were not all graded alike; regrade them."
    try:
        if not used or not (path := find_file(root / "blueprints", experiment, YAML_SUFFIXES)):
            return
        now = to_json(Blueprint.parse(read_document(path).data).to_dict().get("evaluators", []))
    except AdgtkError:  # a half-edited blueprint does not stand in the way of its results
        return
    if now != used[0]:
        yield (
            f"The blueprint {experiment} now has other evaluators ({evaluator_names(now) or 'none'}) "
            "than those that gave these verdicts; regrade to use them."
        )


def _cut_off(rows: pd.DataFrame) -> Iterator[str]:
    if len(cut := rows[rows["cut_off"]]):
        shares = (f"{number:,} for {name}" for name, number in cut["variant"].value_counts().items())
        which = f" ({listing(shares, 4)})" if rows["variant"].nunique() > 1 else ""
        yield (
            f"An answer was cut off at the token limit in {len(cut):,} of {count(len(rows), 'run')}{which}; "
            "raise max_tokens unless that is meant."
        )


def _kernels(rows: pd.DataFrame) -> Iterator[str]:
    for note, number in rows["kernel_note"].value_counts().items():
        yield f"In {count(number, 'run')} the notebook did not get the kernel that it names: {note}."


def _days(rows: pd.DataFrame) -> Iterator[str]:
    variants = defaultdict(list)
    for name, times in rows.groupby("variant", sort=False)["timestamp_start"]:
        if dates := days(times):
            variants[period(dates)].append(str(name))
    if len(variants) > 1:
        when = (
            f"{names[0] if len(names) == 1 else count(len(names), 'variant')} on {dates}"
            for dates, names in sorted(variants.items())
        )
        yield (
            f"The variants ran on different days: {listing(when, 4)}. "
            "A model or service that changed in between would look like an effect."
        )


def _models(rows: pd.DataFrame) -> Iterator[str]:
    if "observed_model" not in rows:
        return
    surprises = []
    for name, part in rows.dropna(subset="observed_model").groupby("variant", sort=False):
        answered = sorted(set(map(str, part["observed_model"])))
        if len(answered) > 1:
            surprises.append(f"{name} ({listing(answered, 3)})")
    if surprises:
        yield f"More than one model answered for {listing(surprises, 3)}."
    if "factor_model" in rows:
        for model, asked in rows.groupby(rows["observed_model"].dropna().map(str))["factor_model"]:
            if asked.nunique() > 1:
                names = listing(map(level_name, asked.dropna().unique()), 4)
                same = shorten(str(model), 80)
                yield f"The same model, {same}, answered where the variants ask for {names}."


def _broken_loops(rows: pd.DataFrame) -> Iterator[str]:
    looping = rows["experiment_name"].isin(rows.loc[rows["n_items"] > 0, "experiment_name"])
    if broken := int((looping & rows["outcome"].isin(BROKEN)).sum()):
        yield f"{count(broken, 'run')} stopped early; items that were never recorded are missing, not failed."

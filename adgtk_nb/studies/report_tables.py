"""A report's tables. Each is a list of rows, and a row maps its columns' titles to text."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pandas as pd
from markupsafe import Markup

from ..blueprint.files.yaml_scalars import dump_yaml
from ..formatting import join, money, shorten
from ..stats.columns import factor_columns, n_groups
from ..stats.estimates import agreement, summarize
from ..stats.stopping_rule import Race
from ..store.manifest import Manifest
from .analysis import Analysis
from .display_names import MISSING, Scale, excerpt, group_name, short_level, task_name
from .evidence import without_keys
from .labels import has_answer

Row = dict[str, Any]
Record = Mapping[Any, Any]

_MOST_TASKS = 12
_RATE = Scale("rate", is_rate=True)


def _level(record: Record) -> Row:
    return {group_name(name): label for name, label in record["cells"].items()}


def _difference(scale: Scale, record: Record, value: str = "difference") -> Row:
    low, high, p = record["ci_low"], record["ci_high"], record["p_adjusted"]
    text = scale.number(record[value], high - low, "+") + scale.interval(low, high)
    return {_difference_title(scale): text, "p": _p_value(p)}


def _difference_title(scale: Scale) -> str:
    return "Difference, in points" if scale.is_rate else "Difference"


def _p_value(p: float) -> str:
    return MISSING if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def levels(analysis: Analysis) -> list[Row]:
    """`summarize` and `compare`, side by side."""
    summary, rows = analysis.summary.to_dict("records"), []
    differences = {record["name"]: record for record in analysis.differences.to_dict("records")}
    scale, changes = analysis.scale.for_column(summary), analysis.scale.for_column(differences.values())
    for record in summary:
        row = _level(record) | {shorten(scale.title, 40, middle=True): scale.with_interval(record)}
        compared = differences.get(record["name"], {})
        if compared:
            row |= _difference(changes, compared)
        elif differences:
            row |= {_difference_title(scale): "baseline", "p": ""}
        row["Conclusion"] = compared.get("conclusion", "") if analysis.margin else ""
        counts = {
            "Runs": record["n_runs"],
            "Tasks": record["n_tasks"] if analysis.summary["n_tasks"].max() > 1 else 0,
            "Paired": compared["n_pairs"] if compared and compared["n_pairs"] < record["n_tasks"] else 0,
            "Left out": record["n_errors"] + record["n_excluded"],
        }
        rows.append(row | {title: f"{n:,}" if n or title == "Runs" else "" for title, n in counts.items()})
    return rows


def board(analysis: Analysis) -> list[Row]:
    """`leaderboard`."""
    rows: dict[str, Row] = {}
    for cell in analysis.board_cells:
        column = (other for other in analysis.board_cells if other["benchmark"] == cell["benchmark"])
        text = analysis.scale.for_column(column).with_interval(cell)
        row = rows.setdefault(cell["name"], _level(cell))
        row[f"{cell['benchmark']} "] = Markup("**{}**").format(text) if cell["is_bold"] else text
    return list(rows.values())


def slices(analysis: Analysis) -> list[Row]:
    """`compare(within=…)`."""
    column, rows = analysis.within, []
    is_compared = analysis.differences["difference"].notna().any()
    if column in analysis.by or not is_compared or not 1 < n_groups(analysis.runs, [column]) <= 100:
        return []
    table = analysis.compare(within=column, labels=None)  # too few labels fall in each
    scale = analysis.scale.for_column(table.to_dict("records"))
    for value, record in zip(table.iloc[:, 0], table.to_dict("records"), strict=True):
        start = {group_name(column): short_level(value, 40)} | _level(record)
        rows.append(start | _difference(scale, record) | {"Tasks": f"{record['n_pairs']:,}"})
    return rows


def factor_effects(analysis: Analysis) -> list[Row]:
    """Each factor's average effect, and then the interactions from `effects`."""
    averages = [record for part in analysis.main_effects for record in part.differences.to_dict("records")]
    interactions = analysis.interactions.to_dict("records")
    scale, rows = analysis.scale.for_column(averages + interactions), []
    for record in averages:
        rows.append({"Effect": f"{record['name']} against {record['against']}"} | _difference(scale, record))
    for record in interactions:
        effect = {"Effect": f"{record['effect']}: {short_level(record['level'], 100)}"}
        rows.append(effect | _difference(scale, record, "estimate"))
    return rows


def versions(history: pd.DataFrame, scale: Scale) -> list[Row]:
    """`Project.history`."""
    records, rows = history.to_dict("records"), []
    scale, costs = scale.for_column(records), Scale("spent", width=history["spent"].max() / 10)
    for record in records:
        row = {"Variant": " · ".join(short_level(record[name], 40) for name in factor_columns(history))}
        row["Version"] = f"{record['version']}{' (current)' if record['current'] else ''}"
        row |= {"Changed": record["changed"], scale.title: scale.with_interval(record)}
        row["Difference"] = row["p"] = ""
        if not math.isnan(record["difference"]):
            row["Difference"] = f"{scale.change(record['difference'], sign='+')} from {record['against']:.0f}"
            row["p"] = _p_value(record["p_value"])
        row["Runs"] = f"{record['n_runs']:,.0f}".replace("nan", "0")
        rows.append(row | {"Spent": costs.number(record["spent"]) if history["spent"].any() else ""})
    return rows


def spent(history: pd.DataFrame) -> str:
    """On all versions together. Empty if that is nothing, or a part of it has no price."""
    total = history["spent"].sum(skipna=False)
    return money(total) if total > 0 else ""


def stops(race: Race) -> list[Row]:
    """What `stop_early` decided for each variant."""
    drops, rows = race.final.dropped, []
    for number, label in enumerate(race.labels):
        start = {"Variant": label, "Result": race.phrase(drops[number]) if number in drops else ""}
        rows.append(start | {"Tasks": f"{race.reached[number]:,}", "Runs saved": f"{race.saved[number]:,}"})
    return rows


def grader(analysis: Analysis) -> list[Row]:
    """`agreement` on the random sample, beside the grader's own pass rates."""
    runs, rows = analysis.runs, []
    own = summarize(runs, "passed", analysis.by).to_dict("records")
    found = analysis.named(agreement(runs, "passed", "sample_label", analysis.by)).to_dict("records")
    titles = {"agreement": "Agreement", "false_pass": "False passes", "false_fail": "False fails"}
    for record, rate in zip(found, own, strict=True):
        shares = {
            title: _RATE.for_column(found, f"{name}_").with_interval(record, name)
            for name, title in titles.items()
        }
        kappa = f"{record['kappa']:.2f}".replace("nan", MISSING)
        start = _level(record) | {"By the grader alone": _RATE.for_column(own).with_interval(rate)}
        rows.append(start | shares | {"Kappa": kappa, "Labels": f"{record['n']:,}"})
    return rows


def against_labels(analysis: Analysis) -> list[Row]:
    """The answers on which the grader and a label differ."""
    runs = analysis.runs[has_answer(analysis.runs)].dropna(subset=["label", "passed"])
    runs = runs[runs["label"] != runs["passed"]]
    rows = []
    for run in analysis.named(runs, runs[analysis.by]).to_dict("records"):
        grade, label = ("pass", "fail") if run["passed"] else ("fail", "pass")
        rows.append(
            _level(run) | _task(run) | {"Answer": excerpt(run["output"]), "Grader": grade, "Label": label}
        )
    return rows


def _task(run: Record) -> Row:
    question = excerpt(run.get("input"))
    names = dict.fromkeys([task_name(excerpt(run["task_id"]), question or None), question])
    return {"Task": ": ".join(filter(None, names)), "Expected": excerpt(run.get("expected"))}


def tasks(analysis: Analysis) -> dict[str, Any]:
    """On how many tasks the levels differ, and the highest and lowest answers to those that differ most."""
    data, means = analysis.data, analysis.task_means.dropna(axis=1, thresh=2)
    disputed, answers = analysis.disputed_tasks, []
    for task in disputed[:_MOST_TASKS]:
        for level, is_highest in ((means[task].idxmax(), True), (means[task].idxmin(), False)):
            own = analysis.runs[data.usable & (data.task == task) & (data.level == level)]
            run = own.sort_values(analysis.metric, ascending=not is_highest).iloc[0]
            question = _task(run) if is_highest else dict.fromkeys(_task(run), "")
            answer = {"Answer": excerpt(run.get("output")), "Mean": analysis.scale.value(means[task][level])}
            answers.append(question | _level(analysis.summary.loc[level]) | answer)
    return {"n_tasks": len(means.columns), "n_disputed": len(disputed), "answers": answers}


def faults(variants: Analysis) -> list[Row]:
    """For each variant, how many runs had each outcome, verification or problem that is no plain answer."""
    runs = variants.runs
    columns = runs.reindex(columns=["outcome", "verification", "problem"]).astype(object)
    kinds = columns.mask(columns.isin(["completed", "verified"])).T.bfill().iloc[0]
    names = variants.summary["name"].iloc[variants.data.level].set_axis(runs.index)
    counts = pd.crosstab(names, kinds).reindex(variants.summary["name"].unique(), fill_value=0)
    sizes, rows = names.value_counts(), []
    for name, numbers in counts.iterrows() if len(counts.columns) else ():
        cells = {str(kind).replace("_", " "): f"{n:,} of {sizes[name]:,}" for kind, n in numbers.items()}
        rows.append({"Variant": name} | cells)
    return rows


def errors(manifests: list[Manifest]) -> list[Row]:
    """Each error's message with its runs, the most common first."""
    runs = defaultdict(list)
    for run in manifests:
        if run.error:
            message = without_keys(f"{run.error['type']}: {run.error['message']}")
            runs[shorten(message, 300, middle=True)].append(f"{run.run_id}.{run.experiment_name}")
    common = sorted(runs.items(), key=lambda pair: -len(pair[1]))
    return [{"Error": text, "Runs": join(ids, most=4), "Count": f"{len(ids):,}"} for text, ids in common]


def blueprint(run: Manifest) -> str:
    """As YAML, with the evaluators that last graded the run."""
    keys = run.blueprint or run.config_snapshot
    keys = keys | {"evaluators": run.last_graders.get("evaluators", keys.get("evaluators"))}
    return dump_yaml({key: value for key, value in keys.items() if value not in (None, "", [], {})})


def software(manifests: list[Manifest]) -> str:
    versions = []
    for run in manifests:
        packages, git = run.environment.get("packages") or {}, run.environment.get("git") or {}
        commit = git.get("commit") and git["commit"][:10] + (" with edits" if git.get("dirty") else "")
        python, ours = run.environment.get("python"), packages.get("adgtk-nb")
        parts = {"Python": python, "adgtk-nb": ours, "commit": commit}
        versions += [f"{name} {version}" for name, version in parts.items() if version]
    return join(dict.fromkeys(versions))

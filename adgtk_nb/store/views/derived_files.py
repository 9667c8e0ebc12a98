"""A folder's `conclusion/`, which is derived from its lines: the one run, or the totals of many."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...atomic_files import write_text
from ...blueprint.files.yaml_scalars import dump_yaml
from ...blueprint.schema.values import as_text
from ...markup import markdown_block, markdown_text
from ..layout import MANIFEST, NOTEBOOK, RUNS
from ..manifest import FORMAT_VERSION, OWN_KEYS, SHARED_KEYS, Manifest, is_judges
from ..reading import Requests, read_folder
from .transcripts import transcript

_ADGTK_PURPOSES = {
    *("test", "train", "validate", "generated", "measurement"),
    *("messages", "model", "other", "performance", "prompts"),
}
_SUMMED = ("input_tokens", "output_tokens", "total_tokens", "cost", "grading_cost")
_FACTS = (
    *("verdict", "verdict_note", "summary", "outcome", "verification"),
    *("task_id", "variant_id", "repetition", "timestamp_start", "duration_seconds"),
)


def write_conclusion(folder: Path) -> None:
    """The manifest comes last, and marks the folder as finished. Older formats are left as they are."""
    runs = [run for run in read_folder(folder) if run.status and run.format_version == FORMAT_VERSION]
    if not runs:
        return
    run = Requests().whole(runs[0]) if len(runs) == 1 else _totals(runs)
    if not (folder / NOTEBOOK).exists():
        note = f"This run ended before its notebook began: {markdown_text(run.verdict_note)}"
        cell = {"cell_type": "markdown", "id": "note", "metadata": {}, "source": note}
        notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
        write_text(folder / NOTEBOOK, json.dumps(notebook))
    if os.name == "posix":  # so that Jupyter does not save over it; Windows would refuse to delete it
        (folder / NOTEBOOK).chmod(0o444)
    result = {key: getattr(run, key) for key in ("summary", "tags", "verdict", "verdict_note")}
    write_text(folder / "conclusion/results.yaml", dump_yaml({"metrics": run.result_metrics, **result}))
    write_text(folder / "conclusion/report.md", "\n\n".join(_paragraphs(run)) + "\n")
    write_text(folder / MANIFEST, json.dumps(as_json(run), ensure_ascii=False, indent=1) + "\n")


def _totals(runs: list[Manifest]) -> Manifest:
    verdicts = Counter(run.verdict for run in runs)
    metrics = {"runs": len(runs), "passed": verdicts["pass"], "failed": verdicts["fail"]}
    for name in _SUMMED:
        if any(name in run.run_metrics for run in runs):
            metrics[name] = sum(run.run_metrics.get(name, 0) for run in runs)
    return Manifest(
        **{key: getattr(runs[0], key) for key in (*SHARED_KEYS, "config_snapshot")},
        run_id=Path(runs[0].folder).name.partition(".")[0],
        timestamp_start=min(str(run.timestamp_start) for run in runs),
        timestamp_end=max(str(run.timestamp_end) for run in runs),
        duration_seconds=round(sum(run.duration_seconds or 0 for run in runs), 3),
        status="complete" if all(run.status == "complete" for run in runs) else "incomplete",
        verdict="inconclusive",
        summary=f"the totals of {len(runs):,} runs, each of which is a line of {RUNS}",
        result_metrics=metrics,
    )


def as_json(run: Manifest) -> dict[str, Any]:
    """In a form that ADGTK's reader accepts. Its keys cannot be null, so what was never measured is 0."""
    data = {key: getattr(run, key) for key in (*OWN_KEYS, *SHARED_KEYS, "config_snapshot")}
    data |= {"manifest_version": "1.0", "duration_seconds": run.duration_seconds or 0.0}
    data["metric_summaries"] = {
        label: {key: 0.0 if value is None else value for key, value in summary.items()}
        for label, summary in run.metric_summaries.items()
    }
    data["artifacts"] = [
        artifact
        | {
            "path": (run.files / artifact["path"]).relative_to(Path(run.folder).parents[1]).as_posix(),
            "purpose": artifact["purpose"] if artifact["purpose"] in _ADGTK_PURPOSES else "other",
        }
        for artifact in run.artifacts
    ]
    return data


def _paragraphs(run: Manifest) -> Iterator[str]:
    yield f"# Run {run.run_id} of {markdown_text(run.experiment_name)}"
    yield from _table("Run", {key: getattr(run, key) for key in _FACTS})
    if any(score["model_labelled"] for score in run.scores):
        yield "The verdict is model-labelled."
    yield from _table("Factor", run.factors)
    yield from _table("Observed", run.observed)
    yield from _table("Metric", run.run_metrics | run.result_metrics)
    yield from _table("Mean of", {label: series["mean"] for label, series in run.metric_summaries.items()})
    yield from _table("Tag", run.tags)
    if run.output is not None:
        yield "## Answer\n\n" + markdown_block(run.output)
    if run.error:
        yield "## Error\n\n" + markdown_block(run.error["traceback"] or run.error["message"])
    warnings = [note["message"] for note in run.observations if note["kind"] == "warn"]
    if warnings:
        yield "## Warnings\n\n" + "\n".join(f"- {markdown_text(message)}" for message in warnings)
    if not all(map(is_judges, run.turns)):
        yield "## Transcript"
        for _, heading, text in transcript(run).parts():
            yield f"**{markdown_text(heading)}**"
            yield markdown_block(text)


def _table(heading: str, rows: dict[str, Any]) -> Iterator[str]:
    filled = {name: as_text(value) for name, value in rows.items() if value not in (None, "")}
    if filled:
        lines = [f"| {markdown_text(name)} | {markdown_text(value)} |" for name, value in filled.items()]
        yield "\n".join([f"| {heading} | Value |", "| --- | --- |", *lines])

"""A run's `report.md`."""

from collections.abc import Iterator
from typing import Any

from ..blueprint.schema.values import as_text
from ..markup import markdown_block, markdown_text
from .manifest import Manifest, is_judges
from .transcripts import transcript

_FACTS = (
    *("verdict", "verdict_note", "summary", "outcome", "verification"),
    *("task_id", "variant_id", "repetition", "timestamp_start", "duration_seconds"),
)


def run_report(manifest: Manifest) -> str:
    return "\n\n".join(_paragraphs(manifest)) + "\n"


def _paragraphs(run: Manifest) -> Iterator[str]:
    yield f"# Run {run.run_id} of {markdown_text(run.experiment_name)}"
    yield from _table("Run", {key: getattr(run, key) for key in _FACTS})
    if any(score["model_labelled"] for score in run.scores):
        yield "The verdict is model-labelled."
    yield from _table("Factor", run.factors)
    yield from _table("Observed", run.observed)
    yield from _table("Metric", run.run_metrics | run.result_metrics)
    yield from _table("Mean of", {label: it["mean"] for label, it in run.metric_summaries.items()})
    yield from _table("Tag", run.tags)
    if run.output is not None:
        yield "## Answer\n\n" + markdown_block(run.output)
    if run.error:
        yield "## Error\n\n" + markdown_block(run.error["traceback"] or run.error["message"])
    if warnings := [it["message"] for it in run.observations if it["kind"] == "warn"]:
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

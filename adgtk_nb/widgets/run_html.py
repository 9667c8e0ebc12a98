"""One run's manifest as HTML."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..formatting import duration
from ..frontend import Manifest
from ..schema.values import as_text
from .html_elements import (
    badge,
    caption,
    div,
    folded_traceback,
    format_value,
    fragment,
    table,
    tag,
    text_block,
    title,
)

_ANSI_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_MAX_METRICS = 40
_VERDICTS = {True: "pass", False: "fail", None: "unknown"}


def heading(run: Manifest, variant: str) -> str:
    states = [run.verdict, run.outcome, run.verification]
    badges = [badge(state) for state in states if state and state != "completed"]
    facts = [variant] if variant else []
    if run.task_id:
        facts.append(f"task {run.task_id}")
    if run.repetition:
        facts.append(f"repetition {run.repetition}")
    if run.duration_seconds is not None:
        facts.append(duration(run.duration_seconds))
    return fragment(title(f"Run {run.run_id}", *badges), div("help", " · ".join(facts)))


def body(run: Manifest, page: slice) -> str:
    """`page` chooses among the items and the observations."""
    sections = {
        "Error": _error(run.error) if run.error else "",
        "Question": text_block(run.task_input) if run.task_input else "",
        "Answer": text_block(run.output) if run.output is not None else "",
        "Expected": text_block(as_text(run.task_expected)) if run.task_expected is not None else "",
        "Verdict": _verdict(run),
        "Metrics": _metrics(run),
        "Items": _items(run.items[page]),
        "Observations": fragment(*map(_observation, run.observations[page])),
    }
    return fragment(*(fragment(div("heading", name), html) for name, html in sections.items() if html))


def _error(error: Mapping[str, Any]) -> str:
    traceback = folded_traceback(_ANSI_COLOUR.sub("", str(error.get("traceback") or "")))
    return div("message bad", tag("div", tag("code", error.get("type"))), error.get("message"), traceback)


def _verdict(run: Manifest) -> str:
    lines = []
    for score in run.scores:
        evaluator = score["evaluator"] + (" (model-labelled)" if score["model_labelled"] else "")
        note = tag("span", score["note"], roles="help")
        lines.append(div("fact", badge(_VERDICTS[score["passed"]]), f" {evaluator} ", note))
    already_shown = run.error or any(
        score["note"] and score["note"] in run.verdict_note for score in run.scores
    )
    if not already_shown:
        lines.append(div("fact", run.verdict_note))
    return fragment(*lines, div("fact", run.summary))


def _metrics(run: Manifest) -> str:
    values = run.result_metrics | run.run_metrics
    values |= {f"{name} (observed)": value for name, value in run.observed.items()}
    values |= {f"{name} (tag)": value for name, value in run.tags.items()}
    values |= {f"{name} (mean)": summary.get("mean") for name, summary in run.metric_summaries.items()}
    rows = [[caption(name), _cell(value)] for name, value in values.items()]
    return table([], rows[:_MAX_METRICS], "figures")


def _cell(value: Any) -> str:
    if value is None:
        return "–"
    return f"{value:.6g}" if isinstance(value, float) else caption(format_value(value), 300)


def _items(items: Sequence[Mapping[str, Any]]) -> str:
    rows = []
    for item in items:
        texts = [_cell(item.get(key)) for key in ("input", "output", "expected")]
        rows.append([caption(item.get("task_id")), badge(_VERDICTS[item.get("passed")]), *texts])
    return table(["Task", "Verdict", "Question", "Answer", "Expected"], rows)


def _observation(observation: dict[str, Any]) -> str:
    if observation.get("kind") == "agent_turn":
        return _turn(observation)
    fields = [
        f"{key}: {format_value(value)}"
        for key, value in observation.items()
        if key not in ("kind", "timestamp", "tags") and value is not None
    ]
    return div("fact", badge(observation.get("kind")), " ", observation.get("message") or ", ".join(fields))


def _turn(turn: dict[str, Any]) -> str:
    facts = ["Response"]
    if turn.get("model"):
        facts.append(str(turn["model"]))
    if isinstance(turn.get("tokens_in"), int) and isinstance(turn.get("tokens_out"), int):
        facts.append(f"{turn['tokens_in']:,} + {turn['tokens_out']:,} tokens")
    if isinstance(turn.get("latency_ms"), int | float):
        facts.append(f"{turn['latency_ms']:,.0f} ms")
    if turn.get("finish_reason") == "length":
        facts.append("cut off at the token limit")
    prompt, response = (text_block(format_value(turn.get(key))) for key in ("prompt", "response"))
    return div("turn", div("help", "Prompt"), prompt, div("help", " · ".join(facts)), response)

"""One run's record as HTML."""

import re
from collections.abc import Mapping
from typing import Any

from ..blueprint.schema.values import as_text
from ..store.manifest import Manifest
from ..studies.stored_runs import conversation
from .html_elements import badge, caption, div, folded, fragment, sections, table, tag, text_block, title

_ANSI_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ITEM = ["task_id", "passed", "input", "output", "expected"]
_VERDICTS = {True: "pass", False: "fail", None: "unknown"}


def heading(run: Manifest, variant: str, is_outdated: bool) -> str:
    states = filter(None, [run.verdict, run.outcome != "completed" and run.outcome, run.verification])
    outdated = badge("out of date", "warn") if is_outdated else ""
    facts = f"task {run.task_id}, repetition {run.repetition}" if run.task_id else ""
    top = title(f"Run {run.run_id}", *map(badge, states), outdated)
    return fragment(top, div("name", variant), div("help", facts))


def texts(named: Mapping[str, Any]) -> str:
    """Each that is not None, under its name."""
    return sections({name: text_block(as_text(text)) for name, text in named.items() if text is not None})


def body(run: Manifest) -> str:
    means = {f"{name} (mean)": summary.get("mean") for name, summary in run.metric_summaries.items()}
    metrics = run.tags | run.observed | run.result_metrics | run.run_metrics | means
    parts = {
        "Error": _error(run.error) if run.error else "",
        "Verdict": _verdict(run),
        "Conversation": fragment(*(message(*part) for part in conversation(run))),
        "Metrics": table([], [[name, cell(value)] for name, value in metrics.items()], "figures"),
        "Items": table(_ITEM, [[cell(item.get(key)) for key in _ITEM] for item in run.items]),
        "Observations": fragment(*map(_observation, run.observations[:200])),
    }
    task = {"Question": run.task_input or None, "Expected": run.task_expected, "Answer": run.output}
    return fragment(texts(task), sections(parts))


def message(role: str, heading: str, text: str) -> str:
    return div(f"turn from-{role}", div("help", heading), text_block(text))


def cell(value: Any) -> str:
    if value is None:
        return "–"
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1000 else caption(value, 300)


def _error(error: Mapping[str, Any]) -> str:
    trace = _ANSI_COLOUR.sub("", str(error.get("traceback") or ""))
    details = folded("Traceback", trace and text_block(trace))
    return div("message bad", tag("div", tag("code", error.get("type"))), error.get("message"), details)


def _verdict(run: Manifest) -> str:
    lines = []
    for score in run.scores:
        verdict = badge(cell(score["value"]) if score["passed"] is None else _VERDICTS[score["passed"]])
        note = tag("span", score["note"], roles="help")
        lines.append(div("fact", verdict, f" {score['evaluator']} ", note))
    is_said = run.error or any(score["note"] and score["note"] in run.verdict_note for score in run.scores)
    return fragment(*lines, div("fact", "" if is_said else run.verdict_note), div("fact", run.summary))


def _observation(observation: dict[str, Any]) -> str:
    """Each is folded, and without a turn's lists and mappings, which the conversation shows."""
    lines = [f"{key}: {value}" for key, value in observation.items() if isinstance(value, str | int | float)]
    summary = f"{observation.get('kind')}: {observation.get('message') or observation.get('model') or '…'}"
    return folded(caption(summary, 200), text_block("\n".join(lines)))

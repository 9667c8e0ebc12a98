"""One run's manifest as HTML."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..blueprint.schema.values import as_text
from ..formatting import duration
from ..studies.stored_runs import Manifest, conversation, is_judges, texts
from .html_elements import badge, caption, div, folded, format_value, fragment, table, tag, text_block, title

_ANSI_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_MAX_METRICS = 40
_CONTEXT = 120  # the characters on each side of a match
_ONCE_STORED = 500  # all that older runs kept of a question
_VERDICTS = {True: "pass", False: "fail", None: "unknown"}


def heading(run: Manifest, variant: str) -> str:
    states = [run.verdict, run.outcome, run.verification]
    badges = [badge(state) for state in states if state and state != "completed"]
    if any(turn.get("reused") for turn in run.turns):
        badges.append(badge("reused reply"))
    facts = [f"task {run.task_id}"] if run.task_id else []
    if run.repetition:
        facts.append(f"repetition {run.repetition}")
    if run.duration_seconds is not None:
        facts.append(duration(run.duration_seconds))
    return fragment(title(f"Run {run.run_id}", *badges), div("name", variant), div("help", " · ".join(facts)))


def match(run: Manifest, words: str) -> str:
    """Where the words first occur, which may be far down a long text."""
    for place, text in texts(run) if words else ():
        if found := re.search(re.escape(words), text, re.IGNORECASE):
            start, end = found.span()
            before = ("…" if start > _CONTEXT else "") + text[max(0, start - _CONTEXT) : start]
            quote = div("match", before, tag("mark", found[0]), caption(text[end:], _CONTEXT))
            return fragment(div("help", f"Found in {place}"), quote)
    return ""


def task(run: Manifest) -> str:
    question = text_block(run.task_input) if run.task_input else ""
    if len(run.task_input or "") == _ONCE_STORED:
        question = fragment(question, div("help", f"Older runs kept only {_ONCE_STORED} characters of it."))
    expected = text_block(as_text(run.task_expected)) if run.task_expected is not None else ""
    return _sections({"Question": question, "Expected": expected})


def entries(run: Manifest) -> int:
    """The length of the longest list that `body` shows by the page."""
    return max(len(run.items), len(run.observations), len(conversation(run)))


def body(run: Manifest, label: float | None, page: slice) -> str:
    return _sections(
        {
            "Error": _error(run.error) if run.error else "",
            "Answer": text_block(run.output) if run.output is not None else "",
            "Verdict": _verdict(run, label),
            "Conversation": fragment(*(_message(*part) for part in conversation(run)[page])),
            "Metrics": _metrics(run),
            "Items": _items(run.items[page]),
            "Observations": fragment(*map(_observation, run.observations[page])),
        }
    )


def _sections(sections: Mapping[str, str]) -> str:
    return fragment(*(tag("section", div("heading", name), html) for name, html in sections.items() if html))


def _message(role: str, heading: str, text: str) -> str:
    roles = f"turn {role}" if role in ("user", "assistant", "tool") else "turn"
    return div(roles, div("help", heading), text_block(text))


def _error(error: Mapping[str, Any]) -> str:
    traceback = folded("Traceback", _ANSI_COLOUR.sub("", str(error.get("traceback") or "")))
    return div("message bad", tag("div", tag("code", error.get("type"))), error.get("message"), traceback)


def _verdict(run: Manifest, label: float | None) -> str:
    lines = []
    for score in run.scores:
        name = score["evaluator"] + (" (model-labelled)" if score["model_labelled"] else "")
        if not score.get("required", True):
            name += " (not required)"
        verdict = badge(_VERDICTS[score["passed"]])
        if score.get("error"):
            verdict = badge("error", "warn")
        elif score["passed"] is None:
            verdict = badge("score" if score["value"] is None else _cell(score["value"]))
        lines.append(div("fact", verdict, f" {name} ", tag("span", score["note"], roles="help")))
    if label is not None:
        lines.append(div("fact", badge(_VERDICTS[bool(label)]), " your label"))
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
    """Its texts are in the conversation, unless it is a judge's."""
    facts = [str(turn["model"])] if turn.get("model") else []
    if isinstance(turn.get("tokens_in"), int) and isinstance(turn.get("tokens_out"), int):
        facts.append(f"{turn['tokens_in']:,} + {turn['tokens_out']:,} tokens")
    if turn.get("reused"):
        facts.append("reused from an earlier run, with no request")
    elif isinstance(turn.get("latency_ms"), int | float):
        facts.append(f"{turn['latency_ms']:,.0f} ms")
    if turn.get("finish_reason") == "length":
        facts.append("cut off at the token limit")
    if not is_judges(turn):
        return div("fact", badge("model"), " ", " · ".join(facts)) if facts else ""
    keys = [key for key in ("prompt", "reasoning", "response") if turn.get(key)]
    folds = [folded(key.capitalize(), format_value(turn[key])) for key in keys]
    return fragment(div("fact", badge("judge"), " ", " · ".join(facts)), *folds)

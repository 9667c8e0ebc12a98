"""One run's manifest as HTML. ADGTK's manifests lack our keys, so any key may be absent."""

import re
from collections.abc import Iterator
from typing import Any

from ..formatting import duration
from ..schema.values import as_text
from ..store.reading import Manifest
from . import elements
from .elements import badge, block, div, spelt, table, text

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_MOST_METRICS = 40


def heading(manifest: Manifest, variant: str) -> str:
    odd = [manifest.get("outcome"), manifest.get("verification")]
    words = [manifest.get("verdict"), *(word for word in odd if word != "completed")]
    seconds = manifest.get("duration_seconds")
    facts: list[Any] = [
        variant,
        manifest.get("task_id") and f"task {manifest['task_id']}",
        manifest.get("repetition") and f"repetition {manifest['repetition']}",
        isinstance(seconds, int | float) and duration(seconds),
    ]
    head = elements.title(f"Run {manifest['run_id']}", *map(badge, filter(None, words)))
    return head + div("help", text(" · ".join(filter(None, facts))))


def body(manifest: Manifest, page: slice) -> str:
    """`page` is of `entries`."""
    expected = manifest.get("task_expected")
    parts = {
        "Error": _error(manifest.get("error")),
        "Question": block(manifest["task_input"]) if manifest.get("task_input") else "",
        "Answer": block(manifest["output"]) if manifest.get("output") is not None else "",
        "Expected": block(as_text(expected)) if expected is not None else "",
        "Verdict": _verdict(manifest),
        "Metrics": table([], list(_metrics(manifest))[:_MOST_METRICS], "figures"),
        "Items": _items((manifest.get("items") or [])[page]),
        "Observations": "".join(map(_observation, (manifest.get("observations") or [])[page])),
    }
    return "".join(div("heading", name) + html for name, html in parts.items() if html)


def entries(manifest: Manifest) -> int:
    return max(len(manifest.get("items") or []), len(manifest.get("observations") or []))


def _error(error: dict[str, Any] | None) -> str:
    if not error:
        return ""
    trace = _COLOUR.sub("", str(error.get("traceback") or ""))
    folded = f"<details><summary>Traceback</summary>{block(trace)}</details>" if trace else ""
    return div(
        "message bad",
        f"<div><code>{text(error.get('type'))}</code></div>",
        text(error.get("message")),
        folded,
    )


def _passed(graded: dict[str, Any]) -> str:
    return badge("unknown" if graded.get("passed") is None else "pass" if graded["passed"] else "fail")


def _verdict(manifest: Manifest) -> str:
    scores = (manifest.get("gradings") or [{}])[-1].get("scores") or []
    lines = [
        " ".join(
            [
                _passed(score),
                text(score.get("evaluator")) + " (model-labelled)" * bool(score.get("model_labelled")),
                f'<span class="adg-help">{text(score.get("note") or "")}</span>',
            ]
        )
        for score in scores
    ]
    note = "" if manifest.get("error") else manifest.get("verdict_note") or ""
    if not any(score.get("note") and score["note"] in note for score in scores):
        lines.append(text(note))
    return "".join(div("fact", line) for line in [*lines, text(manifest.get("summary") or "")])


def _metrics(manifest: Manifest) -> Iterator[list[str]]:
    named = {name: it.get("mean") for name, it in (manifest.get("metric_summaries") or {}).items()}
    groups = [
        ("{}", "result_metrics"),
        ("{}", "run_metrics"),
        ("{} (observed)", "observed"),
        ("{} (tag)", "tags"),
    ]
    values = {form.format(name): it for form, key in groups for name, it in (manifest.get(key) or {}).items()}
    for name, value in (values | {f"{name} (mean)": it for name, it in named.items()}).items():
        yield [text(name, 80), _value(value)]


def _value(value: Any) -> str:
    return "–" if value is None else text(f"{value:.6g}" if isinstance(value, float) else spelt(value), 300)


def _items(items: list[dict[str, Any]]) -> str:
    rows = [
        [
            text(item.get("task_id"), 80),
            _passed(item),
            *(_value(item.get(key)) for key in ("input", "output", "expected")),
        ]
        for item in items
    ]
    return table(["Task", "Verdict", "Question", "Answer", "Expected"], rows)


def _observation(seen: dict[str, Any]) -> str:
    kind = seen.get("kind")
    if kind == "agent_turn":
        tokens: list[Any] = [seen.get("tokens_in"), seen.get("tokens_out")]
        facts = [
            seen.get("model"),
            all(isinstance(it, int) for it in tokens) and f"{tokens[0]:,} + {tokens[1]:,} tokens",
            isinstance(seen.get("latency_ms"), int | float) and f"{seen['latency_ms']:,.0f} ms",
            seen.get("finish_reason") == "length" and "cut off at the token limit",
        ]
        response = " · ".join(["Response", *map(str, filter(None, facts))])
        sides = {"Prompt": seen.get("prompt"), response: seen.get("response")}
        return div("turn", *(div("help", text(name)) + block(spelt(it)) for name, it in sides.items()))
    fields = {
        key: it for key, it in seen.items() if key not in ("kind", "timestamp", "tags") and it is not None
    }
    words = fields.get("message") or ", ".join(f"{key}: {spelt(it)}" for key, it in fields.items())
    return div("fact", badge(kind), " ", text(words))

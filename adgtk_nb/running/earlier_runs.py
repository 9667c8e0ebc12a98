"""The little that an execution keeps in memory of the runs on disk."""

import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..store.counting import RunKey
from ..store.manifest import Manifest, is_gradable, replies_in
from ..store.metrics import run_metrics
from ..store.reading import DamagedRunWarning, read_attempts

_COMPARED_INPUT = 500  # older manifests keep no more of a question

_NEEDED = {"config_snapshot", "setup_hash", "task_hash", "outcome", "gradings", "items", "observations"}


@dataclass(frozen=True, slots=True, eq=False)
class EarlierRun:
    folder: str
    key: RunKey
    setup: dict[str, str]
    conditions: dict[str, str] | None
    dataset: str | None
    question: int
    has_replies: bool
    verdict: str | None
    baseline: bool
    labels: str
    grading_hash: str | None
    gradable: bool
    overrulable: bool  # it has items with an output and the notebook's own verdict
    overruled: bool
    grading_failed: bool
    seconds: float | None
    metrics: dict[str, float]
    execution: tuple[str, int]  # its id and first repetition


def labels(*parts: Any) -> str:
    """What a plan may say differently of a run that it reuses, in a form that is cheap to keep."""
    return sys.intern(repr(parts))


def question(text: str | None) -> int:
    """Enough to tell that a question was reworded."""
    return hash((text or "")[:_COMPARED_INPUT])


def read_earlier_runs(root: Path, experiment: str, prices: dict[str, Any]) -> list[EarlierRun]:
    """Every attempt, from the oldest. Costs are at today's prices."""
    setups: dict[str | None, dict[str, str]] = {}  # one copy of each will do
    earlier = []
    for folder, run in read_attempts(root, [experiment]):
        if not run.format_version:  # ADGTK's own
            continue
        if lacking := _NEEDED - run.model_fields_set:
            message = f"the manifest in {folder} lacks {min(lacking)!r}; it is skipped"
            warnings.warn(message, DamagedRunWarning, stacklevel=2)
        else:
            earlier.append(_earlier(folder, run, setups.setdefault(run.setup_hash, run.setup), prices))
    return sorted(earlier, key=lambda run: run.key.execution)


def _earlier(folder: str, run: Manifest, setup: dict[str, str], prices: dict[str, Any]) -> EarlierRun:
    items = run.items if run.outcome == "completed" else []
    answered = run.has_gradable_answer
    cut_short = run.outcome in ("evaluation_error", "cancelled")
    return EarlierRun(
        folder=folder,
        key=RunKey.of(run),
        setup=setup,
        conditions=run.conditions or None,
        dataset=sys.intern(dataset["id"]) if (dataset := run.config_snapshot["dataset"]) else None,
        question=question(run.task_input),
        has_replies=bool(replies_in(run.observations)),
        verdict=run.verdict,
        baseline=bool(run.baseline),
        labels=labels(run.factors, run.baseline, run.declared_metrics, run.prices),
        grading_hash=run.grading_hash,
        gradable=answered or any(is_gradable(item, False) for item in items),
        overrulable=any(item["own_verdict"] is not None for item in items if is_gradable(item, True)),
        overruled=any(item["own_verdict"] is not None for item in items if "scores" in item),
        grading_failed=(answered and cut_short) or any(it.get("error") for it in [*items, *run.scores]),
        seconds=run.duration_seconds,
        metrics=run_metrics(run, run.config_snapshot | {"prices": prices}),
        execution=(str(run.execution_id), run.first_repetition),
    )

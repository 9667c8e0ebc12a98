"""A run under way, as the runner holds it. Its kernel only sends events, which are stored from here."""

import threading
import time
from dataclasses import replace
from typing import Any

from ...gateway.limits import Clock, Limits
from ...kernels import NotebookOutcome
from ...store.events import Events, RunEnd, regraded
from ...store.manifest import BROKEN, Manifest, is_turn
from ...store.metrics import turn_cost
from ...store.writing import append_events, append_grading, append_request, append_run
from ..work import Record, Work

_SAVE_AFTER_SECONDS = 0.5  # a run that ends sooner takes a single line
_WORTH_SAVING = ("observation", "series", "item", "answer", "grading", "result")


class ActiveRun:
    """Any thread may add to it.

    Attributes:
        manifest: as it was before this attempt.
        woken: set when the run has ended, or its kernel has.
        ending: as a shared kernel has reported it.
    """

    def __init__(self, work: Work, clock: Clock, secrets: dict[str, str], limits: Limits) -> None:
        assert work.manifest
        self.manifest, self._regraded_as = work.manifest, work.regraded_as
        self.clock, self.secrets, self._limits = clock, secrets, limits
        self.events, self.woken = Events(), threading.Event()
        self.ending: NotebookOutcome | None = None
        self._unsaved: list[tuple[str, Any]] = []
        has_own_folder = not (work.is_regrade or self.manifest.shares_folder)
        self._save_at = time.monotonic() + _SAVE_AFTER_SECONDS if has_own_folder else float("inf")
        self._write_error: OSError | None = None
        self._lock, self._recorded = threading.Lock(), False

    def add(self, event: str, data: Any) -> None:
        with self._lock:
            if self._recorded:
                return
            if event == "observation" and "request_digest" in data:  # it is paid for, so it cannot wait
                try:
                    data = append_request(self.manifest, data)
                except OSError as error:
                    self._write_error = error
            elif not self.manifest.status:
                self._unsaved.append((event, data))
                if event in _WORTH_SAVING:
                    self._save_at = min(self._save_at, time.monotonic() + _SAVE_AFTER_SECONDS)
            self.events.add(event, data)
        if event == "observation" and is_turn(data) and not data.get("reused"):
            self._limits.spend(turn_cost(data, self.manifest))  # now, so that the budget holds in a long run

    def save_if_due(self) -> None:
        with self._lock:
            if self._write_error:
                raise self._write_error
            if time.monotonic() > self._save_at:
                append_events(self.manifest, self._unsaved)
                self._unsaved, self._save_at = [], float("inf")

    def record(self, ending: RunEnd, regrade_id: str | None = None) -> Record:
        """Store the run. Later events are dropped."""
        with self._lock:
            self._recorded = True
        if self._write_error:
            raise self._write_error
        before, events, outcome = self.manifest, self.events, ending["outcome"]
        if not before.status:
            return Record(append_run(before, events, self.secrets, ending), events, ending)
        after = replace(before, **self._regraded_as, regrade_id=regrade_id)
        if outcome == "completed":
            after = regraded(after, events)
        elif not (outcome == before.outcome and outcome in BROKEN):  # else it hangs or crashes every grader
            after = before
        if _graded_state(after) == _graded_state(before):
            return Record(before, events, ending)
        append_grading(before, after)
        return Record(after, events, ending)


def _graded_state(run: Manifest) -> list[Any]:
    """A regrade that changes none of this is not stored."""
    keys = ("grading_hash", "regrade_id", "outcome", "verdict", "result_metrics", "run_metrics", "items")
    return [run.last_graders.get("evaluators"), *(getattr(run, key) for key in keys)]

"""The state of an execution: its runs so far, its progress, and whether it must stop."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..blueprint.planning.experiment import Experiment
from ..errors import AdgtkError
from ..formatting import money
from ..store.manifest import Manifest, RunError
from .progress import Failure, Progress, State
from .work import Record, Work

MOST_ERRORS_IN_A_ROW = 10
FIRST_RUNS = 3
BUDGET_SPENT = "the budget is spent"
CANCELLED = "the execution was cancelled; resume it to make the remaining runs"


class Tally:
    """Any thread may use it.

    Attributes:
        regraded: each regraded run's manifest before and after.
        halted: the first reason to start no further run.
        conclusion: of `stop_early`.
        bug: an error of this library, for whoever waits to raise.
    """

    def __init__(self, experiment: Experiment) -> None:
        self._variants = {variant.id: variant for variant in experiment.variants}
        self._max_cost = experiment.blueprint.limits.max_cost
        self.progress = Progress(cost=0 if experiment.blueprint.prices else None)
        self.lock, self.cancelled = threading.RLock(), threading.Event()
        self.regraded: list[tuple[Manifest, Manifest]] = []
        self.halted: tuple[State, str] | None = None
        self.conclusion = ""
        self.spent_before = 0.0
        self.bug: BaseException | None = None
        self._runs: dict[str, Manifest] = {}
        self._seen_by_gateway: Counter[bool] = Counter()  # of the runs that have a runtime
        self._errors_in_a_row: Counter[str] = Counter()  # by server

    @property
    def runs(self) -> list[Manifest]:
        with self.lock:
            return list(self._runs.values())

    @property
    def passes(self) -> dict[str, tuple[int, int]]:
        """For each variant's label, the runs that passed and those that have a verdict."""
        found, verdicts = {}, Counter((run.variant_id, run.verdict) for run in self.runs)
        for id, variant in self._variants.items():
            passed, failed = verdicts[id, "pass"], verdicts[id, "fail"]
            found[variant.label] = passed, passed + failed
        return found

    @property
    def budget(self) -> float | None:
        """What earlier executions have left of `max_cost`."""
        return None if self._max_cost is None else self._max_cost - self.spent_before

    def update(self, **changes: Any) -> None:
        with self.lock:
            self.progress = replace(self.progress, **changes)

    def halt(self, state: State, message: str) -> None:
        with self.lock:
            if not (self.halted or self.progress.ended):
                self.halted = state, message
                self.update(stopping=True)

    def halt_on_error(self, action: Callable[[], None]) -> None:
        try:
            action()
        except AdgtkError as error:
            self.halt("failed", str(error))
        except OSError as error:
            where = f" ({error.filename})" if error.filename else ""
            advice = "what had finished is kept; fix that, then resume"
            self.halt("failed", f"results cannot be written: {error.strerror or error}{where}; {advice}")
        except BaseException as error:
            self.bug = self.bug or error
            self.halt("failed", f"{type(error).__name__}: {error}")

    def begin(self, reused: list[Manifest], total: int) -> None:
        with self.lock:
            self._runs = {run.run_id: run for run in reused}
            self.update(state="running", total=total, standing=len(reused), began=time.monotonic())

    def end(self) -> None:
        now = self.progress
        state, message = self.halted or ("done", self.conclusion or now.message)
        if message == CANCELLED and 0 < now.total == now.finished:  # too late to leave anything undone
            state, message = "done", self.conclusion or now.message
        elif message == BUDGET_SPENT:  # the sum is known only now that all requests are answered
            spent = money(self.spent_before + (now.cost or 0))
            message += f": {spent} of `max_cost` {money(self._max_cost or 0)}; raise it and resume to go on"
        self.update(state=state, message=message, trouble="", stopping=False)

    def spend(self, record: Record) -> None:
        known = [cost for cost in record.costs if cost is not None]
        with self.lock:
            if known:
                self.update(cost=(self.progress.cost or 0) + sum(known))

    def count(self, work: Work, record: Record) -> None:
        """A run has been made or regraded."""
        run, before = record.manifest, work.manifest
        error = record.ending.get("error") or run.error
        with self.lock:
            if before:
                self.regraded.append((before, run))
            if not before or run.run_id in self._runs:
                self._runs[run.run_id] = run
            if error and error["type"] == "Cancelled":
                self.halt("stopped", BUDGET_SPENT)  # unless it was cancelled, nothing else cuts a run short
                return
            self._halt_if_hopeless(work, record, error)
            now = self.progress
            self.update(finished=now.finished + 1, regraded=now.regraded + bool(before))
            if error:
                outcome = str(run.outcome) if run.error else "evaluation_error"
                failure = Failure(run.run_id, outcome, error["message"], bool(record.events.fatal))
                self.update(failures=(*now.failures, failure))

    def _halt_if_hopeless(self, work: Work, record: Record, error: RunError | None) -> None:
        run = record.manifest
        if record.events.fatal:
            self.halt("failed", f"the execution stopped early: {record.events.fatal}")
        if self._count_server_errors(work, run, error) >= MOST_ERRORS_IN_A_ROW and error:
            cause = f"{MOST_ERRORS_IN_A_ROW} errors in a row from one server and model: {error['message']}"
            self.halt("failed", f"the execution stopped after {cause}; fix that, then resume")
        if run.outcome == "completed" and not work.manifest and self._variants[work.variant].runtime_address:
            self._check_gateway_is_used(record)
        if self._max_cost is not None:
            may_be_free = work.manifest or run.error or self._variants[work.variant].is_free
            if None in record.costs or not (may_be_free or "cost" in run.run_metrics):
                cause = f"run {run.run_id} reported no tokens, or a model that has no price"
                self.halt("stopped", f"`max_cost` cannot be enforced, since {cause}; fix that or remove it")

    def _check_gateway_is_used(self, record: Record) -> None:
        """A request that goes past it is not priced or reused, and carries no plugin's value."""
        run = record.manifest
        if run.plugins or not self._variants[str(run.variant_id)].is_free:
            self._seen_by_gateway[bool(record.events.response if run.plugins else run.turns)] += 1
        if self._seen_by_gateway == {False: FIRST_RUNS}:
            cause = f"first {FIRST_RUNS} runs sent no model request through the gateway"
            remedy = "have the client take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL"
            if run.plugins:
                self.halt("failed", f"the execution stopped, since its {cause}; {remedy}")
            else:
                self.update(message=f"the {cause}, so none is priced or reused; {remedy}")

    def _count_server_errors(self, work: Work, run: Manifest, error: RunError | None) -> int:
        """How many runs in a row, up to this one, its agent's or its judge's server has cost."""
        if not work.manifest:
            config = run.config_snapshot
            arguments = config["init_config"] | (config["agent"]["config"] if config["agent"] else {})
            server = repr([config["runtime"], arguments.get("base_url"), arguments.get("model")])
            if run.outcome == "infrastructure_error":
                self._errors_in_a_row[server] += 1
                return self._errors_in_a_row[server]
            del self._errors_in_a_row[server]
        if not error:
            del self._errors_in_a_row["judge"]
        elif run.outcome == "evaluation_error" and error["type"] in ("InfrastructureError", "Timeout"):
            self._errors_in_a_row["judge"] += 1
        return self._errors_in_a_row["judge"]

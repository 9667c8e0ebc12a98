"""The state of an execution: its runs so far, its progress, and whether it must stop."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..blueprint.planning.experiment import Experiment
from ..errors import AdgtkError
from ..formatting import money
from ..store.manifest import Manifest, RunError, turns_in
from ..store.metrics import turn_cost
from .progress import Failure, Progress, State
from .work import Record, Work

MOST_ERRORS_IN_A_ROW = 10
FIRST_RUNS = 3
_USE_THE_RUNTIME = "have the client or program take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL"
BUDGET_SPENT: tuple[State, str] = ("stopped", "the budget is spent")
CANCELLED: tuple[State, str] = (
    "cancelled",
    "the execution was cancelled; resume it to make the remaining runs",
)

# The types of an evaluation error that come from a judge's server, and not from the answer or a bug.
_SERVER_ERRORS = ("InfrastructureError", "Timeout")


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
        self._max_cost, self._has_prices = (
            experiment.blueprint.limits.max_cost,
            bool(experiment.blueprint.prices),
        )
        self.progress, self.lock, self.cancelled = Progress(), threading.RLock(), threading.Event()
        self.listeners: list[Callable[[Progress], None]] = []
        self.regraded: list[tuple[Manifest, Manifest]] = []
        self.halted: tuple[State, str] | None = None
        self.conclusion, self.spent_before = "", 0.0
        self._plugin_runs: Counter[bool] = Counter()  # by whether the gateway saw a request
        self.bug: BaseException | None = None
        self.telling = threading.local()  # `active` in a listener, which must not wait for the end
        self._runs: dict[str, Manifest] = {}
        self._errors_in_a_row: Counter[str] = Counter()

    @property
    def runs(self) -> list[Manifest]:
        with self.lock:
            return list(self._runs.values())

    def update(self, **changes: Any) -> None:
        with self.lock:
            self.progress = replace(self.progress, **changes)
            for listener in self.listeners:
                self.tell(listener)

    def tell(self, listener: Callable[[Progress], None]) -> None:
        was_active = getattr(self.telling, "active", False)  # a listener that calls `stop` is told again
        self.telling.active = True
        try:
            listener(self.progress)
        except Exception:  # a broken view must not cost a paid run
            logging.getLogger(__name__).exception("a listener of an execution failed")
        finally:
            self.telling.active = was_active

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

    def tell_trouble(self, trouble: str) -> None:
        self.update(trouble=trouble)

    @property
    def budget(self) -> float | None:
        """What earlier executions have left of `max_cost`."""
        return None if self._max_cost is None else self._max_cost - self.spent_before

    def begin(self, reused: list[Work], total: int) -> None:
        self._runs = {work.manifest.run_id: work.manifest for work in reused if work.manifest}
        verdicts = Counter((run.variant_id, run.verdict) for run in self._runs.values())
        passes = {
            variant.label: (verdicts[id, "pass"], verdicts[id, "pass"] + verdicts[id, "fail"])
            for id, variant in self._variants.items()
        }
        cost = 0 if self._has_prices else None
        self.update(
            state="running",
            total=total,
            standing=len(reused),
            passes=passes,
            cost=cost,
            began=time.monotonic(),
        )

    def end(self) -> None:
        now, halted = self.progress, self.halted
        if halted == CANCELLED and 0 < now.total == now.finished:
            halted = None  # it came too late to leave anything undone
        state, message = halted or ("done", self.conclusion or now.message)
        if halted == BUDGET_SPENT:  # the sum is known only now that all requests are answered
            spent = f"{money(self.spent_before + (now.cost or 0))} of `max_cost` {money(self._max_cost or 0)}"
            message = f"the budget is spent: {spent}; raise it and resume to go on"
        self.update(state=state, message=message, trouble="", stopping=False)

    def spend(self, record: Record) -> None:
        costs = [cost for cost in _costs(record) if cost is not None]
        with self.lock:
            if costs:
                self.progress = replace(self.progress, cost=(self.progress.cost or 0) + sum(costs))

    def count(self, work: Work, record: Record) -> None:
        """A run has been made or regraded."""
        run, before = record.manifest, work.manifest
        error = record.ending.get("error") or run.error
        was_cancelled = error is not None and error["type"] == "Cancelled"
        with self.lock:
            self.spend(record)
            now, passes = self.progress, dict(self.progress.passes)
            if before:
                self.regraded.append((before, run))
            if not before or run.run_id in self._runs:
                self._runs[run.run_id] = run
                label, earlier = self._variants[work.variant].label, before and before.verdict
                passed = passes[label][0] + (run.verdict == "pass") - (earlier == "pass")
                graded = passes[label][1] + (run.verdict in ("pass", "fail")) - (earlier in ("pass", "fail"))
                passes[label] = passed, graded
            if was_cancelled:
                self.halt(*BUDGET_SPENT)  # unless it was cancelled, nothing else cuts a run short
                return
            self._halt_if_hopeless(work, record, error)
            failures = now.failures
            if error:
                outcome = str(run.outcome) if run.error else "evaluation_error"
                failures += (Failure(run.run_id, outcome, error["message"], bool(record.events.fatal)),)
            regraded = now.regraded + bool(before)
            self.update(finished=now.finished + 1, regraded=regraded, passes=passes, failures=failures)

    def _halt_if_hopeless(self, work: Work, record: Record, error: RunError | None) -> None:
        run = record.manifest
        if record.events.fatal:
            self.halt("failed", f"the execution stopped early: {record.events.fatal}")
        if self._count_server_errors(work, run, error) >= MOST_ERRORS_IN_A_ROW and error:
            cause = f"{MOST_ERRORS_IN_A_ROW} errors in a row from one server and model: {error['message']}"
            self.halt("failed", f"the execution stopped after {cause}; fix that, then resume")
        if run.plugins and run.outcome == "completed" and not work.manifest:
            self._plugin_runs[bool(record.events.response)] += 1
            if self._plugin_runs == {False: FIRST_RUNS}:
                cause = f"its first {FIRST_RUNS} runs sent no model request through the gateway"
                self.halt("failed", f"the execution stopped, since {cause}; {_USE_THE_RUNTIME}")
        if self._max_cost is None:
            return
        may_be_free = work.manifest or run.error or self._variants[work.variant].is_free
        if None in _costs(record) or not (may_be_free or "cost" in run.run_metrics):
            cause = f"run {run.run_id} reported no tokens, or a model that has no price"
            self.halt(
                "stopped", f"`max_cost` cannot be enforced, since {cause}; fix that or remove the limit"
            )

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
        if error and run.outcome == "evaluation_error" and error["type"] in _SERVER_ERRORS:
            self._errors_in_a_row["judge"] += 1
        elif not error:
            del self._errors_in_a_row["judge"]
        return self._errors_in_a_row["judge"]


def _costs(record: Record) -> list[float | None]:
    """Of each request that it has just paid for; None where the price or the tokens are unknown."""
    turns = turns_in(record.events.observation)
    return [turn_cost(turn, record.manifest) for turn in turns if not turn.get("reused")]

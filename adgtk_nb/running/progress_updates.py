"""What each run that has ended adds to the progress, and whether it is a reason to stop."""

from collections import Counter
from typing import Any

from ..blueprint.matrix.variants import Variant
from ..blueprint.planning.experiment import Experiment
from ..store.manifest import RunError, turns_in
from ..store.metrics import turn_cost
from .progress import Failure, Progress, State
from .recording import Recorded

MOST_ERRORS_IN_A_ROW = 10

# The types of an evaluation error that come from a judge's server, and not from the answer or a bug.
_SERVER_ERRORS = ("InfrastructureError", "Timeout")


class Tally:
    """Call it from one thread at a time."""

    def __init__(self, experiment: Experiment) -> None:
        self._max_cost = experiment.blueprint.limits.max_cost
        self._prices = experiment.blueprint.model_dump(include={"prices"})
        self._errors_in_a_row: Counter[Any] = Counter()

    def _costs(self, run: Recorded) -> list[float | None]:
        """Of each request that it has just paid for; None where the price or the tokens are unknown."""
        config = run.manifest.config_snapshot | self._prices
        return [
            turn_cost(turn, config) for turn in turns_in(run.events.observation) if not turn.get("reused")
        ]

    def changes(self, now: Progress, run: Recorded) -> dict[str, Any]:
        """The fields of the progress that change."""
        manifest, passes, failures = run.manifest, dict(now.passes), now.failures
        if run.variant:
            add_verdict(passes, run.variant, manifest.verdict, run.before.verdict if run.before else None)
        error = _error(run)
        cancelled = error is not None and error["type"] == "Cancelled"
        if error and not cancelled:
            outcome = str(manifest.outcome) if manifest.error else "evaluation_error"
            failures += (Failure(manifest.run_id, outcome, error["message"], bool(run.events.fatal)),)
        return {
            "finished": now.finished + (not cancelled),
            "regraded": now.regraded + (run.before is not None and not cancelled),
            "cost": None if now.cost is None else now.cost + sum(filter(None, self._costs(run))),
            "passes": passes,
            "failures": failures,
        }

    def reason_to_stop(self, run: Recorded) -> tuple[State, str] | None:
        if run.events.fatal:
            return "failed", f"the execution stopped early: {run.events.fatal}"
        if self._count_server_errors(run) >= MOST_ERRORS_IN_A_ROW and (error := _error(run)):
            cause = f"{MOST_ERRORS_IN_A_ROW} errors in a row from one server and model: {error['message']}"
            return "failed", f"the execution stopped after {cause}; fix that, then resume"
        if self._max_cost is not None and not self._cost_is_known(run):
            cause = f"run {run.manifest.run_id} reported no tokens, or a model that has no price"
            return "stopped", f"`max_cost` cannot be enforced, since {cause}; fix that or remove the limit"
        return None

    def _count_server_errors(self, run: Recorded) -> int:
        """How many runs in a row, up to this one, its agent's or its judge's server has cost."""
        manifest, error = run.manifest, _error(run)
        if error and error["type"] == "Cancelled":
            return 0
        if not run.before:
            config = manifest.config_snapshot
            arguments = config["init_config"] | (config["agent"]["config"] if config["agent"] else {})
            server = repr([config["runtime"], arguments.get("base_url"), arguments.get("model")])
            if manifest.outcome == "infrastructure_error":
                self._errors_in_a_row[server] += 1
                return self._errors_in_a_row[server]
            del self._errors_in_a_row[server]
        if error and manifest.outcome == "evaluation_error" and error["type"] in _SERVER_ERRORS:
            self._errors_in_a_row["judge"] += 1
        elif not error:
            del self._errors_in_a_row["judge"]
        return self._errors_in_a_row["judge"]

    def _cost_is_known(self, run: Recorded) -> bool:
        agent = run.variant.agent if run.variant else None
        calls_nothing = agent and agent.adapter.builtin and not agent.adapter.needs
        may_be_free = run.before or run.manifest.error or calls_nothing
        return None not in self._costs(run) and bool(may_be_free or "cost" in run.manifest.run_metrics)


def _error(run: Recorded) -> RunError | None:
    return (run.events.ending.get("error") if run.events.ending else None) or run.manifest.error


def add_verdict(
    passes: dict[str, tuple[int, int]], variant: Variant, verdict: str | None, instead_of: str | None = None
) -> None:
    passed, graded = passes[variant.label]
    passed += (verdict == "pass") - (instead_of == "pass")
    passes[variant.label] = passed, graded + (verdict in ("pass", "fail")) - (instead_of in ("pass", "fail"))

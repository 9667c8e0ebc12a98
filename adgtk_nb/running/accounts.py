"""What a run that has ended adds to its execution's progress, and whether the execution may go on."""

from dataclasses import dataclass
from typing import Any

from ..planning.variants import Variant
from ..schema.blueprint import Blueprint
from ..store.journal import Record
from ..store.manifests import turn_cost, turns
from ..store.reading import Manifest
from .progress import Failure, Progress, State


def tally(
    passes: dict[str, tuple[int, int]], label: str, verdict: str, instead_of: str | None = None
) -> None:
    passed, graded = passes[label]
    passed += (verdict == "pass") - (instead_of == "pass")
    passes[label] = passed, graded + (verdict in ("pass", "fail")) - (instead_of in ("pass", "fail"))


@dataclass(frozen=True)
class Entry:
    """A run that has been made or, if it had an `earlier` verdict, regraded."""

    blueprint: Blueprint
    manifest: Manifest
    record: Record
    variant: Variant | None
    earlier: str | None = None

    def _costs(self) -> list[float | None]:
        terms = self.manifest["config_snapshot"] | self.blueprint.model_dump(include={"prices"})
        return [turn_cost(turn, terms) for turn in turns({"observations": self.record.observation})]

    def halt(self) -> tuple[State, str] | None:
        if self.record.fatal:
            return "failed", f"the execution stopped early: {self.record.fatal}"
        if self.blueprint.limits.max_cost is None:
            return None
        agent = self.variant.agent if self.variant else None
        free = self.earlier or self.manifest["error"] or (agent and agent.adapter.id in ("reference", "noop"))
        if None in self._costs() or not (free or "cost" in self.manifest["run_metrics"]):
            cause = f"run {self.manifest['run_id']} reported no tokens, or a model that has no price"
            return "stopped", f"`max_cost` cannot be held, since {cause}; mend that or remove the limit"
        return None

    def added_to(self, now: Progress) -> dict[str, Any]:
        """The fields of the progress that change."""
        manifest, passes, failures = self.manifest, dict(now.passes), now.failures
        if self.variant:
            tally(passes, self.variant.label, manifest["verdict"], self.earlier)
        error = (self.record.ending or {}).get("error") or manifest["error"]
        if error and error["type"] != "Cancelled":
            outcome = manifest["outcome"] if manifest["error"] else "evaluation_error"
            failures += (Failure(manifest["run_id"], outcome, error["message"], bool(self.record.fatal)),)
        return {
            "finished": now.finished + 1,
            "regraded": now.regraded + (self.earlier is not None),
            "cost": None if now.cost is None else now.cost + sum(filter(None, self._costs())),
            "passes": passes,
            "failures": failures,
        }

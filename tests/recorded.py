"""Manifests written straight to disk, for tests of what reads them."""

import json
from collections import Counter

from adgtk_nb.store.older_formats import from_json
from adgtk_nb.store.plans import join_plans
from adgtk_nb.store.views.tables import runs_frame


def manifest(experiment="exp", run=1, *, factors=None, passed=True, task="t1", **keys):
    """A manifest of a completed run; `keys` replace its own."""
    variant = "v-" + "-".join(str(value) for value in (factors or {}).values())
    return {
        "manifest_version": "1.0",
        "format_version": 1,
        "experiment_name": experiment,
        "run_id": str(run),
        "execution_id": "e-1",
        "task_id": task,
        "variant_id": variant,
        "repetition": 1,
        "baseline": False,
        "timestamp_start": "2026-03-02T12:00:00.250+00:00",
        "timestamp_end": "2026-03-02T12:00:01.750+00:00",
        "duration_seconds": 1.5,
        "status": "complete",
        "outcome": "completed",
        "verdict": {True: "pass", False: "fail", None: "inconclusive"}[passed],
        "verdict_note": "",
        "verification": None,
        "factors": factors or {},
        "seed": 7,
        "config_hash": f"sha256:{variant}",
        "setup_hash": "sha256:first",
        "setup": {"scenario:score": "sha256:first"},
        "output": None,
        "error": None,
        "blueprint": {"factory_id": "score"},
        **{key: {} for key in ("result_metrics", "run_metrics", "metric_summaries", "tags", "observed")},
        **{key: [] for key in ("observations", "items", "gradings")},
        **keys,
    }


def failure(outcome, message="it broke"):
    """The keys of a run that did not complete."""
    return {
        "outcome": outcome,
        "status": "incomplete" if outcome == "cancelled" else "failed",
        "verdict": "fail" if outcome in ("scenario_error", "timeout") else "unknown",
        "error": {"type": "RuntimeError", "message": message, "traceback": ""},
    }


class Results:
    """A project's results folder, which numbers the runs that are added to it."""

    def __init__(self, root):
        self.root = root
        self.numbers = Counter()

    def add(self, experiment="exp", *, series=None, **keys):
        self.numbers[experiment] += 1
        folder = self.root / "results" / f"{self.numbers[experiment]}.{experiment}"
        (folder / "conclusion").mkdir(parents=True)
        path = folder / "conclusion" / "run.manifest.json"
        path.write_text(json.dumps(manifest(experiment, self.numbers[experiment], **keys)))
        for label, values in (series or {}).items():
            (folder / "metrics").mkdir(exist_ok=True)
            (folder / "metrics" / f"{label}.csv").write_text(",".join(map(str, values)))
        return path


def runs_of(manifests):
    """The runs table of these manifests, with nothing written to disk."""
    runs = list(map(from_json, manifests))
    join_plans(runs, [])
    return runs_frame(runs)

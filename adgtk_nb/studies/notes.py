"""What a reader must know about the runs, and the statistics cannot see in a table."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import pandas as pd

from ..formatting import count, join
from ..store.counting import Status
from ..store.manifest import BROKEN, Manifest
from .display_names import date_range, excerpt, short_level
from .evidence import Evidence, without_keys
from .history import settings

_LEFT_OUT = {
    Status.OLD_SETUP: "from before an edit of its code or settings",
    Status.OLD_CONDITIONS: "made with another version of a file, variable or package that they read",
    Status.UNDONE: "from an edit that has been undone",
    Status.SUPERSEDED: "from other versions of what they read, or that were made again; see `history`",
    Status.OLD_TASK: "on tasks that have since been edited",
    Status.REMOVED_TASK: "on tasks that have left the dataset",
}


def notes(evidence: Evidence, experiments: list[str]) -> Iterator[str]:
    for name in dict.fromkeys(experiments):
        runs = [run for run in evidence.manifests if run.experiment_name == name]
        for status, reason in _LEFT_OUT.items():
            if evidence.statuses[name, status]:
                yield f"This leaves out {count(evidence.statuses[name, status], 'run')} of {name} {reason}."
        if runs:
            yield from _unlike_runs(name, runs)
        else:
            yield f"There are no results for {name!r}; check the name, or run the blueprint."
    if evidence.damaged:
        yield f"This skips {count(len(evidence.damaged), 'damaged run')}: {join(evidence.damaged, most=3)}."
    if evidence.manifests:
        days = evidence.runs.groupby(["experiment_name", "variant_id"])["timestamp_start"].agg(date_range)
        if days.nunique() > 1:
            yield (
                f"The variants ran on different days: {join(sorted(set(days)), most=4)}. "
                "A model or service that changed in between would look like an effect."
            )
        yield from _faults(evidence.manifests)


def _unlike_runs(experiment: str, runs: list[Manifest]) -> Iterator[str]:
    """What differs between one experiment's runs besides its factors."""
    variants = {run.variant_id: run for run in runs}.values()
    declared = [settings(run.blueprint) | run.setup for run in variants]
    differing = [str(name) for name, values in pd.DataFrame(declared).items() if values.nunique() > 1]
    if differing:
        yield f"The variants of {experiment} also differ in {join(differing)}, which may explain the result."
    gradings = defaultdict(set)
    for run in runs:
        if run.gradings:
            gradings[run.task_id].add(run.grading_hash)
    if any(len(hashes) > 1 for hashes in gradings.values()):
        yield f"The runs of {experiment} were not all graded alike; regrade them."
    stopped = sum(run.outcome in BROKEN for run in runs)
    if stopped and any(run.items for run in runs):
        yield f"{count(stopped, 'run')} ended early; the items that they lack are missing, not failed."


def _faults(runs: list[Manifest]) -> Iterator[str]:
    """A tool with a bug, or a field that was refused, looks like one that does not help."""
    raised = [run for run in runs if run.tool_errors]
    if raised:
        shares = Counter(run.variant_label for run in raised).most_common()
        variants = join((f"{number:,} for {short_level(name)}" for name, number in shares), most=3)
        example = excerpt(without_keys(raised[0].tool_errors[0]))
        yield f"A tool failed in {len(raised):,} of {count(len(runs), 'run')} ({variants}): {example}."
    refused = {name for run in runs for turn in run.turns for name in turn.get("left_out", ())}
    if refused:
        yield f"A server refused {join(sorted(refused))}, so requests were sent without."

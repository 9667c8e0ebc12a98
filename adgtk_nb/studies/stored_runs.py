"""An experiment's runs for browsing: the table, and the way from a row to its whole record."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ..blueprint.schema.values import as_text
from ..errors import AdgtkError
from ..store.counting import Status
from ..store.layout import NOTEBOOK
from ..store.manifest import Manifest as Manifest
from ..store.manifest import is_judges as is_judges
from ..store.reading import Requests, read_runs
from ..store.tables import runs_frame
from ..store.transcripts import transcript
from .labels import with_labels


class StoredRuns:
    """It reads a run's requests only when they are asked for.

    Attributes:
        table: as `Project.runs` gives it.
        variant: for each row, its variant's id; with its setup's hash, if the variant has since changed.
        outdated: for each row, whether its variant or task has since changed, so that studies leave it out.
        factors: the factor values of each `variant`.
        old_variants: each `variant` that has since changed.
        damaged: a message for each run that could not be read.
    """

    def __init__(self, root: Path, experiment: str) -> None:
        self.damaged: list[str] = []
        listed = [
            counted for counted in read_runs(root, [experiment], self.damaged.append) if counted.in_tables
        ]
        self._runs, self._requests = {counted.run.run_id: counted.run for counted in listed}, Requests()
        self.table = with_labels(root, runs_frame(self._runs.values()))
        self.factors: dict[str, dict[str, Any]] = {}
        self.old_variants: set[str] = set()
        variants, outdated = {}, set()
        for run, status, _ in listed:
            variant = run.variant_id or ""
            if status in (Status.OLD_SETUP, Status.FALSE_START):
                variant = f"{variant} {run.setup_hash}"
                self.old_variants.add(variant)
            if status != Status.CURRENT:
                outdated.add(run.run_id)
            variants[run.run_id], self.factors[variant] = variant, run.factors
        self.variant: pd.Series = self.table["run_id"].map(variants)
        self.outdated: pd.Series = self.table["run_id"].isin(outdated)

    def manifest(self, run_id: str) -> Manifest:
        run = self._runs[run_id]
        if not Path(run.folder).exists():
            raise AdgtkError(f"{run.folder} is gone; press Refresh")
        return self._requests.whole(run)

    def notebook(self, run_id: str) -> Path | None:
        """The executed notebook. ADGTK's runs have none."""
        path = Path(self._runs[run_id].folder, NOTEBOOK)
        return path if path.exists() else None

    def containing(self, words: str) -> pd.DataFrame:
        """The rows of the runs that have these words in any of their `texts`, in any case."""
        if not (words := words.lower()):
            return self.table
        return self.table.loc[[words in text for text in self._searchable]]

    @cached_property
    def _searchable(self) -> list[str]:
        runs = map(self.manifest, self.table["run_id"])
        return ["\n".join({text for _, text in texts(run)}).lower() for run in runs]


def conversation(run: Manifest) -> list[tuple[str, str, str]]:
    """The role, heading and text of each message, tool call and result; nothing if no model was asked."""
    return list(transcript(run).parts()) if not all(map(is_judges, run.turns)) else []


def texts(run: Manifest) -> Iterator[tuple[str, str]]:
    """All that a search looks at, each with the name of its place."""
    yield "the task's id", run.task_id or ""
    yield "the question", run.task_input or ""
    yield "the answer", run.output or ""
    yield "the expected answer", "" if run.task_expected is None else as_text(run.task_expected)
    yield "the verdict", "\n".join([run.verdict_note, *(score["note"] for score in run.scores)])
    yield from ((f"the conversation, {heading}", text) for _, heading, text in conversation(run))
    yield from (("an observation", str(it.get("message") or "")) for it in run.observations)
    for item in run.items:
        yield from ((f"item {item['task_id']}", str(item.get(key) or "")) for key in ("input", "output"))

"""An experiment's runs for browsing: the table, and the way from a row to its whole record."""

import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ..blueprint.schema.values import as_text
from ..errors import AdgtkError
from ..store.counting import RunKey, Status, classify
from ..store.manifest import Manifest as Manifest
from ..store.manifest import is_judges as is_judges
from ..store.reading import NOTEBOOK, DamagedRunWarning, read_manifest, read_runs
from ..store.transcripts import transcript
from .labels import with_labels
from .tables import frame_of_run_rows, run_row


class StoredRuns:
    """It holds no manifest, since they can be large.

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
        with warnings.catch_warnings(action="ignore", category=DamagedRunWarning):
            read = read_runs(root, [experiment], _kept, self.damaged.append)
        self.table = with_labels(root, frame_of_run_rows(row for row, *_ in read))
        self.factors: dict[str, dict[str, Any]] = {}
        self.old_variants: set[str] = set()
        self._folders: dict[str, str] = {}
        variants, outdated = {}, set()
        for (row, folder, factors, key), counted in zip(read, classify([it[-1] for it in read]), strict=True):
            run_id, variant = row["run_id"], row["variant_id"] or ""
            if counted.status in (Status.OLD_SETUP, Status.FALSE_START):
                variant = f"{variant} {key.setup_hash}"
                self.old_variants.add(variant)
            if counted.status != Status.CURRENT:
                outdated.add(run_id)
            variants[run_id], self._folders[run_id], self.factors[variant] = variant, folder, factors
        self.variant: pd.Series = self.table["run_id"].map(variants)
        self.outdated: pd.Series = self.table["run_id"].isin(outdated)

    def manifest(self, run_id: str) -> Manifest:
        if manifest := read_manifest(self._folders[run_id]):
            return manifest
        raise AdgtkError(f"{self._folders[run_id]} is gone; press Refresh")

    def notebook(self, run_id: str) -> Path | None:
        """The executed notebook. ADGTK's runs have none."""
        path = Path(self._folders[run_id], NOTEBOOK)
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


def _kept(folder: str, run: Manifest) -> tuple[dict[str, Any], str, dict[str, Any], RunKey]:
    return run_row(run), folder, run.factors, RunKey.of(run)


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

"""An experiment's runs for reading: the table, and the way from a row to its whole record."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ..blueprint.schema.dataset_request import DatasetRequest
from ..blueprint.schema.values import as_text
from ..datasets.loading import all_tasks
from ..errors import AdgtkError
from ..store.counting import Status
from ..store.layout import NOTEBOOK
from ..store.manifest import Manifest, is_judges
from ..store.reading import Requests, read_runs
from ..store.views.tables import runs_frame
from ..store.views.transcripts import transcript
from .display_names import value_name, variant_name
from .labels import with_labels

_PAIRING = ["task_id", "repetition"]
_PLACEHOLDER = re.compile(r"(?<!\{)\{([^\W\d][\w .\[\]-]*)\}")


class StoredRuns:
    """It reads a run's requests only when they are asked for.

    Attributes:
        table: as `Project.runs` gives it.
        variant: for each row, the name of its variant.
        variants: those names in the order of the factors' values, with the ones out of date last.
        outdated: for each row, whether its variant or task has since changed, so that studies leave it out.
        damaged: a message for each run that could not be read.
    """

    def __init__(self, root: Path, experiment: str) -> None:
        self.damaged: list[str] = []
        listed = [each for each in read_runs(root, [experiment], self.damaged.append) if each.in_tables]
        self._root, self._requests = root, Requests()
        self._runs = {each.run.run_id: each.run for each in listed}
        self.table = with_labels(root, runs_frame(self._runs.values()))
        setup_of, factors = {}, {}
        for run, status, _ in listed:
            is_old = status in (Status.OLD_SETUP, Status.FALSE_START)
            setup_of[run.run_id] = setup = is_old, f"{run.variant_id} {run.setup_hash}"
            factors[setup] = run.factors
        names = _variant_names(factors)
        self.variants = list(names.values())
        self.variant: pd.Series = self.table["run_id"].map({id: names[key] for id, key in setup_of.items()})
        outdated = [each.run.run_id for each in listed if each.status != Status.CURRENT]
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
        """The rows of the runs that have these words in any of their texts, in any case."""
        if not words:
            return self.table
        return self.table.loc[[words.lower() in text for text in self._searchable]]

    @cached_property
    def _searchable(self) -> list[str]:
        return ["\n".join(set(_texts(self.manifest(id)))).lower() for id in self.table["run_id"]]

    def rivals_verdicts(self, runs: pd.DataFrame, variant: str) -> tuple[pd.Series, pd.Series]:
        """For each run, the worst and the best `passed` of other variants on its task and repetition.

        Only `variant` counts. If it is empty, all do that are not out of date.
        """
        rivals = self.table[self.variant == variant] if variant else self.table[~self.outdated]
        verdicts = rivals.groupby(_PAIRING)["passed"].agg(["min", "max"])
        found = runs[_PAIRING].join(verdicts, on=_PAIRING)
        if not variant:
            found.loc[self.outdated[runs.index], ["min", "max"]] = None
        return found["min"], found["max"]

    def counterparts(self, index: int, variant: str) -> list[int]:
        """That variant's latest run on the row's task, of the same repetition if it has one; or none."""
        runs = self.table[(self.variant == variant) & (self.table.index != index)]
        same_task = runs[runs["task_id"].isin(self.table["task_id"][[index]])]
        paired = same_task[same_task["repetition"].isin(self.table["repetition"][[index]])]
        return list(paired.index[-1:]) or list(same_task.index[-1:])

    def task_parts(self, run_id: str) -> dict[str, str]:
        """What the agent was told of the run's task besides the question, such as a passage and choices.

        Parts that only other variants used are included, so that the parts do not give the variant away.
        Choices are as this run showed them, since its answer may be a letter.
        """
        run = self._runs[run_id]
        same_task = self.table["run_id"][(self.table["task_id"] == run.task_id) & ~self.outdated]
        parts: dict[str, str] = {}
        for id in [*same_task, run_id]:
            parts |= self._parts_used(self.manifest(id))
        return parts

    def _parts_used(self, run: Manifest) -> dict[str, str]:
        """Results do not hold a task's other columns, but a prompt's template shows where they were sent."""
        config = (run.config_snapshot.get("agent") or {}).get("config") or {}
        if "{" not in str(config.get("prompt")):
            return self._dataset_fields(run)
        sent = {role: text for role, _, text in conversation(run)}  # worked examples come before the task
        parts: dict[str, str] = {}
        for key, role in (("system", "system"), ("prompt", "user")):
            parts |= _filled_in(str(config.get(key)), sent.get(role, ""), run.task_input or "")
        return {name: text for name, text in parts.items() if name not in config}

    def _dataset_fields(self, run: Manifest) -> dict[str, str]:
        """An agent of the user's own may have used any of them."""
        with suppress(AdgtkError):  # the dataset was a DataFrame, or is gone
            request = run.config_snapshot.get("dataset") or {}
            given = {key: value for key, value in request.items() if value is not None}
            for task in all_tasks(self._root, DatasetRequest.parse(given)):
                if task.id == run.task_id and task.text == run.task_input:
                    return {name: as_text(value) for name, value in task.fields.items()}
        return {}


def _filled_in(template: str, text: str, question: str) -> dict[str, str]:
    """What `text` has in place of each placeholder of the template, but for the question."""
    pieces = _PLACEHOLDER.split(template)
    literals, names = pieces[::2], pieces[1::2]
    # Braces that were doubled in the template are single in the text.
    patterns = [re.sub(r"\\[{}]", r"\g<0>?", re.escape(literal)) for literal in literals]
    gaps = [re.escape(question) if name == "input" and question in text else ".*?" for name in names]
    pattern = patterns[0] + "".join(f"({gap}){after}" for gap, after in zip(gaps, patterns[1:], strict=True))
    match = re.fullmatch(pattern, text, re.DOTALL)
    found = zip(names, match.groups(), strict=True) if match else ()
    return {name: value for name, value in found if name != "input" and value not in ("", f"{{{name}}}")}


def _variant_names(factors: dict[tuple[bool, str], dict[str, Any]]) -> dict[tuple[bool, str], str]:
    """Each key is whether the setup is old, and its id. Any that would have one name are numbered."""

    def order(setup: tuple[bool, str]) -> tuple[bool, list[tuple[float, str]]]:
        values = factors[setup].values()
        keys = [(value, "") if isinstance(value, int | float) else (0, value_name(value)) for value in values]
        return setup[0], keys

    names, uses = {}, Counter[str]()
    for setup in sorted(factors, key=order):
        name = ("(out of date) " if setup[0] else "") + variant_name(factors[setup])
        uses[name] += 1
        names[setup] = name if uses[name] == 1 else f"{name} #{uses[name]}"
    return names


def conversation(run: Manifest) -> list[tuple[str, str, str]]:
    """The role, heading and text of each message, tool call and result; nothing if no model was asked."""
    if all(map(is_judges, run.turns)):
        return []
    parts = []
    for role, heading, text in transcript(run).parts():
        if heading != role and "\\u" in text:  # JSON, in which a server or a tool may have escaped letters
            with suppress(ValueError):
                text = as_text(json.loads(text))
        parts.append((role, heading, text))
    return parts


def _texts(run: Manifest) -> Iterator[str]:
    """All that a search looks at."""
    yield from (run.task_id or "", run.task_input or "", run.output or "", run.verdict_note)
    yield "" if run.task_expected is None else as_text(run.task_expected)
    yield from (score["note"] for score in run.scores)
    yield from (text for _, _, text in conversation(run))
    yield from (str(observation.get("message") or "") for observation in run.observations)
    yield from (str(item.get(key) or "") for item in run.items for key in ("input", "output"))

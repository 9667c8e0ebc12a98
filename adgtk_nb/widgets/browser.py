"""The run browser: filter an experiment's runs, read one, and set it beside another variant's."""

import warnings
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as w
import pandas as pd

from ..errors import AdgtkError
from ..formatting import count
from ..project import Project
from ..store.reading import NOTEBOOK, DamagedRunWarning, Manifest, read_manifest, read_manifests
from ..studies.display_names import task_name
from ..studies.tables import runs_frame
from . import run_html
from .controls import Choice, Link, Pager, View, box, button, html, labelled, on_change, show
from .elements import badge, cut, div, spelt, text

_ROWS = 8
_COLUMNS = ("Run", "Task", "Variant", "Result", "Answer or note")
_FILTERS = {"Variant": "variant_id", "Verdict": "verdict", "Outcome": "outcome"}


class RunBrowser(View):
    """An experiment's runs, with each one's prompts, responses, observations, metrics and error.

    Args:
        lab: the project.
        experiment: the one to open with; by default the first that has runs.

    Example:
        RunBrowser(lab, "spelling")
    """

    def __init__(self, lab: Project, experiment: str | None = None) -> None:
        super().__init__()
        if experiment is not None:
            lab._chosen((experiment,))
        self._lab, guard = lab, self._guard
        self._selected: Any = None
        self._experiment = Choice(guard(self._load))
        self._filters = {column: Choice(guard(self._filter)) for column in _FILTERS.values()}
        self._search = on_change(w.Text(placeholder="task or answer"), guard(self._filter))
        self._rows = [
            box("row", html(), button("Open", guard(partial(self._open, place)), "cover"))
            for place in range(_ROWS)
        ]
        self._count, self._damage = html("help grow"), html()
        self._pager, self._entries = Pager(_ROWS, guard(self._list)), Pager(20, guard(self._show))
        self._other = Choice(guard(self._show))
        self._comparing = labelled("Compare with", self._other)
        self._panes = [box("stack run", html(), Link(), html()) for _ in range(2)]
        filters = [labelled(name, self._filters[column]) for name, column in _FILTERS.items()]
        filters[0].add_class("adg-wide")
        self._lay_out(
            box(
                "filters",
                labelled("Experiment", self._experiment),
                *filters,
                labelled("Find", self._search),
                button("Refresh", guard(self._refresh), "button quiet", tooltip="Read the runs again"),
            ),
            self._notice,
            self._damage,
            box("runs", html("head", div("cells", *(div("cell", it) for it in _COLUMNS))), *self._rows),
            box("line", self._count, self._pager),
            box("line", self._comparing, html("grow"), self._entries),
            box("panes", *self._panes),
        )
        self._refresh(experiment)

    @property
    def runs(self) -> pd.DataFrame:
        """The rows of the runs table that pass the filters."""
        return self._found.reset_index(drop=True)

    def _refresh(self, wanted: str | None = None) -> None:
        wanted = wanted or self._experiment.value
        names = dict.fromkeys([*self._lab.experiments, *filter(None, [wanted])])
        self._experiment.offer(((cut(name), name) for name in names), wanted)
        self._load()

    def _load(self) -> None:
        self._folders: dict[str, str] = {}
        self._questions: dict[str, str] = {}
        variants: dict[str, Manifest] = {}
        damage: list[str] = []

        def manifests() -> Iterator[Manifest]:
            for folder, manifest in read_manifests(self._lab.root, [self._experiment.value], damage.append):
                self._folders[str(manifest["run_id"])] = folder
                self._questions[str(manifest["run_id"])] = cut(manifest.get("task_input") or "", 500)
                variants.setdefault(manifest.get("variant_id") or "", manifest)
                yield manifest

        with warnings.catch_warnings(action="ignore", category=DamagedRunWarning):
            self._all = runs_frame(manifests())
        self._labels = _labels(variants)
        skipped = f"Skipped {count(len(damage), 'damaged run')}: {damage[0]}" if damage else ""
        self._damage.value = div("message warn", text(skipped))
        for column, choice in self._filters.items():
            values = self._labels if column == "variant_id" else {it: it for it in self._all[column].dropna()}
            options = [(cut(label), value) for value, label in values.items() if value]
            ordered = options if column == "variant_id" else sorted(options)
            choice.offer([("all", ""), *ordered], choice.value)
        self._filter()

    def _filter(self) -> None:
        found = self._all
        for column, choice in self._filters.items():
            if choice.value:
                found = found[found[column] == choice.value]
        if words := self._search.value.strip():
            texts = found["task_id"], found["output"], found["run_id"].map(self._questions).astype("str")
            holds = [it.str.contains(words, case=False, regex=False, na=False) for it in texts]
            found = found[holds[0] | holds[1] | holds[2]]
        self._found = found
        some = f"{len(found):,} of " if len(found) < len(self._all) else ""
        self._count.value = (
            some + count(len(self._all), "run") if len(self._all) else "There are no runs yet."
        )
        self._pager.rewind()
        self._list()
        self._open(0)

    def _list(self) -> None:
        self._page = self._found.iloc[self._pager.page(len(self._found))]
        runs = [_known(run) for run in self._page.to_dict("records")]
        for place, row in enumerate(self._rows):
            show(row, place < len(runs))
            row.children[0].value = self._cells(runs[place]) if place < len(runs) else ""
        self._mark()

    def _cells(self, run: dict[str, Any]) -> str:
        completed = run.get("outcome", "completed") == "completed"
        cells = [
            text(run["run_id"]),
            text(task_name(run.get("task_id", "–"), self._questions[run["run_id"]] or None), 120),
            text(self._labels.get(run.get("variant_id", ""), ""), 200),
            badge(run.get("verdict", "unknown") if completed else run["outcome"]),
            text(run.get("output", run.get("verdict_note", "")), 120),
        ]
        return div("cells", *(f'<div class="adg-cell">{cell}</div>' for cell in cells))

    def _mark(self) -> None:
        ids = self._page["run_id"].tolist()
        for place, row in enumerate(self._rows):
            chosen = self._selected and ids[place : place + 1] == [self._selected["run_id"]]
            (row.add_class if chosen else row.remove_class)("adg-chosen")

    def _open(self, place: int) -> None:
        runs = self._page.iloc[place : place + 1].to_dict("records")
        self._selected = _known(runs[0]) if runs else None
        self._mark()
        self._partners = self._on_the_same_task(self._selected) if self._selected else {}
        others = [(cut(label), id) for id, label in self._labels.items() if id in self._partners]
        self._other.offer([("nothing", ""), *others], self._other.value)
        show(self._comparing, others)
        self._entries.rewind()
        self._show()

    def _on_the_same_task(self, run: dict[str, Any]) -> dict[str, str]:
        """A run of each other variant; with the same repetition, and so the same seed, if there is one."""
        tasks = self._all["task_id"]
        same = self._all[(tasks == run["task_id"]).fillna(False) if "task_id" in run else tasks.isna()]
        paired = same[(same["repetition"] == run.get("repetition", 0)).fillna(False)]
        found = {
            id: it
            for part in (same, paired)
            for id, it in zip(part["variant_id"], part["run_id"], strict=True)
        }
        return {id: it for id, it in found.items() if isinstance(id, str) and id != run.get("variant_id")}

    def _show(self) -> None:
        ids = [self._selected and self._selected["run_id"], self._partners.get(self._other.value)]
        for pane in self._panes:
            show(pane, False)
        opened = [(Path(self._folders[id]), _read(self._folders[id])) for id in ids if id]
        page = self._entries.page(max((run_html.entries(manifest) for _, manifest in opened), default=0))
        for pane, (folder, manifest) in zip(self._panes, opened, strict=False):
            head, link, body = pane.children
            head.value = run_html.heading(manifest, self._labels.get(manifest.get("variant_id") or "", ""))
            link.point(
                "Open the executed notebook", folder / NOTEBOOK if (folder / NOTEBOOK).exists() else None
            )
            body.value = run_html.body(manifest, page)
            show(pane, True)


def _read(folder: str) -> Manifest:
    if manifest := read_manifest(folder):
        return manifest
    raise AdgtkError(f"{folder} is gone; press Refresh")


def _known(run: dict[Any, Any]) -> dict[str, Any]:
    return {key: value for key, value in run.items() if not pd.api.types.is_scalar(value) or pd.notna(value)}


def _labels(variants: dict[str, Manifest]) -> dict[str, str]:
    """By variant id, in the order of the factors' values. Variants with equal values also show their id."""

    def order(id: str) -> list[tuple[float, str]]:
        values = (variants[id].get("factors") or {}).values()
        return [(it, "") if isinstance(it, int | float) else (float("inf"), spelt(it)) for it in values]

    labels = {
        id: ", ".join(
            f"{name}={cut(spelt(it), 60)}" for name, it in (variants[id].get("factors") or {}).items()
        )
        for id in sorted(variants, key=order)
    }
    uses = Counter(labels.values())
    return {
        id: label if label and uses[label] == 1 else f"{label} {id}".strip() for id, label in labels.items()
    }

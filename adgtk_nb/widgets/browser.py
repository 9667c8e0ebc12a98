"""The run browser: filter an experiment's runs, and read the answers side by side."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as w
import pandas as pd

from ..blueprint.schema.values import as_text
from ..project import Project
from ..store.counting import Status
from ..store.layout import NOTEBOOK
from ..store.manifest import VERDICT_WORDS, Manifest, is_judges
from ..store.reading import Requests, read_runs
from ..store.views.tables import runs_frame
from ..store.views.transcripts import transcript
from ..studies.display_names import value_name
from ..studies.labels import with_labels
from .controls import Box, Choice, View, button, html, labelled, link, on_change, set_children, set_role, tabs
from .html_elements import badge, caption, div, folded, fragment, message, sections, table, tag, texts, title

_ROWS = 8
_PAIRING = ["task_id", "repetition"]
_ANSI_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ITEM = ["task_id", "passed", "input", "output", "expected"]


class RunBrowser(View):
    """An experiment's runs, each with its whole record and beside another variant's, and its history.

    Args:
        lab: the project.
        experiment: the one to open with; by default the first that has runs.

    Example:
        RunBrowser(lab, "spelling")
    """

    def __init__(self, lab: Project, experiment: str | None = None) -> None:
        super().__init__()
        if experiment is not None:
            lab.study_of(experiment)  # it refuses an unknown name
        self._lab = lab
        load, narrow = self._guard(self._load), self._guard(self._filter)
        self._experiment, self._tabs = Choice(load), tabs(["Runs", "History"], load)
        self._search = on_change(w.Text(placeholder="any text of a run"), narrow)
        self._variant, self._other, self._verdict = Choice(narrow), Choice(narrow), Choice(narrow)
        self._summary, self._history, self._damage = html("help grow"), html(), html()
        self._rows, self._panes = Box("runs"), Box("sides")
        self._back = button("‹", self._guard(lambda: self._open(max(0, self._first - _ROWS))), "quiet")
        self._next = button("›", self._guard(lambda: self._open(self._first + _ROWS)), "quiet")
        filters = {"Variant": self._variant, "Compare with": self._other, "Verdict": self._verdict}
        pager = Box("line", self._summary, self._back, self._next)
        self._body = Box("stack", labelled(filters), self._rows, pager, self._panes)
        top = labelled({"Experiment": self._experiment, "Find": self._search})
        top.children += self._tabs, button("Refresh", load, "quiet")
        self.children += top, self._notice, self._damage, self._body, self._history
        self._load(experiment)

    @property
    def runs(self) -> pd.DataFrame:
        """The rows of the runs table that pass the filters."""
        return self._shown.drop(columns=["variant", "is_old"]).reset_index(drop=True)

    def _load(self, wanted: str | None = None) -> None:
        wanted = wanted or self._experiment.value
        self._experiment.offer({name: name for name in [*self._lab.experiments, wanted] if name}, wanted)
        self._read(self._experiment.value)
        in_order = self._all.sort_values(["is_old", *self._all.filter(regex="^factor_")])
        variants = {name: name for name in in_order["variant"]}
        self._variant.offer({"all": "", **variants}, self._variant.value)
        self._other.offer({"nothing": "", **variants}, self._other.value)
        self._filter()
        self._history.value = ""
        set_role(self._body, "hidden", self._tabs.value == "History")
        if self._tabs.value == "History" and variants:
            history = self._lab.history(self._experiment.value).astype(object)
            self._history.value = table(history.columns, history.map(_figure).to_numpy().tolist())

    def _read(self, experiment: str) -> None:
        """Requests are read later, for a run that is opened or searched."""
        damaged: list[str] = []
        listed = [each for each in read_runs(self._lab.root, [experiment], damaged.append) if each.in_tables]
        self._damage.value = div("message warn", *(f"Skipped: {why}\n" for why in damaged[:3]))
        self._manifests = {each.run.run_id: each.run for each in listed}
        self._requests, self._texts = Requests(), list[str]()
        old = {each.run.run_id for each in listed if each.status != Status.CURRENT}
        names = {}
        setups: dict[str, dict[Any, int]] = defaultdict(dict)  # those that would share a name are numbered
        for id, run in self._manifests.items():
            factors = ", ".join(f"{name}={value_name(value)}" for name, value in run.factors.items())
            name = ("(out of date) " if id in old else "") + (factors or "no factors")
            number = setups[name].setdefault((run.variant_id, run.setup_hash), len(setups[name]) + 1)
            names[id] = name if number == 1 else f"{name} #{number}"
        runs = with_labels(self._lab.root, runs_frame(self._manifests.values()))
        self._all = runs.assign(variant=runs["run_id"].map(names), is_old=runs["run_id"].isin(old))

    def _filter(self) -> None:
        runs, words, other = self._all, self._search.value.strip().lower(), self._other.value
        if words:
            whole = (self._requests.whole(self._manifests[id]) for id in runs["run_id"])
            self._texts = self._texts or list(map(_searchable, whole))
            runs = runs.loc[[words in text for text in self._texts]]
        if self._variant.value:
            runs = runs[runs["variant"] == self._variant.value]
        results = {*self._all["verdict"].dropna(), *self._all["outcome"].dropna()} - {"completed"}
        kinds = {word: runs[["verdict", "outcome"]].isin([word]).any(axis=1) for word in sorted(results)}
        rivals = self._all[self._all["variant"] == other if other else ~self._all["is_old"]]
        theirs = runs[_PAIRING].join(rivals.groupby(_PAIRING)["passed"].agg(["min", "max"]), on=_PAIRING)
        ours = runs["passed"] if other else runs["passed"].mask(runs["is_old"])
        kinds["fails where another passes"] = ours < theirs["max"]
        kinds["passes where another fails"] = ours > theirs["min"]
        rival = "the other" if other else "another"
        counted = {f"{kind.replace('another', rival)} ({kinds[kind].sum():,})": kind for kind in kinds}
        self._verdict.offer({"all": "", **counted}, self._verdict.value)
        self._shown = runs[kinds[self._verdict.value]] if self._verdict.value else runs
        self._open(0)

    def _open(self, place: int) -> None:
        self._first = place - place % _ROWS
        page, total = self._shown.iloc[self._first : self._first + _ROWS], len(self._shown)
        rows = [html("head", _columns(["Run", "Task", "Variant", "Result", "Answer or note"]))]
        for position, (_, run) in enumerate(page.iterrows(), self._first):
            cover = button("Open", self._guard(partial(self._open, position)), "cover")
            rows.append(Box("row chosen" if position == place else "row", _row(run.dropna()), cover))
        set_children(self._rows, rows)
        self._summary.value = f"{min(self._first + 1, total):,}–{self._first + len(page):,} of {total:,} runs"
        self._back.disabled, self._next.disabled = not self._first, self._first + _ROWS >= total
        opened = self._shown.iloc[place : place + 1]
        # Beside it goes the other variant's latest run on its task, of the same repetition if there is one.
        others = self._all[self._all["variant"] == self._other.value].drop(opened.index, errors="ignore")
        same_task = others[others["task_id"].isin(opened["task_id"])]
        paired = same_task[same_task["repetition"].isin(opened["repetition"])]
        both = pd.concat([opened, (paired if len(paired) else same_task).tail(1)])
        set_children(self._panes, map(self._pane, both["run_id"], both["variant"]))

    def _pane(self, run_id: str, variant: str) -> Box:
        run = self._requests.whole(self._manifests[run_id])
        notebook = Path(run.folder, NOTEBOOK)  # ADGTK's runs have none
        heading, body = html(value=_heading(run, variant)), html(value=_body(run))
        links = [link(notebook, "Open the executed notebook")] if notebook.exists() else []
        return Box("stack run", heading, *links, body)


def _row(run: pd.Series) -> w.HTML:
    is_completed = run.get("outcome", "completed") == "completed"
    result = badge(run.get("verdict", "unknown") if is_completed else run["outcome"])
    task = run.get("input", run.get("task_id", "–"))
    answer = run.get("output", run.get("verdict_note", ""))
    return html(value=_columns([run["run_id"], caption(task), run["variant"], result, caption(answer)]))


def _columns(contents: list[str]) -> str:
    return div("cells", *(tag("div", content, roles="cell") for content in contents))


def _heading(run: Manifest, variant: str) -> str:
    states = filter(None, [run.verdict, run.outcome != "completed" and run.outcome, run.verification])
    facts = f"task {run.task_id}, repetition {run.repetition}" if run.task_id else ""
    return fragment(title(f"Run {run.run_id}", *map(badge, states)), div("name", variant), div("help", facts))


def _body(run: Manifest) -> str:
    means = {f"{name} (mean)": summary.get("mean") for name, summary in run.metric_summaries.items()}
    metrics = run.tags | run.observed | run.result_metrics | run.run_metrics | means
    parts = {
        "Error": _error(run.error) if run.error else "",
        "Verdict": _verdict(run),
        "Conversation": fragment(*(message(*part) for part in _conversation(run))),
        "Metrics": table([], [[name, _figure(value)] for name, value in metrics.items()], "figures"),
        "Items": table(_ITEM, [[_figure(item.get(key)) for key in _ITEM] for item in run.items]),
        "Observations": fragment(*map(_observation, run.observations[:200])),
    }
    task = {"Question": run.task_input or None, "Expected": run.task_expected, "Answer": run.output}
    return fragment(texts(task), sections(parts))


def _searchable(run: Manifest) -> str:
    """All that Find looks at, in lower case."""
    found = [run.task_id, run.task_input, run.task_expected, run.output, run.verdict_note]
    found += [score["note"] for score in run.scores] + [text for _, _, text in _conversation(run)]
    found += [observation.get("message") for observation in run.observations]
    found += [item.get(key) for item in run.items for key in ("input", "output")]
    return "\n".join(map(as_text, filter(None, found))).lower()


def _figure(value: Any) -> str:
    if pd.isna(value) is True:
        return "–"
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1000 else caption(value, 300)


def _conversation(run: Manifest) -> Iterator[tuple[str, str, str]]:
    """The role, heading and text of each message, tool call and result; nothing if no model was asked."""
    return iter(()) if all(map(is_judges, run.turns)) else transcript(run).parts()


def _error(error: Mapping[str, Any]) -> str:
    details = folded("Traceback", _ANSI_COLOUR.sub("", error.get("traceback") or ""))
    return div("message bad", tag("div", tag("code", error.get("type"))), error.get("message"), details)


def _verdict(run: Manifest) -> str:
    lines = []
    for score in run.scores:
        passed = score["passed"]
        verdict = badge(_figure(score["value"]) if passed is None else VERDICT_WORDS[passed])
        note = tag("span", score["note"], roles="help")
        lines.append(div("fact", verdict, f" {score['evaluator']} ", note))
    is_said = run.error or any(score["note"] and score["note"] in run.verdict_note for score in run.scores)
    return fragment(*lines, div("fact", "" if is_said else run.verdict_note), div("fact", run.summary))


def _observation(observation: dict[str, Any]) -> str:
    """Each is folded, and without a turn's lists and mappings, which the conversation shows."""
    lines = [f"{key}: {value}" for key, value in observation.items() if isinstance(value, str | int | float)]
    summary = f"{observation.get('kind')}: {observation.get('message') or observation.get('model') or '…'}"
    return folded(caption(summary, 200), "\n".join(lines))

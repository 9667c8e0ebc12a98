"""The study builder: choose what to compare, see the comparison, and keep it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import ipywidgets as w
import pandas as pd

from ..blueprint.schema.values import to_data
from ..errors import AdgtkError
from ..project import Project
from ..stats.measurements import factor_columns
from ..studies.analysis import Analysis, metric_column
from ..studies.display_names import Level, describe
from ..studies.labels import has_answer
from ..studies.sections.agreement import labeller_call
from ..studies.sections.comparison import forest_plot
from ..studies.study import Study
from .controls import (
    Box,
    Choice,
    FileLink,
    View,
    button,
    html,
    in_background,
    labelled,
    on_change,
    set_children,
    set_visible,
    styled,
)
from .html_elements import caption, div, fragment, tag
from .save_controls import SaveControls

_MAX_PLOTTED = 60


class StudyBuilder(View):
    """Tick experiments, choose a metric and a baseline, see the comparison, then save it or report on it.

    Args:
        lab: the project.
        study: what to start from: a name in `studies/`, a path, or a mapping of a study file's keys.

    Example:
        builder = StudyBuilder(lab)
        builder             # then, in a later cell: builder.study
    """

    def __init__(self, lab: Project, study: str | PathLike[str] | Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self._lab, guard = lab, self._guard
        self._spec: dict[str, Any] = {"name": "draft", "experiments": lab.experiments[:1]}
        if study is not None:
            self._spec = lab.study(study).spec.model_dump(exclude_defaults=True)
        self._listed_metrics = self._spec.get("metrics", [])
        self._written: dict[Path, bytes] = {}  # each report's notebook, as this widget left it
        self._saver = SaveControls(lab, "studies", self._spec["name"], guard, lambda: self.study)
        self._saver.offer_unsaved(None if study is None else self._spec, self._restore)
        description = w.Text(self._spec.get("description", ""), placeholder="shown at the top of the report")
        self._question = on_change(description, self._describe)
        self._ticks = Box("ticks")
        self._metric, self._by = Choice(guard(self._choose_metric)), Choice(guard(self._choose_by))
        self._baseline = Choice(guard(self._choose_baseline))
        self._margin = w.Text(
            str(self._spec.get("margin", "")), placeholder="0.02 is 2 points", continuous_update=False
        )
        on_change(self._margin, guard(self._choose_margin))
        self._finding, self._notes, self._link = html(), html(), FileLink()
        self._grader = html("grader")
        self._plot = styled(w.Image(format="png"), "plot")
        self._result = Box("stack", self._finding, self._plot, self._notes, self._grader)
        self._report = button("Write the report", guard(self._ask_to_report), "button primary")
        refresh = button(
            "Refresh", guard(self._refresh), "button quiet", tooltip="Read the runs and labels again"
        )
        choices = {
            "Metric": self._metric,
            "Compare by": self._by,
            "Baseline": self._baseline,
            "Margin": self._margin,
        }
        self._lay_out(
            Box("line toolbar", *self._saver.controls, self._link, self._report),
            *self._saver.questions,
            self._notice,
            Box("field", html("label", "Question"), styled(self._question, "editor")),
            Box("field", html("label", "Experiments"), styled(self._ticks, "editor"), refresh),
            Box("filters", *(labelled(name, choice) for name, choice in choices.items())),
            self._result,
        )
        guard(self._refresh)()

    @property
    def study(self) -> Study:
        """The study as it is set up here. It raises while no experiment is ticked."""
        return self._study(self._spec | {"name": self._saver.name})

    def _study(self, keys: dict[str, Any]) -> Study:
        if not keys["experiments"]:
            raise AdgtkError("a study needs an experiment; tick one")
        return self._lab.study(keys)

    def _refresh(self) -> None:
        def tick(name: str) -> w.ToggleButton:
            toggle = w.ToggleButton(name in self._spec["experiments"], description=caption(name))
            return on_change(toggle, self._guard(lambda: self._tick(name, toggle.value)))

        set_children(self._ticks, map(tick, sorted({*self._lab.experiments, *self._spec["experiments"]})))
        self._compare()

    def _tick(self, name: str, ticked: bool) -> None:
        experiments = [it for it in self._spec["experiments"] if it != name]
        if ticked:
            experiments.append(name)
        self._spec["experiments"] = experiments
        self._change(**self._choices_to_undo())

    def _choices_to_undo(self) -> dict[str, Any]:
        """A choice stays unless the ticked experiments do not have it."""
        steps: list[dict[str, Any]] = [{}, {"baseline": None}, {"baseline": None, "by": []}]
        for undone in steps:
            with suppress(AdgtkError):
                study = self._study(self._spec | undone | {"margin": None})
                if study.sentences and (analysis := study.analysis):
                    has_metric = self._metric.value in _metrics(analysis).values()
                    return undone if has_metric else undone | {"metrics": None}
        return {}

    def _describe(self) -> None:
        self._spec["description"] = self._question.value
        self._changed()

    def _choose_metric(self) -> None:
        self._change(metrics=list(dict.fromkeys([self._metric.value, *self._listed_metrics])))

    def _choose_by(self) -> None:
        self._change(by=list(self._by.value) or None, baseline=None)

    def _choose_baseline(self) -> None:
        self._change(baseline=self._baseline.value)

    def _choose_margin(self) -> None:
        margin: str | float | None = self._margin.value.strip() or None
        with suppress(ValueError, TypeError):  # what is no number gets the study's own refusal
            margin = float(self._margin.value)
        self._change(margin=margin)

    def _change(self, **keys: Any) -> None:
        self._spec = {key: value for key, value in (self._spec | keys).items() if value is not None}
        self._changed()
        self._compare()

    def _changed(self) -> None:
        self._saver.edited(self._spec)
        self._link.set_target("", None)

    def _restore(self, spec: dict[str, Any]) -> None:
        self._question.value = spec.get("description", "")
        self._margin.value = str(spec.get("margin", ""))
        self._spec = spec
        self._changed()
        self._refresh()

    def _compare(self) -> None:
        """Show the study. Metric and Baseline show what its analysis used, and nothing if there is none."""
        self._result.add_class("adg-stale")
        finding, notes, grader, png, analysis = "", "", "", b"", None
        try:
            if not self._spec["experiments"]:
                finding = div(
                    "help", "Tick an experiment." if self._ticks.children else "There are no runs yet."
                )
                return
            study = self._study(self._spec)
            self._offer_groupings(study)
            first, *others = study.sentences
            finding = div("finding", tag("b", first), tag("ul", *(tag("li", it) for it in others)))
            notes = fragment(*(div("message warn", note) for note in study.notes))
            if analysis := study.analysis:
                grader = _grader_check(study, analysis)
                if len(analysis.counted) and len(analysis.levels) <= _MAX_PLOTTED:
                    png = forest_plot(analysis, 8.6).png
        finally:
            self._offer_levels(analysis)
            self._finding.value, self._notes.value, self._grader.value = finding, notes, grader
            self._plot.value = png
            set_visible(self._plot, png)
            self._result.remove_class("adg-stale")

    def _offer_groupings(self, study: Study) -> None:
        runs, chosen = study.runs, tuple(study.spec.by)
        several = len(study.spec.experiments) > 1
        names = ["experiment"] if several else []
        names += [_name_in_study(column) for column in factor_columns(runs)]
        names += [
            it for it in runs.filter(regex="^(tag_|task_category|task_difficulty)") if runs[it].nunique() > 1
        ]
        automatic = "experiment, then variant" if several else "variant"
        groupings = dict.fromkeys([(), *((name,) for name in names), chosen])
        self._by.set_options(((caption(", ".join(it) or automatic), it) for it in groupings), chosen)

    def _offer_levels(self, analysis: Analysis | None) -> None:
        metrics = _metrics(analysis) if analysis else {}
        metric = metrics.get(analysis.metric) if analysis else None
        self._metric.set_options(((caption(name), name) for name in metrics.values()), metric)
        levels, baseline = [], None
        if analysis and analysis.comparisons:
            for place in sorted([analysis.baseline_level, *analysis.comparisons]):
                label = describe(analysis.labels[place]).replace("'", "")
                levels.append((caption(label, 200), _as_baseline(analysis.levels[place])))
            baseline = _as_baseline(analysis.baseline)
        self._baseline.set_options(levels, baseline)
        self._metric.disabled, self._baseline.disabled = not metrics, not levels

    def _ask_to_report(self) -> None:
        study = self.study
        notebook = self._lab.root / "study-results" / study.spec.name / "study_report.ipynb"
        start = partial(self._start_report, study, notebook)
        if not notebook.exists() or notebook.read_bytes() == self._written.get(notebook):
            start()
            return
        state = "was changed since it was written" if notebook in self._written else "has a report already"
        self._saver.question.ask(
            f"study-results/{study.spec.name} {state}. Replace it, with any edits to its notebook? "
            "To keep both, choose another name.",
            {"Replace": start, "Keep that report": None},
        )

    def _start_report(self, study: Study, notebook: Path) -> None:
        def write() -> None:
            try:
                page = study.report()
                self._written[notebook] = notebook.read_bytes()
                self._link.set_target("Open the report", page)
            finally:
                self._report.description, self._report.disabled = "Write the report", False

        if not self._report.disabled:
            self._link.set_target("", None)
            self._report.description, self._report.disabled = "Writing…", True
            in_background(self._guard(write))


def _name_in_study(column: str) -> str:
    return "experiment" if column == "experiment_name" else column.removeprefix("factor_")


def _as_baseline(level: Level) -> Any:
    """A level as a study file names it. An experiment need not have another's factors."""
    if list(level) == ["experiment_name"]:
        return level["experiment_name"]
    return {_name_in_study(column): to_data(value) for column, value in level.items() if not pd.isna(value)}


def _metrics(analysis: Analysis) -> dict[str, str]:
    """The columns that can be compared, each with its name in a study."""
    columns = [*analysis.evidence.item_rows, *analysis.evidence.rows]
    own = [it for it in columns if re.fullmatch("metric_.*|passed_.*|meas_.*_mean", it)]
    metrics: dict[str, str] = {}
    for column in dict.fromkeys(["passed", *own, "duration_seconds", analysis.metric]):
        with suppress(AdgtkError):  # it is no number, or no run has it
            metrics.setdefault(metric_column(analysis.evidence, column), column.removeprefix("metric_"))
    return metrics


def _grader_check(study: Study, analysis: Analysis) -> str:
    """The report's section on the user's labels, or else how to make some."""
    runs = analysis.runs
    if "label" in runs:
        return study.agreement()._repr_html_()
    graded = runs[has_answer(runs) & runs["passed"].notna() & runs["task_id"].notna()]
    if graded.empty:
        return ""
    return div("help", f"To check the grader, label some answers with {labeller_call(graded)}, then refresh.")

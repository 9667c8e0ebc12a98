"""The study builder: choose what to compare, see the comparison, and keep it."""

from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from typing import Any

import ipywidgets as w
import pandas as pd

from ..errors import AdgtkError
from ..project import Project
from ..schema.values import to_data
from ..stats.measurements import factor_columns
from ..studies import plots
from ..studies.analysis import Analysis, metric_column
from ..studies.drawing import new_figure
from ..studies.report_blocks import picture
from ..studies.study import Study
from .controls import (
    Choice,
    FileLink,
    View,
    box,
    button,
    html,
    in_background,
    labelled,
    on_change,
    set_children,
    set_visible,
    styled,
)
from .html_elements import caption, div, format_factors, fragment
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
        self._saver = SaveControls(lab, "studies", self._spec["name"], lambda: self.study, guard)
        self._question = w.Text(
            self._spec.get("description", ""), placeholder="shown at the top of the report"
        )
        on_change(self._question, self._saver.changed)
        self._ticks = box("ticks")
        self._metric, self._by = Choice(guard(self._choose_metric)), Choice(guard(self._choose_by))
        self._baseline = Choice(guard(self._choose_baseline))
        self._finding, self._notes, self._link = html(), html(), FileLink()
        self._plot = styled(w.Image(format="png"), "plot")
        self._result = box("stack", self._finding, self._plot, self._notes)
        self._report = button("Write the report", guard(self._start_report), "button primary")
        refresh = button("Refresh", guard(self._refresh), "button quiet", tooltip="Read the runs refresh")
        choices = {"Metric": self._metric, "Compare by": self._by, "Baseline": self._baseline}
        self._lay_out(
            box("line toolbar", *self._saver.controls, self._link, self._report),
            self._saver.question,
            self._notice,
            box("field", html("label", "Question"), styled(self._question, "editor")),
            box("field", html("label", "Experiments"), styled(self._ticks, "editor"), refresh),
            box("filters", *(labelled(name, choice) for name, choice in choices.items())),
            self._result,
        )
        guard(self._refresh)()

    @property
    def study(self) -> Study:
        """The study as it is set up here. It raises while no experiment is ticked."""
        description = {"description": self._question.value} if self._question.value else {}
        rest = {key: value for key, value in self._spec.items() if key != "description"}
        return self._study(rest | description | {"name": self._saver.name})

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
        # What was compared, and with what, may not exist among these experiments.
        self._change(experiments=experiments, by=None, baseline=None)

    def _choose_metric(self) -> None:
        self._change(metrics=list(dict.fromkeys([self._metric.value, *self._listed_metrics])))

    def _choose_by(self) -> None:
        self._change(by=list(self._by.value) or None, baseline=None)

    def _choose_baseline(self) -> None:
        self._change(baseline=self._baseline.value)

    def _change(self, **keys: Any) -> None:
        self._spec = {key: value for key, value in (self._spec | keys).items() if value is not None}
        self._saver.changed()
        self._link.set_target("", None)
        self._compare()

    def _compare(self) -> None:
        self._result.add_class("adg-stale")
        finding, notes, png = "", "", b""
        try:
            if not self._spec["experiments"]:
                finding = div(
                    "help", "Tick an experiment." if self._ticks.children else "There are no runs yet."
                )
                return
            study = self._study(self._spec)
            self._offer_groupings(study)
            if analysis := study.analysis:
                self._offer_levels(analysis)
            finding = div("finding", *(div("fact", sentence) for sentence in study.sentences))
            notes = fragment(*(div("message warn", note) for note in study.notes))
            png = _plot(analysis) if analysis else b""
        finally:
            self._finding.value, self._notes.value, self._plot.value = finding, notes, png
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

    def _offer_levels(self, analysis: Analysis) -> None:
        columns = [*analysis.evidence.item_rows, *analysis.evidence.rows]
        own = [
            it
            for it in columns
            if it.startswith("metric_") or (it.startswith("meas_") and it.endswith("_mean"))
        ]
        metrics: dict[str, str] = {}
        for column in dict.fromkeys(["passed", *own, "duration_seconds", analysis.metric]):
            with suppress(AdgtkError):  # it is no number, or no run has it
                metrics.setdefault(metric_column(analysis.evidence, column), column.removeprefix("metric_"))
        self._metric.set_options(
            ((caption(name), name) for name in metrics.values()), metrics.get(analysis.metric)
        )
        levels = [
            _level(level) for level in analysis.levels if level and not any(map(pd.isna, level.values()))
        ]
        baseline = _level(analysis.baseline) if analysis.baseline else None
        self._baseline.set_options(((caption(_level_label(level)), level) for level in levels), baseline)

    def _start_report(self) -> None:
        study = self.study

        def write() -> None:
            try:
                self._link.set_target("Open the report", study.report())
            finally:
                self._report.description, self._report.disabled = "Write the report", False

        if not self._report.disabled:
            self._link.set_target("", None)
            self._report.description, self._report.disabled = "Writing…", True
            in_background(self._guard(write))


def _name_in_study(column: str) -> str:
    return "experiment" if column == "experiment_name" else column.removeprefix("factor_")


def _level(row: Mapping[Any, Any]) -> Any:
    """A level as a study file names its baseline."""
    level = {_name_in_study(column): to_data(value) for column, value in row.items()}
    return level["experiment"] if list(level) == ["experiment"] else level


def _level_label(level: Any) -> str:
    return level if isinstance(level, str) else format_factors(level)


def _plot(analysis: Analysis) -> bytes:
    if not analysis.summary["n_runs"].any() or len(analysis.summary) > _MAX_PLOTTED:
        return b""
    figure = new_figure(8.6)
    panels = 2 if len(analysis.summary) > 1 else 1
    axes = figure.subplots(1, panels, squeeze=False, gridspec_kw={"wspace": 0.06})[0]
    plots.estimates(analysis.table, analysis.metric, analysis.by, ax=axes[0])
    for right in axes[1:]:
        plots.differences(analysis.table, analysis.metric, analysis.by, analysis.grouping.baseline, ax=right)
        right.set(yticks=[], ylabel="")
    return picture(figure, "").png

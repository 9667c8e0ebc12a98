"""The study builder: choose what to compare, see the comparison, and keep it."""

import io
from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import Any

import ipywidgets as w
from matplotlib.figure import Figure

from ..definition_files import find_definition
from ..errors import AdgtkError
from ..project import Project
from ..studies.display_names import group_name, value_name, variant_name
from ..studies.study import Study
from .controls import Box, Choice, View, button, html, in_background, labelled, link, on_change, set_children
from .html_elements import caption
from .save_controls import SaveControls
from .yaml_edits import edit_yaml

_MAX_PLOTTED = 60  # variants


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
        self._lab, self._source, self._revision, guard = lab, "", 0, self._guard
        self._keys: dict[str, Any] = {"name": "draft", "experiments": lab.experiments[:1]}
        if study is not None:
            self._keys = lab.study(study).spec.model_dump(exclude_defaults=True)
        self._opened = dict(self._keys)
        self._saver = SaveControls(lab.root, "studies", self._keys["name"], guard, self._text)
        if isinstance(study, str | PathLike):
            self._source = self._saver.open(find_definition(lab.root, "studies", study))
        on_change(self._saver.name_box, self._forget_report)
        self._metric = Choice(guard(self._choose_metric))
        self._by = Choice(guard(lambda: self._change(by=self._by.value, baseline=None)))
        self._baseline = Choice(guard(lambda: self._change(baseline=self._baseline.value)))
        self._ticks, self._link, self._result = Box("ticks grow"), Box("line"), Box("stack result")
        self._report = button("Write the report", guard(self._start_report), "primary")
        toolbar = Box("line toolbar", *self._saver.controls, self._link, self._report)
        refresh = button("Refresh", guard(self._refresh), "quiet")
        experiments = Box("line", html("help", "Experiments"), self._ticks, refresh)
        choices = labelled({"Metric": self._metric, "Compare by": self._by, "Baseline": self._baseline})
        self.children += toolbar, self._saver.question, experiments, choices, self._notice, self._result
        guard(self._refresh)()

    @property
    def study(self) -> Study:
        """The study as it is set up here. It raises while no experiment is ticked."""
        if not self._keys["experiments"]:
            raise AdgtkError("a study needs an experiment that has runs; tick one")
        return self._lab.study(self._keys | {"name": self._saver.name})

    def _text(self) -> str:
        return edit_yaml(self._source, self.study.spec.model_dump(exclude_defaults=True))

    def _refresh(self) -> None:
        def tick(name: str) -> w.ToggleButton:
            toggle = w.ToggleButton(name in self._keys["experiments"], description=caption(name))
            return on_change(toggle, self._guard(partial(self._tick, name)))

        set_children(self._ticks, map(tick, sorted({*self._lab.experiments, *self._keys["experiments"]})))
        self._compare()

    def _tick(self, name: str) -> None:
        ticked = self._keys["experiments"]
        others = [other for other in ticked if other != name]
        self._change(experiments=others if name in ticked else [*others, name])

    def _choose_metric(self) -> None:
        """A margin holds only for the metric that it was given with."""
        metrics = list(dict.fromkeys([self._metric.value, *self._opened.get("metrics", [])]))
        chosen = self._lab.study(self._opened, experiments=self._keys["experiments"], metrics=metrics)
        self._change(metrics=metrics, margin=chosen.spec.margin)

    def _change(self, **keys: Any) -> None:
        self._keys = {key: value for key, value in (self._keys | keys).items() if value is not None}
        self._saver.status.value = "Not saved"
        self._compare()

    def _forget_report(self) -> None:
        """It is no longer the report of what is shown, even if it is still being written."""
        self._revision += 1
        set_children(self._link, [])

    def _compare(self) -> None:
        self._forget_report()
        set_children(self._result, [])
        study = self.study
        self._offer_choices()  # first, so that a choice which these runs lack can be taken back
        self._result.children = (html("study", study._repr_html_()),)
        n_variants = len(study.runs[["experiment_name", "variant_id"]].drop_duplicates())
        if study.analysis and not study.analysis.has_benchmarks and n_variants <= _MAX_PLOTTED:
            figure, png = Figure(figsize=(7, 1 + 0.35 * n_variants)), io.BytesIO()
            study.plot(ax=figure.subplots())
            figure.savefig(png, format="png", dpi=160, bbox_inches="tight")
            self._result.children += (w.Image(value=png.getvalue()),)

    def _offer_choices(self) -> None:
        """What is chosen is always on offer, so that the controls never say other than the study."""
        metric, by = self._keys.get("metrics", [])[:1], self._keys.get("by", [])
        plain = self._lab.study({"experiments": self._keys["experiments"], "by": by})
        self._metric.offer({name: name for name in plain.metrics + metric}, *metric)
        names = [name.removeprefix("factor_") for name in plain.runs.filter(regex="^(factor_|tag_)")]
        groupings = [[], *([name] for name in ["experiment", *names]), by]
        self._by.offer({", ".join(grouping) or "(automatic)": grouping for grouping in groupings}, by)
        levels = plain.runs[plain.analysis.by if plain.analysis else []].dropna().drop_duplicates()
        options = sorted(levels.rename(columns=group_name).to_dict("records"), key=str)
        chosen = self._keys.get("baseline")
        options += [] if chosen is None else [chosen]
        named = {variant_name(each) if isinstance(each, dict) else value_name(each): each for each in options}
        self._baseline.offer({"(automatic)": None, **named}, chosen)

    def _start_report(self) -> None:
        def write(study: Study, revision: int) -> None:
            try:
                page = study.report()
                if revision == self._revision:
                    set_children(self._link, [link(page, "Open the report")])
            finally:
                self._report.description, self._report.disabled = "Write the report", False

        if not self._report.disabled:
            self._forget_report()
            job = partial(write, self.study, self._revision)
            self._report.description, self._report.disabled = "Writing…", True
            in_background(self._guard(job))

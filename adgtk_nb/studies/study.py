"""A study: the runs of some experiments, what they show, and the report."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ..blueprint.schema.study_spec import StudySpec
from ..errors import AdgtkError
from .analysis import Analysis, Grouping, choose_metrics, groupings, metric_column
from .evidence import Evidence, gather
from .findings import finding_sentences
from .labels import corrected_measurements
from .notes import notes
from .report_blocks import Block, Picture, Section, heading, link, note_list, paragraph, statement
from .sections.agreement import agreement
from .sections.configurations import configurations
from .sections.exclusions import exclusions
from .standings import own_margin


class ReportPath(type(Path())):  # type: ignore[misc]  # Path itself takes subclasses only from Python 3.12
    """A page's path, which a notebook shows as the finding and a link. Paths made from it show as usual."""

    _opening: tuple[Block, ...] = ()

    def _repr_html_(self) -> str | None:
        if not self._opening:
            return None
        return Section([*self._opening, link("Open the report", self)])._repr_html_()


class Study:
    """A comparison of recorded runs, from `Project.study`. It reads them once, and runs nothing.

    >>> study = lab.study("knowledge")
    >>> print(study.finding)
    >>> study.report()
    """

    def __init__(self, root: Path, spec: StudySpec) -> None:
        self._root = root.absolute()
        self.spec = spec
        """The keys of the study file."""

    @property
    def runs(self) -> pd.DataFrame:
        """The runs table, in the study's order of experiments, with only the latest setups and tasks."""
        return self._evidence.runs.copy()

    @property
    def items(self) -> pd.DataFrame:
        """The items that those runs recorded."""
        return self._evidence.items.copy()

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics that are compared. The finding is about the first."""
        return [name.removeprefix("metric_") for name in self._metrics[0]]

    @property
    def leaderboard(self) -> Any:
        """A pandas Styler if the study has several benchmarks, else None."""
        return None

    def plot(self, ax: Any = None) -> Any:
        """Draw the finding: each variant's mean with its interval. Returns the matplotlib Axes."""
        from . import plots

        if not (found := self.analysis):
            raise AdgtkError(f"study {self.spec.name!r} has no runs to draw")
        return plots.estimates(found.table, found.metric, found.by, labels=found.corrected_by, ax=ax)

    @property
    def finding(self) -> str:
        """What the runs show about the first metric, in plain words."""
        return " ".join(self.sentences)

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the finding, such as a missing experiment or a changed setup."""
        found = list(notes(self._root, self._evidence, self.spec.experiments))
        _, problems = self._metrics
        for problem in problems:
            found.append(f"Not compared: {problem}.".replace("?.", "?"))
        return found

    @cached_property
    def sentences(self) -> list[str]:
        """The finding as a list: its first sentence, and then each further point."""
        try:
            if not self.analysis:
                return ["There are no results yet."]
            return list(finding_sentences(self.analysis))
        except AdgtkError as error:
            raise AdgtkError(f"study {self.spec.name!r}: {error}") from None

    @cached_property
    def analysis(self) -> Analysis | None:
        """The figures behind the finding; None if there are no runs."""
        metrics, _ = self._metrics
        if not metrics:
            return None
        return self._analyse(self._groupings[0], metrics[0], bool(self.spec.metrics))

    def comparison(self, metric: str | None = None) -> Section:
        """Estimates and differences with their intervals, to show in a notebook.

        Args:
            metric: The only metric to show; by default the study's.

        >>> study.comparison("total_tokens")
        """
        from .sections.comparison import comparison  # here, since it imports matplotlib

        metrics, _ = self._metrics
        if metric and metrics:
            metrics = [metric_column(self._evidence, metric)]
        was_named = bool(metric or self.spec.metrics)
        parts: list[Block | Picture] = []
        for grouping in self._groupings:
            parts += comparison([self._analyse(grouping, name, was_named) for name in metrics])
        return Section(parts)

    def agreement(self) -> Section:
        """How the grader agrees with your labels, and the answers on which it does not.

        >>> study.agreement()
        """
        return Section(agreement(self.analysis) if self.analysis else [])

    def exclusions(self) -> Section:
        """Errors, unverified runs and whatever else does not count, each with its denominator.

        >>> study.exclusions()
        """
        return Section(exclusions(self.analysis) if self.analysis else [])

    def disagreements(self) -> Section:
        """The tasks on which the variants differ, with their answers.

        >>> study.disagreements()
        """
        from .sections.disagreements import disagreements  # here, since it imports matplotlib

        return Section(disagreements(self.analysis) if self.analysis else [])

    def configurations(self) -> Section:
        """Each experiment's verdicts, timing and metrics, and its blueprint as it was when it ran.

        >>> study.configurations()
        """
        return Section(configurations(self._evidence))

    def report(self) -> Path:
        """Execute the report notebook on the runs as they are now, and return the HTML page's path.

        The notebook, a Markdown copy and the runs as CSV lie beside it, in `study-results/NAME/`.

        >>> lab.study("knowledge").report()
        """
        from .report import write_report

        self.__dict__ = vars(Study(self._root, self.spec))  # forget all that was read
        _title, *opening = self._opening()  # first, so that a wrong `by` or `baseline` starts no kernel
        page = ReportPath(write_report(self._root, self.spec, self.runs))
        page._opening = tuple(opening)
        return page

    def __repr__(self) -> str:
        return "\n".join([f"{self.spec.name}: {self.finding}", *(f"Note: {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        return Section(self._opening())._repr_html_()

    def _repr_markdown_(self) -> str:
        return repr(Section(self._opening()))

    def _opening(self) -> Iterator[Block]:
        yield heading(self.spec.name, 1)
        if self.spec.description:
            yield paragraph(self.spec.description, "question")
        yield statement(self.sentences)
        if found := self.notes:
            yield note_list(found)
        if self.spec.tags:
            yield paragraph(f"Tags: {', '.join(self.spec.tags)}", "caption")

    @cached_property
    def _evidence(self) -> Evidence:
        return gather(self._root, self.spec.experiments)

    @cached_property
    def _metrics(self) -> tuple[list[str], list[str]]:
        return choose_metrics(self._evidence, self.spec.metrics)

    @cached_property
    def _groupings(self) -> list[Grouping]:
        return groupings(self._evidence, self.spec)

    def _analyse(self, grouping: Grouping, metric: str, was_named: bool) -> Analysis:
        data = corrected_measurements(grouping.covered(self._evidence.table(metric)), metric, grouping.by)
        analysis = Analysis(self._evidence, grouping, data, was_named)
        metrics, _ = self._metrics
        if metric != metrics[0]:  # a margin is in the first metric's unit
            return analysis
        return replace(analysis, margin=self.spec.margin or own_margin(analysis))

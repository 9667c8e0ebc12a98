"""A study: the runs of some experiments, what they show, and the report."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..blueprint.schema.blueprint import StopEarly
from ..blueprint.schema.study_spec import StudySpec
from ..errors import AdgtkError
from ..markup import link
from ..stats.columns import find_column
from ..stats.stopping_rule import Race
from ..stats.tasks import with_tasks
from ..store.manifest import Manifest
from . import report_tables
from .analysis import Analysis, grouping, variant_columns
from .evidence import Evidence, gather
from .history import history
from .report_blocks import Section, section, sentences

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas.io.formats.style import Styler


class ReportPath(type(Path())):  # type: ignore[misc]  # Path itself takes subclasses only from Python 3.12
    """A page's path, which a notebook shows as the finding and a link. Paths made from it show as usual."""

    _opening = ""

    def _repr_html_(self) -> str | None:
        return self._opening + str(link("Open the report", self)) if self._opening else None


class Study:
    """A comparison of recorded runs or of a table, from `Project.study`. It reads once, and runs nothing.

    >>> study = lab.study("knowledge")
    >>> print(study.finding)
    >>> study.report()
    """

    def __init__(self, root: Path, spec: StudySpec, table: pd.DataFrame | None = None) -> None:
        self._root, self._given = root.absolute(), table
        self.spec = spec
        """The keys of the study file."""

    @property
    def runs(self) -> pd.DataFrame:
        """The runs table, in the study's order of experiments, with only the latest setups and tasks."""
        return self._evidence.runs.drop(columns="sample_label", errors="ignore")

    @property
    def items(self) -> pd.DataFrame:
        """The items that those runs recorded."""
        return self._evidence.items.copy()

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics that are compared. The finding is about the first."""
        return [name.removeprefix("metric_") for name in self._metrics]

    def column(self, metric: str) -> str:
        """The column of `runs` or `items` that a metric's name means. It raises if no run has a value."""
        return self._evidence.metric_column(metric)

    @property
    def finding(self) -> str:
        """What the runs show about the first metric, in plain words."""
        return " ".join(self.sentences)

    @cached_property
    def sentences(self) -> list[str]:
        """The finding as a list: its first sentence, and then each further point."""
        if not self.analysis:
            return ["There are no results yet."]
        runs = self._evidence.manifests
        return sentences(
            "finding.txt.j2",
            main=self.analysis,
            race=self._race,
            not_made=self._evidence.not_made,
            tables=report_tables,
            unit="item" if self._evidence.has_items(self.analysis.metric) else "run",
            n_tasks=self.analysis.data.n_tasks(self.analysis.data.usable),
            n_retried=sum(run.retried for run in runs),
            is_judged=any(score.get("model_labelled") for run in runs for score in (*run.scores, *run.items)),
        )

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the finding, such as a missing experiment or a changed setup."""
        found = list(self._evidence.notes)
        for name in self.spec.metrics if self._metrics else ():
            try:
                self.column(name)
            except AdgtkError as error:
                found.append(f"Not compared: {error}")
        return found

    @cached_property
    def analysis(self) -> Analysis | None:
        """The tables behind the finding; None if there are no runs."""
        return self._analyse(self._metrics[0]) if self._metrics else None

    @property
    def leaderboard(self) -> "Styler":
        """What `leaderboard` gives, if the experiments are the same variants on different tasks."""
        if self.analysis and self.analysis.has_benchmarks and self.analysis.board is not None:
            return self.analysis.board
        needs = "runs of the same variants in several experiments, each with tasks of its own"
        message = f"a study's leaderboard needs {needs}; for other runs use `leaderboard(study.runs)`"
        raise AdgtkError("\n".join([message, *self._evidence.notes]))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the finding's metric: each mean with its interval. Returns the matplotlib Axes."""
        if not self.analysis:
            raise AdgtkError(f"study {self.spec.name!r} has no runs to draw")
        return self.analysis.plot(ax)

    def comparison(self, metric: str | None = None) -> Section:
        """Plots, effects and every metric's table, to show in a notebook.

        Args:
            metric: The only metric to show; by default all.

        >>> study.comparison("total_tokens")
        """
        if not self.analysis:
            return Section("")
        names = [self.column(metric)] if metric else self._metrics
        analyses = [self.analysis if name == self.analysis.metric else self._analyse(name) for name in names]
        values = {"analyses": analyses, "race": self._race, "histories": self._histories(names[0])}
        return self._section("comparison", main=analyses[0], only=metric, **values)

    def agreement(self) -> Section:
        """How the grader agrees with your labels, and the answers on which it does not."""
        if "sample_label" not in self._evidence.runs:
            return Section("")
        runs = self._evidence.runs  # labels belong to runs, even where the finding is about their items
        analysis = Analysis(runs, "passed", *grouping(runs, self.spec))
        return self._section("agreement", main=analysis.corrected())

    def exclusions(self) -> Section:
        """Errors, unverified runs and answers with a problem, each with its denominator."""
        runs = self._evidence.runs.assign(one=1)
        by = variant_columns(runs) if self._evidence.manifests or not self.analysis else self.analysis.by
        return self._section("exclusions", variants=Analysis(runs, "one", by))

    def disagreements(self) -> Section:
        """The tasks on which the variants differ, with their answers."""
        return self._section("disagreements")

    def configurations(self) -> Section:
        """Each experiment's size, dates and software, and its blueprint as it was when it ran."""
        return self._section("configurations")

    def report(self) -> Path:
        """Execute the report notebook on the runs as they are now, and return the HTML page's path.

        The notebook, a Markdown copy and the runs as CSV lie beside it, in `study-results/NAME/`.

        >>> lab.study("knowledge").report()
        """
        from .report import write_report

        self.__dict__ = vars(Study(self._root, self.spec, self._given))  # forget all that was read
        opening = self._repr_html_()  # first, so that a wrong key starts no kernel
        page = ReportPath(write_report(self._root, self.spec, self.runs, self._given))
        page._opening = opening
        return page

    def __repr__(self) -> str:
        return "\n".join([f"{self.spec.name}: {self.finding}", *(f"Note: {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        return self._section("opening")._repr_html_()

    def _repr_markdown_(self) -> str:
        return repr(self._section("opening"))

    def _section(self, name: str, **values: Any) -> Section:
        from . import plots

        if not self.analysis and name != "opening":
            return Section("")
        shared = {"study": self, "main": self.analysis, "evidence": self._evidence, "tables": report_tables}
        return section(f"{name}.md.j2", **shared | values, plots=plots)

    @cached_property
    def _evidence(self) -> Evidence:
        table, spec = self._given, self.spec
        if table is None and spec.table:
            try:
                table = pd.read_parquet(self._root / spec.table)
            except (OSError, ValueError) as error:
                raise AdgtkError(f"{spec.table} cannot be read as Parquet: {error}") from None
        if table is None:
            return gather(self._root, spec.experiments)
        table = with_tasks(table, spec.task or None, spec.cluster).reset_index(drop=True)
        return Evidence(table.rename(columns=str))

    @cached_property
    def _metrics(self) -> list[str]:
        """The columns to compare: those that the study names, that of `stop_early`, and then the rest."""
        evidence, found = self._evidence, []
        if evidence.runs.empty:
            return []
        for name in [*self.spec.metrics, *([self._rule.metric] if self._rule else [])]:
            with suppress(AdgtkError):  # which is in the notes
                found.append(self.column(name))
        defaults = evidence.default_metrics()
        if "passed" not in defaults:
            found = [name for name in found if name != "passed"]
        return list(dict.fromkeys(found + defaults)) or [self.column([*self.spec.metrics, "passed"][0])]

    @cached_property
    def _under_rule(self) -> Manifest | None:
        """The latest run that was made under `stop_early`, if all are of one experiment."""
        runs = self._evidence.manifests
        is_one_experiment = len({run.experiment_name for run in runs}) == 1
        return next((run for run in reversed(runs) if run.planned_tasks and is_one_experiment), None)

    @cached_property
    def _rule(self) -> StopEarly | None:
        latest = self._under_rule
        return StopEarly.model_validate(latest.blueprint["stop_early"]) if latest else None

    @cached_property
    def _race(self) -> Race | None:
        if not (self._under_rule and self._rule and self._rule.metric in self.metrics):
            return None
        runs = self._evidence.runs
        return Analysis(runs, self.column(self._rule.metric), variant_columns(runs)).race(self._under_rule)

    def _histories(self, metric: str) -> dict[str, pd.DataFrame]:
        """Of the experiments that have earlier versions. A history has no metrics of items."""
        edited = [] if self._evidence.has_items(metric) else self._evidence.with_old_runs
        measured = self.runs.dropna(subset=metric)["experiment_name"].unique() if edited else []
        tables = {name: history(self._root, name, metric) for name in edited if name in measured}
        return {name: table for name, table in tables.items() if table["version"].max() > 1}

    def _analyse(self, metric: str) -> Analysis:
        runs = with_tasks(self._evidence.table(metric), self.spec.task or None, self.spec.cluster)
        # A margin is in the unit of the metric that it was given with.
        names = (metric, metric.removeprefix("metric_"), {"passed": "task_success_rate"}.get(metric))
        margin = self._rule.margin if self._rule and self._rule.metric in names else None
        if (self.spec.metrics or self._metrics)[0] in names:
            margin = self.spec.margin or margin
        within = find_column(runs, self.spec.within) if self.spec.within else "task_category"
        return Analysis(runs, metric, *grouping(runs, self.spec), margin=margin, within=within).corrected()

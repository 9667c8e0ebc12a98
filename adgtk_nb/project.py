"""The facade: one project's blueprints, runs and studies.

Methods import pandas, the runner and the statistics when they need them, so that planning is quick.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .blueprint.files.project_files import check_name, relative
from .blueprint.files.yaml_files import Document, read_document
from .blueprint.planning.experiment import Experiment
from .blueprint.planning.plan import Outlook, Plan
from .blueprint.planning.planner import make_plan
from .blueprint.schema.blueprint import Blueprint
from .blueprint.schema.codes import FileError, Finding
from .blueprint.schema.study_spec import StudySpec, read_study
from .blueprint.schema.validation import as_list
from .components.factory import Factory
from .components.importing import find_root
from .definition_files import (
    definition_names,
    existing_definition,
    find_definition,
    without_suffix,
    write_definition,
)
from .errors import AdgtkError
from .formatting import brief, suggest
from .launch import require_runnable, sampled, with_known_addresses, with_warnings_shown
from .store.layout import run_folders
from .store.plans import latest_blueprint
from .store.reading import Requests, read_runs
from .store.views.transcripts import Transcript, transcript

if TYPE_CHECKING:
    import pandas as pd

    from .running.execution import Execution
    from .studies.study import Study

Source = str | PathLike[str] | Blueprint | Mapping[str, Any]
Names = str | Iterable[str]


def _look_ahead(experiment: Experiment) -> Outlook:
    """What a resume would do. Planning lies below the runner, so it is handed this function."""
    from .running.resuming.cost_forecast import outlook

    return outlook(experiment)


def _enclosing_project(start: Path) -> Path:
    has_run = (folder for folder in [start, *start.parents] if (folder / ".tracking").is_dir())
    return find_root(start) or next(has_run, start)


class Project:
    """A folder of blueprints, with their results and studies.

    Args:
        path: the folder. By default the nearest one at or above the working directory that holds
            `blueprints/`, else the working directory.

    Example:
        lab = Project()
        runs = lab.run("depth", workers=2)
    """

    def __init__(self, path: str | PathLike[str] | None = None) -> None:
        start = Path(path or ".").expanduser().resolve()
        if not start.is_dir():
            raise AdgtkError(f"there is no folder {start}; make a project there with `adgtk-nb init`")
        # A folder that is named and holds results, such as a colleague's, may lie inside another project.
        self.root: Path = start if path and run_folders(start) else _enclosing_project(start)
        self._cached_factory: Factory | None = None

    def __repr__(self) -> str:
        return f"Project({str(self.root)!r})"

    @property
    def factory(self) -> Factory:
        """The components and descriptors that blueprints can name, as the files are now."""
        from .scenario.builtins import builtin_components

        if self._cached_factory is None or self._cached_factory.outdated:
            self._cached_factory = Factory(self.root, builtin_components())
        return self._cached_factory

    @property
    def blueprints(self) -> list[str]:
        """The names of the files in `blueprints/`."""
        return definition_names(self.root, "blueprints")

    @property
    def studies(self) -> list[str]:
        """The names of the files in `studies/`."""
        return definition_names(self.root, "studies")

    @property
    def experiments(self) -> list[str]:
        """The names that have runs."""
        return list(run_folders(self.root))

    def plan(self, blueprint: Source, *, name: str | None = None, sample: int | None = None) -> Plan:
        """Check a blueprint and count its runs. Nothing is started or written, and a refusal is not raised.

        Args:
            blueprint: a name in `blueprints/`, a path, a `Blueprint`, or a mapping of its keys.
            name: the experiment's name; by default the file's stem, else `draft`.
            sample: use only this many tasks, as a smoke test that the full run then reuses.

        Example:
            plan = lab.plan("depth")
            plan.valid, plan.counts, plan.findings
        """
        file = None
        if isinstance(blueprint, Blueprint | Mapping):
            name = name or "draft"
            document = Document(blueprint.to_dict() if isinstance(blueprint, Blueprint) else dict(blueprint))
        else:
            try:
                path = find_definition(self.root, "blueprints", blueprint)
                name, file = check_name(name or path.stem), relative(self.root, path)
                document = read_document(path)
            except FileError as error:
                stem = Path(blueprint).stem
                file = relative(self.root, str(error.file or f"blueprints/{stem}.yaml"))
                finding = Finding("blueprint_invalid", error.message, file=file, line=error.line)
                return Plan(name or stem, findings=[finding])
        data = with_known_addresses(document.data, latest_blueprint(self.root, check_name(name)))
        document = replace(document, data=data if sample is None else sampled(data, sample))
        return replace(make_plan(name, document, file, self.factory), _look_ahead=_look_ahead)

    def save(self, thing: "Blueprint | Study | pd.DataFrame", name: str) -> Path:
        """Write a blueprint, a study or a table of tasks under `name`, in place of an earlier one.

        Args:
            thing: goes to `blueprints/`, `studies/` or `datasets/`, by its type.
            name: the file's stem. The file's path is returned.

        Example:
            lab.save(Blueprint(agent="chat", dataset="questions"), "first")
        """
        if hasattr(thing, "columns"):
            from .datasets.loading import write_dataset

            return write_dataset(thing, self.root, name)
        name = without_suffix(name)
        if isinstance(thing, Blueprint):
            return write_definition(self.root, "blueprints", name, thing.to_dict())
        spec = getattr(thing, "spec", None)
        if isinstance(spec, StudySpec):
            data = spec.model_dump(exclude_defaults=True) | {"name": name}
            return write_definition(self.root, "studies", name, data)
        raise AdgtkError(f"a Blueprint, a Study or a DataFrame can be saved, not a {type(thing).__name__}")

    def _runnable(self, plan: Plan | Source, name: str | None = None, sample: int | None = None) -> Plan:
        if not isinstance(plan, Plan):
            return with_warnings_shown(require_runnable(self.plan(plan, name=name, sample=sample)))
        require_runnable(plan)
        assert plan.blueprint
        again = require_runnable(self.plan(plan.blueprint, name=plan.name), plan)
        return again if name is sample is None else self._runnable(plan.blueprint, name or plan.name, sample)

    def start(
        self,
        plan: Plan | Source,
        *,
        workers: int | None = None,
        resume: bool = True,
        executor: Any = None,
        name: str | None = None,
        sample: int | None = None,
        retry_failed: bool = False,
    ) -> "Execution":
        """Begin the runs and return at once. It takes the same arguments as `run`.

        Example:
            execution = lab.start("depth")
            execution.wait()
        """
        from .running.execution import Execution

        if retry_failed and not resume:
            raise AdgtkError("`retry_failed` makes earlier runs again, so it cannot go with `resume=False`")
        runnable = self._runnable(plan, name, sample)
        return Execution(runnable, workers, executor, resume=resume, retry_failed=retry_failed)

    def run(
        self,
        plan: Plan | Source,
        *,
        workers: int | None = None,
        resume: bool = True,
        executor: Any = None,
        name: str | None = None,
        sample: int | None = None,
        retry_failed: bool = False,
    ) -> "pd.DataFrame":
        """Make a plan's runs, with a progress bar, and return their rows. A refused plan raises.

        Args:
            plan: a `Plan`, or what `Project.plan` takes.
            workers: how many runs at once; by default one, or a cluster's threads.
            resume: make only the runs that are not on disk, and return the earlier ones too.
                With False, the runs are further repetitions with new seeds.
            executor: a Dask `Client`.
            name: the experiment's name; by default the file's stem, else `draft`.
            sample: use only this many tasks, as a smoke test that the full run then reuses.
            retry_failed: also make the timeouts and scenario errors again.

        Example:
            runs = lab.run("depth", workers=4)
        """
        options: dict[str, Any] = {"name": name, "sample": sample, "retry_failed": retry_failed}
        execution = self.start(plan, workers=workers, resume=resume, executor=executor, **options)
        return execution.wait(progress_bar=True)

    def regrade(self, name: Plan | Source, *, workers: int | None = None) -> "pd.DataFrame":
        """Apply a blueprint's present evaluators to its stored answers, with no call to the agent.

        Returns a row for each run or item whose verdict changed, with `verdict_before` and `verdict`.

        Args:
            name: a `Plan`, or what `Project.plan` takes.
            workers: how many runs to grade at once; by default one.

        Example:
            lab.regrade("prompts")
            lab.regrade(lab.plan(blueprint, name="from-a-cell"))
        """
        execution = self.start_regrade(name, workers)
        execution.wait(progress_bar=True)
        return execution.changed_verdicts

    def start_regrade(self, name: Plan | Source, workers: int | None = None) -> "Execution":
        """Begin what `regrade` does, and return at once."""
        from .running.execution import Execution

        plan = self._runnable(name)
        if not (plan.blueprint and plan.blueprint.evaluators):
            raise AdgtkError(f"{plan.name} has no `evaluators` to grade with; add one")
        if not run_folders(self.root, [plan.name]):
            advice = "if they have another name, pass `lab.plan(blueprint, name=NAME)`; else run it first"
            raise AdgtkError(f"{plan.name} has no runs to regrade; {advice}")
        return Execution(plan, workers, regrade=True)

    def runs(self, *experiments: Names, history: bool = False) -> "pd.DataFrame":
        """One row for each run of these experiments, or of all.

        Args:
            history: give the runs of every version, with the `version` that `Project.history` lists.

        Example:
            lab.runs("knowledge-on-off", "full-matrix")
        """
        from .store.views.tables import runs_table
        from .studies.labels import with_labels

        names = self._experiment_names(*experiments)
        if not history:
            return with_labels(self.root, runs_table(self.root, names))
        from .studies.history import runs_with_history

        return with_labels(self.root, runs_with_history(self.root, names or self.experiments))

    def history(self, name: str, metric: str = "passed") -> "pd.DataFrame":
        """Whether each edit helped, and what it cost: a row for each version of each variant, oldest first.

        Returns the variant's factors, and the columns:
            version, changed: its number from 1, and what differs from the version before.
            mean, ci_low, ci_high, n_runs: the metric, as in `summarize`.
            difference, p_value: against the version before, paired on the task.
            spent: what its requests cost, with retries and judges, and without replies that were reused.
            current: whether reports use this version.

        Example:
            lab.history("prompts")
        """
        from .studies.history import history

        self._experiment_names(name)
        return history(self.root, name, metric)

    def items(self, *experiments: Names) -> "pd.DataFrame":
        """One row for each item that a notebook wrote with `run.record`, in these experiments or in all."""
        from .store.views.tables import items_table

        return items_table(self.root, self._experiment_names(*experiments))

    def observations(self, *experiments: Names) -> "pd.DataFrame":
        """One row for each observation, such as a prompt with its response, in these experiments or all."""
        from .store.views.tables import observations_table

        return observations_table(self.root, self._experiment_names(*experiments))

    def series(self, *experiments: Names) -> "pd.DataFrame":
        """One row for each value that a `MetricTracker` gathered, in these experiments or in all."""
        from .store.views.tables import series_table

        return series_table(self.root, self._experiment_names(*experiments))

    def transcript(self, name: str, run_id: str | int) -> Transcript:
        """The messages of one run, with its tool calls and their results. It displays as a conversation.

        Args:
            name: the experiment.
            run_id: from the column `run_id` of its runs.

        Example:
            lab.transcript("tools", runs["run_id"].iloc[0])
        """
        self._experiment_names(name)
        for run, _ in read_runs(self.root, [name]):
            if run.run_id == str(run_id):
                return transcript(Requests().whole(run))
        raise AdgtkError(f"{name!r} has no finished run {brief(run_id)}; see `run_id` in its runs")

    def to_label(self, name: str, tasks: int = 50) -> "pd.DataFrame":
        """Every variant's answers to a random sample of tasks, unmarked, with the labels stored so far.

        Args:
            name: the experiment. Its sample is recorded in `labels/NAME.csv`.
            tasks: how many to draw. A larger sample contains the smaller.

        Example:
            lab.to_label("prompts").to_excel("to-label.xlsx", index=False)
        """
        from .studies import label_sample

        self._experiment_names(name)
        return label_sample.to_label(self.root, name, tasks)

    def label(self, name: str, table: "pd.DataFrame | str | PathLike[str]") -> int:
        """Store the labels in a table from `to_label`, or its CSV or xlsx file. Returns how many it holds.

        Example:
            lab.label("prompts", "to-label.xlsx")
        """
        from .studies import label_sample

        self._experiment_names(name)
        return label_sample.label(self.root, name, table)

    def merge(self, path: str | PathLike[str]) -> int:
        """Copy another project's runs and labels in. Returns how many runs were new; they get new numbers.

        Args:
            path: a project, its `results/`, or this project's `.tracking/removed`. It is not changed.

        Example:
            lab.merge("../colleague")
        """
        from .store.sharing import merge_runs
        from .studies.labels import merge_labels

        other = Path(path).expanduser().resolve()
        added = merge_runs(self.root, other)
        merge_labels(self.root, other.parent if other.name == "results" else other)
        return added

    def remove(self, runs: "pd.DataFrame") -> int:
        """Move these rows' runs to `.tracking/removed/`, from where `merge` brings them back.

        Args:
            runs: rows of `Project.runs`. Returns how many runs were moved.

        Example:
            runs = lab.runs("depth")
            lab.remove(runs[runs.execution_id == runs.execution_id.max()])
        """
        from .store.sharing import remove_runs

        columns = ["experiment_name", "run_id", "execution_id"]
        if not set(columns) <= set(getattr(runs, "columns", ())):
            raise AdgtkError(f"`remove` takes rows of `lab.runs()`, with the columns {', '.join(columns)}")
        rows = runs[columns].astype(object).fillna("").astype(str)
        return remove_runs(self.root, set(rows.itertuples(index=False, name=None)))

    def _experiment_names(self, *given: Names) -> list[str] | None:
        """The names as one checked list; None, which means all, if there are no arguments."""
        names: list[str] = []
        for entry in given:
            names += entry if isinstance(entry, Iterable) and not isinstance(entry, str) else [entry]
        blueprints = self.blueprints
        for name in names:
            if not isinstance(name, str):
                raise AdgtkError(f"expected the name of an experiment, not {brief(name)}")
            if name not in blueprints and not run_folders(self.root, [name]):
                advice = suggest(name, sorted({*blueprints, *self.experiments}), "none has run yet")
                raise AdgtkError(f"there is no experiment {brief(name)}; {advice}")
        return names if given else None

    def study(self, study: "str | PathLike[str] | Mapping[str, Any] | pd.DataFrame", **keys: Any) -> "Study":
        """A comparison of recorded runs, or of any table with a row for each run.

        Args:
            study: a name in `studies/`, a path, a mapping of a study file's keys, or a DataFrame.
            keys: further keys of a study, such as `name`, `by`, `metrics` and `task`.

        Example:
            lab.study("knowledge").report()
            lab.study(scores, name="gsm8k", by="model", metrics=["correct"], task="question_id")
        """
        import pandas as pd

        from .studies.study import Study

        if isinstance(study, pd.DataFrame):
            saved = f"study-results/{keys.get('name', 'draft')}/study_table.parquet"  # by its report
            return Study(self.root, StudySpec.parse({"name": "draft", **keys, "table": saved}), study.copy())
        if not isinstance(study, Mapping):
            if Path(study).suffix in (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"):
                raise AdgtkError(
                    f"{brief(str(study))} is a table; read it with pandas and pass the DataFrame"
                )
            spec = read_study(find_definition(self.root, "studies", study))
            study = spec.model_dump(exclude_defaults=True)
        leading = as_list(study.get("metrics") or "passed")[:1]
        if "metrics" in keys and as_list(keys["metrics"])[:1] != leading:
            keys = {"margin": None} | keys  # it was in the unit of another metric
        return Study(self.root, StudySpec.parse({"name": "draft", **study, **keys}))

    def report(self, name: str) -> Path:
        """Write the report on all runs of one blueprint, and return the path of its HTML page.

        Example:
            lab.report("depth")
        """
        return self.study_of(name).report()

    def study_of(self, name: str) -> "Study":
        """The study of all runs of one experiment, whose report `report` writes."""
        if without_suffix(name) != name:
            name = Path(name).stem
        self._experiment_names(name)
        # The report must not replace that of a study with the same name.
        study_name = f"{name}-rollup" if name in self.studies else name
        keys: dict[str, Any] = {"name": study_name, "experiments": [name]}
        with suppress(AdgtkError):  # results need no blueprint, and it may be deleted or half edited
            path = existing_definition(self.root, "blueprints", name)
            data = read_document(path).data if path else latest_blueprint(self.root, name)
            blueprint = Blueprint.parse(data)
            keys |= {"description": blueprint.description, "metrics": blueprint.metrics}
        return self.study(keys)

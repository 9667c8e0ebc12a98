"""The facade: one project's blueprints, runs and studies."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .components.factory import Factory
from .components.importing import find_root
from .errors import AdgtkError
from .formatting import brief, suggest
from .planning.experiment import Experiment
from .planning.plan import Outlook, Plan
from .planning.planner import make_plan
from .schema.blueprint import Blueprint
from .schema.codes import FileError, Finding
from .schema.project_files import visible
from .schema.study_spec import StudySpec, read_study
from .schema.yaml_files import YAML_SUFFIXES, Document, check_name, dump_yaml, find_file, read_document
from .store.atomic import write_text
from .store.reading import run_folders

if TYPE_CHECKING:
    import pandas as pd

    from .running.execution import Execution
    from .studies.study import Study

Source = str | PathLike[str] | Blueprint | Mapping[str, Any]
Names = str | Iterable[str]


class Project:
    """A folder of blueprints, with their results and studies.

    Args:
        path: the folder. By default the nearest one at or above the working directory that holds
            `blueprints/`, else the working directory.

    Example:
        lab = Project()
        runs = lab.run("depth", workers=2, resume=True)
    """

    def __init__(self, path: str | PathLike[str] | None = None) -> None:
        start = Path(path or ".").expanduser().resolve()
        if not start.is_dir():
            raise AdgtkError(f"there is no folder {start}; make a project there with `adgtk-nb init`")
        has_results = (folder for folder in [start, *start.parents] if (folder / ".tracking").is_dir())
        self.root: Path = find_root(start) or next(has_results, start)
        self._loaded: Factory | None = None

    def __repr__(self) -> str:
        return f"Project({str(self.root)!r})"

    @property
    def _factory(self) -> Factory:
        from .scenario.builtins import builtin_components

        if self._loaded is None or self._loaded.outdated:
            self._loaded = Factory(self.root, builtin_components())
        return self._loaded

    @property
    def blueprints(self) -> list[str]:
        """The names of the files in `blueprints/`."""
        return self._names("blueprints")

    @property
    def studies(self) -> list[str]:
        """The names of the files in `studies/`."""
        return self._names("studies")

    @property
    def experiments(self) -> list[str]:
        """The names that have runs."""
        return list(run_folders(self.root))

    def _names(self, folder: str) -> list[str]:
        return sorted(
            {path.stem for path in visible(self.root / folder) if path.suffix.lower() in YAML_SUFFIXES}
        )

    def _find(self, folder: str, name: str | PathLike[str]) -> Path:
        """A name's file in `folder`, or the file at a path."""
        path = Path(name)
        is_name = isinstance(name, str) and path.name == name
        if is_name and (found := find_file(self.root / folder, str(name), YAML_SUFFIXES)):
            return found
        if is_path := path.suffix.lower() in YAML_SUFFIXES:
            for candidate in (path.resolve(), self.root / path):
                if candidate.is_file():
                    return candidate
        what = {"blueprints": "blueprint", "studies": "study"}[folder]
        none = f"{self.root / folder} holds none; `adgtk-nb init DIR` makes a project with examples"
        advice = suggest(path.stem if is_path else name, self._names(folder), none)
        raise FileError(f"there is no {what} {brief(str(name), 200)}; {advice}")

    def plan(self, blueprint: Source, *, name: str | None = None) -> Plan:
        """Check a blueprint and count its runs. Nothing is started or written, and a refusal is not raised.

        Args:
            blueprint: a name in `blueprints/`, a path, a `Blueprint`, or a mapping of its keys.
            name: the experiment's name; by default the file's stem, else `draft`.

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
                path = self._find("blueprints", blueprint)
                name, file = check_name(name or path.stem), self._relative(path)
                document = read_document(path)
            except FileError as error:
                file = self._relative(error.file) if error.file else f"blueprints/{Path(blueprint).stem}.yaml"
                finding = Finding(
                    "blueprint_invalid",
                    error.message,
                    file=file,
                    line=error.line or (1 if error.file else None),
                )
                return Plan(name or Path(blueprint).stem, findings=[finding])
        return replace(make_plan(check_name(name), document, file, self._factory), _look_ahead=_outlook)

    def _relative(self, path: Any) -> str:
        return (
            Path(path).relative_to(self.root).as_posix()
            if Path(path).is_relative_to(self.root)
            else str(path)
        )

    def save(self, thing: "Blueprint | Study | pd.DataFrame", name: str) -> Path:
        """Write a blueprint, a study or a table of tasks under `name`, in place of an earlier one.

        Example:
            lab.save(Blueprint(agent="chat", dataset="questions"), "first")
        """
        if hasattr(thing, "columns"):
            from .datasets.loading import write_dataset

            return write_dataset(thing, self.root, name)
        stem = check_name(name if Path(name).suffix.lower() not in YAML_SUFFIXES else name.rpartition(".")[0])
        if isinstance(thing, Blueprint):
            folder, data = "blueprints", thing.to_dict()
        elif isinstance(spec := getattr(thing, "spec", None), StudySpec):
            folder, data = "studies", spec.model_dump(exclude_defaults=True) | {"name": stem}
        else:
            raise AdgtkError(
                f"a Blueprint, a Study or a DataFrame can be saved, not a {type(thing).__name__}"
            )
        path = find_file(self.root / folder, stem, YAML_SUFFIXES) or self.root / folder / f"{stem}.yaml"
        try:
            write_text(path, dump_yaml(data))
        except OSError as error:
            raise AdgtkError(f"{self._relative(path)} cannot be written: {error.strerror}") from None
        return path

    def _runnable(self, plan: Plan | Source) -> Plan:
        given = plan if isinstance(plan, Plan) else self.plan(plan)
        if not given.valid or not given.blueprint:
            errors = [str(finding) for finding in given.findings if finding.severity == "error"]
            raise AdgtkError("\n".join([f"{given.name} is refused, so nothing ran:", *errors]))
        if given is not plan:
            return given
        today = self.plan(given.blueprint, name=given.name)
        if today.valid and today.pins == given.pins:
            return today
        changed = [
            name for name in sorted(given.pins | today.pins) if given.pins.get(name) != today.pins.get(name)
        ]
        causes = [f"  {finding}" for finding in today.findings if finding.severity == "error"]
        what = ", ".join(changed) if today.valid else "one or more of " + ", ".join(changed)
        raise AdgtkError(
            "\n".join([f"{what} changed since {given.name} was planned; plan it again", *causes])
        )

    def start(
        self, plan: Plan | Source, *, workers: int | None = None, resume: bool = False, executor: Any = None
    ) -> "Execution":
        """Begin the runs and return at once. It takes the same arguments as `run`.

        Example:
            execution = lab.start("depth", resume=True)
            execution.wait()
        """
        return self._execute(self._runnable(plan), workers, resume=resume, executor=executor)

    def _execute(self, plan: Plan, workers: int | None, **options: Any) -> "Execution":
        from .running.execution import Execution

        if workers is not None and (not isinstance(workers, int) or workers < 1):
            raise AdgtkError(f"`workers` is a whole number from 1 up, not {brief(workers)}")
        return Execution(plan, lambda manifests: _tables().runs_frame(manifests), workers=workers, **options)

    def run(
        self, plan: Plan | Source, *, workers: int | None = None, resume: bool = False, executor: Any = None
    ) -> "pd.DataFrame":
        """Make a plan's runs, with a progress bar, and return their rows. A refused plan raises.

        Args:
            plan: a `Plan`, or what `Project.plan` takes.
            workers: how many runs at once; by default one, or a cluster's threads.
            resume: make only the runs that are not on disk, and return the earlier ones too.
                Without it, the runs are further repetitions with new seeds.
            executor: a Dask `Client`.

        Example:
            runs = lab.run("depth", workers=4, resume=True)
        """
        from .running.progress_bar import follow

        execution = self.start(plan, workers=workers, resume=resume, executor=executor)
        follow(execution)
        return execution.runs

    def regrade(self, name: Source, *, workers: int | None = None) -> "pd.DataFrame":
        """Apply a blueprint's present evaluators to its stored answers, with no call to the agent.

        Returns a row for each run or item whose verdict changed, with `verdict_before` and `verdict`.

        Example:
            lab.regrade("prompts")
        """
        import pandas as pd

        from .running.progress_bar import follow

        execution = self._start_regrade(name, workers)
        follow(execution)
        columns = [
            "experiment_name",
            "run_id",
            "task_id",
            "variant_id",
            "repetition",
            "verdict_before",
            "verdict",
            "output",
        ]
        return pd.DataFrame(sorted(execution._changes, key=lambda row: int(row["run_id"])), columns=columns)

    def _start_regrade(self, name: Source, workers: int | None) -> "Execution":
        from .planning.selection import all_tasks

        plan = self._runnable(name)
        assert plan.blueprint and plan._experiment
        if not plan.blueprint.evaluators:
            raise AdgtkError(f"{plan.name} has no `evaluators` to grade with; add one")
        if plan.name not in self.experiments:
            raise AdgtkError(f"{plan.name} has no runs to regrade; run it first")
        dataset = plan.blueprint.dataset
        return self._execute(
            plan,
            workers,
            resume=True,
            regrade=all_tasks(self.root, dataset) if dataset else plan._experiment.tasks,
        )

    def runs(self, *experiments: Names) -> "pd.DataFrame":
        """One row for each run of these experiments, or of all.

        Example:
            lab.runs("knowledge-on-off", "full-matrix")
        """
        return _tables().runs_table(self.root, self._chosen(experiments))

    def items(self, *experiments: Names) -> "pd.DataFrame":
        """One row for each item that a notebook wrote with `run.record`."""
        return _tables().items_table(self.root, self._chosen(experiments))

    def observations(self, *experiments: Names) -> "pd.DataFrame":
        """One row for each observation, such as a prompt with its response."""
        return _tables().observations_table(self.root, self._chosen(experiments))

    def series(self, *experiments: Names) -> "pd.DataFrame":
        """One row for each value that a `MetricTracker` gathered."""
        return _tables().series_table(self.root, self._chosen(experiments))

    def _chosen(self, given: tuple[Names, ...]) -> list[str] | None:
        names = [name for entry in given for name in ([entry] if isinstance(entry, str) else entry)]
        for name in set(names).difference(self.blueprints):
            if not run_folders(self.root, [name]):
                known = sorted({*self.blueprints, *self.experiments})
                raise AdgtkError(
                    f"there is no experiment {brief(name)}; {suggest(name, known, 'none has run yet')}"
                )
        return names if given else None

    def study(self, study: str | PathLike[str] | Mapping[str, Any]) -> "Study":
        """A comparison of recorded runs.

        Args:
            study: a name in `studies/`, a path, or a mapping of a study file's keys.

        Example:
            lab.study("knowledge").report()
        """
        from .studies.study import Study

        if isinstance(study, Mapping):
            return Study(self.root, StudySpec.parse({"name": "draft", **study}))
        return Study(self.root, read_study(self._find("studies", study)))

    def report(self, name: str) -> Path:
        """Write the report on all runs of one blueprint, and return the path of its HTML page.

        Example:
            lab.report("depth")
        """
        return self._rollup(name).report()

    def _rollup(self, name: str) -> "Study":
        name = Path(name).stem if Path(name).suffix.lower() in YAML_SUFFIXES else name
        self._chosen((name,))
        keys: dict[str, Any] = {
            "name": f"{name}-rollup" if name in self.studies else name,
            "experiments": [name],
        }
        if name in self.blueprints:
            try:
                blueprint = Blueprint.parse(read_document(self._find("blueprints", name)).data)
                keys |= {"description": blueprint.description, "metrics": blueprint.metrics}
            except AdgtkError:  # a half-edited blueprint does not stand in the way of its results
                pass
        return self.study(keys)


def _tables() -> Any:
    from .studies import tables

    return tables


def _outlook(experiment: Experiment) -> Outlook:
    from .running.resume import Ledger

    return Ledger(experiment, resume=True).outlook()

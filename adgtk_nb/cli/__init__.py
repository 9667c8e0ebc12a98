"""`adgtk-nb`: a thin command line over the facade. Commands import what they need, so `--help` is quick."""

import json
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer
from typer import Argument, Option

from ..errors import AdgtkError
from ..formatting import brief, count, suggest
from .listings import print_definitions, print_table
from .starter import copy_examples

if TYPE_CHECKING:
    from ..project import Project
    from ..running.execution import Execution
    from ..studies.study import Study

_HELP_OPTIONS: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None}
app = typer.Typer(
    help="Plan, run and compare experiments on LLMs and agents. Run it in a project's folder.",
    add_completion=False,
    pretty_exceptions_enable=False,
    **_HELP_OPTIONS,
)
studies = typer.Typer(help="Compare recorded runs.", **_HELP_OPTIONS)
app.add_typer(studies, name="study")

Name = Annotated[str, Argument(help="A blueprint's name, or its file.")]
Json = Annotated[bool, Option("--json", help="Print only JSON.")]
Workers = Annotated[int | None, Option(min=1, help="How many runs at once.  [default: 1]")]
Sample = Annotated[int | None, Option(min=1, help="Only this many tasks, as a smoke test.")]
Format = Literal["csv", "json", "parquet"]


def _lab() -> "Project":
    from ..project import Project

    return Project()


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """What `bootstrap.py` prints, or a library or program that it starts, must not spoil the JSON."""
    output = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(output, 1)


@app.command()
def init(directory: Path) -> None:
    """Make a new project with the examples."""
    copy_examples(directory)
    print(f"Made a project in {directory}. In that folder, try:")
    print("  adgtk-nb list\n  adgtk-nb run spelling")
    print("  jupyter lab --notebook-dir=. notebooks/01-first-experiment.ipynb")


@app.command("list")
def list_blueprints() -> None:
    """List the blueprints with their descriptions."""
    print_definitions(_lab().root, "blueprints")


@app.command()
def factory(group: str | None = Argument(None, help="Such as scenario, agent or evaluator.")) -> None:
    """List the components and descriptors that blueprints can name."""
    found = _lab().factory
    rows = [[component.group, component.id, component.summary] for component in found.components.values()]
    for kind, descriptors in found.descriptors.items():
        rows += [[kind, id, descriptor.description] for id, descriptor in descriptors.items()]
    groups = {row[0] for row in rows} | found.descriptors.keys()
    if group and group not in groups:
        raise AdgtkError(f"there is no group {brief(group)}; {suggest(group, sorted(groups))}")
    print_table(["group", "id", "summary"], sorted(row for row in rows if group in (None, row[0])))
    if found.findings:
        raise AdgtkError("\n".join(map(str, found.findings)))


@app.command()
def build(name: str | None = Argument(None, help="The new blueprint's name.")) -> None:
    """Compose a blueprint by questions."""
    from .interview import build_blueprint

    plan = build_blueprint(_lab(), name)
    print(plan)
    raise typer.Exit(0 if plan.valid else 1)


@app.command()
def validate(files: Annotated[list[str] | None, Argument()] = None, as_json: Json = False) -> None:
    """Check every blueprint, or those named."""
    lab = _lab()
    with _output_to_stderr():
        plans = [lab.plan(name) for name in files or lab.blueprints]
    if not plans:
        raise AdgtkError(f"{lab.root / 'blueprints'} holds no blueprint; `adgtk-nb init DIR` makes a project")
    if as_json:
        rows = []
        for plan in plans:
            findings = [finding.to_dict() for finding in plan.findings]
            rows.append({"experiment": plan.name, "valid": plan.valid, "findings": findings})
        print(json.dumps(rows, indent=2))
    else:
        lines = [f"{plan.name}: {'valid' if plan.valid else 'refused'}" for plan in plans]
        print(*lines, *dict.fromkeys(str(finding) for plan in plans for finding in plan.findings), sep="\n")
    raise typer.Exit(0 if all(plan.valid for plan in plans) else 1)


@app.command()
def plan(
    name: Name,
    variants: bool = Option(False, "--variants", help="List the variants too."),
    as_json: Json = False,
    sample: Sample = None,
) -> None:
    """Show the counts, the cost bound and the findings. Nothing runs."""
    with _output_to_stderr():
        planned = _lab().plan(name, sample=sample)
    if as_json:
        data, outlook = planned.to_dict(), planned.outlook
        if outlook and (outlook.done or outlook.reasons):  # the experiment has runs
            data["outlook"] = asdict(outlook)
        print(json.dumps(data, indent=2))
    else:
        print(planned)
        shown = planned.experiment.variants if variants and planned.experiment else []
        if shown:
            rows = [[each.id, *each.values.values(), "baseline" if each.baseline else ""] for each in shown]
            print_table(["variant", *shown[0].values, ""], rows)
    raise typer.Exit(0 if planned.valid else 1)


@app.command()
def run(
    name: Name,
    workers: Workers = None,
    resume: bool = Option(True, help="Make only the runs that are not on disk; else add repetitions."),
    scheduler: str | None = Option(None, metavar="ADDRESS", help="A Dask scheduler to run on."),
    sample: Sample = None,
    retry: bool = Option(False, "--retry-failed", help="Also make timeouts and scenario errors again."),
    experiment: str | None = Option(None, "--name", help="Record the runs under this name instead."),
) -> None:
    """Plan, then run."""
    from ..blueprint.planning.plan import as_lines

    lab = _lab()
    planned = lab.plan(name, name=experiment, sample=sample)
    if planned.valid:
        print(as_lines(planned, outlook=resume and not retry), flush=True)
    with ExitStack() as stack:
        client = None
        if scheduler and planned.valid:
            from ..running.cluster import connect

            client = stack.enter_context(connect(scheduler))
        _follow(lab.start(planned, workers=workers, resume=resume, retry_failed=retry, executor=client))


@app.command()
def regrade(name: Name, workers: Workers = None) -> None:
    """Grade the stored answers again, with no call to the agent."""
    execution = _lab().start_regrade(name, workers)
    try:
        _follow(execution)
    finally:
        changes = execution.changed_verdicts[["run_id", "task_id", "verdict_before", "verdict"]]
        print(f"{count(len(changes), 'verdict')} changed")
        if len(changes):
            print_table(["run", "task", "before", "now"], changes.to_numpy().tolist())


def _follow(execution: "Execution") -> None:
    execution.wait(progress_bar=True)
    progress = execution.progress
    raise typer.Exit(0 if progress.state == "done" and not progress.failures else 1)


@app.command()
def report(name: Name) -> None:
    """Write the report on all runs of one blueprint."""
    _write_report(_lab().study_of(name))


@app.command()
def check(
    name: str = Argument(help="A study or a blueprint that has been run."),
    against: str | None = Option(None, metavar="OTHER", help="An experiment to take as the baseline."),
    margin: float | None = Option(None, help="The acceptable loss: 0.02 is 2 points of a rate."),
    metric: str | None = Option(None, help="By default the one that its report leads with."),
) -> None:
    """Exit with 0 if all are better than the baseline or no worse, 3 if one is worse, and otherwise 4."""
    lab = _lab()
    is_study = not against and (name in lab.studies or Path(name).parent.name == "studies")
    keys = (lab.study(name) if is_study else lab.study_of(name)).spec.model_dump(exclude_defaults=True)
    if against:
        old, new = lab.study_of(against).spec.experiments + keys["experiments"]
        if new == old:
            raise AdgtkError(f"{new} cannot be checked against itself; run this version under another name")
        keys = {"experiments": [old, new], "by": "experiment", "baseline": old}
    given = {key: value for key, value in {"margin": margin, "metrics": metric}.items() if value is not None}
    study = lab.study(keys, **given)
    conclusions = _conclusions(study)
    print(study)
    raise typer.Exit(3 if "worse" in conclusions else 4 if "undecided" in conclusions else 0)


def _conclusions(study: "Study") -> set[str]:
    """A gate must not pass on half of its question, nor go on with another metric, as a report would."""
    for experiment in study.spec.experiments:
        if experiment not in set(study.runs["experiment_name"]):
            raise AdgtkError(f"{experiment} has no runs to check; run it first")
    if study.spec.metrics:
        study.column(study.spec.metrics[0])
    if not study.analysis or study.analysis.differences.empty:
        raise AdgtkError("there is nothing to compare; name another experiment with --against")
    if study.analysis.margin is None:
        raise AdgtkError("say what loss is acceptable, such as --margin 0.02 for 2 points of a rate")
    return set(study.analysis.differences["conclusion"])


def _write_report(study: "Study") -> None:
    page = study.report()
    print(study, f"Report: {os.path.relpath(page)}", sep="\n")


@app.command()
def export(
    names: Annotated[list[str] | None, Argument(help="Experiments; by default all.")] = None,
    format: Annotated[Format | None, Option(help="By default the output's suffix, else csv.")] = None,
    output: Annotated[Path | None, Option(help="A file; by default standard output.")] = None,
) -> None:
    """Write the runs table."""
    from ..studies.export import export

    chosen: Any = format or (output and output.suffix[1:].lower()) or "csv"
    if chosen not in get_args(Format):
        raise AdgtkError(f"cannot write .{chosen}; end the file in .csv, .json or .parquet, or give --format")
    export(_lab().runs(*names or ()), chosen, output)


@app.command()
def merge(directory: Annotated[Path, Argument(help="A project, or its results folder.")]) -> None:
    """Copy another project's runs and labels in, under new numbers."""
    print(f"Added {count(_lab().merge(directory), 'run')}.")


@app.command()
def remove(
    name: str = Argument(help="An experiment."),
    execution: str | None = Option(None, metavar="ID", help="Leave it out to see the ids."),
) -> None:
    """Move one execution's runs to .tracking/removed, from where `merge` brings them back."""
    from ..store.sharing import remove_execution

    lab = _lab()
    moved = remove_execution(lab.root, name, execution)
    removed = os.path.relpath(lab.root / ".tracking/removed")
    print(f"Removed {count(moved, 'run')}. To bring back all removed runs: adgtk-nb merge {removed}")


@studies.command("list")
def list_studies() -> None:
    """List the studies with their descriptions."""
    print_definitions(_lab().root, "studies")


@studies.command("build")
def build_study(name: str | None = Argument(None, help="The new study's name.")) -> None:
    """Compose a study by questions."""
    from .interview import build_study

    build_study(_lab(), name)


@studies.command("run")
def run_study(name: str = Argument(help="A study's name, or its file.")) -> None:
    """Write a study's report: an executed notebook, HTML, Markdown and CSV."""
    _write_report(_lab().study(name))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (AdgtkError, OSError) as error:
        sys.exit(str(error))
    except SystemExit as stop:
        sys.exit(1 if stop.code == 130 else stop.code)  # an interrupted run did not complete

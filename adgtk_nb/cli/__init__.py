"""`adgtk-nb`: a thin command line over the facade. Commands import what they need, so `--help` is quick."""

import json
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

from ..errors import AdgtkError
from ..formatting import count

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

Name = Annotated[str, typer.Argument(help="A blueprint's name, or its file.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Workers = Annotated[int | None, typer.Option(min=1, help="How many runs at once.  [default: 1]")]
Sample = Annotated[int | None, typer.Option(min=1, help="Only this many tasks, as a smoke test.")]
Format = Literal["csv", "json", "parquet"]


def _lab() -> "Project":
    from ..project import Project

    return Project()


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """What `bootstrap.py` prints, or a library or program that it starts, must not spoil the output."""
    sys.stdout.flush()
    output = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(output, 1)
        os.close(output)


@app.command()
def init(directory: Path) -> None:
    """Make a new project with the examples."""
    from .starter import copy_examples

    copy_examples(directory)
    print(f"Made a project in {directory}. In that folder, try:")
    print("  adgtk-nb list\n  adgtk-nb run spelling")
    print("  jupyter lab --notebook-dir=. notebooks/01-first-experiment.ipynb")


@app.command("list")
def list_blueprints() -> None:
    """List the blueprints with their descriptions."""
    from .listings import print_definitions

    print_definitions(_lab(), "blueprints")


@app.command()
def factory(
    group: Annotated[str | None, typer.Argument(help="Such as scenario, agent or evaluator.")] = None,
) -> None:
    """List the components and descriptors that blueprints can name."""
    from .listings import print_components

    with _output_to_stderr():
        found = _lab().factory
    print_components(found, group)
    if found.findings:
        raise AdgtkError("\n".join(map(str, found.findings)))


@app.command()
def build(name: Annotated[str | None, typer.Argument(help="The new blueprint's name.")] = None) -> None:
    """Compose a blueprint by questions."""
    from .interview import build_blueprint

    plan = build_blueprint(_lab(), name)
    print(plan)
    raise typer.Exit(0 if plan.valid else 1)


@app.command()
def validate(files: Annotated[list[str] | None, typer.Argument()] = None, as_json: Json = False) -> None:
    """Check every blueprint, or those named."""
    lab = _lab()
    names = files or lab.blueprints
    if not names:
        raise AdgtkError(f"{lab.root / 'blueprints'} holds no blueprint; `adgtk-nb init DIR` makes a project")
    with _output_to_stderr():
        plans = [lab.plan(name) for name in names]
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
    variants: Annotated[bool, typer.Option("--variants", help="List the variants too.")] = False,
    as_json: Json = False,
    sample: Sample = None,
) -> None:
    """Show the counts, the cost bound and the findings. Nothing runs."""
    from .listings import plan_json, print_variants

    with _output_to_stderr():
        planned = _lab().plan(name, sample=sample)
    print(json.dumps(plan_json(planned), indent=2) if as_json else planned)
    if variants and not as_json:
        print_variants(planned)
    raise typer.Exit(0 if planned.valid else 1)


@app.command()
def run(
    name: Name,
    workers: Workers = None,
    resume: Annotated[
        bool, typer.Option(help="Make only the runs that are not on disk; else add repetitions.")
    ] = True,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")
    ] = None,
    sample: Sample = None,
    retry_failed: Annotated[
        bool,
        typer.Option("--retry-failed", help="Also make timeouts and scenario errors again."),
    ] = False,
    experiment: Annotated[
        str | None, typer.Option("--name", help="Record the runs under this name, not the blueprint's.")
    ] = None,
) -> None:
    """Plan, then run."""
    from ..blueprint.planning.plan import as_lines

    lab = _lab()
    planned = lab.plan(name, name=experiment, sample=sample)
    if planned.valid:
        print(as_lines(planned, outlook=resume and not retry_failed), flush=True)
    connection: AbstractContextManager[Any] = nullcontext()
    if scheduler and planned.valid:
        from ..running.cluster import connect

        connection = connect(scheduler)
    with connection as client:
        _follow(
            lab.start(planned, workers=workers, resume=resume, retry_failed=retry_failed, executor=client)
        )


@app.command()
def regrade(name: Name, workers: Workers = None) -> None:
    """Grade the stored answers again, with no call to the agent."""
    from .listings import print_changed_verdicts

    execution = _lab().start_regrade(name, workers)
    try:
        _follow(execution)
    finally:
        print_changed_verdicts(execution.changed_verdicts.to_dict("records"))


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
    name: Annotated[str, typer.Argument(help="A study or a blueprint that has been run.")],
    against: Annotated[
        str | None, typer.Option(metavar="OTHER", help="An experiment to take as the baseline.")
    ] = None,
    margin: Annotated[
        float | None, typer.Option(help="The acceptable loss: 0.02 is 2 points of a rate.")
    ] = None,
    metric: Annotated[str | None, typer.Option(help="By default the one that its report leads with.")] = None,
) -> None:
    """Exit with 0 if all are better than the baseline or no worse, 3 if one is worse, and otherwise 4."""
    from .check import run_check

    raise typer.Exit(run_check(_lab(), name, against, margin, metric))


def _write_report(study: "Study") -> None:
    page = study.report()
    print(study, f"Report: {os.path.relpath(page)}", sep="\n")


@app.command()
def export(
    names: Annotated[list[str] | None, typer.Argument(help="Experiments; by default all.")] = None,
    format: Annotated[Format | None, typer.Option(help="By default the output's suffix, else csv.")] = None,
    output: Annotated[Path | None, typer.Option(help="A file; by default standard output.")] = None,
) -> None:
    """Write the runs table."""
    from ..studies.export import export

    chosen: Any = format or (output and output.suffix[1:].lower()) or "csv"
    if chosen not in get_args(Format):
        raise AdgtkError(f"cannot write .{chosen}; end the file in .csv, .json or .parquet, or give --format")
    export(_lab().runs(*names or ()), chosen, output)


@app.command()
def merge(directory: Annotated[Path, typer.Argument(help="A project, or its results folder.")]) -> None:
    """Copy another project's runs and labels in, under new numbers."""
    print(f"Added {count(_lab().merge(directory), 'run')}.")


@app.command()
def remove(
    name: Annotated[str, typer.Argument(help="An experiment.")],
    execution: Annotated[str | None, typer.Option(metavar="ID", help="Leave it out to see the ids.")] = None,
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
    from .listings import print_definitions

    print_definitions(_lab(), "studies")


@studies.command("build")
def build_study(name: Annotated[str | None, typer.Argument(help="The new study's name.")] = None) -> None:
    """Compose a study by questions."""
    from .interview import build_study

    build_study(_lab(), name)


@studies.command("run")
def run_study(name: Annotated[str, typer.Argument(help="A study's name, or its file.")]) -> None:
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

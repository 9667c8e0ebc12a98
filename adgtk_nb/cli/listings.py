"""Tables for the terminal."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .. import definition_files
from ..blueprint.files.yaml_files import read_document
from ..blueprint.planning.plan import Plan
from ..blueprint.schema.codes import FileError
from ..blueprint.schema.values import as_text
from ..components.factory import Factory
from ..errors import AdgtkError
from ..formatting import brief, count, suggest
from ..project import Project


def _print_table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(box=None, pad_edge=False, header_style=None)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text(" ".join(as_text(cell).split())) for cell in row))
    console = Console()
    if not console.is_terminal:  # a script gets one line for each row
        console.width = 10_000
    with console.capture() as captured:
        console.print(table)
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n")


def print_definitions(lab: Project, folder: definition_files.Folder) -> None:
    def description(name: str) -> str:
        try:
            data = read_document(definition_files.find(lab.root, folder, name)).data
        except FileError as error:
            return f"(unreadable: {error.message})"
        return str(data.get("description") or "") if isinstance(data, dict) else ""

    noun = definition_files.NOUNS[folder]
    if names := definition_files.names(lab.root, folder):
        _print_table([noun, "description"], ([name, description(name)] for name in names))
    else:
        print(f"{lab.root / folder} holds no {noun}.")


def print_components(factory: Factory, group: str | None) -> None:
    rows = [[it.group, it.id, it.summary] for it in factory.components.values()]
    rows += [
        [kind, id, it.description] for kind, each in factory.descriptors.items() for id, it in each.items()
    ]
    groups = {row[0] for row in rows} | factory.descriptors.keys()
    if group and group not in groups:
        raise AdgtkError(f"there is no group {brief(group)}; {suggest(group, sorted(groups))}")
    _print_table(["group", "id", "summary"], sorted(row for row in rows if group in (None, row[0])))


def print_variants(plan: Plan) -> None:
    if variants := plan.shown_variants():
        rows = ([it.id, *it.values.values(), "baseline" if it.baseline else ""] for it in variants)
        _print_table(["variant", *variants[0].values, ""], rows)


def plan_json(plan: Plan) -> dict[str, Any]:
    """With `outlook` once the experiment has runs."""
    data, outlook = plan.to_dict(), plan.outlook
    if outlook and (outlook.done or outlook.reasons):
        data["outlook"] = asdict(outlook)
    return data


def print_changed_verdicts(changes: list[dict[str, Any]]) -> None:
    print(f"{count(len(changes), 'verdict')} changed")
    if changes:
        keys = ("run_id", "task_id", "verdict_before", "verdict")
        _print_table(["run", "task", "before", "now"], ([row[key] for key in keys] for row in changes))

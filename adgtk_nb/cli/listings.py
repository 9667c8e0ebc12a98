"""Tables for the terminal."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..blueprint.files.yaml_files import read_document
from ..blueprint.planning.plan import Plan
from ..blueprint.schema.codes import FileError
from ..blueprint.schema.values import as_text
from ..components.factory import Factory
from ..definition_files import NOUNS, Folder, definition_names, find_definition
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


def print_definitions(lab: Project, folder: Folder) -> None:
    def description(name: str) -> str:
        try:
            data = read_document(find_definition(lab.root, folder, name)).data
        except FileError as error:
            return f"(unreadable: {error.message})"
        return str(data.get("description") or "") if isinstance(data, dict) else ""

    noun, names = NOUNS[folder], definition_names(lab.root, folder)
    if names:
        _print_table([noun, "description"], ([name, description(name)] for name in names))
    else:
        print(f"{lab.root / folder} holds no {noun}.")


def print_components(factory: Factory, group: str | None) -> None:
    rows = [[component.group, component.id, component.summary] for component in factory.components.values()]
    for kind, descriptors in factory.descriptors.items():
        rows += [[kind, id, descriptor.description] for id, descriptor in descriptors.items()]
    groups = {row[0] for row in rows} | factory.descriptors.keys()
    if group and group not in groups:
        raise AdgtkError(f"there is no group {brief(group)}; {suggest(group, sorted(groups))}")
    _print_table(["group", "id", "summary"], sorted(row for row in rows if group in (None, row[0])))


def print_variants(plan: Plan) -> None:
    variants = plan.shown_variants()
    if variants:
        rows = (
            [shown.id, *shown.values.values(), "baseline" if shown.baseline else ""] for shown in variants
        )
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

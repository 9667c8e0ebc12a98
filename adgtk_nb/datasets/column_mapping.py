"""`dataset.columns`: which of a file's columns, or of the values nested in them, means what."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..errors import AdgtkError
from ..formatting import brief, one_of, suggest
from .cells import check_distinct, column_key, column_name

COLUMNS = ("id", "input", "expected", "category", "difficulty")  # recognised by their name alone
_MAPPABLE = (*COLUMNS, "choices", "cluster")
RESHAPE = "for another shape, make one row for each task in pandas, and pass the DataFrame as `dataset`"

Mapped = dict[str, list[str]]  # our name to the file's; only `choices` may have several


class Source(NamedTuple):
    """Where the value of one of our columns is: the key of a cell, and the path inside that cell."""

    ours: str
    theirs: str  # as `dataset.columns` names it
    key: Any
    path: list[str]


def column_mapping(columns: Mapping[str, str | list[str] | None]) -> Mapped:
    """`dataset.columns` from our names to theirs, whichever way round it was written."""
    pairs = [(key, value) for key, value in columns.items() if value is not None]
    values_are_ours = all(column_key(str(value)) in _MAPPABLE for value in columns.values())
    if values_are_ours and not all(column_key(key) in (*COLUMNS, "cluster") for key in columns):
        pairs = [(str(ours), theirs) for theirs, ours in pairs]
    mapped: Mapped = {}
    for ours, theirs in pairs:
        names = list(map(column_name, theirs if isinstance(theirs, list) else [theirs]))
        if column_key(ours) not in _MAPPABLE:
            raise AdgtkError(f"dataset.columns cannot map {brief(ours)}; {suggest(ours, _MAPPABLE)}")
        if not names or column_key(ours) in mapped or (len(names) > 1 and column_key(ours) != "choices"):
            raise AdgtkError(f"dataset.columns takes one column for {ours}; only choices may have several")
        mapped[column_key(ours)] = names
    return mapped


def match_columns(keys: tuple[Any, ...], mapped: Mapped) -> tuple[list[Source], dict[Any, str]]:
    """The sources of our columns among a row's keys, and the name of each key that goes into `fields`."""
    taken = {column_key(name) for ours, names in mapped.items() if ours != "cluster" for name in names}
    wanted = {ours: [ours] for ours in COLUMNS if ours not in taken} | mapped
    found = [_find_source(keys, ours, name, typed=ours in mapped) for ours in wanted for name in wanted[ours]]
    sources = list(filter(None, found))
    # A cell that is read in part stays a field, unless it holds the answer, which agents must not see.
    moved = [source for source in sources if source.ours != "cluster"]
    used = {source.key for source in moved if not source.path or source.ours == "expected"}
    fields = {key: column_name(key) for key in keys if key not in used}
    check_distinct(fields.values())
    return sources, fields


def _find_source(keys: Iterable[Any], ours: str, theirs: str, *, typed: bool) -> Source | None:
    """The column of that very name; otherwise the name is a dotted path. A `typed` name settles case."""
    for column, *path in ([theirs], theirs.split(".")):
        matches = [key for key in keys if column_key(key) == column_key(column)]
        if len(matches) > 1 and typed:
            matches = [key for key in matches if column_name(key) == column] or matches
        if len(matches) > 1:
            raise AdgtkError(f"the {ours} could be {one_of(matches)}; say which with dataset.columns")
        if matches:
            return Source(ours, theirs, matches[0], path)
    return None


def value_at(cell: Any, path: list[str]) -> Any:
    """What a dotted path leads to. Over a list it gives a list."""
    if not path or cell is None:
        return cell
    if isinstance(cell, list):
        return [value_at(item, path) for item in cell]
    if isinstance(cell, dict) and path[0] in cell:
        return value_at(cell[path[0]], path[1:])
    hint = suggest(path[0], cell if isinstance(cell, dict) else [], "it is not a mapping")
    raise AdgtkError(f"there is no {brief(path[0])} in it; {hint}")


def dotted(cells: Mapping[Any, Any]) -> dict[str, Any]:
    """A row with its nested mappings spelled out, as `dataset.columns` would name them."""
    flat: dict[str, Any] = {}
    for key, cell in cells.items():
        if isinstance(cell, dict):
            flat |= {f"{key}.{inner}": value for inner, value in dotted(cell).items()}
        else:
            flat[column_name(key)] = cell
    return flat


def no_column_message(ours: str, theirs: str, names: Iterable[str]) -> str:
    """The message for a column that is missing; `theirs` is its name in the file."""
    advice = f"say which of {one_of(names)} is the {ours} with dataset.columns, as in {{{ours}: NAME}}"
    return f"there is no column {brief(theirs)}; {advice}"

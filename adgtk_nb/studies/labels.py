"""The user's labels in `labels/NAME.csv`, and which runs they belong to. docs/formats.md has the format."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ..atomic_files import write_text
from ..blueprint.files.project_files import check_name, visible
from ..blueprint.schema.codes import FileError
from ..blueprint.schema.digests import digest, digest_text
from ..datasets.cells import cell_text, column_key
from ..datasets.csv_files import read_csv
from ..datasets.excel import read_workbook
from ..errors import AdgtkError
from ..formatting import brief, encodable
from ..store.manifest import BROKEN
from ..store.reading import read_runs
from .export import escape_formula

Row = dict[str, Any]

_LEAST_SHARE = 0.9  # of the sample's answers that need a label, so that a few may be skipped
VALUES = {"pass": 1.0, "fail": 0.0}
_COLUMNS = ["input", "expected", "output", "label", "sampled", "answer_id"]
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_SPELLINGS = {
    **dict.fromkeys(("pass", "passed", "p", "yes", "y", "true", "t", "1", "correct", "right", "ok"), "pass"),
    **dict.fromkeys(("fail", "failed", "no", "n", "f", "false", "0", "incorrect", "wrong"), "fail"),
    **dict.fromkeys(("skip", "?"), "skip"),
    **dict.fromkeys(("", "-", "na", "n/a", "nan", "null"), ""),
}


def parse_label(cell: Any) -> str:
    """'pass', 'fail', 'skip' or '', from a cell as people type it."""
    word = re.sub(r"[.,]0+$", "", (cell_text(cell) or "").strip().casefold())
    if word not in _SPELLINGS:
        raise AdgtkError(f"{brief(cell_text(cell))} is not a label; use pass or fail, yes or no, or 1 or 0")
    return _SPELLINGS[word]


def read_sheet(path: Path, key: str) -> dict[str, Row]:
    """The rows of a spreadsheet that has the column `key`, each under its place for messages."""
    try:
        if path.suffix.lower() == ".xlsx":
            rows = read_workbook(path, key, None, None)
        else:
            rows = list(read_csv(path, key, None, None, None))
    except FileError as error:  # its advice may name a blueprint's keys, which do not apply here
        raise FileError(re.sub(r"(;|, or)[^;]*dataset\..*", "", error.message), path, error.line) from None
    return {f"{path}:{row.line}": named_cells(row.cells) for row in rows}


def named_cells(cells: Mapping[Any, Any]) -> Row:
    """'Run ID' is 'run_id'."""
    return {column_key(str(name)).replace(" ", "_"): cell for name, cell in cells.items()}


def shown_text(value: Any) -> str:
    """A cell of the runs table as text, with a line for each accepted answer."""
    if isinstance(value, list):
        return "\n".join(map(shown_text, value))
    return "" if pd.isna(value) else encodable(str(value))


def spreadsheet_text(value: Any) -> str:
    """Text that a spreadsheet can hold, and shows rather than computes."""
    text = re.sub("\r\n?", "\n", shown_text(value))  # a CSV writer may leave a carriage return unquoted
    return escape_formula(_NOT_IN_XML.sub("\ufffd", text))


def _path(root: Path, name: str) -> Path:
    return root / "labels" / f"{check_name(name)}.csv"


def read_labels(root: Path, name: str) -> dict[str, Row]:
    """An experiment's stored rows, by answer id."""
    path = _path(root, name)
    stored: dict[str, Row] = {}
    for place, row in (read_sheet(path, "answer_id") if path.exists() else {}).items():
        try:
            label, sampled = parse_label(row.get("label")), parse_label(row.get("sampled"))
            key = (cell_text(row["answer_id"]) or "").strip()
            if not key:
                raise AdgtkError("this row has no answer_id; add labels with lab.label or Labeller")
        except AdgtkError as error:
            raise AdgtkError(f"{place}: {error}") from None
        _add(stored, key, row | {"label": label, "sampled": "yes" if sampled == "pass" else ""})
    return stored


def _add(stored: dict[str, Row], key: str, row: Row, *, overrule: bool = True) -> None:
    """A blank erases nothing, and a label replaces another only with `overrule`."""
    old = stored.get(key, {})
    keeps_label = not row.get("label") or (not overrule and old.get("label") in VALUES)
    label = old.get("label", "") if keeps_label else row["label"]
    sampled = old.get("sampled") or row.get("sampled", "")
    stored[key] = row | old | {"label": label, "sampled": sampled, "answer_id": key}


def store_labels(root: Path, name: str, rows: Mapping[str, Row], *, overrule: bool = True) -> None:
    """Add rows, by answer id, to an experiment's file."""
    stored = read_labels(root, name)
    for key, row in rows.items():
        _add(stored, key, row, overrule=overrule)
    table = pd.DataFrame(stored.values(), dtype=object)
    table = table.reindex(columns=list(dict.fromkeys([*_COLUMNS, *table]))).map(spreadsheet_text)
    path = _path(root, name)
    try:
        # The mark makes Excel read and save the file as UTF-8.
        write_text(path, "\ufeff" + table.to_csv(index=False, lineterminator="\r\n"))
    except OSError as error:
        raise FileError(f"cannot be written: {error.strerror}; close it if it is open", path) from None


def merge_labels(root: Path, other: Path) -> None:
    """Add the labels of the project at `other`. Where both label an answer, this project's label stays."""
    for path in visible(other / "labels"):
        if path.suffix == ".csv":
            store_labels(root, path.stem, read_labels(other, path.stem), overrule=False)


def has_answer(runs: pd.DataFrame) -> pd.Series:
    return runs["output"].notna() & ~runs["outcome"].isin(BROKEN)


def with_stored_rows(root: Path, name: str, runs: pd.DataFrame) -> pd.DataFrame:
    """One experiment's runs with `answer_id`, the `label` and `sampled` of the labels' file, and `rank`.

    A label belongs to the task, its question, the answer's text, and the order of the choices.
    Older files have one row for all orders. It holds for the runs with its `expected`, unless their
    verdicts show that the order mattered all the same.

    `rank` is a seeded order of tasks. It depends on the id alone, so that experiments share their sample.
    """
    stored = read_labels(root, name)
    orders = {counted.run.run_id: counted.run.choice_order or [] for counted in read_runs(root, [name])}
    texts = runs[["task_id", "input", "output"]]
    answers = texts.astype(object).where(texts.notna(), None).to_numpy().tolist()
    older = runs[["run_id", "passed"]].assign(expected=runs["expected"].map(shown_text))
    older["id"] = list(map(_answer_id, answers))
    older["n_verdicts"] = older.groupby(["id", "expected"])["passed"].transform("nunique")
    rows = []
    for answer, run in zip(answers, older.itertuples(), strict=True):
        answer_id = _answer_id(answer + orders[run.run_id])
        row, shared = stored.get(answer_id, {}), stored.get(run.id, {})
        if not row.get("label") and run.n_verdicts < 2 and cell_text(shared.get("expected")) == run.expected:
            row = shared
        rank = int(digest_text(f"label:{answer[0]}")[-12:], 16)
        rows.append([answer_id, row.get("label", ""), bool(row.get("sampled")), rank])
    return runs.assign(**pd.DataFrame(rows, runs.index, ["answer_id", "label", "sampled", "rank"]))


def _answer_id(answer: list[Any]) -> str:
    return f"a-{digest(answer)[-20:]}"


def with_labels(root: Path, runs: pd.DataFrame, *, sample: bool = False) -> pd.DataFrame:
    """A runs table with the column `label`, if any of its runs has one.

    With `sample` it also gets `sample_label`, which holds only the labels of the random sample.
    """
    found = []
    for name, part in runs.groupby("experiment_name", observed=True):
        if _path(root, str(name)).exists():
            found.append(_labels_of(with_stored_rows(root, str(name), part).sort_values("rank")))
    if not any(part["label"].notna().any() for part in found):
        return runs
    return runs.assign(**pd.concat(found)[["label", "sample_label"] if sample else ["label"]])


def _labels_of(runs: pd.DataFrame) -> pd.DataFrame:
    """`label` and `sample_label` as numbers, for the runs of one experiment."""
    answered = has_answer(runs)
    label = runs["label"].map(VALUES).where(answered)
    drawn = label.notna() & runs["sampled"]
    reached = runs["rank"] <= runs.loc[drawn, "rank"].max()
    # A run that gave no answer keeps its verdict. Without those fails, the sample would be too good.
    crashed = reached & ~answered
    label = label.mask(crashed, runs["passed"])

    # Labels are a random sample only as far down the seeded order as nearly every answer has one. A variant
    # that ran after the draw has labels just where it repeats another's answer, mostly a right one.
    variant = [runs["variant_id"], runs["repetition"]]
    counts = pd.DataFrame({"drawn": drawn, "answered": answered}).groupby(variant, dropna=False).cumsum()
    is_dense = reached & (counts["drawn"] >= _LEAST_SHARE * counts["answered"])
    end = runs["rank"].where(is_dense).groupby(variant, dropna=False).transform("max")
    in_sample = (drawn | crashed) & (runs["rank"] <= end)
    return pd.DataFrame({"label": label, "sample_label": label.where(in_sample)})

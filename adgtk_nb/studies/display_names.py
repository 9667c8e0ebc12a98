"""How metrics, numbers and levels are written, in sentences, tables and plots alike."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import pandas as pd

from ..blueprint.schema.values import as_text, to_data
from ..formatting import shorten
from ..stats.columns import find_column
from ..stats.measurements import declaration

Level = Mapping[Any, Any]  # a value for each column of a grouping

MISSING = "–"
_UNSET = "(not set)"
_LABEL_WIDTH = 40
_NAMES = {"passed": "pass rate", "duration_seconds": "run time"}
_GROUPS = {"experiment_name": "experiment", "variant_id": "variant"}


@dataclass(frozen=True)
class Scale:
    """A metric's name and unit. A rate is written in percent, and its differences in points."""

    name: str
    unit: str = ""
    is_rate: bool = False
    sign: int = 0  # 1 if higher is better, -1 if lower is, and 0 if that is not known
    width: float = math.nan  # if set, every figure has the digits of an interval this wide

    @classmethod
    def of(cls, table: pd.DataFrame, metric: str) -> "Scale":
        column = find_column(table, metric)
        name = column.removeprefix("metric_")
        values = pd.to_numeric(table[column], errors="coerce").dropna().astype(float)
        is_verdict = column.startswith("passed") or name == "hidden_test_pass_rate"
        if is_verdict or name.endswith(("passed", "_rate")) or table[column].dtype.kind == "b":
            is_rate = values.between(0, 1).all()
        else:  # a scenario's metric may be a count that happens to be low
            is_rate = values.isin((0, 1)).all() and not column.startswith(("metric_", "meas_", "duration_"))
        declared = declaration(table, column)
        sign = {"higher_is_better": 1, "lower_is_better": -1}.get(declared["direction"], int(is_verdict))
        unit = "s" if name in ("duration_seconds", "execution_time") else declared.get("unit") or ""
        return cls(metric_name(name), "" if is_rate else unit, bool(is_rate), sign)

    @property
    def title(self) -> str:
        return self.name[:1].upper() + self.name[1:]

    @property
    def quantity(self) -> str:
        """What a level's figure is: 'pass rate', or 'average cost'."""
        return self.name if "pass rate" in self.name else f"average {self.name}"

    @property
    def axis(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def for_column(self, rows: Iterable[Level], prefix: str = "") -> "Scale":
        """With one precision for all these rows: that of the narrowest interval."""
        widths = (row[f"{prefix}ci_high"] - row[f"{prefix}ci_low"] for row in rows)
        return replace(self, width=min((width for width in widths if width > 0), default=math.nan))

    def number(self, value: float, width: float = math.nan, sign: str = "") -> str:
        """`value` to the digits that an interval of `width` makes meaningful."""
        if not math.isfinite(value):
            return MISSING
        width = self.width if self.width > 0 else width
        if self.is_rate:
            value, digits = round(value * 100, 9), int(width < 0.05)
        else:
            size = width if width > 0 else abs(value) / 10
            digits = max(1 - math.floor(math.log10(size)), 0) if size else 0
        # Rounding must not turn nearly none into none, or nearly all into all.
        ends = (0, 100) if self.is_rate else (0,)
        digits = next((n for n in range(digits, digits + 3) if abs(round(value, n)) not in ends), digits)
        form = ".3g" if digits > 8 or abs(value) >= 1e15 else f",.{digits}f"
        return f"{value + 0.0:{sign if value else ''}{form}}".replace("-", "−")

    def value(self, value: float, width: float = math.nan, sign: str = "", rate_unit: str = "%") -> str:
        unit = rate_unit if self.is_rate else f" {self.unit}".rstrip()
        return self.number(value, width, sign) + (unit if math.isfinite(value) else "")

    def change(self, value: float, width: float = math.nan, sign: str = "") -> str:
        return self.value(value, width, sign, " points")

    def interval(self, low: float, high: float, form: str = " ({})", otherwise: str = "") -> str:
        """' (12 to 30)'."""
        ends = f"{self.number(low, high - low)} to {self.number(high, high - low)}"
        return form.format(ends) if low < high else otherwise

    def with_interval(self, row: Level, column: str = "mean") -> str:
        """'20% (12 to 30)', from a row of `summarize` or `agreement`."""
        prefix = "" if column == "mean" else f"{column}_"
        low, high = row[f"{prefix}ci_low"], row[f"{prefix}ci_high"]
        return self.value(row[column], high - low) + self.interval(low, high)


def metric_name(name: str) -> str:
    words = _NAMES.get(name, re.sub("^meas_(.*)_mean$", r"\1", name))
    return re.sub("[_.]", " ", re.sub("^passed_", "pass rate by ", words))


def group_name(column: str) -> str:
    """'model' for the column 'factor_model'."""
    return _GROUPS.get(column, re.sub("^(factor|tag)_|^task_(?=category)", "", column))


def value_name(value: Any) -> str:
    """A factor's value, as in a blueprint."""
    if pd.api.types.is_bool(value):
        return "on" if value else "off"
    if value is None:
        return "null"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def level_name(value: Any) -> str:
    """A factor's value in a table, where a missing one means that the run has no such factor."""
    is_missing = pd.api.types.is_scalar(value) and pd.isna(value)
    return _UNSET if is_missing else value_name(value) or '""'


def variant_name(factors: Level) -> str:
    pairs = [f"{name}={shorten(value_name(value), 40, middle=True)}" for name, value in factors.items()]
    return ", ".join(pairs) or "no factors"


def short_level(value: Any, width: int = 80) -> str:
    """`level_name` on one line. It is cut in the middle, since names differ at either end."""
    return shorten(" ".join(level_name(value).split()), width, middle=True)


def excerpt(value: Any) -> str:
    """An answer or an error on one line. The middle goes, since it often ends with its conclusion."""
    is_missing = pd.api.types.is_scalar(value) and pd.isna(value)
    return "" if is_missing else shorten(" ".join(as_text(to_data(value)).split()), 200, middle=True)


def short_labels(values: Iterable[Any]) -> dict[str, str]:
    """A short label for each `level_name`, and no two alike. A long one keeps the words that set it apart."""
    names = sorted(set(map(level_name, values)))
    words = {name: re.split(r"(?<=[-_/ ])", " ".join(name.split())) for name in names}
    n_names = Counter(word for own in words.values() for word in set(own))
    short = {}
    for name, own in words.items():
        rarest = sorted(range(len(own)), key=lambda place: n_names[own[place]])
        n_fitting = sum(length <= _LABEL_WIDTH for length in accumulate(len(own[place]) for place in rarest))
        kept = set(rarest[: max(n_fitting, 1)])
        text = "".join(word if place in kept else "…" for place, word in enumerate(own))
        short[name] = shorten(re.sub("[-_/ ]?…+", "…", text), _LABEL_WIDTH + 4, middle=True)
    if len(set(short.values())) < len(short):
        return {name: f"{label} [{number}]" for number, (name, label) in enumerate(short.items(), 1)}
    return short


def labelled(levels: pd.DataFrame, among: pd.DataFrame) -> list[Level]:
    """Each row's short labels, which tell apart the values in the same columns of `among`."""
    short = {name: short_labels(values.tolist()) for name, values in among.items()}
    rows = [zip(among, map(level_name, row), strict=True) for row in levels.astype(object).to_numpy()]
    return [{name: short[name][value] for name, value in row} for row in rows]


def describe(labels: Level) -> str:
    """'depth=2, tone=curt'. An experiment goes by its name alone, and need not have another's factors."""
    return ", ".join(
        f"'{label}'" if name in _GROUPS else f"{group_name(name)}={label}"
        for name, label in labels.items()
        if label != _UNSET or "experiment_name" not in labels
    )


def task_name(task: Any, question: Any) -> str:
    """A task's id, unless that was made up from its question and so tells a reader nothing."""
    return question if isinstance(question, str) and re.fullmatch("t-[0-9a-f]{12}", str(task)) else str(task)


def date_range(times: pd.Series) -> str:
    """The local dates of these times: '2026-03-02', or '2026-03-02 to 2026-03-09'."""
    ends = [] if times.isna().all() else [times.min(), times.max()]
    return " to ".join(dict.fromkeys(str(end.to_pydatetime(warn=False).astimezone().date()) for end in ends))

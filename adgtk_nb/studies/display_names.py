"""How metrics, numbers and levels are written, in sentences, tables and plots alike."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import pandas as pd

from ..blueprint.schema.values import as_text, to_data
from ..formatting import join, shorten
from ..stats.intervals import Estimate
from ..stats.measurements import find_column

Level = Mapping[Any, Any]  # a value for each column of a grouping

MISSING = "–"
_UNSET = "(not set)"
_LABEL_WIDTH = 40
_USAGE = "total_tokens cost execution_time input_tokens output_tokens grading_cost turns tool_calls"
USAGE_METRICS = [*(f"metric_{name}" for name in _USAGE.split()), "duration_seconds"]
_COUNTED = ("input_tokens", "output_tokens", "turns", "tool_calls")
_NAMES = {
    "passed": "the pass rate",
    "hidden_test_pass_rate": "the hidden-test pass rate",
    "duration_seconds": "run time",
    "total_tokens": "the number of tokens",
    **{name: f"the number of {name.replace('_', ' ')}" for name in _COUNTED},
}
# Why a run failed or does not count: an outcome, a verification, or a known fault of the answer.
CAUSES = {
    "infrastructure_error": "lost to a server or machine error",
    "evaluation_error": "not graded",
    "cancelled": "cancelled",
    "mismatch": "not run as requested",
    "unverified": "unverified",
    "scenario_error": "crashed",
    "timeout": "timed out",
    **{fault: fault for fault in ("too long", "filtered", "refused", "cut off", "empty", "out of turns")},
}
_PASSES_IF = {
    "exact_match": "it equals the expected answer",
    "includes": "it contains the expected answer",
    "regex": "it fits a text pattern",
    "numeric": "its number is the expected one",
    "choice": "it picks the right choice",
    "math": "it is mathematically equal to the expected answer",
    "pytest": "the hidden tests succeed",
    "command": "a checking command succeeds",
    "judge": "a language model judges it right",
}
_UNITS = {"duration_seconds": "s", "execution_time": "s"}
_GROUPS = {"experiment_name": "experiment", "variant_id": "variant"}


@dataclass(frozen=True)
class Scale:
    """A metric's name and unit. A rate is written in percent, and its differences in points."""

    name: str
    unit: str = ""
    is_rate: bool = False
    direction: str = ""  # as it was declared
    sign: int = 0  # 1 if higher is better, -1 if lower is, and 0 if that is not known

    @classmethod
    def of(cls, table: pd.DataFrame, metric: str) -> "Scale":
        full = find_column(table, metric)
        name = full.removeprefix("metric_")
        declared = table.attrs.get("declared_metrics", {}).get(name, {})
        is_fraction = pd.to_numeric(table[full], errors="coerce").dropna().between(0, 1).all()
        is_verdict = full.startswith("passed") or name == "hidden_test_pass_rate"
        is_share = is_verdict or name.endswith(("passed", "_rate")) or table[full].dtype.kind == "b"
        is_rate = bool(is_fraction and is_share)
        words = re.sub("[_.]", " ", re.sub("^meas_(.*)_mean$", r"\1", name))
        if is_verdict or full in USAGE_METRICS:
            words = _NAMES.get(name) or re.sub("^passed ", "the pass rate by ", words)
            return cls(words, _UNITS.get(name, ""), is_rate, sign=1 if is_verdict else -1)
        direction = str(declared.get("direction") or "").replace("_", " ")
        sign = {"higher is better": 1, "lower is better": -1}.get(direction, 0)
        return cls(words, "" if is_rate else str(declared.get("unit") or ""), is_rate, direction, sign)

    @property
    def title(self) -> str:
        name = self.name.removeprefix("the ").removeprefix("number of ")
        return name[:1].upper() + name[1:]

    @property
    def quantity(self) -> str:
        """What a level's figure is: 'pass rate', or 'average cost'."""
        name = self.name.removeprefix("the ")
        return name if "pass rate" in name else f"average {name}"

    @property
    def axis(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def number(self, value: float, width: float = math.nan, sign: str = "") -> str:
        """`value` to the digits that an interval of `width` makes meaningful."""
        if not math.isfinite(value):
            return MISSING
        if self.is_rate:
            value, digits = round(value * 100, 9), int(width < 0.05)
        else:
            size = min(width * 3, abs(value) or math.inf) if width > 0 else abs(value)
            digits = max(2 - math.floor(math.log10(size)), 0) if size else 0
            if width > 0:
                digits = max(min(digits, 1 - math.floor(math.log10(width))), 0)
        # Rounding must not turn nearly none into none, or nearly all into all.
        ends = (0, 100) if self.is_rate else (0,)
        needed = (more for more in range(digits, digits + 3) if abs(round(value, more)) not in ends)
        digits = next(needed, digits)
        sign = sign if value else ""
        if digits > 8 or abs(value) >= 1e15:
            return f"{value:{sign}.3g}".replace("-", "−")
        text = f"{value + 0.0:{sign},.{digits}f}".replace("-", "−")
        return text.rstrip("0").rstrip(".") if digits and not width > 0 else text

    def value(self, value: float, width: float = math.nan) -> str:
        return self._with_unit(self.number(value, width), "%")

    def change(self, value: float, width: float = math.nan, sign: str = "") -> str:
        text = self.number(value, width, sign)
        return self._with_unit(text, " point" if text.lstrip("+−") == "1" else " points")

    def interval(self, low: float, high: float) -> str:
        if not math.isfinite(high - low):
            return MISSING
        return f"{self.number(low, high - low)} to {self.number(high, high - low)}"

    def bracket(self, estimate: Estimate) -> str:
        """' (12 to 30)', or nothing if it has no interval."""
        return f" ({self.interval(estimate.low, estimate.high)})" if estimate.has_interval else ""

    def with_interval(self, mean: Estimate) -> str:
        return self.value(mean.value, mean.width) + self.bracket(mean)

    def _with_unit(self, text: str, rate_unit: str) -> str:
        if text == MISSING:
            return text
        return text + rate_unit if self.is_rate else f"{text} {self.unit}".rstrip()


def group_name(full: str) -> str:
    """'model' for the column 'factor_model'."""
    prefix = next((prefix for prefix in ("factor_", "tag_") if full.startswith(prefix)), "")
    return _GROUPS.get(full, full.removeprefix(prefix))


def level_name(value: Any) -> str:
    if pd.api.types.is_bool(value):
        return "on" if value else "off"
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return _UNSET
    return f"{value:.12g}" if isinstance(value, float) else str(value) or '""'


def short_level(value: Any, width: int = 80) -> str:
    """`level_name` on one line. It is cut in the middle, since names differ at either end."""
    return shorten(" ".join(level_name(value).split()), width, middle=True)


def excerpt(value: Any) -> str:
    """An answer or an error on one line. The middle goes, since it often ends with its conclusion."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return shorten(" ".join(as_text(to_data(value)).split()), 200, middle=True)


def short_labels(values: Iterable[Any]) -> dict[str, str]:
    """A short label for each `level_name`, and no two alike. Long names lose the words that all share."""
    words = {
        name: re.split(r"(?<=[-_/ ])", " ".join(name.split())) for name in sorted(map(level_name, values))
    }
    start = end = 0
    if len(words) > 1 and max(map(len, words)) > _LABEL_WIDTH:
        start = _n_shared([parts[:-1] for parts in words.values()])
        end = _n_shared([parts[:start:-1] for parts in words.values()])
    kept = {name: "".join(parts[start : len(parts) - end]) for name, parts in words.items()}
    short = {name: short_level(it.rstrip("-_/ ") if end else it, _LABEL_WIDTH) for name, it in kept.items()}
    if len(set(short.values())) < len(short):
        return {name: f"{label} [{number}]" for number, (name, label) in enumerate(short.items(), 1)}
    return short


def _n_shared(lists: list[list[str]]) -> int:
    """How many entries at the start are the same in every list."""
    return len(list(takewhile(lambda entries: len(set(entries)) == 1, zip(*lists, strict=False))))


def labelled(levels: pd.DataFrame) -> list[Level]:
    """Each row with the short labels in place of its values."""
    short = {name: short_labels(values.tolist()) for name, values in levels.items()}
    rows = levels.to_dict("records") or [{}] * len(levels)
    return [{name: short[name][level_name(value)] for name, value in row.items()} for row in rows]


def describe(level: Level) -> str:
    """'depth=2, tone=curt'. Experiments and variants go by their names alone."""
    parts = {name: short_level(value) for name, value in level.items()}
    if "experiment_name" in parts:  # which need not have another experiment's factors
        parts = {name: text for name, text in parts.items() if text != _UNSET}
    return ", ".join(
        f"'{text}'" if name in _GROUPS else f"{group_name(name)}={text}" for name, text in parts.items()
    )


def evaluator_names(evaluators: list[Any]) -> str:
    """'includes and judge (model=small)', from a blueprint's list."""

    def name(one: Any) -> str:
        if not isinstance(one, dict):
            return str(one)
        config = (f"{key}={short_level(str(value), 60)}" for key, value in (one.get("config") or {}).items())
        return f"{one.get('id')} ({', '.join(config)})".removesuffix(" ()")

    return join(map(name, evaluators))


def passes_if(ids: Iterable[str]) -> str:
    """What the evaluators that decide the verdict ask of an answer: 'it equals the expected answer'."""
    return join(dict.fromkeys(_PASSES_IF.get(name, f"the check '{name}' accepts it") for name in ids))


def task_name(task: Any, question: Any) -> str:
    """A task's id, unless that was made up from its question and so tells a reader nothing."""
    return question if isinstance(question, str) and re.fullmatch("t-[0-9a-f]{12}", str(task)) else str(task)


def date_range(times: pd.Series) -> str:
    """The local dates of these times: '2026-03-02', or '2026-03-02 to 2026-03-09'."""
    if times.isna().all():
        return ""
    ends = (str(time.to_pydatetime(warn=False).astimezone().date()) for time in (times.min(), times.max()))
    return " to ".join(dict.fromkeys(ends))

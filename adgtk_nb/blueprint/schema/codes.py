"""The errors and warnings of a plan, by code: what is wrong, where, and how to fix it."""

from dataclasses import dataclass
from typing import Any, Literal

from ...errors import AdgtkError

WARNINGS = {  # every other code of docs/codes.md is an error's
    "cluster_assumed",
    "dataset_header_doubtful",
    "evaluator_lenient",
    "metric_unavailable",
    "plugin_applied_at_start",
    "timeout_undeclared",
}

KeyPath = tuple[Any, ...]


@dataclass(frozen=True)
class Finding:
    """One error or warning of a plan.

    Attributes:
        code: its kind, as listed in docs/codes.md.
        message: what is wrong, and how to fix it.
        at: the path of the blueprint key, from which planning fills in `file` and `line`.
        warning: whether it is only a warning, though its code is an error's.
    """

    code: str
    message: str
    at: KeyPath = ()
    file: str | None = None
    line: int | None = None
    warning: bool = False

    @property
    def severity(self) -> Literal["error", "warning"]:
        """An `error` makes the plan invalid; a `warning` does not."""
        return "warning" if self.warning or self.code in WARNINGS else "error"

    def __str__(self) -> str:
        label = f"warning {self.code}" if self.severity == "warning" else self.code
        return ": ".join(filter(None, [place(self.file, self.line), label, self.message]))

    def to_dict(self) -> dict[str, Any]:
        """The code, severity, message, file and line, for JSON."""
        return {key: getattr(self, key) for key in ("code", "severity", "message", "file", "line")}


def place(file: object, line: int | None) -> str:
    """'FILE:LINE', as far as they are known."""
    return ":".join(str(part) for part in (file, line) if file and part)


class FileError(AdgtkError):
    """A file cannot be read as what it should be."""

    def __init__(self, message: str, file: object = None, line: int | None = None) -> None:
        super().__init__(": ".join(filter(None, [place(file, line), message])))
        self.message, self.file, self.line = message, file, line

"""Whose fault a notebook's end was: the scenario's, an evaluator's, or the infrastructure's."""

import re
from pathlib import Path

from ..kernels import NotebookOutcome
from ..store.journal import Journal, RunEnd, failure, read_journal

CANCELLED = failure("cancelled", "Cancelled", "the execution was cancelled")

# For code that calls a model by itself: what the openai and anthropic clients raise,
_TRANSIENT = {"APIConnectionError", "APITimeoutError", "RateLimitError", "InternalServerError"}
_FATAL = {"AuthenticationError", "PermissionDeniedError"}
# and what sockets, urllib, requests and httpx do.
_TRANSIENT_HTTP = re.compile(
    r"(ConnectionRefusedError|ConnectError|RemoteDisconnected)\b"
    r"|(URLError|ConnectionError): .*refused"
    r"|HTTP(Status)?Error: \D*(429|5\d\d)\b"
)
_MISSING = re.compile(r"(?:No module named|No such file or directory:) '([^']+)'")


def classify_outcome(
    ended: NotebookOutcome, deadline: float | None, journal: Journal, folder: Path, root: Path
) -> tuple[RunEnd, bool]:
    """The outcome, and whether another attempt could change it. `deadline` is the one that it passed."""
    if ended.kind == "finished":
        return {"outcome": "completed"}, False
    if ended.kind == "stopped":
        if deadline:
            return failure("timeout", "Timeout", f"the run passed its deadline of {deadline:g} s"), False
        return ({"outcome": "completed"} if read_journal(folder).result else CANCELLED), False
    kind, message = ended.error_type, ended.message
    said = message.partition(f"{kind}: ")[2] or message
    if kind == "EvaluationError":
        if (graded := read_journal(folder).grading) and graded["error"]:
            return {"outcome": "evaluation_error", "error": graded["error"]}, False
        return failure("evaluation_error", kind, said), False
    if kind == "InfrastructureError":  # it has used up the retries already, request by request
        return failure("infrastructure_error", kind, said, ended.traceback), False
    if fatal := kind in _FATAL or (kind == "NotFoundError" and "404" in message):
        journal.add("fatal", message)
    transient = (
        kind in _TRANSIENT or ended.kind == "no_kernel" or bool(_TRANSIENT_HTTP.match(f"{kind}: {said}"))
    )
    if fatal or transient or "No space left on device" in message:
        return failure("infrastructure_error", kind, message, ended.traceback), transient
    return failure("scenario_error", kind, message + _remedy(kind, message, root), ended.traceback), False


def _remedy(kind: str, message: str, root: Path) -> str:
    """For a file that the notebook finds when it is opened by hand, and a run does not."""
    name = found[1] if (found := _MISSING.search(message)) else ""
    if kind == "ModuleNotFoundError" and name and any(root.glob(f"notebooks/**/{name}.py")):
        return f"; move {name}.py to the project's top folder"
    if kind == "FileNotFoundError" and name and not Path(name).is_absolute():
        return "; a run starts in an empty folder, so name the project's files under `inputs`"
    return ""

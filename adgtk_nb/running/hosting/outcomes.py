"""Whose fault a notebook's end was: the scenario's, an evaluator's, or the infrastructure's."""

import re
from pathlib import Path

from ...gateway.server_errors import SETUP_FAULTS
from ...kernels import NotebookOutcome
from ...store.events import Events, RunEnd, failure
from .runtimes import ManagedRuntime

CANCELLED = failure("cancelled", "Cancelled", "the execution was cancelled")
_OUT_OF_BUDGET = failure("cancelled", "Cancelled", "the budget was spent before its next request")

# What sockets, urllib, requests, httpx and the SDKs raise if a server is down. The gateway sees only models.
_SERVER_IS_DOWN = re.compile(
    r"(APIConnectionError|APITimeoutError|RateLimitError|InternalServerError|RemoteDisconnected)\b"
    r"|(ConnectionRefusedError|ConnectError|ConnectTimeout|ReadTimeout)\b|TimeoutError: timed out\b"
    r"|(URLError|ConnectionError): .*(refused|timed out)"
    r"|HTTP(Status)?Error: \D*(429|5\d\d)\b"
)
_NO_KEY = re.compile(
    r"Missing credentials|api_key client option must be set|not resolve authentication method"
)
_MISSING = re.compile(r"(?:No module named|No such file or directory:) '([^']+)'")


def classify_outcome(ended: NotebookOutcome, deadline: float | None, events: Events, root: Path) -> RunEnd:
    """`deadline` is the one that it passed."""
    if ended.kind == "stopped" and not (deadline or events.result):
        return CANCELLED
    for request in list(events.unanswered.values()):
        if request["kind"] == "budget":  # whatever the scenario made of that, it did not have its chance
            return _OUT_OF_BUDGET
        if request["kind"] in SETUP_FAULTS:
            events.fatal = request["error"]
    lost = _lost_to_the_server(events, ended, deadline)
    if lost:
        return lost  # it has used up the retries already, request by request
    if ended.kind == "stopped" and deadline:
        return failure("timeout", "Timeout", f"the run passed its deadline of {deadline:g} s")
    if ended.kind in ("finished", "stopped"):
        return {"outcome": "completed"}
    kind, message = ended.error_type, ended.message
    said = message.partition(f"{kind}: ")[2] or message
    if kind == "EvaluationError":
        if events.grading and events.grading["error"]:
            return {"outcome": "evaluation_error", "error": events.grading["error"]}
        return failure("evaluation_error", kind, said)
    if kind == "InfrastructureError":
        return failure("infrastructure_error", kind, said, ended.traceback)

    if _NO_KEY.search(said):
        events.fatal = said
    lost = failure("infrastructure_error", kind, message, ended.traceback)
    if ended.kind == "no_kernel" or _SERVER_IS_DOWN.match(f"{kind}: {said}"):
        return lost | {"again": "later"}
    if events.fatal or "No space left on device" in message:
        return lost
    return failure("scenario_error", kind, message + _remedy(kind, message, root), ended.traceback)


def _lost_to_the_server(events: Events, ended: NotebookOutcome, deadline: float | None) -> RunEnd | None:
    """A run with a request that got no answer did not have its chance, whatever its code made of that."""
    requests = list(events.unanswered.values())
    for request in requests:
        if request["error"] and not request["judge"] and ended.error_type != "EvaluationError":
            return failure("infrastructure_error", "InfrastructureError", request["error"], ended.traceback)
    waiting = [request for request in requests if not request["error"]]
    if not waiting or ended.kind == "finished":
        return None
    limit = f"the run's deadline of {deadline:g} s" if deadline else "the time that the run gave up"
    # Grading again would not finish a notebook that was judging its items one by one.
    if events.answer and all(request["judge"] for request in waiting):
        return failure("evaluation_error", "Timeout", f"the judge's server had not answered by {limit}")
    return failure("infrastructure_error", "Timeout", f"the server had not answered by {limit}")


def runtime_fault(managed: ManagedRuntime, ending: RunEnd, events: Events) -> RunEnd:
    """A dead runtime takes the blame, unless the run had all its answers by then."""
    outcome = ending["outcome"]
    if outcome in ("cancelled", "evaluation_error") or (outcome == "completed" and events.response):
        return ending
    # A broken connection is seen a moment before the exit.
    fault = managed.fault(wait=0 if outcome in ("completed", "timeout") else 0.5)
    return runtime_down(fault) if fault else ending


def runtime_down(message: str) -> RunEnd:
    return failure("infrastructure_error", "RuntimeDown", message) | {"again": "later"}


def to_make_alone(type: str, message: str) -> RunEnd:
    """Another run in its kernel may be to blame."""
    return failure("infrastructure_error", type, message) | {"again": "alone"}


def _remedy(kind: str, message: str, root: Path) -> str:
    """For a file that the notebook finds when it is opened by hand, and a run does not."""
    found = _MISSING.search(message)
    name = found[1] if found else ""
    if kind == "ModuleNotFoundError" and name and any(root.glob(f"notebooks/**/{name}.py")):
        return f"; move {name}.py to the project's top folder"
    if kind == "FileNotFoundError" and name and not Path(name).is_absolute():
        return "; a run starts in an empty folder, so name the project's files under `inputs`"
    return ""

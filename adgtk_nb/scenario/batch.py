"""Making the runs that a kernel is given: its only one, or many at once. See `running/kernel_line.py`."""

import random
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..components.importing import is_installed
from ..formatting import count, shorten
from ..redaction import redact
from . import event_loop
from .context import RunContext, run_context
from .runner_line import runner_line

_LONGEST_MESSAGE, _LONGEST_TRACEBACK = 2_000, 20_000


def for_each_run(body: Callable[[], Any]) -> None:
    """Call `body` in the context of each run. In a shared kernel, each has a thread and its own errors."""
    kernel = run_context()
    if not kernel.spec.shared:
        body()
        return
    running: dict[str, RunContext] = {}
    started = 0
    for id, own in runner_line().work():
        if own is None:
            _abandon(running.get(id))
            continue
        context = RunContext(replace(kernel.spec, **own), kernel.built)
        if not running:  # runs at once share the generators, and must not reset them
            _seed(context.spec.seed)
        running[id] = context
        threading.Thread(target=_run, args=(body, context, running), daemon=True).start()
        started += 1
    print(f"{count(started, 'run')} in this kernel")


def _run(body: Callable[[], Any], context: RunContext, running: dict[str, RunContext]) -> None:
    ending = ["finished"]
    try:
        with context.activated():
            body()
    except BaseException as error:
        kind = type(error).__name__
        message = redact(f"the run raised {kind}: {error}{_own_line(error)}", context.secrets)
        trace = redact(traceback.format_exc(), context.secrets)
        ending = [
            "error",
            kind,
            shorten(message, _LONGEST_MESSAGE),
            shorten(trace, _LONGEST_TRACEBACK, middle=True),
        ]
    del running[str(context.spec.run_id)]
    if not context.over:
        context.over = True
        runner_line().send(context.spec.run_id, "ended", ending)


def _abandon(context: RunContext | None) -> None:
    """A thread cannot be killed, so it is cut off from its record. The reply shows that we are alive."""
    if context:
        context.over = True
        event_loop.when_free(lambda: runner_line().send(context.spec.run_id, "ended", ["stopped"]))


def _own_line(error: BaseException) -> str:
    """The last line of the user's code that the error came through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        is_ours = Path(frame.filename).is_relative_to(Path(__file__).parents[1])
        if frame.line and not (is_ours or is_installed(frame.filename)):
            return f" (in {frame.name}, line {frame.lineno}: {frame.line})"
    return ""


def _seed(seed: int) -> None:
    random.seed(seed)
    for module, function in (("numpy.random", "seed"), ("torch", "manual_seed")):
        if seeder := getattr(sys.modules.get(module), function, None):
            seeder(seed)

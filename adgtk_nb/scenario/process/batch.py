"""Making the runs that a kernel is given: its only one, or many. See `running/hosting/kernel_line.py`."""

import os
import random
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...components.importing import Origin, origin
from ...formatting import count, shorten
from ...redaction import redact
from ..context import RunContext, run_context, sole_run
from ..workspace import link
from . import event_loop, watching
from .leftovers import leftovers
from .runner_line import runner_line

_LONGEST_MESSAGE, _LONGEST_TRACEBACK = 2_000, 20_000


def for_each_run(body: Callable[[], Any]) -> None:
    """Call `body` in the context of each run. In a shared kernel, each has its own errors."""
    kernel = run_context()
    if kernel.spec.watches_data:
        leftovers.start()
    if not kernel.spec.shared:
        leftovers.seed_generators(kernel.spec.seed)
        body()
        _report_changed_data(kernel, overlapped=False)
        return
    running: dict[str, RunContext] = {}
    started: list[str] = []
    set_up = list(kernel.spec.workspace.iterdir())
    loop = event_loop.shared_loop()

    def run(context: RunContext) -> None:
        ending = _ending(body, context)
        del running[str(context.spec.run_id)]
        if not context.over:
            _report_changed_data(context, overlapped=kernel.spec.overlaps and len(started) > 1)
            context.over = True
            context.spec = replace(context.spec, gateway=None)  # a thread of it may go on to serve other runs
            runner_line().send(context.spec.run_id, "ended", ending)

    for id, own in runner_line().work():
        if own is None:
            # A thread cannot be killed, so it is cut off from its record. The reply shows that we are alive.
            abandoned = running.get(id)
            if abandoned:
                abandoned.over = True
                loop.call_soon_threadsafe(runner_line().send, id, "ended", ["stopped"])
            continue
        context = RunContext(replace(kernel.spec, **own), kernel.built)
        if not running:  # runs at once share the generators, and must not reset them
            _begin_afresh(context.spec.seed)
        running[id] = context
        started.append(id)
        if kernel.spec.overlaps:
            threading.Thread(target=run, args=(context,), daemon=True).start()
        else:
            _enter(context.spec.workspace, set_up)
            with sole_run(context):
                run(context)
    os.chdir(kernel.spec.workspace)
    print(f"{count(len(started), 'run')} in this kernel")


def _enter(workspace: Path, set_up: list[Path]) -> None:
    """A run's own folder, with the `inputs` and whatever an import or an `__init__` has written."""
    workspace.mkdir(parents=True)
    for source in set_up:
        link(workspace / source.name, source)
    os.chdir(workspace)


def _report_changed_data(context: RunContext, overlapped: bool) -> None:
    change = leftovers.change(overlapped)
    if change:
        context.record("changed_data", change)


def _ending(body: Callable[[], Any], context: RunContext) -> list[str]:
    """The arguments of the run's `NotebookOutcome`."""
    try:
        with context.activated():
            body()
    except BaseException as error:
        kind = type(error).__name__
        message = redact(f"the run raised {kind}: {error}{_own_line(error)}", context.secrets)
        trace = shorten(redact(traceback.format_exc(), context.secrets), _LONGEST_TRACEBACK, middle=True)
        return ["error", kind, shorten(message, _LONGEST_MESSAGE), trace]
    return ["finished"]


def _own_line(error: BaseException) -> str:
    """The last line of the user's code that the error came through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.line and origin(frame.filename) is Origin.USER:
            return f" (in {frame.name}, line {frame.lineno}: {frame.line})"
    return ""


def _begin_afresh(seed: int) -> None:
    """Give a run the random generators and the figures that a new process would."""
    watching.begin_run()
    for finder in sys.meta_path:
        if type(finder).__name__ == "SeedOnImport":  # of `kernels/kernel_setup.py`
            vars(finder)["seed"] = seed
    leftovers.seed_generators(seed)
    random.seed(seed)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")

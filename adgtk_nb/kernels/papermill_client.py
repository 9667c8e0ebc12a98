"""Executing a notebook's cells. papermill and nbclient walk them, and turn messages into outputs.

We wait for the messages ourselves: nbclient needs an event loop in each thread, sleeps at the start and
the end, and cannot be stopped.
"""

import logging
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from . import quick_jsonschema  # noqa: F401

# isort: split
import zmq
from jupyter_client import BlockingKernelClient
from nbclient.exceptions import CellExecutionComplete, CellExecutionError
from nbformat import NotebookNode, ValidationError
from papermill.clientwrap import PapermillNotebookClient

from .kernel_processes import Kernel
from .kernelspecs import KernelChoice
from .notebook_job import NotebookJob, NotebookOutcome
from .output_limits import redact_and_shorten, strip_ansi, without_middle
from .saved_notebook import SavedNotebook

POLL_SECONDS = 0.05  # between checks of should_stop and of the kernel's process
START_SECONDS = 180  # for a fork server or a kernel to answer
IDLE_SECONDS = 4  # another kernel may drop messages in a flood, the one that ends a cell among them
EXIT_SECONDS = 5  # for exit hooks

Message = dict[str, Any]

_QUIET = logging.Logger(__name__, logging.CRITICAL)  # the libraries log outputs, which may hold secrets
_SETUP_CODE = Path(__file__).with_name("kernel_setup.py").read_text(encoding="utf-8")
_STOP_EVENT_LOOP = "__import__('tornado.ioloop').ioloop.IOLoop.current().stop()"
_SCRAP = re.compile(r"application/scrapbook\.scrap\.(json|text)\+json")
# What nbclient raises for a malformed display, or for a widget that floods.
_MALFORMED = (ValidationError, LookupError, TypeError, AttributeError, AssertionError, zmq.Again)


class Interrupted(Exception):
    """The caller asked to stop, or the kernel's process ended or never answered."""


class Client(PapermillNotebookClient):
    """papermill's client, for one job and a kernel that is starting."""

    def __init__(
        self, job: NotebookJob, choice: KernelChoice, kernel: Kernel, should_stop: Callable[[], bool]
    ) -> None:
        super().__init__(SavedNotebook(job, choice), log=_QUIET)
        self.job, self.choice, self.kernel, self.should_stop = job, choice, kernel, should_stop
        context: zmq.Context = zmq.Context()
        for option, value in {zmq.RECONNECT_IVL: 2, zmq.RECONNECT_IVL_MAX: 20, zmq.RCVHWM: 16}.items():
            context.setsockopt(option, value)
        self.kc: Any = BlockingKernelClient(context=context, log=_QUIET)
        self._poller, self._next_poll = zmq.Poller(), 0.0
        self.cell_index: int | None = None
        self.scraps: dict[str, Any] = {}
        self._failure: Message | None = None
        self._start_deadline: float | None = time.monotonic() + START_SECONDS

    def execute_and_save(self) -> NotebookOutcome:
        """The kernel has ended when this returns."""
        try:
            self.nb_man.notebook_start()
            ending = self._execute_cells()
        finally:
            self.kernel.close()
            self.kc.context.destroy(linger=0)
        self.set_widgets_metadata()
        self.nb_man.notebook_complete()
        if ending.kind != "finished":
            self.nb_man.mark_failure(ending.message, self.cell_index)
        self.nb_man.write()
        return replace(ending, scraps=self.scraps)

    def _execute_cells(self) -> NotebookOutcome:
        try:
            self._connect()
            self._set_up_kernel()
            self.job.started()
            self.papermill_execute_cells()
        except (Interrupted, zmq.ZMQError) as error:
            if self.should_stop():
                return NotebookOutcome("stopped", message=f"stopped {self._where()}")
            if not self._start_deadline:
                return NotebookOutcome("error", "KernelDied", f"the kernel died {self._where()}: {error}")
            output = self.kernel.recent_output()
            message = ": ".join(["the kernel did not start", str(error), *output.splitlines()[-1:]])
            return NotebookOutcome("no_kernel", "KernelDied", message, strip_ansi(output))
        self._shut_down_kernel()
        return self._describe_failure(self._failure) if self._failure else NotebookOutcome("finished")

    def _connect(self) -> None:
        self.kc.load_connection_info(self.kernel.connection)
        self.kc.start_channels(stdin=False, hb=False, control=False)
        self.kc.shell_channel.socket.sndtimeo = 1000
        for channel in (self.kc.iopub_channel, self.kc.shell_channel):
            self._poller.register(channel.socket, zmq.POLLIN)

        # Until something comes by iopub our subscription may not have arrived, and outputs would be lost.
        self.kc.kernel_info()
        info, subscribed = None, False
        while not (info and subscribed):
            message = self._receive()
            if not message:
                if info:
                    self.kc.kernel_info()
            elif message["msg_type"] == "kernel_info_reply":
                info = message["content"]
            else:
                subscribed = True
        self.nb.metadata["language_info"] = info["language_info"]

    def _set_up_kernel(self) -> None:
        if self.choice.language == "python":
            job = self.job
            folders = (str(job.workspace.absolute()), str(job.import_root.absolute()))
            arguments = (*folders, dict(job.run_environment), job.seed)
            code = f"{_SETUP_CODE}\nset_up(*{arguments!r})\n{job.prelude}"
            reply = self._reply_to(self._evaluate(f"exec({code!r}, {{}})"))
            result = reply.get("user_expressions", {}).get("result", reply)
            if result["status"] != "ok":
                raise Interrupted(f"{result.get('ename')}: {result.get('evalue')}")
        self._start_deadline = None

    def _shut_down_kernel(self) -> None:
        if self.choice.spec:
            self.kc.shutdown()
        else:
            self._evaluate(_STOP_EVENT_LOOP)
        end = time.monotonic() + EXIT_SECONDS
        while self.kernel.wait(POLL_SECONDS) is None and time.monotonic() < end and not self.should_stop():
            self.kc.iopub_channel.close()  # or an exit hook that prints much would wait for us

    def _evaluate(self, expression: str) -> str:
        """Send a request that leaves no cell, history or execution count, and return its id."""
        return self.kc.execute("", silent=True, store_history=False, user_expressions={"result": expression})

    def _reply_to(self, request: str, on_output: Callable[[Message], None] = lambda _: None) -> Message:
        """The reply to a request, once its outputs are handled."""
        reply, idle, last_message = None, False, time.monotonic()
        while not (reply and (idle or time.monotonic() - last_message > IDLE_SECONDS)):
            message = self._receive()
            if not message or message["parent_header"].get("msg_id") != request:
                continue
            if message["msg_type"] == "execute_reply":
                reply = message["content"]
            else:
                idle = idle or message["content"].get("execution_state") == "idle"
                on_output(message)
            last_message = time.monotonic()
        return reply

    def _receive(self) -> Message | None:
        """The next message, or None if none comes soon."""
        ready = dict(self._poller.poll(int(POLL_SECONDS * 1000)))
        if not ready or time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + POLL_SECONDS
            if self.should_stop() or (self._start_deadline and time.monotonic() > self._start_deadline):
                raise Interrupted("it did not answer in time")
            self.nb_man.save_if_due()
        status = None if ready else self.kernel.wait(0)
        if status is not None:
            raise Interrupted(_describe_exit(status))
        for channel in (self.kc.shell_channel, self.kc.iopub_channel):
            if channel.socket in ready:
                return channel.get_msg(0)
        return None

    def _is_executed(self, cell: NotebookNode) -> bool:
        skipped = self.skip_cells_with_tag in cell.metadata.tags
        return cell.cell_type == "code" and bool(cell.source.strip()) and not skipped

    def execute_cell(self, cell: NotebookNode, cell_index: int) -> None:
        if not self._is_executed(cell):
            return
        self.cell_index, self.clear_before_next_output = cell_index, False
        cell.metadata["execution"] = {}

        def process(message: Message) -> None:
            with suppress(CellExecutionComplete, *_MALFORMED):
                self.process_message(message, cell, cell_index)

        try:
            reply = self._reply_to(self.kc.execute(cell.source, stop_on_error=False), process)
        except Interrupted:
            self.nb_man.cell_exception(cell)
            raise

        if any(payload.get("source") == "ask_exit" for payload in reply.get("payload", [])):
            reply = {"status": "error", "ename": "SystemExit", "evalue": ""}  # IPython's exit() and quit()
        if reply["status"] == "ok" or "raises-exception" in cell.metadata.tags:
            return
        clean_exit = reply.get("ename") == "SystemExit" and reply.get("evalue") in ("", "0", "None")
        if not clean_exit or any(map(self._is_executed, self.nb.cells[cell_index + 1 :])):
            self._failure = reply
            raise CellExecutionError("", "", "")

    def output(self, outs: list[NotebookNode], msg: Message, display_id: str | None, cell_index: int) -> None:
        """Collect scraps, and join the pieces of printed text, so that a secret is whole when redacted."""
        content = msg["content"]
        for kind, scrap in content.get("data", {}).items():
            if _SCRAP.fullmatch(kind):
                self.scraps[scrap["name"]] = scrap["data"]
        in_widget = self.output_hook_stack.get(msg["parent_header"].get("msg_id"))
        if msg["msg_type"] == "stream" and not in_widget and not self.clear_before_next_output:
            for earlier in takewhile(lambda output: output.output_type == "stream", reversed(outs)):
                if earlier.name == content["name"]:
                    earlier.text = without_middle(earlier.text + content["text"])
                    return
        super().output(outs, msg, display_id, cell_index)

    def _where(self) -> str:
        if self.cell_index is None:
            return "before the first cell"
        return f"in {self.nb_man.name_of(self.nb.cells[self.cell_index])}"

    def _describe_failure(self, reply: Message) -> NotebookOutcome:
        secrets = self.job.secrets
        cell = self.nb_man.name_of(self.nb.cells[self.cell_index])
        name = reply.get("ename", "Error")
        value = strip_ansi(redact_and_shorten(reply.get("evalue", ""), secrets, 2000))
        message = f"{cell} raised {name}: {value}".removesuffix(": ")
        if name == "SystemExit":
            message = f"{cell} called sys.exit({value}), so the notebook did not reach its end"
        elif name == "StdinNotImplementedError":
            message = f"{cell} called input(), but nobody can answer in a run; use a parameter"
        traceback = strip_ansi(redact_and_shorten("\n".join(reply.get("traceback") or []), secrets))
        return NotebookOutcome("error", name, message, traceback)


def _describe_exit(status: int) -> str:
    name = {128 + number: number.name for number in signal.Signals}.get(status)
    if name == "SIGKILL":
        return "it got SIGKILL, as happens when memory runs out"
    return f"it got {name}" if name else f"it exited with status {status}"

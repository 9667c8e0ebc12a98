"""Executing a notebook's cells. papermill and nbclient walk them, and turn messages into outputs."""

import re
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from . import quick_jsonschema  # noqa: F401

# isort: split
import zmq
from nbclient.exceptions import CellExecutionComplete, CellExecutionError
from nbformat import NotebookNode, ValidationError
from papermill.clientwrap import PapermillNotebookClient
from papermill.exceptions import PapermillException

from .kernel_processes import Kernel
from .kernelspecs import KernelChoice
from .messaging import QUIET, KernelConnection, Message
from .notebook_job import POLL_SECONDS, START_SECONDS, KernelDied, NotebookJob, NotebookOutcome, Stopped
from .output_limits import redact_and_shorten, strip_ansi, without_middle
from .saved_notebook import SavedNotebook

EXIT_SECONDS = 5  # for exit hooks

_SETUP_CODE = Path(__file__).with_name("kernel_setup.py").read_text(encoding="utf-8")
_STOP_EVENT_LOOP = "__import__('tornado.ioloop').ioloop.IOLoop.current().stop()"
_SCRAP = re.compile(r"application/scrapbook\.scrap\.(json|text)\+json")
# What nbclient raises for a malformed display, or for a widget that floods.
_MALFORMED = (ValidationError, LookupError, TypeError, AttributeError, AssertionError, zmq.Again)


def execute_notebook(
    job: NotebookJob,
    choice: KernelChoice,
    kernel: Kernel,
    started: Callable[[], None],
    should_stop: Callable[[], bool],
) -> NotebookOutcome:
    """Execute the job in a kernel that is starting, end the kernel, and save the notebook."""
    try:
        notebook = SavedNotebook(job, choice)
    except PapermillException as error:  # it has no translator for the language
        return NotebookOutcome("no_kernel", type(error).__name__, str(error))
    notebook.notebook_start()
    client = Client(notebook, job, kernel, should_stop)
    with closing(client.connection), closing(kernel):
        ending = client.run(choice, started)
    client.set_widgets_metadata()
    notebook.notebook_complete()
    if ending.kind != "finished":
        notebook.mark_failure(ending.message, client.cell_index)
    notebook.write()
    return replace(ending, scraps=client.scraps)


class Client(PapermillNotebookClient):
    """papermill's client, with our own connection to the kernel."""

    def __init__(
        self, notebook: SavedNotebook, job: NotebookJob, kernel: Kernel, should_stop: Callable[[], bool]
    ) -> None:
        super().__init__(notebook, log=QUIET)
        self.job, self.kernel, self.should_stop = job, kernel, should_stop
        self.connection = KernelConnection(kernel, self._on_poll)
        self.kc: Any = self.connection.client
        self.cell_index: int | None = None
        self.scraps: dict[str, Any] = {}
        self._failure: Message | None = None
        self._start_deadline: float | None = time.monotonic() + START_SECONDS

    def run(self, choice: KernelChoice, started: Callable[[], None]) -> NotebookOutcome:
        try:
            try:
                self._set_up_kernel(choice)
            except (KernelDied, zmq.ZMQError) as error:
                output = self.kernel.recent_output()
                message = ": ".join(["the kernel did not start", str(error), *output.splitlines()[-1:]])
                return NotebookOutcome("no_kernel", "KernelDied", message, strip_ansi(output))
            started()
            self.papermill_execute_cells()
        except (Stopped, KernelDied) as error:
            if isinstance(error, Stopped) or self.should_stop():
                return NotebookOutcome("stopped", message=f"stopped {self._where()}")
            return NotebookOutcome("error", "KernelDied", f"the kernel died {self._where()}: {error}")
        self._shut_down_kernel(choice)
        return self._describe_failure(self._failure) if self._failure else NotebookOutcome("finished")

    def _on_poll(self) -> None:
        if self.should_stop():
            raise Stopped
        if self._start_deadline and time.monotonic() > self._start_deadline:
            raise KernelDied("it did not answer in time")
        self.nb_man.save_if_due()

    def _set_up_kernel(self, choice: KernelChoice) -> None:
        self.nb.metadata["language_info"] = self.connection.open()["language_info"]
        if choice.language == "python":
            job = self.job
            folders = (str(job.workspace.absolute()), str(job.import_root.absolute()))
            code = (
                f"{_SETUP_CODE}\nset_up(*{(*folders, dict(job.run_environment), job.seed)!r})\n{job.prelude}"
            )
            reply = self.connection.reply_to(self.connection.evaluate(f"exec({code!r}, {{}})"))
            result = reply.get("user_expressions", {}).get("result", reply)
            if result["status"] != "ok":
                raise KernelDied(f"{result.get('ename')}: {result.get('evalue')}")
        self._start_deadline = None

    def _shut_down_kernel(self, choice: KernelChoice) -> None:
        if choice.spec:
            self.kc.shutdown()
        else:
            self.connection.evaluate(_STOP_EVENT_LOOP)
        deadline = time.monotonic() + EXIT_SECONDS
        while (
            self.kernel.wait(POLL_SECONDS) is None and time.monotonic() < deadline and not self.should_stop()
        ):
            self.kc.iopub_channel.close()  # or an exit hook that prints much would wait for us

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
            reply = self.connection.reply_to(self.kc.execute(cell.source, stop_on_error=False), process)
        except (Stopped, KernelDied):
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

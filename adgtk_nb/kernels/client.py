"""Driving a kernel through a notebook with papermill's client.

papermill and nbclient walk the cells and turn messages into outputs. The waiting is ours: theirs
needs an event loop in each thread, sleeps at the start and the end, and cannot be stopped.
"""

import logging
import re
import signal
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import zmq
from jupyter_client import BlockingKernelClient
from nbclient.exceptions import CellExecutionComplete, CellExecutionError
from nbformat import NotebookNode, ValidationError
from papermill.clientwrap import PapermillNotebookClient
from papermill.exceptions import PapermillException

from .choice import Choice
from .jobs import TICK, Ending, KernelGone, NotebookJob, Stopped
from .notebook import Document
from .outputs import Allowance, StreamRedactor, plain, shortened, size_of
from .processes import SERVER_DIED, Kernel

EXIT_SECONDS = 5  # for exit hooks
IDLE_SECONDS = 4  # another kernel may drop messages in a flood, the one that ends a cell among them

Message = dict[str, Any]

_PREPARE = Path(__file__).with_name("prepare.py").read_text(encoding="utf-8")
_LEAVE = "__import__('tornado.ioloop').ioloop.IOLoop.current().stop()"
_SCRAP = re.compile(r"application/scrapbook\.scrap\.(json|text)\+json")
# What nbclient raises for a malformed display, or for a widget that floods.
_MALFORMED = (ValidationError, LookupError, TypeError, AttributeError, AssertionError, zmq.Again)
_QUIET = logging.Logger(__name__, logging.CRITICAL)  # nbclient logs outputs, which may hold secrets


def execute(
    job: NotebookJob,
    choice: Choice,
    kernel: Kernel,
    started: Callable[[], None],
    should_stop: Callable[[], bool],
    start_by: float,
) -> Ending:
    """Execute the job in a kernel that is starting, end the kernel, and save the notebook."""
    try:
        document = Document(job, choice)
    except PapermillException as error:  # it has no translator for the language
        return Ending("no_kernel", type(error).__name__, str(error))
    document.notebook_start()
    client = Client(document, job, kernel, should_stop)
    try:
        ending = client.run(choice, started, start_by)
    finally:
        kernel.kill()
        client.disconnect()
    client.set_widgets_metadata()
    document.notebook_complete()
    if ending.kind != "finished":
        document.mark(ending.message, client.index)
    document.write()
    return replace(ending, scraps=client.scraps)


class Client(PapermillNotebookClient):
    kc: Any

    def __init__(
        self, document: Document, job: NotebookJob, kernel: Kernel, should_stop: Callable[[], bool]
    ) -> None:
        super().__init__(document, log=_QUIET)
        self.job, self.kernel, self.should_stop = job, kernel, should_stop
        self.index: int | None = None
        self.scraps: dict[str, Any] = {}
        self._failure: Message | None = None
        self._allowance = Allowance()
        self._note: NotebookNode | None = None
        self._streams: dict[str, tuple[StreamRedactor, Message]] = {}
        self._next_look = 0.0
        self._start_by = float("inf")
        self._context: zmq.Context = zmq.Context()

    def run(self, choice: Choice, started: Callable[[], None], start_by: float) -> Ending:
        try:
            try:
                self._connect(choice, start_by)
            except (KernelGone, zmq.ZMQError) as error:
                said = self.kernel.last_words()
                message = ": ".join(["the kernel did not start", str(error), *said.splitlines()[-1:]])
                return Ending("no_kernel", "KernelDied", message, plain(said))
            started()
            self.papermill_execute_cells()
        except Stopped:
            return Ending("stopped", message=f"stopped {self._where()}")
        except KernelGone as error:
            if self.should_stop():
                return Ending("stopped", message=f"stopped {self._where()}")
            return Ending("error", "KernelDied", f"the kernel died {self._where()}: {error}")
        self._leave(choice)
        return self._ending()

    def _connect(self, choice: Choice, start_by: float) -> None:
        self._start_by = start_by
        for option, value in {zmq.RECONNECT_IVL: 2, zmq.RECONNECT_IVL_MAX: 20, zmq.RCVHWM: 16}.items():
            self._context.setsockopt(option, value)
        self.kc = BlockingKernelClient(context=self._context, log=_QUIET)
        self.kc.load_connection_info(self.kernel.connection)
        self.kc.start_channels(stdin=False, hb=False, control=False)
        self.kc.shell_channel.socket.sndtimeo = 1000
        self._poller = zmq.Poller()
        for channel in (self.kc.iopub_channel, self.kc.shell_channel):
            self._poller.register(channel.socket, zmq.POLLIN)

        # Until something comes by iopub our subscription may not have arrived, and outputs would be lost.
        self.kc.kernel_info()
        info, subscribed = None, False
        while not (info and subscribed):
            if not (message := self._receive()):
                if info:
                    self.kc.kernel_info()
            elif message["msg_type"] == "kernel_info_reply":
                info = message["content"]
            else:
                subscribed = True
        self.nb.metadata["language_info"] = info["language_info"]

        if choice.language == "python":
            job = self.job
            folders = (str(job.workspace.absolute()), str(job.import_root.absolute()))
            code = f"{_PREPARE}\nprepare(*{(*folders, dict(job.run_environment), job.seed)!r})"
            reply = self._await(self._evaluate(f"exec({code!r}, {{}})"), lambda _: None)
            if (result := reply.get("user_expressions", {}).get("it", reply))["status"] != "ok":
                raise KernelGone(f"{result.get('ename')}: {result.get('evalue')}")
        self._start_by = float("inf")

    def _evaluate(self, expression: str) -> str:
        """Leaves no cell, history or execution count."""
        return self.kc.execute("", silent=True, store_history=False, user_expressions={"it": expression})

    def _leave(self, choice: Choice) -> None:
        if choice.spec:
            self.kc.shutdown()
        else:
            self._evaluate(_LEAVE)
        deadline = time.monotonic() + EXIT_SECONDS
        while self.kernel.wait(TICK) is None and time.monotonic() < deadline and not self.should_stop():
            self.kc.iopub_channel.close()  # or an exit hook that prints much would wait for us

    def disconnect(self) -> None:
        self._context.destroy(linger=0)

    def _receive(self) -> Message | None:
        """The next message, or None after a tick without one."""
        ready = dict(self._poller.poll(int(TICK * 1000)))
        if not ready or time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + TICK
            if self.should_stop():
                raise Stopped
            if not ready and (status := self.kernel.wait(0)) is not None:
                raise KernelGone(_cause(status))
            if time.monotonic() > self._start_by:
                raise KernelGone("it did not answer in time")
            self.nb_man.save_if_due()
        for channel in (self.kc.shell_channel, self.kc.iopub_channel):
            if channel.socket in ready:
                return channel.get_msg(0)
        return None

    def _await(self, request: str, handle: Callable[[Message], None]) -> Message:
        """The reply to a request, once its outputs are handled."""
        reply, idle, heard = None, False, time.monotonic()
        while not (reply and (idle or time.monotonic() - heard > IDLE_SECONDS)):
            if not (message := self._receive()) or message["parent_header"].get("msg_id") != request:
                continue
            if message["msg_type"] == "execute_reply":
                reply = message["content"]
            else:
                idle = idle or message["content"].get("execution_state") == "idle"
                handle(message)
            heard = time.monotonic()
        return reply

    def _runs(self, cell: NotebookNode) -> bool:
        skipped = self.skip_cells_with_tag in cell.metadata.tags
        return cell.cell_type == "code" and bool(cell.source.strip()) and not skipped

    def execute_cell(self, cell: NotebookNode, cell_index: int) -> None:
        if not self._runs(cell):
            return
        self.index, self.clear_before_next_output = cell_index, False
        self._allowance.next_cell()
        self._note, self._streams = None, {}
        cell.metadata["execution"] = {}
        try:
            request = self.kc.execute(cell.source, stop_on_error=False)
            reply = self._await(request, lambda message: self._handle(message, cell, cell_index))
        except (Stopped, KernelGone):
            self.nb_man.cell_exception(cell)
            raise
        for name, (redactor, message) in self._streams.items():
            self._print(cell.outputs, message, name, redactor.rest(), cell_index)
        self._update_note(cell)

        if any(payload.get("source") == "ask_exit" for payload in reply.get("payload", [])):
            reply = {"status": "error", "ename": "SystemExit", "evalue": ""}  # IPython's exit() and quit()
        if reply["status"] == "ok" or "raises-exception" in cell.metadata.tags:
            return
        clean_exit = reply.get("ename") == "SystemExit" and reply.get("evalue") in ("", "0", "None")
        if not clean_exit or any(map(self._runs, self.nb.cells[cell_index + 1 :])):
            self._failure = reply
            raise CellExecutionError("", "", "")

    def _handle(self, message: Message, cell: NotebookNode, index: int) -> None:
        try:
            self.process_message(message, cell, index)
        except CellExecutionComplete:
            pass
        except _MALFORMED:
            self._allowance.refuse()
        self._update_note(cell)

    def output(self, outs: list[NotebookNode], msg: Message, display_id: str | None, cell_index: int) -> None:
        content, secrets = msg["content"], self.job.secrets
        if msg["msg_type"] == "stream":
            redactor, _ = self._streams.setdefault(content["name"], (StreamRedactor(secrets), msg))
            self._print(outs, msg, content["name"], redactor.feed(content["text"]), cell_index)
            return
        for kind, scrap in content.get("data", {}).items():
            if _SCRAP.fullmatch(kind):
                self.scraps[scrap["name"]] = scrap["data"]
        if msg["msg_type"] == "error":
            content["evalue"] = shortened(content["evalue"], secrets)
            content["traceback"] = [shortened(part, secrets) for part in content["traceback"]]
        first_error = msg["msg_type"] == "error" and not any(out.output_type == "error" for out in outs)
        if (first_error and not self._in_widget(msg)) or self._allowance.take(size_of(content)):
            self._drop_note(outs)
            super().output(outs, msg, display_id, cell_index)

    def _print(self, outs: list[NotebookNode], msg: Message, name: str, text: str, cell_index: int) -> None:
        self._drop_note(outs)
        continues = bool(outs) and outs[-1].get("name") == name
        continues = continues and not self.clear_before_next_output and not self._in_widget(msg)
        if not (text := self._allowance.take_text(text, new_output=not continues)):
            return
        if continues:
            outs[-1].text += text
        else:
            super().output(outs, msg | {"content": {"name": name, "text": text}}, None, cell_index)

    def _in_widget(self, msg: Message) -> bool:
        return bool(self.output_hook_stack.get(msg["parent_header"].get("msg_id")))

    def _drop_note(self, outs: list[NotebookNode]) -> None:
        if outs and outs[-1] is self._note:
            outs.pop()

    def _update_note(self, cell: NotebookNode) -> None:
        self._drop_note(cell.outputs)
        if text := self._allowance.note():
            self._note = NotebookNode(output_type="stream", name="stdout", text=text)
            cell.outputs.append(self._note)

    def clear_output(self, outs: list[NotebookNode], msg: Message, cell_index: int) -> None:
        if not self._in_widget(msg):
            self._allowance.clear_cell()
        super().clear_output(outs, msg, cell_index)

    def _update_display_id(self, display_id: str, msg: Message) -> None:
        places = self._display_id_map.get(display_id, {})
        shown = [self.nb.cells[cell].outputs[place] for cell in places for place in places[cell]]
        growth = sum(size_of(msg["content"]["data"]) - size_of(output.data) for output in shown)
        if self._allowance.take(growth, outputs=0):
            super()._update_display_id(display_id, msg)

    def handle_comm_msg(self, outs: list[NotebookNode], msg: Message, cell_index: int) -> None:
        content = msg["content"]
        state = self.widget_state.get(content["comm_id"], {})
        if not state and msg["msg_type"] != "comm_open":
            return
        changes = content["data"].get("state", {})
        growth = size_of(changes) - size_of({key: state[key] for key in changes if key in state})
        if msg["buffers"] and content["comm_id"] not in self.widget_buffers:  # later ones replace these
            growth += sum(map(len, msg["buffers"]))
        if self._allowance.take(growth, outputs=0, lasting=True):
            super().handle_comm_msg(outs, msg, cell_index)

    def _where(self) -> str:
        if self.index is None:
            return "before the first cell"
        return f"in {self.nb_man.name_of(self.nb.cells[self.index])}"

    def _ending(self) -> Ending:
        if not (failure := self._failure) or self.index is None:
            return Ending("finished")
        secrets = self.job.secrets
        cell = self.nb_man.name_of(self.nb.cells[self.index])
        name, value = (
            failure.get("ename", "Error"),
            plain(shortened(failure.get("evalue", ""), secrets, 2000)),
        )
        message = f"{cell} raised {name}: {value}".removesuffix(": ")
        if name == "SystemExit":
            message = f"{cell} called sys.exit({value}), so the notebook did not reach its end"
        elif name == "StdinNotImplementedError":
            message = f"{cell} called input(), but nobody can answer in a run; use a parameter"
        traceback = plain(shortened("\n".join(failure.get("traceback") or []), secrets))
        return Ending("error", name, message, traceback)


def _cause(status: int) -> str:
    if status == SERVER_DIED:
        return "its fork server was killed"
    if name := {128 + number: number.name for number in signal.Signals}.get(status):
        return f"it got {name}" + (", as happens when memory runs out" if name == "SIGKILL" else "")
    return f"it exited with status {status}"

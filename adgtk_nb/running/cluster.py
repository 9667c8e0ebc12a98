"""Making runs on Dask workers that share no file system with the project."""

import asyncio
import os
import pickle
import signal
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, suppress
from multiprocessing import parent_process
from pathlib import Path, PureWindowsPath
from typing import Any

try:
    import distributed
except ImportError:
    from ..errors import AdgtkError

    raise AdgtkError(
        'Dask is absent; install the extra `dask`: in adgtk-nb\'s checkout, pip install ".[dask]"'
    ) from None

from ..blueprint.files.project_files import visible
from ..blueprint.planning.experiment import Experiment
from ..blueprint.schema.descriptors import Runtime
from ..components.importing import is_owned
from ..errors import AdgtkError
from ..gateway.limits import Limits
from ..gateway.server import Gateway
from ..store.archives import pack, pack_folder, unpack
from ..store.sharing import receive_folders
from .hosting import environment
from .hosting.host import Host
from .jobs import Job
from .tally import Tally
from .work import Record, Work

# A worker cannot tell a client that was killed from a slow one, so it stops what has long been idle.
IDLE_SECONDS = 30
_NOT_CODE = {"results", "study-results", "datasets", "node_modules"}


def missing_on_workers(client: Any, jobs: list[Job]) -> list[str]:
    if not isinstance(client, distributed.Client):
        raise AdgtkError(f"`executor` takes a Dask Client, not a {type(client).__name__}")
    try:
        found = client.run(environment.missing_requirements, jobs)
    except ImportError as error:
        return [f"a worker cannot load this library ({error}); install the same adgtk-nb on every worker"]
    return list(dict.fromkeys(f"on a worker, {problem}" for each in found.values() for problem in each))


def connect(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise AdgtkError(f"no Dask scheduler answers at {address}: {error}") from None


def _modules(folder: Path) -> Iterator[Path]:
    """The Python files of a project, without those of an environment that lies in it."""
    for path in [] if (folder / "pyvenv.cfg").exists() else visible(folder):
        if path.suffix == ".py":
            yield path
        elif path.is_dir() and not path.is_symlink() and path.name not in _NOT_CODE:
            yield from _modules(path)


class SharedLimits(Limits):
    """The budget and the rate limits, kept by the scheduler for all workers."""

    def __init__(self, budget: float | None, name: str, worker: Any) -> None:
        super().__init__(budget)
        self._shared_slots: dict[str, distributed.Semaphore] = {}
        self._name, self._worker, self._client = name, worker, distributed.get_client()
        self._lock = distributed.Lock(f"{name}-lock")

    def _now(self) -> float:
        return time.time() + self._worker.scheduler_delay

    def _get(self, name: str) -> float:
        return self._client.get_metadata([self._name, name], default=0.0)

    def _set(self, name: str, number: float) -> None:
        self._client.set_metadata([self._name, name], number)

    @asynccontextmanager
    async def slot(self, runtime: Runtime) -> AsyncIterator[None]:
        async with super().slot(runtime):
            if runtime.id not in self._shared_slots:
                with self._client.as_current():
                    name = f"{self._name}-{runtime.id}-slots"
                    self._shared_slots[runtime.id] = distributed.Semaphore(runtime.max_concurrency, name)
            slots = self._shared_slots[runtime.id]
            while not slots.acquire(timeout=0.01):
                await asyncio.sleep(0.02)
            try:
                yield
            finally:
                slots.release()


class WorkerHost(distributed.WorkerPlugin):
    """One execution's copy of the project on one worker, and its Host."""

    def __init__(self, name: str, bundle: bytes, budget: float | None, network: bool) -> None:
        self.name, self._bundle, self._budget, self._network = name, bundle, budget, network

    def setup(self, worker: Any) -> None:
        self._worker, self._lock = worker, threading.Lock()
        self._folder = tempfile.TemporaryDirectory(prefix="adgtk-nb-", dir=worker.local_directory)
        self.root, self.logs = (Path(self._folder.name).resolve() / name for name in ("project", "logs"))
        self._host: Host | None = None
        self._busy = 0
        self._idle = threading.Timer(IDLE_SECONDS, self._release)  # only one that follows a batch is started
        self.cancelled = threading.Event()
        # Ctrl-C reaches a LocalCluster's processes too, and would end them with their batches' replies.
        self._on_interrupt: Any = None
        if parent_process() and threading.current_thread() is threading.main_thread():
            self._on_interrupt = signal.signal(signal.SIGINT, lambda *_: None)

    def _new_host(self) -> Host:
        scratch = Path(tempfile.mkdtemp(dir=self._folder.name))
        gateway = Gateway(SharedLimits(self._budget, self.name, self._worker), with_socket=not self._network)
        return Host(self.root, self.logs, scratch, gateway, self.cancelled, remote=True)

    def execute(self, job: Job, batch: list[Work]) -> tuple[list[Record], bytes]:
        """The records, and all that they added to `results/`, packed."""
        with self._lock:
            self._idle.cancel()
            if not self.root.exists():
                self.root.mkdir()
                unpack(self._bundle, self.root)
            host = self._host = self._host or self._new_host()
            self._busy += 1
        try:
            with tempfile.TemporaryDirectory(dir=self._folder.name) as results:
                for run in (work.manifest for work in batch if work.manifest and work.is_regrade):
                    run.folder = _moved(run.folder, Path(results))
                    Path(run.folder).mkdir(exist_ok=True)
                return host.execute_apart(job, batch, Path(results)), pack_folder(Path(results))
        finally:
            with self._lock:
                self._busy -= 1
                if not self._busy:
                    self._idle = threading.Timer(IDLE_SECONDS, self._release)
                    self._idle.daemon = True
                    self._idle.start()

    def _release(self, even_if_busy: bool = False) -> None:
        with self._lock:
            if self._host and (even_if_busy or not self._busy):
                self._host.close()
                self._host = None

    async def teardown(self, worker: Any) -> None:
        self.cancelled.set()
        self._idle.cancel()
        await asyncio.to_thread(self._release, even_if_busy=True)
        self._folder.cleanup()
        if self._on_interrupt:
            signal.signal(signal.SIGINT, self._on_interrupt)


def _moved(folder: str, results: Path) -> str:
    return str(results / PureWindowsPath(folder).name)  # which takes either kind of slash


def _execute(name: str, job: Job, batch: bytes) -> tuple[list[Record], bytes]:
    return distributed.get_worker().plugins[name].execute(job, pickle.loads(batch))


def _cancel(name: str, dask_worker: Any) -> None:
    dask_worker.plugins[name].cancelled.set()


def _logs(name: str, dask_worker: Any) -> tuple[str, bytes]:
    return f"{socket.gethostname()}-{os.getpid()}", pack_folder(dask_worker.plugins[name].logs)


class Cluster:
    """The client's side. Only it writes to the project, so a run that Dask repeats is recorded once."""

    largest_batch = 32  # a worker that dies takes the replies of its batch along

    def __init__(
        self, client: Any, experiment: Experiment, pinned: list[Path], logs: Path, tally: Tally
    ) -> None:
        self._client, self._logs, self._name = client, logs, f"adgtk-nb-{uuid.uuid4().hex[:12]}"
        self._cancelled, self._results = tally.cancelled, experiment.root / "results"
        root, network = experiment.root, experiment.blueprint.isolation.network
        paths = {path for path in [*pinned, *_modules(root)] if is_owned(path, root)}
        outermost = sorted(path for path in paths if paths.isdisjoint(path.parents))
        bundle = pack(root, outermost, follow_links=True)
        client.register_plugin(WorkerHost(self._name, bundle, tally.budget, network))

    def execute(self, job: Job, batch: list[Work]) -> list[Record]:
        future = self._client.submit(_execute, self._name, job, pickle.dumps(batch), pure=False)
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(0.1):
            if self._cancelled.is_set():
                self._client.run(_cancel, self._name, on_error="ignore")
                if not done.wait(5):  # it has no worker
                    future.cancel()
                    return []
        try:
            records, packed = future.result()
        except (distributed.KilledWorker, CancelledError, OSError) as error:
            cause = f"Dask could not make a run: {type(error).__name__}: {error}"
            raise AdgtkError(f"{cause}; what had finished is kept; fix that, then resume") from None
        receive_folders(packed, self._results)
        for record in records:
            record.manifest.folder = _moved(record.manifest.folder, self._results)
        return records

    def close(self) -> None:
        if self._client.status != "running":
            return
        with suppress(OSError):
            for worker, packed in self._client.run(_logs, self._name, on_error="ignore").values():
                unpack(packed, self._logs / worker)
            self._client.unregister_worker_plugin(self._name)

"""Telling the runner which files, variables and packages the user's code reads.

The kernel sends only names, as `read` events. `running/hosting/read_log.py` takes their digests.
Of an `unseen` file, such as a database, the kernel cannot tell whether the run will write it.
"""

import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from ...components.importing import OUR_FOLDER, Origin, import_from_source, imported_names, origin
from ...redaction import api_keys, hide, is_secret
from ..context import run_context
from ..spec import RunSpec
from .callers import callers_of
from .leftovers import leftovers
from .runner_line import runner_line

_SYSTEM = ("/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys", "/usr", "/System")
_STORED = ("results", "study-results", ".tracking")
_WRITES = os.O_WRONLY | os.O_RDWR
_loading = ContextVar("loading", default=False)
_plain_expanduser, _plain_stat = os.path.expanduser, os.stat
_watcher: "_Watcher | None" = None


def start() -> None:
    """Watch this process from now on. A kernel calls it before the first cell."""
    global _watcher
    _watcher = _Watcher(run_context().spec)
    import_from_source(_imported)
    sys.addaudithook(_watcher.hear)
    os.environ.__class__ = _Variables
    os.path.expanduser, os.stat = _expanduser, _stat
    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        functions.update([_stat] if _plain_stat in functions else [])


def _imported(module: ModuleType) -> None:
    leftovers.watch(module)
    for key in api_keys(vars(module)):
        hide(key)


def begin_run() -> None:
    if _watcher:
        _watcher.began = time.time()


@contextmanager
def loading() -> Iterator[None]:
    """Many components' modules are imported at once, so each read goes by the file that makes it."""
    token = _loading.set(True)
    try:
        yield
    finally:
        _loading.reset(token)


def note_packages(modules: Iterable[str], files: Iterable[str] = ()) -> None:
    if _watcher:
        names = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"", "adgtk_nb"}
        for name in names:
            _watcher.tell(f"package:{name}", list(files))


def _expanduser(path: Any) -> Any:
    """pandas, pyarrow and polars call this on a path that their compiled code is about to open."""
    expanded = _plain_expanduser(path)
    calls = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe(1)))
    names = (code.co_name for code in calls if origin(code.co_filename) is Origin.LIBRARY)
    is_read = any(name.startswith(("read_", "scan_")) for name in names)
    if _watcher and is_read and os.path.isfile(expanded):  # noqa: PTH113  (it may be bytes, or a long text)
        _watcher.accessed("file", expanded, sys._getframe(1))
    return expanded


def _stat(path: Any, **options: Any) -> os.stat_result:
    """Code that asks whether a file exists, and does without it, depends on that file too."""
    try:
        return _plain_stat(path, **options)
    except FileNotFoundError:
        if _watcher and not options.get("dir_fd"):
            _watcher.accessed("absent", path, sys._getframe(1))
        raise


class _Variables(type(os.environ)):  # type: ignore[misc]
    """`os.environ`, which notes what is asked for by name."""

    # Code that walks it asks for each name by the very string that it was given.
    _walked: dict[str, str] = {}

    def __iter__(self) -> Iterator[str]:
        return (self._walked.setdefault(name, name) for name in super().__iter__())

    def __setitem__(self, name: str, value: str) -> None:
        """A key that `load_dotenv` sets is as secret as one that the runner knows."""
        super().__setitem__(name, value)
        if is_secret(name, value):
            vars(run_context()).pop("secrets", None)
            runner_line().send(None, "secrets", {value: f"[secret {name}]"})

    def __getitem__(self, name: str) -> Any:
        if _watcher and isinstance(name, str) and self._walked.get(name) is not name:
            callers = callers_of(sys._getframe(1))
            # A library reads variables for itself, but the server that its client calls shapes the answers.
            if callers and callers.files and (callers.asks_directly or name.endswith("_BASE_URL")):
                _watcher.tell(f"variable:{name}", callers.files)
        return super().__getitem__(name)


class _Watcher:
    def __init__(self, spec: RunSpec) -> None:
        self.began = time.time()
        root = self._root = spec.project_root
        self._pinned = {os.path.normpath(root / name): reader for name, reader in spec.pinned.items()}
        self._inputs = [(root / name).resolve() for name in spec.inputs]
        self._told: dict[tuple[str, str], Any] = {}
        # The workspaces of an execution lie side by side. A task's files are in its hash.
        self._ours = [spec.workspace.parents[1], OUR_FOLDER, *(root / name for name in _STORED)]
        self._ours += filter(None, [spec.task.folder])
        self._name = cache(self._name_of)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        """The audit hook. An error in it is raised in the user's code."""
        if event not in ("open", "exec", "os.listdir", "os.scandir", "os.rename", "sqlite3.connect"):
            return
        if event == "open" and self._inputs and arguments[2] & _WRITES:
            self._refuse_to_overwrite(arguments[0])
        with suppress(OSError, ValueError, TypeError):  # a file's number, say, in place of its path
            frame = sys._getframe(1)
            if event == "exec":
                self._executed(arguments[0], frame)
            elif event == "os.rename":
                self.accessed("written", arguments[1], frame)
            elif event == "open":
                path, _, flags = arguments
                is_temporary = flags & os.O_EXCL and frame.f_code.co_filename == tempfile.__file__
                if flags & os.O_RDWR and not flags & os.O_CREAT:
                    self.accessed("unseen", path, frame)
                elif not is_temporary:
                    self.accessed("written" if flags & _WRITES else "file", path, frame)
            elif event == "sqlite3.connect":
                path = os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0]
                self.accessed("unseen", path, frame)
            else:
                self.accessed("folder", arguments[0] or ".", frame)

    def _refuse_to_overwrite(self, path: Any) -> None:
        if isinstance(path, int):
            return
        real = Path(os.fsdecode(path)).resolve()
        if any(map(real.is_relative_to, self._inputs)):
            raise PermissionError(f"{path} is the project's, linked in by `inputs`; write elsewhere")

    def _executed(self, code: Any, frame: FrameType) -> None:
        """A module of the user's, or a cell."""
        file = code.co_filename if isinstance(code, CodeType) else "<string>"
        if file == "<string>" or origin(file) is not Origin.USER:
            return
        files = [file, *(caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))]
        note_packages(imported_names(code), files)
        if file not in self._pinned and Path(file).is_file():
            self._note("file", Path(file), files, through_library=False)

    def accessed(self, kind: str, path: Any, frame: FrameType) -> None:
        callers = callers_of(frame)
        if callers:
            absolute = Path(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100  (a link keeps its own name)
            self._tell_if_left_behind(absolute, is_written=kind == "written")
            if kind != "absent":
                self._note(kind, absolute, callers.files, callers.through_library)
            elif not callers.through_library:  # which tries many places
                self._note("unseen", absolute, callers.files, through_library=False)

    def _tell_if_left_behind(self, path: Path, is_written: bool) -> None:
        """A relative path that works in the notebook finds nothing in a run, unless the run writes it."""
        is_in_workspace = path.is_relative_to(self._ours[0]) and path.is_relative_to(Path.cwd())
        if is_in_workspace and not os.access(path, os.F_OK):
            name = path.relative_to(Path.cwd())
            if os.access(self._root / name, os.F_OK) and name.parts[0] not in _STORED:
                runner_line().send(None, "left_behind", {str(path): None if is_written else name.as_posix()})

    def _note(self, kind: str, path: Path, files: list[str], through_library: bool) -> None:
        name = self._name(path, through_library)
        if name is None:
            return
        modified = path.stat().st_mtime if kind in ("file", "folder") and path.exists() else 0
        if not self.began < modified <= time.time():  # else the run's subprocess or compiled code wrote it
            self.tell(f"{kind}:{name}", files, modified)

    def _name_of(self, path: Path, through_library: bool) -> str | None:
        """Relative to the project, if it lies there. None for a path that does not count."""
        if any(map(path.is_relative_to, self._ours)) or origin(str(path)) is not Origin.USER:
            return None
        if path.is_relative_to(self._root):
            return path.relative_to(self._root).as_posix()
        if any(map(path.is_relative_to, (*_SYSTEM, sys.prefix, sys.base_prefix))):
            return None
        is_hidden = any(part.startswith(".") for part in path.parts)  # a library's cache or settings
        return None if through_library and is_hidden else str(path)

    def tell(self, name: str, files: list[str], modified: float = 0) -> None:
        """Once for each reader, and again when the file has been modified."""
        reader = "grading" if name.startswith("written:") else self._reader(files)
        if reader and self._told.get((reader, name)) != modified:
            self._told[reader, name] = modified
            runner_line().send(None, "read", [reader, name])

    def _reader(self, files: list[str]) -> str | None:
        """`run` or `grading`; None for the module of a component that this run does not use."""
        if not _loading.get():
            return "grading" if run_context().grading else "run"
        importers = [file for file in files[1:] if file != str(self._root / "bootstrap.py")]
        return next((self._pinned[file] for file in files[:1] + importers if file in self._pinned), None)

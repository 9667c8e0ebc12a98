"""On whose behalf a file or a variable is read, by the stack of calls."""

from types import FrameType
from typing import NamedTuple

from ...components.importing import Origin, origin

# These read for themselves: modules, packages' metadata, and source for tracebacks.
_MACHINERY = (
    *("importlib._bootstrap", "importlib.metadata", "importlib_metadata", "pkgutil", "pkg_resources"),
    *("linecache", "tokenize"),
)
_ASK_FOR_CALLER = {"os", "collections.abc", "posixpath", "ntpath"}  # as `os.getenv` and `expandvars` do


class Callers(NamedTuple):
    files: list[str]  # the user's, innermost first; none in the thread of a pool
    through_library: bool  # one that is installed
    asks_directly: bool


def callers_of(frame: FrameType | None) -> Callers | None:
    """None if it is our own code that acts, or Python's or Jupyter's."""
    files: list[str] = []
    through_library, asks_directly, through_jupyter = False, True, False
    while frame:
        kind, module = origin(frame.f_code.co_filename), str(frame.f_globals.get("__name__"))
        if kind is Origin.USER:
            files.append(frame.f_code.co_filename)
        elif module.startswith(("IPython.", "ipykernel.")):  # a cell's `open` and `%run` are IPython's
            through_jupyter = True
            asks_directly &= bool(files)
        elif not files:
            if kind is Origin.OURS or module.startswith(_MACHINERY):
                return None
            through_library |= kind is Origin.LIBRARY
            asks_directly &= module in _ASK_FOR_CALLER
        frame = frame.f_back
    return None if through_jupyter and not files else Callers(files, through_library, asks_directly)

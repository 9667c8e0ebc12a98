"""The digests of what runs read: taken when a kernel reports a read, and again to see what has changed.

A name is `file:PATH`, `folder:PATH`, `variable:NAME` or `package:NAME`. docs/formats.md has the values.
"""

import hashlib
import os
import re
import threading
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from importlib import metadata
from importlib.machinery import PathFinder
from itertools import islice
from pathlib import Path

from ...blueprint.schema.digests import digest_path
from ...components.importing import is_installed
from ...redaction import redact
from ...store.layout import READS
from ...store.lines import append_lines
from ...store.manifest import WRITTEN

MISSING, SECRET, EDITED = "missing", "secret", "edited"

_CREDENTIAL = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_SHORTEST_KEY = 8
# These differ from one machine or session to the next, and shape no answer.
_MACHINES = re.compile(r"HOME|HOSTNAME|LOGNAME|PATH|PWD|PYTHONPATH|TE?MP(DIR)?|USER(NAME|PROFILE)?|ADGTK_.*")
_NOT_LISTED = re.compile(r"\..*|__pycache__|results|study-results")
_LONGEST_TEXT = 1 << 16  # bytes of a file that may hold settings, and keys among them
_LONGEST_WHOLE, _SAMPLES, _SAMPLE_BYTES = 1 << 30, 1024, 1 << 16
_MOST_NAMED = 3


class Present:
    """The project, the variables and the packages as they are now."""

    def __init__(self, root: Path, secrets: Collection[str]) -> None:
        self._root, self._secrets, self._variables = root, secrets, dict(os.environ)
        self._once = cache(self.digest)

    def digest(self, name: str) -> str:
        kind, _, key = name.partition(":")
        if kind == "package":
            return _version(key)
        if kind == "variable":
            return self._variable(key)
        try:
            path = self._root / key
            return _short(name, _listing(path) if kind == "folder" else _content(path))
        except OSError:
            return MISSING

    def _variable(self, name: str) -> str:
        value = self._variables.get(name)
        if value is None:
            return MISSING
        is_key = _CREDENTIAL.search(name) and (len(value) >= _SHORTEST_KEY or "PASSWORD" in name.upper())
        if is_key or name in self._secrets:
            return SECRET
        return _short(name, redact(value.replace(str(self._root), "{project}").rstrip("/"), {}))

    def changes(self, read: Mapping[str, str], written: Collection[str]) -> dict[str, str]:
        """The first few of these that have changed, with their present digests."""
        changed = (name for name, then in read.items() if name not in written and self._differs(name, then))
        return {name: self._once(name) for name in islice(changed, _MOST_NAMED)}

    def _differs(self, name: str, then: str) -> bool:
        if then == SECRET or self._once(name) == then:
            return False
        kind, _, key = name.partition(":")
        if {then, self._once(name)} == {MISSING, _short(name, "")}:  # an empty file is a flag, not content
            return False
        # A project that was copied to another machine may lack these, and its results are as good.
        belongs_to_machine = kind == "package" or Path(key).is_absolute()
        return not (belongs_to_machine and self._once(name) == MISSING)


def _short(name: str, text: str) -> str:
    """Salted and cut, since the text may hold a secret that nothing marks as one."""
    return hashlib.sha256(f"{name}\0{text}".encode(errors="replace")).hexdigest()[:12]


def _listing(folder: Path) -> str:
    return "\0".join(
        sorted(entry.name for entry in folder.iterdir() if not _NOT_LISTED.fullmatch(entry.name))
    )


def _content(file: Path) -> str:
    """Text that changes when the file does, but not with its line ends or the keys in it."""
    size = file.stat().st_size
    if not file.is_file():  # a pipe, which must not be read
        return ""
    if size <= _LONGEST_TEXT:
        text = file.read_bytes().decode("latin-1").replace("\r\n", "\n")
        is_key = _CREDENTIAL.search(file.stem) and re.fullmatch(r"(?=.*\d)[\w.+/=-]{16,}\s*", text)
        return SECRET if is_key else redact(text, {})
    if size <= _LONGEST_WHOLE:
        return digest_path(file)
    sampled = hashlib.sha256(b"%d" % size)
    with file.open("rb") as stream:
        for offset in range(0, size, size // _SAMPLES):
            stream.seek(offset)
            sampled.update(stream.read(_SAMPLE_BYTES))
    return sampled.hexdigest()


def _version(module: str) -> str:
    """Of the installed package that has this top-level module."""
    spec = PathFinder.find_spec(module)
    place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    if not (spec and place and is_installed(place)):
        return MISSING
    folder = Path(place).parents[1 if spec.origin and spec.submodule_search_locations else 0]
    return _installed_version(module, str(folder), folder.stat().st_mtime_ns)


@lru_cache(1024)
def _installed_version(module: str, folder: str, modified: int) -> str:
    for namesake in metadata.distributions(name=module, path=[folder]):
        return namesake.version
    starts = re.compile(rf"^{re.escape(module)}[/.]", re.MULTILINE)
    packages = metadata.distributions(path=[folder])
    versions = [package.version for package in packages if starts.search(package.read_text("RECORD") or "")]
    return " ".join(sorted(versions)) or MISSING


class ReadLog:
    """What one kernel has read. It counts for all of its runs, since any of them may use what was loaded.

    Attributes:
        regrade_id: what a regrade's kernel stores its reads under.
    """

    def __init__(self, root: Path, secrets: Collection[str], given: Collection[str], remote: bool) -> None:
        """`given` are the variables that we set. A `remote` machine's own differ from the client's."""
        self._root, self._present, self._given, self._remote = root, Present(root, secrets), given, remote
        self.regrade_id = uuid.uuid4().hex[:8]
        self._digests: dict[tuple[str, str], str] = {}
        self._entries: list[tuple[str, str, str]] = []
        self._saved: dict[Path, int] = {}  # the number of entries that each folder has
        self._unseen: dict[str, list[object]] = {}
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add(self, reader: str, name: str) -> None:
        """`reader` is `run` or `grading`."""
        kind, _, key = name.partition(":")
        if self._remote and (kind in ("variable", "package", "folder") or key.startswith("../")):
            return
        if kind == "variable" and (key in self._given or _MACHINES.fullmatch(key)):
            return
        if kind == "unseen":
            self._unseen.setdefault(key, list(self._stamps(key)))
        if kind in ("written", "unseen"):
            name = f"file:{key}"
        digest = WRITTEN if kind == "written" else self._present.digest(name)
        with self._lock:
            first = self._digests.get((reader, name))
            if first not in (digest, WRITTEN):
                digest = digest if first is None or digest == WRITTEN else EDITED
                self._digests[reader, name] = digest
                self._entries.append((reader, name, digest))

    def _stamps(self, file: str) -> Iterator[object]:
        """SQLite and other compiled code open files by themselves, so only these tell of a write."""
        for path in (self._root / file, self._root / f"{file}-wal"):
            with suppress(OSError):
                if path.stat().st_size:
                    yield path.stat().st_mtime_ns

    def note_writes(self) -> None:
        """At the end of a run. Only a file that is there and unwritten is looked at again."""
        for file, stamps in list(self._unseen.items()):
            is_written = list(self._stamps(file)) != stamps
            if is_written:
                self.add("grading", f"written:{file}")
            if is_written or not stamps:
                self._unseen.pop(file, None)

    def save(self, folder: Path, is_regrade: bool = False) -> None:
        """Append what the folder lacks."""
        with self._lock:
            news: dict[str, dict[str, str]] = {}
            for reader, name, digest in self._entries[self._saved.get(folder, 0) :]:
                news.setdefault(self.regrade_id if is_regrade else reader, {})[name] = digest
            if news:
                append_lines(folder / READS, ({"by": reader, "read": read} for reader, read in news.items()))
                self._saved[folder] = len(self._entries)

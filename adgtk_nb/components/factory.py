"""The factory: everything that one project's blueprints can name."""

import inspect
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..schema.codes import FileError, Finding, KeyPath
from ..schema.descriptors import KINDS, read_descriptor
from ..schema.digests import digest, digest_path
from ..schema.validation import ModelError
from ..schema.yaml_files import Document, read_documents
from .importing import apart, find_root, import_name, is_installed, is_owned, run_bootstrap
from .notebooks import Notebook, read_notebook
from .parameters import Parameter, signature_parameters
from .registration import Registration, collecting, describe, loose, remember, source_file


@dataclass(frozen=True, eq=False)
class Component:
    """A class, a function or a scenario notebook."""

    id: str
    group: str
    file: Path | None
    target: Any = None  # None for a notebook
    description: str = ""
    tags: tuple[str, ...] = ()
    builtin: bool = False
    importable: bool = True
    source_digest: str = ""  # of its whole source files, as they were imported

    @cached_property
    def notebook(self) -> Notebook | None:
        """Raises FileError if it is damaged."""
        return read_notebook(self.file) if self.target is None and self.file else None

    @cached_property
    def _signature(self) -> tuple[dict[str, Parameter], bool]:
        if self.notebook:
            return self.notebook.parameters or {}, not self.notebook.is_python
        return signature_parameters(self.target)

    @property
    def parameters(self) -> dict[str, Parameter]:
        return self._signature[0]

    @property
    def takes_others(self) -> bool:
        """Whether it accepts arguments besides its parameters."""
        return self._signature[1]

    @property
    def needs(self) -> frozenset[str]:
        """What a built-in declares that it cannot work without: a `server`, a `workspace`, the `network`."""
        return frozenset(getattr(self.target, "needs", ()) if self.builtin else ())

    @property
    def metric(self) -> str | None:
        """The built-in metric that a built-in evaluator's value goes into, if it has one."""
        return getattr(self.target, "metric", None) if self.builtin else None

    @property
    def summary(self) -> str:
        try:
            return self.notebook.summary if self.notebook else self.description
        except FileError as error:
            return f"(unreadable: {error.message})"


def builtin(item: Any, group: str) -> Component:
    """A built-in's pin names it and no more, so that upgrading the library buys no answer again."""
    if isinstance(item, Path):
        return Component(item.stem, group, item, builtin=True, source_digest=digest([group, item.stem]))
    made = describe(item, group=group)
    return Component(
        made.id, group, None, item, made.summary, builtin=True, source_digest=digest([group, made.id])
    )


class Factory:
    """A project's components and descriptors, as its files stood when this was made."""

    def __init__(self, root: Path, builtins: Iterable[Component] = ()) -> None:
        self.root = root
        self.components = {(component.group, component.id): component for component in builtins}
        self.descriptors: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self.findings: list[Finding] = []
        self.modules: list[Path] = []
        self._places: dict[tuple[str, str], tuple[Path, Document]] = {}
        self._doubts: set[tuple[str | None, str | None]] = set()
        self._load_python()
        for path in self._files("notebooks/scenarios", ".ipynb"):
            self._add(Component(path.stem, "scenario", path))
        for path in self._files("registry", ".yaml", ".yml"):
            self._load_descriptors(path)
        self._stamp = self._present_stamp()

    @property
    def outdated(self) -> bool:
        failed = any(finding.code == "bootstrap_failed" for finding in self.findings)
        return failed or self._stamp != self._present_stamp()

    def find(self, id: str, group: str | None = None) -> Component | None:
        """A component of this group; with none, of any group, the project's own first."""
        if group:
            return self.components.get((group, id))
        return next((c for c in reversed(self.components.values()) if c.id == id and c.target), None)

    def ids(self, group: str | None = None) -> list[str]:
        """The components of a group, with the descriptors of that kind."""
        found = {c.id for c in self.components.values() if (c.group == group if group else c.target)}
        return sorted(found | self.descriptors.get(group or "", {}).keys())

    def in_doubt(self, kind: str, id: str) -> bool:
        """Whether a fault that is already reported may be why this is absent."""
        return not self._doubts.isdisjoint([(None, None), (kind, None), (kind, id), (None, id)])

    def fault(self, code: str, message: str, kind: str, id: str, at: KeyPath = ()) -> Finding:
        """A finding at a descriptor's own line."""
        path, document = self._places[kind, id]
        return Finding(code, message, file=self.relative(path), line=document.line(at))

    def relative(self, path: Any) -> str:
        return (
            Path(path).relative_to(self.root).as_posix()
            if Path(path).is_relative_to(self.root)
            else str(path)
        )

    def _files(self, folder: str, *suffixes: str) -> list[Path]:
        found = (self.root / folder).glob("*")
        return sorted(path for path in found if path.suffix.lower() in suffixes and path.name[0] != ".")

    def _present_stamp(self) -> list[Any]:
        declared = [*self._files("notebooks/scenarios", ".ipynb"), *self._files("registry", ".yaml", ".yml")]
        files = [self.root / "bootstrap.py", *self.modules, *declared]
        return [*((path, digest_path(path)) for path in files), *loose.values()]

    def _add(self, component: Component) -> None:
        other = self.components.get((component.group, component.id))
        if other and other.importable and not other.builtin and not _same(other, component):
            where = " and ".join(self.relative(c.file or "a cell") for c in (other, component))
            message = f"the {component.group} {component.id!r} is defined twice, in {where}; rename one"
            self.findings.append(
                Finding("descriptor_invalid", message, file=self.relative(component.file), line=1)
            )
        self.components[component.group, component.id] = component

    def _load_python(self) -> None:
        with apart(self.root) as self.modules, collecting() as made:
            try:
                run_bootstrap(self.root)
                made += list(self._adopted({(r.group, r.id) for r in made}))
            except (Exception, SystemExit) as error:
                self._bootstrap_failed(error)
            loaded = [self._component(registration) for registration in made]
        for registration in made:
            if registration.on_import and not is_owned(registration.file, self.root):
                remember(registration)  # its module will not run a second time
        for registration in loose.values():
            if self._is_stray(registration) and (registration.group, registration.id) not in self.components:
                self._add(replace(self._component(registration), importable=False))
        for component in loaded:
            self._add(component)

    def _adopted(self, known: set[tuple[str, str]]) -> Iterator[Registration]:
        """What was registered outside `bootstrap.py` and that a run can import, imported anew."""
        for made in list(loose.values()):
            if (made.group, made.id) in known or not self._is_importable(made):
                continue
            try:
                target = import_name(made.target.__module__, made.target.__qualname__)
            except AttributeError:  # it has been edited away
                continue
            if not (made.on_import and is_owned(made.file, self.root)):  # else the import registered it
                yield replace(made, target=target)

    def _is_importable(self, registration: Registration) -> bool:
        file, target = registration.file, registration.target
        if not file or "<" in target.__qualname__ or not file.is_file():
            return False
        module = self.root.joinpath(*target.__module__.split("."))
        return is_installed(file) or file in (module.with_suffix(".py"), module / "__init__.py")

    def _is_stray(self, registration: Registration) -> bool:
        """Whether it is out of every run's reach and belongs to no other project."""
        file = registration.file
        if self._is_importable(registration):
            return False
        if not file or "<" in registration.target.__qualname__:
            return True
        return find_root(file.parent) in (None, self.root) and file.is_file()

    def _component(self, made: Registration) -> Component:
        bases = map(source_file, made.target.__mro__) if inspect.isclass(made.target) else ()
        files = dict.fromkeys(
            filter(None, [made.file, *(base for base in bases if is_owned(base, self.root))])
        )
        source = digest([digest_path(file) for file in files])
        return Component(
            made.id,
            made.group,
            made.file,
            made.target,
            made.summary,
            made.tags,
            False,
            bool(made.file),
            source,
        )

    def _bootstrap_failed(self, error: BaseException) -> None:
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
        file, line = next((p for p in reversed(places) if is_owned(p[0], self.root)), ("bootstrap.py", 1))
        ported = isinstance(error, ImportError) and (error.name or "").partition(".")[0] == "adgtk"
        remedy = "change `from adgtk…` to `from adgtk_nb`" if ported else "mend that line"
        message = f"loading the project's components raised {type(error).__name__}: {error}; {remedy}"
        self.findings.append(Finding("bootstrap_failed", message, file=self.relative(file), line=line))
        self._doubts |= {(group, None) for group in ("scenario", "agent", "evaluator", "component")}

    def _load_descriptors(self, path: Path) -> None:
        def refuse(message: str, line: int | None) -> None:
            self.findings.append(
                Finding("descriptor_invalid", message, file=self.relative(path), line=line or 1)
            )

        try:
            documents = read_documents(path)
        except FileError as error:
            self._doubts.add((None, None))
            return refuse(error.message, error.line)
        for document in documents:
            try:
                descriptor: Any = read_descriptor(document)
            except ModelError as error:
                named = isinstance(document.data, dict) and "id" in document.data
                self._doubts.add((None, str(document.data["id"]) if named else None))
                for at, message in error.problems:
                    refuse(message, document.line(at))
                continue
            key = descriptor.kind, descriptor.id
            if key in self._places:
                first = self.relative(self._places[key][0])
                refuse(
                    f"the {key[0]} {key[1]!r} is already described in {first}; rename one",
                    document.line(("id",)),
                )
            else:
                self.descriptors[descriptor.kind][descriptor.id] = descriptor
                self._places[key] = path, document
        return None


def _same(one: Component, other: Component) -> bool:
    return (one.file, getattr(one.target, "__qualname__", None)) == (
        other.file,
        getattr(other.target, "__qualname__", None),
    )

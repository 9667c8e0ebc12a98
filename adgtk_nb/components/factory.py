"""The factory: everything that one project's blueprints can name."""

import inspect
import traceback
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from ..blueprint.files.project_files import relative
from ..blueprint.files.yaml_files import Document, read_documents
from ..blueprint.schema.codes import FileError, Finding, KeyPath
from ..blueprint.schema.descriptors import KINDS, read_descriptor
from ..blueprint.schema.digests import LINE_ENDS, digest, digest_path, source_digests
from ..blueprint.schema.object_ids import ObjectId
from ..blueprint.schema.validation import ModelError
from .component import Component
from .importing import find_root, is_installed, is_owned, isolated_imports, run_bootstrap
from .registration import collecting, global_registrations, source_file


class Factory:
    """A project's components and descriptors, as its files were when this was created."""

    def __init__(self, root: Path, builtins: Iterable[Component] = ()) -> None:
        self.root = root
        self.components = {(component.group, component.id): component for component in builtins}
        self.descriptors: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self.findings: list[Finding] = []
        self._modules: list[ModuleType] = []
        self._described_in: dict[tuple[str, str], tuple[Path, Document]] = {}
        self._load_python()
        for path in self._files("notebooks/scenarios", ".ipynb"):
            self._add(Component(path.stem, "scenario", file=path))
        for path in self._files("registry", ".yaml", ".yml"):
            try:
                for document in read_documents(path):
                    self._add_descriptor(path, document)
            except FileError as error:
                self._report(error.message, path, error.line)
        self._loaded_digests = self._file_digests()

    @property
    def outdated(self) -> bool:
        """Whether it must be loaded again: a file has changed, or `bootstrap.py` failed."""
        failed = any(finding.code == "bootstrap_failed" for finding in self.findings)
        return failed or self._loaded_digests != self._file_digests()

    def find(self, id: str, group: str | None = None) -> Component | None:
        """A class, function or notebook of this group; with none, of any group, the project's own first."""
        if isinstance(id, ObjectId):
            return Component(id, group or "object", id.value)
        if group:
            return self.components.get((group, id))
        return next((c for c in reversed(self.components.values()) if c.id == id and c.target), None)

    def component(self, group: str, id: str) -> Component | None:
        """What a blueprint means by an id: a descriptor with its adapter, else what `find` gives."""
        descriptor = self.descriptors.get(group, {}).get(id)
        if descriptor is None or isinstance(id, ObjectId):
            return self.find(id, group)
        code = self.find(descriptor.adapter, group)
        return code and replace(code, id=id, descriptor=descriptor, fixed=descriptor.config, described=code)

    def ids(self, group: str | None = None) -> list[str]:
        """The components of a group, with the descriptors of that kind."""
        found = {c.id for c in self.components.values() if (c.group == group if group else c.target)}
        return sorted(found | self.descriptors.get(group or "", {}).keys())

    def place_of(self, descriptor: Any, at: KeyPath) -> tuple[Path, int]:
        """The file and the line of a descriptor's key."""
        path, document = self._described_in[descriptor.kind, descriptor.id]
        return path, document.line(at)

    def relative(self, path: Any) -> str:
        return relative(self.root, path)

    def _files(self, folder: str, *suffixes: str) -> list[Path]:
        found = (self.root / folder).glob("*")
        return sorted(path for path in found if path.suffix.lower() in suffixes and path.name[0] != ".")

    def _file_digests(self) -> list[Any]:
        declared = [*self._files("notebooks/scenarios", ".ipynb"), *self._files("registry", ".yaml", ".yml")]
        defining = [c.file for c in self.components.values() if c.file and not c.builtin]
        imported = [Path(str(module.__file__)) for module in self._modules]
        files = dict.fromkeys([self.root / "bootstrap.py", *imported, *declared, *defining])
        return [*((path, digest_path(path)) for path in files), *global_registrations.values()]

    def _add(self, component: Component) -> None:
        other = self.components.get((component.group, component.id))
        is_same = other and (other.file, other.location) == (component.file, component.location)
        if other and not (other.builtin or is_same):
            where = " and ".join(self.relative(c.file or "a cell") for c in (other, component))
            self._report(f"the {component} is defined twice, in {where}; rename one", component.file)
        self.components[component.group, component.id] = component

    def _load_python(self) -> None:
        """What `bootstrap.py` registers, and then what was registered at other times."""
        # A library that is installed as editable must run anew, in order to register again.
        editable = {
            component.target.__module__.partition(".")[0]
            for component in global_registrations.values()
            if component.file and not is_installed(component.file)
        }
        loaded, error = self._import_project(editable)
        if error and editable:  # some can run only once in a process, as many compiled extensions do
            loaded, error = self._import_project(set())
        if error:
            self._bootstrap_failed(error)
        for component in loaded:
            self._add(component)
        for component in global_registrations.values():
            key, file = (component.group, component.id), component.file
            if file and is_installed(file):
                if key not in self.components or self.components[key].builtin:
                    self.components[key] = self._pinned(component)
            elif not file or find_root(file.parent) in (None, self.root):  # else it is another project's
                self.components.setdefault(key, replace(component, location=None))

    def _import_project(self, packages: set[str]) -> tuple[list[Component], BaseException | None]:
        """What it registers, and the error that cut it short."""
        if not (self.root / "bootstrap.py").is_file():
            return [], None
        error = None
        with isolated_imports(self.root, packages) as self._modules, collecting(self.root) as registered:
            try:
                run_bootstrap(self.root)
            except (Exception, SystemExit) as raised:
                error = raised
            return [self._pinned(component) for component in registered], error

    def _pinned(self, component: Component) -> Component:
        """With the digests of its file, and of the project's files that hold its base classes."""
        bases = component.target.__mro__ if inspect.isclass(component.target) else ()
        files = [component.file, *(file for file in map(source_file, bases) if is_owned(file, self.root))]
        digests = [source_digests(file) for file in dict.fromkeys(files) if file]
        by_line_ends = tuple(digest([each[ends] for each in digests]) for ends in LINE_ENDS)
        return replace(component, source_digests=by_line_ends)

    def _bootstrap_failed(self, error: BaseException) -> None:
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
        file, line = next((p for p in reversed(places) if is_owned(p[0], self.root)), ("bootstrap.py", 1))
        ported = isinstance(error, ImportError) and (error.name or "").partition(".")[0] == "adgtk"
        remedy = "change `from adgtk…` to `from adgtk_nb`" if ported else "fix that line"
        message = f"loading the project's components raised {type(error).__name__}: {error}; {remedy}"
        self.findings.append(Finding("bootstrap_failed", message, file=self.relative(file), line=line))

    def _add_descriptor(self, path: Path, document: Document) -> None:
        try:
            descriptor: Any = read_descriptor(document)
        except ModelError as error:
            for at, message in error.problems:
                self._report(message, path, document.line(at))
            return
        kind, id = descriptor.kind, descriptor.id
        first, _ = self._described_in.setdefault((kind, id), (path, document))
        if self.descriptors[kind].setdefault(id, descriptor) is not descriptor:
            message = f"the {kind} {id!r} is already described in {self.relative(first)}; rename one"
            self._report(message, path, document.line(("id",)))

    def _report(self, message: str, file: Path | None, line: int | None = None) -> None:
        self.findings.append(Finding("descriptor_invalid", message, file=self.relative(file), line=line or 1))

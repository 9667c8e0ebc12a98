"""The factory: everything that one project's blueprints can name."""

import inspect
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..blueprint.files.project_files import relative
from ..blueprint.files.yaml_files import Document, read_documents
from ..blueprint.schema.codes import FileError, Finding, KeyPath
from ..blueprint.schema.descriptors import KINDS, read_descriptor
from ..blueprint.schema.digests import LINE_ENDS, digest, digest_path, source_digests
from ..blueprint.schema.object_ids import ObjectId
from ..blueprint.schema.parameter import Parameter
from ..blueprint.schema.validation import ModelError
from ..errors import AdgtkError
from .importing import find_root, import_name, is_installed, is_owned, isolated_imports, run_bootstrap
from .registration import Registration, collecting, describe, global_registrations, source_file
from .scenario_notebooks import Notebook, read_notebook
from .signatures import signature_parameters

if TYPE_CHECKING:
    from .snapshots import Snapshot


@dataclass(frozen=True, eq=False)
class Component(Registration):
    """A registration, with what a project's factory knows of it."""

    builtin: bool = False
    importable: bool = True
    source_digests: tuple[str, ...] = ()  # of its whole files as they were imported, by `LINE_ENDS`
    given_in: Path | None = None  # for an object that a blueprint holds itself, the project's root

    @cached_property
    def snapshot(self) -> "Snapshot | None":
        """Of an object that a blueprint holds itself. Raises AdgtkError if it cannot be sent to a run."""
        if not self.given_in:
            return None
        from .snapshots import take_snapshot

        try:
            return take_snapshot(self.target, self.given_in)
        except AdgtkError as error:
            raise AdgtkError(f"{self.id!r}: {error}") from None

    @property
    def is_function_agent(self) -> bool:
        return self.group == "agent" and callable(self.target) and not inspect.isclass(self.target)

    @property
    def needs_own_process(self) -> bool:
        """What a project registers, and whatever works on files, counts on a fresh process for each run."""
        return "workspace" in self.needs or not (self.builtin or self.given_in or self.is_function_agent)

    @cached_property
    def notebook(self) -> Notebook | None:
        """Raises FileError if it is damaged."""
        return read_notebook(self.file) if self.target is None and self.file else None

    @cached_property
    def _signature(self) -> tuple[dict[str, Parameter], bool]:
        if self.notebook:
            return self.notebook.parameters or {}, not self.notebook.is_python
        return signature_parameters(self.target, self.group)

    @property
    def parameters(self) -> dict[str, Parameter]:
        """Its parameters by name."""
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
        """One line for listings."""
        try:
            return self.notebook.summary if self.notebook else self.description
        except FileError as error:
            return f"(unreadable: {error.message})"


def builtin(item: Any, group: str) -> Component:
    """A built-in class, function or notebook."""
    if isinstance(item, Path):
        return Component(item.stem, group, item, builtin=True)
    known = describe(item, group=group)
    return Component(known.id, group, None, item, known.description, builtin=True)


class Factory:
    """A project's components and descriptors, as its files were when this was created."""

    def __init__(self, root: Path, builtins: Iterable[Component] = ()) -> None:
        self.root = root
        self.components = {(component.group, component.id): component for component in builtins}
        self.descriptors: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self.findings: list[Finding] = []
        self.modules: list[Path] = []
        self._places: dict[tuple[str, str], tuple[Path, Document]] = {}
        self._failed: set[tuple[str | None, str | None]] = set()  # (kind, id); None is any
        self._load_python()
        for path in self._files("notebooks/scenarios", ".ipynb"):
            self._add(Component(path.stem, "scenario", path))
        for path in self._files("registry", ".yaml", ".yml"):
            self._load_descriptors(path)
        self._loaded_digests = self._file_digests()

    @property
    def outdated(self) -> bool:
        """Whether it must be loaded again: a file has changed, or `bootstrap.py` failed."""
        failed = any(finding.code == "bootstrap_failed" for finding in self.findings)
        return failed or self._loaded_digests != self._file_digests()

    def find(self, id: str, group: str | None = None) -> Component | None:
        """A component of this group; with none, of any group, the project's own first."""
        if isinstance(id, ObjectId):
            return Component(id, group or "object", None, id.value, given_in=self.root)
        if group:
            return self.components.get((group, id))
        return next((c for c in reversed(self.components.values()) if c.id == id and c.target), None)

    def ids(self, group: str | None = None) -> list[str]:
        """The components of a group, with the descriptors of that kind."""
        found = {c.id for c in self.components.values() if (c.group == group if group else c.target)}
        return sorted(found | self.descriptors.get(group or "", {}).keys())

    def may_have_failed_to_load(self, kind: str, id: str) -> bool:
        """Whether it may be missing because of a load error that is already reported."""
        return not self._failed.isdisjoint([(None, None), (kind, None), (kind, id), (None, id)])

    def descriptor_finding(self, code: str, message: str, kind: str, id: str, at: KeyPath = ()) -> Finding:
        """A finding at a descriptor's own line."""
        path, document = self._places[kind, id]
        return Finding(code, message, file=self.relative(path), line=document.line(at))

    def relative(self, path: Any) -> str:
        return relative(self.root, path)

    def _files(self, folder: str, *suffixes: str) -> list[Path]:
        found = (self.root / folder).glob("*")
        return sorted(path for path in found if path.suffix.lower() in suffixes and path.name[0] != ".")

    def _file_digests(self) -> list[Any]:
        declared = [*self._files("notebooks/scenarios", ".ipynb"), *self._files("registry", ".yaml", ".yml")]
        defining = [it.file for it in self.components.values() if it.file and not it.builtin]
        files = dict.fromkeys([self.root / "bootstrap.py", *self.modules, *declared, *defining])
        return [*((path, digest_path(path)) for path in files), *global_registrations.values()]

    def _add(self, component: Component) -> None:
        other = self.components.get((component.group, component.id))
        if other and other.importable and not other.builtin and not _same_definition(other, component):
            where = " and ".join(self.relative(c.file or "a cell") for c in (other, component))
            message = f"the {component.group} {component.id!r} is defined twice, in {where}; rename one"
            self._report(message, component.file)
        self.components[component.group, component.id] = component

    def _load_python(self) -> None:
        # A package that is installed as editable must run anew too, in order to register again.
        packages = {
            it.target.__module__.partition(".")[0]
            for it in global_registrations.values()
            if it.on_import and it.file and not is_installed(it.file)
        }
        loaded, error = self._import_project(packages)
        if error and packages:  # some can run only once in a process, as many compiled extensions do
            loaded, error = self._import_project(set())
        if error:
            self._bootstrap_failed(error)
        for it in global_registrations.values():
            if self._is_unreachable(it) and (it.group, it.id) not in self.components:
                self._add(self._component(it, importable=False))
        for component in loaded:
            self._add(component)

    def _import_project(self, packages: set[str]) -> tuple[list[Component], BaseException | None]:
        """What it registers, and the error that cut it short."""
        error = None
        with isolated_imports(self.root, packages) as self.modules, collecting() as registrations:
            try:
                run_bootstrap(self.root)
                self._import_global_registrations(registrations)
            except (Exception, SystemExit) as raised:
                error = raised
            loaded = [self._component(it, importable=it.file is not None) for it in registrations]
        for registration in registrations:
            if registration.on_import and not is_owned(registration.file, self.root):
                # Its module has run, and importing it a second time would register nothing.
                global_registrations.setdefault(registration.key, registration)
        return loaded, error

    def _import_global_registrations(self, registrations: list[Registration]) -> None:
        """Add what was registered outside `bootstrap.py` and that a run can import, imported anew."""
        known = {(it.group, it.id) for it in registrations}
        for registration in list(global_registrations.values()):
            if (registration.group, registration.id) in known or not self._is_importable(registration):
                continue
            try:
                target = import_name(registration.target.__module__, registration.target.__qualname__)
            except AttributeError:  # it has been edited away
                continue
            registered_again = registration.on_import and is_owned(registration.file, self.root)
            if not registered_again:
                registrations.append(replace(registration, target=target))

    def _is_importable(self, registration: Registration) -> bool:
        file, target = registration.file, registration.target
        if not file or "<" in target.__qualname__ or not file.is_file():
            return False
        module = self.root.joinpath(*target.__module__.split("."))
        return is_installed(file) or file in (module.with_suffix(".py"), module / "__init__.py")

    def _is_unreachable(self, registration: Registration) -> bool:
        """Whether no run can import it, and it belongs to no other project."""
        file = registration.file
        if not file or "<" in registration.target.__qualname__:
            return True
        is_ours = file.is_file() and find_root(file.parent) in (None, self.root)
        return is_ours and not self._is_importable(registration)

    def _component(self, registration: Registration, *, importable: bool) -> Component:
        target, file = registration.target, registration.file
        files = [file] if file else []
        for base in target.__mro__ if inspect.isclass(target) else ():
            base_file = source_file(base)
            if base_file and base_file not in files and is_owned(base_file, self.root):
                files.append(base_file)
        digests = [source_digests(file) for file in files]
        by_line_ends = tuple(digest([each[ends] for each in digests]) for ends in LINE_ENDS)
        return Component(**vars(registration), importable=importable, source_digests=by_line_ends)

    def _bootstrap_failed(self, error: BaseException) -> None:
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
        file, line = next((p for p in reversed(places) if is_owned(p[0], self.root)), ("bootstrap.py", 1))
        ported = isinstance(error, ImportError) and (error.name or "").partition(".")[0] == "adgtk"
        remedy = "change `from adgtk…` to `from adgtk_nb`" if ported else "fix that line"
        message = f"loading the project's components raised {type(error).__name__}: {error}; {remedy}"
        self.findings.append(Finding("bootstrap_failed", message, file=self.relative(file), line=line))
        self._failed |= {(group, None) for group in ("scenario", "agent", "evaluator", "component")}

    def _load_descriptors(self, path: Path) -> None:
        try:
            documents = read_documents(path)
        except FileError as error:
            self._failed.add((None, None))
            self._report(error.message, path, error.line)
            return
        for document in documents:
            try:
                descriptor: Any = read_descriptor(document)
            except ModelError as error:
                named = isinstance(document.data, dict) and "id" in document.data
                self._failed.add((None, str(document.data["id"]) if named else None))
                for at, message in error.problems:
                    self._report(message, path, document.line(at))
                continue
            key = descriptor.kind, descriptor.id
            if key in self._places:
                first = self.relative(self._places[key][0])
                message = f"the {descriptor.kind} {descriptor.id!r} is already described in {first}"
                self._report(f"{message}; rename one", path, document.line(("id",)))
            else:
                self.descriptors[descriptor.kind][descriptor.id] = descriptor
                self._places[key] = path, document

    def _report(self, message: str, file: Path | None, line: int | None = None) -> None:
        self.findings.append(Finding("descriptor_invalid", message, file=self.relative(file), line=line or 1))


def _same_definition(one: Component, other: Component) -> bool:
    names = {getattr(component.target, "__qualname__", None) for component in (one, other)}
    return one.file == other.file and len(names) == 1

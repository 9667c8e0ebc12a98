"""The bubblewrap sandbox: what a command sees of this machine."""

import os
import shutil
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from ...blueprint.planning.imports import script_imports
from ...blueprint.planning.installations import editable_sources, links

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/run/systemd/resolve")


def unavailable() -> str | None:
    """Why this machine cannot make a sandbox, if it cannot."""
    if sys.platform != "linux":
        return "the sandbox needs Linux"
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed (apt install bubblewrap)"
    with tempfile.TemporaryDirectory() as folder:
        trial = ["bwrap", *options(Path(folder), Path(folder), network=False, readable=[]), "/usr/bin/env"]
        done = subprocess.run(trial, capture_output=True, text=True, errors="replace")
    return f"bubblewrap may make no namespaces here ({done.stderr.strip()})" if done.returncode else None


def options(root: Path, cwd: Path, network: bool, readable: Iterable[Path]) -> list[str]:
    """For `bwrap`. Only the system and what is `readable` exist inside, and only `cwd` can be changed."""
    words = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    if network:
        words.append("--share-net")
    names = map(os.path.normpath, [*_SYSTEM, *map(str, readable)])
    wanted = {Path(name) for name in names if os.access(name, os.F_OK)}
    wanted |= {path.resolve() for path in wanted}
    shown = {path for path in wanted if not path.is_relative_to(cwd)}
    in_project = {path for path in shown if root in path.parents}
    words += _read_only(shown - in_project)
    words += ["--tmpfs", str(root)]  # hides the project even where it lies in something shown, as in /opt
    words += _read_only(in_project)
    return [*words, "--bind", str(cwd), str(cwd), "--chdir", str(cwd), "--"]


def _read_only(paths: set[Path]) -> Iterator[str]:
    """A link stays a link, since programs look for their libraries beside their real file."""
    for path in sorted(paths):
        if paths.isdisjoint(path.parents):
            real = path.resolve()
            yield from ("--ro-bind" if real == path else "--symlink", str(real), str(path))


def needed_by(files: Iterable[Path], root: Path) -> Iterator[Path]:
    """These programs and scripts, with their installations and the project's modules that they import."""
    yield from (Path(sys.prefix), Path(sys.base_prefix), Path(site.getusersitepackages()))
    for file in [Path(sys.executable), *files]:
        yield from _installation(file)
        if file.suffix == ".py" and file.is_relative_to(root) and file.is_file():
            yield from script_imports(file, root)


def _installation(program: Path) -> Iterator[Path]:
    """The program by each of its names, and what pip, pipx, uv, conda or npm installed with it."""
    for name in links(program):
        yield name
        prefix = name.parent.parent
        if (prefix / "pyvenv.cfg").is_file() or (prefix / "conda-meta").is_dir():
            yield from _environment(prefix)
        for folder in name.parents:  # where node looks for packages
            yield from (folder / "node_modules", folder / "package.json")


@cache
def _environment(prefix: Path) -> list[Path]:
    """A Python environment, the Python that it links to, and the code of its editable packages."""
    found = [prefix]
    for python in links(prefix / "bin/python"):
        if any(python.parent.parent.glob("lib*/python3*/os.py")):
            found.append(python.parent.parent)
        found.append(python)
    for source in editable_sources(prefix):
        packages = [marker.parent for marker in source.glob("*/__init__.py")]
        found += [source / "src", *source.glob("*.py"), *packages]
    return found

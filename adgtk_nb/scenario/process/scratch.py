"""Giving a scenario notebook that was opened by hand the surroundings of a real run."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ...blueprint.files.project_files import visible
from ...blueprint.files.yaml_files import YAML_SUFFIXES, read_document
from ...errors import AdgtkError
from .. import workspace
from ..spec import RunSpec


def enter(spec: RunSpec) -> None:
    root = spec.project_root
    if str(root) not in sys.path:
        sys.path.append(str(root))
    workspace.fill(spec.workspace, spec.task, root, set(_inputs(root)))
    # Any other notebook or script keeps its working directory, from which it finds the project.
    if Path.cwd() == root / "notebooks" / "scenarios":
        os.chdir(spec.workspace)


def _inputs(root: Path) -> Iterator[str]:
    """Those of every blueprint, since a kernel does not know which notebook it runs."""
    for file in visible(root / "blueprints"):
        with suppress(AdgtkError, LookupError, TypeError):  # planning reports a blueprint's faults
            for name in read_document(file).data["inputs"] if file.suffix in YAML_SUFFIXES else ():
                if root in Path(os.path.normpath(root / name)).parents and (root / name).exists():
                    yield os.path.relpath(root / name, root)

"""A study file: which experiments to compare, and how."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from ..errors import AdgtkError
from ..formatting import brief
from .codes import place
from .project_files import is_inside
from .validation import Model, ModelError, Names
from .yaml_files import check_name, read_document


def _inside(path: str) -> str:
    if not is_inside(path):
        raise ValueError(f"{brief(path)} is not inside the project; give a path below its root")
    return path


def _each_a_name(names: list[str]) -> list[str]:
    return [check_name(name) for name in names]


class StudySpec(Model):
    """One comparison. It runs nothing: every figure comes from the manifests."""

    name: Annotated[str, AfterValidator(check_name)]
    """The report's folder under `study-results/`; by default the file's stem."""
    description: str = ""
    """The question that the study answers."""
    tags: Names = []
    """Free labels."""
    experiments: Annotated[Names, AfterValidator(_each_a_name)] = Field(min_length=1)
    """The names of the blueprints whose runs are compared."""
    metrics: Names = []
    """What to compare; by default `passed` and the numeric metrics."""
    by: Names = []
    """The factors, tags or `experiment` to group by; by default experiment, then variant."""
    baseline: Any = None
    """The level of `by` that the others are compared with; by default the blueprint's baseline."""
    template: Annotated[str, AfterValidator(_inside)] | None = None
    """A report notebook of the project's own, in place of the built-in one."""


def read_study(path: Path) -> StudySpec:
    document = read_document(path)
    try:
        return StudySpec.read(document, name=path.stem)
    except ModelError as error:
        lines = [f"{place(path, document.line(at))}: {message}" for at, message in error.problems]
        raise AdgtkError("\n".join(lines)) from None

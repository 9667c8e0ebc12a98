"""A study file: which experiments to compare, and how."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ...errors import AdgtkError
from ...formatting import brief
from ..files.project_files import check_name, is_inside
from ..files.yaml_files import read_document
from .codes import place
from .validation import Model, ModelError, Names, as_list

FileName = Annotated[str, AfterValidator(check_name)]


def _check_inside(path: str) -> str:
    if not is_inside(path):
        raise ValueError(f"{brief(path)} is not inside the project; give a path below its root")
    return path


Inside = Annotated[str, AfterValidator(_check_inside)]


class StudySpec(Model):
    """One comparison. It runs nothing: every figure comes from the manifests."""

    name: FileName
    """The report's folder under `study-results/`; by default the file's stem."""
    description: str = ""
    """The question that the study answers."""
    tags: Names = []
    """Free labels."""
    experiments: Annotated[list[FileName], BeforeValidator(as_list)] = []
    """The names of the blueprints whose runs are compared."""
    table: Inside | None = None
    """In place of `experiments`, a Parquet file with a row for each run."""
    metrics: Names = []
    """The metrics that come first. The finding is about the first; by default `passed`."""
    by: Names = []
    """The factors, tags or `experiment` to group by; by default whatever tells the variants apart."""
    task: Names = []
    """The columns that name the task; by default `task_id`."""
    cluster: str | None = None
    """A column that dependent tasks share, such as a passage; by default `task_cluster`."""
    within: str | None = None
    """A column to also compare inside each of its values; by default `task_category`."""
    baseline: Any = None
    """The level of `by` that the others are compared with; by default the blueprint's baseline."""
    margin: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The loss that still counts as no worse, in the first metric's unit: 0.02 is 2 points of a rate."""
    template: Inside | None = None
    """A report notebook of the project's own, in place of the built-in one."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if bool(self.experiments) == bool(self.table):
            raise ValueError("a study needs either `experiments`, the names of blueprints, or a `table`")
        return self


def read_study(path: Path) -> StudySpec:
    """The study in a YAML file. Errors name their lines."""
    document = read_document(path)
    try:
        return StudySpec._read(document, name=path.stem)
    except ModelError as error:
        lines = [f"{place(path, document.line(at))}: {message}" for at, message in error.problems]
        raise AdgtkError("\n".join(lines)) from None

"""`adgtk-nb check`: a gate for CI, whose exit code says whether anything is worse than its baseline."""

from pathlib import Path
from typing import Any

from ..errors import AdgtkError
from ..project import Project

_WORSE, _UNDECIDED = 3, 4


def run_check(lab: Project, name: str, against: str | None, margin: float | None, metric: str | None) -> int:
    """Print the study's finding, and return the exit code."""
    given = {key: value for key, value in {"margin": margin, "metrics": metric}.items() if value is not None}
    study = lab.study(_study_keys(lab, name, against), **given)
    for experiment in study.spec.experiments:  # a gate must not pass on half of its question
        if experiment not in set(study.runs["experiment_name"]):
            raise AdgtkError(f"{experiment} has no runs to check; run it first")
    analysis = study.analysis
    assert analysis
    if study.spec.metrics:
        study.column(study.spec.metrics[0])  # raises, where a report would go on with another metric
    if analysis.differences.empty:
        raise AdgtkError(f"{name} has nothing to compare; name another experiment with --against")
    if analysis.margin is None:
        raise AdgtkError("say what loss is acceptable, such as --margin 0.02 for 2 points of a rate")
    print(study)
    conclusions = set(analysis.differences["conclusion"])
    if "worse" in conclusions:
        return _WORSE
    return _UNDECIDED if "undecided" in conclusions else 0


def _study_keys(lab: Project, name: str, against: str | None) -> dict[str, Any]:
    if against is not None:
        new, old = (lab.study_of(given).spec.experiments[0] for given in (name, against))
        if new == old:
            raise AdgtkError(f"{new} cannot be checked against itself; run this version under another name")
        return {"experiments": [old, new], "by": "experiment", "baseline": old}
    is_study = name in lab.studies or Path(name).parent.name == "studies"
    study = lab.study(name) if is_study else lab.study_of(name)
    return study.spec.model_dump(exclude_defaults=True)

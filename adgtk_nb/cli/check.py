"""`adgtk-nb check`: a gate for CI, whose exit code says whether anything is worse than its baseline."""

from pathlib import Path
from typing import Any

from ..errors import AdgtkError
from ..formatting import count
from ..project import Project
from ..studies.analysis import metric_column
from ..studies.display_names import describe

_WORSE, _UNDECIDED = 3, 4


def run_check(lab: Project, name: str, against: str | None, margin: float | None, metric: str | None) -> int:
    """Print each conclusion, and return the exit code."""
    keys = _study_keys(lab, name, against)
    keys |= {key: value for key, value in {"margin": margin, "metrics": metric}.items() if value is not None}
    study = lab.study(keys)
    for experiment in study.spec.experiments:  # a gate must not pass on half of its question
        if experiment not in set(study.runs["experiment_name"]):
            raise AdgtkError(f"{experiment} has no runs to check; run it first")
    analysis = study.analysis
    assert analysis
    if study.spec.metrics:
        metric_column(analysis.evidence, study.spec.metrics[0])  # a report would fall back on another
    if not analysis.comparisons:
        raise AdgtkError(f"{name} has nothing to compare; name another experiment with --against")
    if analysis.margin is None:
        raise AdgtkError("say what loss is acceptable, such as --margin 0.02 for 2 points of a rate")
    scale, conclusions = analysis.scale, analysis.conclusions

    baseline = describe(analysis.labels[analysis.baseline_level])
    print(f"{scale.title} against {baseline}, with a margin of {scale.change(analysis.margin)}:")
    for level, comparison in analysis.comparisons.items():
        estimate = comparison.estimate
        figures = [comparison.why_not_compared or scale.change(estimate.value, estimate.width, "+")]
        if estimate.has_interval:
            figures.append(f"95% interval {scale.interval(estimate.low, estimate.high)}")
        figures.append(f"{count(comparison.n_pairs, 'task')} in common")
        print(f"  {describe(analysis.labels[level])}: {conclusions[level]} ({', '.join(figures)})")
    notes = study.notes
    if lost := int(analysis.data.is_lost.sum()):
        notes.append(f"A conclusion must also hold with {count(lost, 'lost run')} counted as fails.")
    if analysis.metric == "passed" and not analysis.counted["passed"].any():
        notes.append(
            "Nothing passed, not even in the baseline; check the evaluator and the expected answers."
        )
    if not scale.sign:
        notes.append(f"Higher {scale.name} is taken to be better, since it declares no direction.")
    for note in notes:
        print(f"Note: {note}")
    if "worse" in conclusions.values():
        return _WORSE
    return _UNDECIDED if "undecided" in conclusions.values() else 0


def _study_keys(lab: Project, name: str, against: str | None) -> dict[str, Any]:
    if against is not None:
        new, old = (lab.study_of(it).spec.experiments[0] for it in (name, against))
        if new == old:
            raise AdgtkError(f"{new} cannot be checked against itself; run this version under another name")
        return {"experiments": [old, new], "baseline": old}
    is_study = name in lab.studies or Path(name).parent.name == "studies"
    study = lab.study(name) if is_study else lab.study_of(name)
    return study.spec.model_dump(exclude_defaults=True)

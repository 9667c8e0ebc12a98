"""Plan, run and compare experiments on LLMs and agents in Jupyter.

>>> lab = Project()
>>> runs = lab.run("knowledge-on-off")
>>> compare(runs, "passed", by="knowledge")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .blueprint.planning.plan import Plan
    from .blueprint.schema.blueprint import Blueprint
    from .blueprint.schema.task import Task
    from .components.registration import BlueprintQuestion, SupportsFactory, register_to_factory
    from .errors import AdgtkError
    from .project import Project
    from .running.execution import Execution
    from .scenario.results import Answer, RunResult, RunResultBuilder, ScenarioProtocol, Score
    from .scenario.run import Run, current_run, solve_tasks
    from .scenario.tracking import MetricTracker, ObservationWriter
    from .stats.estimates import compare, effects, pass_at_k, summarize, tasks_needed
    from .stats.grader_agreement import agreement
    from .stats.leaderboards import leaderboard
    from .studies import plots
    from .studies.study import Study
    from .widgets.browser import RunBrowser
    from .widgets.composer import Composer
    from .widgets.labeller import Labeller
    from .widgets.monitor import RunMonitor
    from .widgets.plan_viewer import PlanViewer
    from .widgets.study_builder import StudyBuilder

__all__ = [
    "AdgtkError",
    "Answer",
    "Blueprint",
    "BlueprintQuestion",
    "Composer",
    "Execution",
    "Labeller",
    "MetricTracker",
    "ObservationWriter",
    "Plan",
    "PlanViewer",
    "Project",
    "Run",
    "RunBrowser",
    "RunMonitor",
    "RunResult",
    "RunResultBuilder",
    "ScenarioProtocol",
    "Score",
    "Study",
    "StudyBuilder",
    "SupportsFactory",
    "Task",
    "agreement",
    "compare",
    "current_run",
    "effects",
    "leaderboard",
    "pass_at_k",
    "plots",
    "register_to_factory",
    "solve_tasks",
    "summarize",
    "tasks_needed",
]

# Names load on first use, so that a run's process pays for no widgets and no statistics.
_HOMES = {
    "blueprint.schema.blueprint": ["Blueprint"],
    "components.registration": ["BlueprintQuestion", "SupportsFactory", "register_to_factory"],
    "blueprint.schema.task": ["Task"],
    "errors": ["AdgtkError"],
    "blueprint.planning.plan": ["Plan"],
    "project": ["Project"],
    "running.execution": ["Execution"],
    "scenario.run": ["Run", "current_run", "solve_tasks"],
    "scenario.results": ["Answer", "RunResult", "RunResultBuilder", "ScenarioProtocol", "Score"],
    "scenario.tracking": ["MetricTracker", "ObservationWriter"],
    "stats.estimates": ["compare", "effects", "pass_at_k", "summarize", "tasks_needed"],
    "stats.grader_agreement": ["agreement"],
    "stats.leaderboards": ["leaderboard"],
    "widgets.labeller": ["Labeller"],
    "studies.study": ["Study"],
    "widgets.browser": ["RunBrowser"],
    "widgets.composer": ["Composer"],
    "widgets.monitor": ["RunMonitor"],
    "widgets.plan_viewer": ["PlanViewer"],
    "widgets.study_builder": ["StudyBuilder"],
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module(".studies.plots", __name__)
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{home}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

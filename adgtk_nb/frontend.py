"""What the widgets and the command line need beyond the public names. It is not for users.

They call the public functions wherever those do, and reach the private members of
the public classes only through this module.
"""

import os
from typing import TYPE_CHECKING, Any

from .blueprint.matrix.variants import Variant
from .blueprint.planning.plan import Plan
from .blueprint.schema.blueprint import Blueprint
from .components.factory import Factory
from .project import Project
from .store.sharing import remove_execution as remove_execution

if TYPE_CHECKING:
    from .running.execution import Execution
    from .studies.analysis import Analysis
    from .studies.study import Study


def factory(lab: Project) -> Factory:
    """The components and descriptors that blueprints can name, as the files are now."""
    return lab._factory


def check_experiment(lab: Project, name: str) -> None:
    """Raise, with a suggestion, unless the name has a blueprint or runs."""
    lab._experiment_names(name)


def study_of_experiment(lab: Project, name: str) -> "Study":
    """The study whose report `Project.report` writes."""
    return lab._study_of_experiment(name)


def analysis(study: "Study") -> "Analysis | None":
    """The figures behind the finding; None if there are no runs."""
    return study._analysis


def blueprint_keys(data: dict[str, Any]) -> Any:
    """With the shorthands of the top level written out. Raises ValueError if they conflict."""
    return Blueprint._from_shorthand(data)


def start_regrade(lab: Project, name: str, workers: int | None) -> "Execution":
    return lab._start_regrade(name, workers)


def lacks_server(plan: Plan) -> bool:
    """Whether the baseline's agent is a built-in one that would find no model server to call."""
    if not plan._experiment or os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_KEY"):
        return False
    variant = plan._experiment.builder.variant(plan._experiment.builder.reference)
    if not (variant.agent and variant.agent.hook("first_request")):
        return False
    return not (variant.server or any(map(variant.agent_arguments.get, ("base_url", "api_key_env"))))


def changed_verdicts(execution: "Execution") -> list[dict[str, Any]]:
    """The rows that `Project.regrade` returns, so far."""
    return execution.changed_verdicts.to_dict("records")


def variants(plan: Plan) -> list[Variant]:
    """All of a plan's variants; none if it is refused for having far too many."""
    return plan._shown_variants()


def variant_count(plan: Plan) -> int:
    return len(plan._experiment.rows) if plan._experiment else 0


def variant_page(plan: Plan, page: slice) -> list[dict[str, tuple[Any, bool]]]:
    """For each of these variants, each factor's label and whether it differs from the baseline's.

    Only this page is worked out, so a large matrix costs no more than a small one.
    """
    if not plan._experiment:
        return []
    template = plan._experiment.builder
    return [
        {
            factor.name: (factor.labels[index], index != in_baseline)
            for factor, index, in_baseline in zip(template.factors, row, template.reference, strict=True)
        }
        for row in plan._experiment.rows[page]
    ]

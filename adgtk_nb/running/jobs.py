"""A job: all that a machine needs to make one run, as data that can travel."""

import os
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from ..blueprint.checks.resolving import ResolvedRuntime
from ..blueprint.matrix.variants import Variant
from ..blueprint.planning.experiment import Experiment
from ..blueprint.planning.pins import Pin, command_pins, input_pin
from ..blueprint.schema.blueprint import Blueprint
from ..blueprint.schema.descriptors import Runtime
from ..blueprint.schema.digests import digest
from ..blueprint.schema.parameter import components_in
from ..blueprint.schema.task import Task
from ..blueprint.schema.values import as_text
from ..components.component import Component
from ..gateway.destinations import Connection
from ..scenario.builtins import NOTEBOOKS
from ..scenario.spec import RunSpec

_SDKS = {  # with the parts that they import on first use
    "openai": (
        *("openai", "httpcore2", "openai.resources.chat.chat"),
        *("openai.resources.chat.completions.completions", "openai.resources.responses.responses"),
    ),
    "anthropic": ("anthropic", "httpcore2", "anthropic.resources.messages.messages"),
}


@dataclass(frozen=True)
class RuntimeLaunch:
    """A managed runtime in one environment."""

    runtime: Runtime
    variables: dict[str, str]
    most_alive: int  # of all the execution's managed runtimes on one machine

    @property
    def key(self) -> str:
        return repr((self.runtime.command, self.runtime.base_url, sorted(self.variables.items())))


@dataclass(frozen=True)
class Job:
    spec: RunSpec
    blueprint: Blueprint
    source: str
    parameters: dict[str, Any]
    variables: dict[str, str]
    runtime: Runtime | None
    launch: RuntimeLaunch | None
    needs_endpoint: dict[str, str]  # the built-ins that depend on an SDK's variables, each with its API
    preload: tuple[str, ...]
    signals: dict[str, str]  # for each plugin, the field of a reply that reports it
    observed: dict[str, str]  # the same for each dimension
    batch: str | None  # runs with the same name share a kernel; None gives the run a process of its own
    has_own_code: bool  # else only built-ins run
    grading_files: tuple[str, ...]  # pinned for grading, but in no hash

    def portable(self) -> "Job":
        """With relative POSIX paths, since a Windows path cannot be unpickled on Linux."""
        nowhere: Any = PurePosixPath()
        return replace(self, spec=replace(self.spec, project_root=nowhere, workspace=nowhere))


@dataclass(frozen=True, repr=False)
class _Built:
    """A notebook's parameter that holds components. It is injected as the code that builds them."""

    value: Any

    def __repr__(self) -> str:
        return (
            f'__import__("adgtk_nb.scenario.process.building", fromlist=["_"]).build_nested({self.value!r})'
        )


def run_job(experiment: Experiment, variant: Variant) -> Job:
    """What a variant's runs share."""
    notebook = variant.scenario.notebook
    if notebook:
        given = variant.scenario.arguments.items()
        parameters = {name: _Built(value) if any(components_in(value)) else value for name, value in given}
        return replace(_job(experiment, variant, variant.server, notebook.text), parameters=parameters)
    job = _job(experiment, variant, variant.server, (NOTEBOOKS / "class-scenario.ipynb").read_text("utf-8"))
    return replace(job, spec=replace(job.spec, scenario=variant.scenario.portable()))


def regrade_job(experiment: Experiment) -> Job:
    """It has no agent, and a runtime only if a judge needs one."""
    server = None
    judges = [evaluator for evaluator in experiment.evaluators if "server" in evaluator.needs]
    if any(not judge.all_arguments.get("base_url") for judge in judges):
        server = experiment.builder.variant(experiment.builder.reference).server
    return _job(experiment, None, server, (NOTEBOOKS / "regrade.ipynb").read_text("utf-8"))


def distinct_jobs(experiment: Experiment) -> list[Job]:
    """Enough of them to show all that the runs need of a machine."""
    distinct = {
        (variant.server, variant.agent, repr([variant.agent_parameters, list(variant.variables)])): variant
        for variant in experiment.variants
    }
    return [run_job(experiment, variant) for variant in distinct.values()]


def _connection(
    experiment: Experiment, runtime: Runtime, launch: RuntimeLaunch | None, plugins: dict[str, Any]
) -> Connection:
    """A managed runtime gets the plugins' values at its start, and an external one with each request."""
    started_with = None
    if launch:
        inputs = [input_pin(name, experiment.root) for name in experiment.blueprint.inputs]
        files = [pin.behaviour_digest for pin in [*command_pins(runtime.command, experiment.root), *inputs]]
        started_with = [runtime.command, files, launch.variables]
    identity = digest([str(runtime.base_url).rstrip("/"), runtime.version, started_with])
    return Connection(
        str(runtime.base_url), runtime.api_key_env, {} if launch else plugins, identity, runtime.api
    )


def _files(experiment: Experiment, pins: list[Pin]) -> tuple[str, ...]:
    return tuple(Path(os.path.relpath(pin.path, experiment.root)).as_posix() for pin in pins if pin.path)


def _sdk_modules(components: list[Component], files: list[Path]) -> list[str]:
    """Those that the user's code seems to need. Each kernel would take a second and 40 MB over its own."""
    names = [name for component in components if component.snapshot for name in component.snapshot.modules]
    names += [file.read_text("utf-8", "replace") for file in files if file.suffix == ".py" and file.is_file()]
    return [
        module for sdk, modules in _SDKS.items() if any(sdk in name for name in names) for module in modules
    ]


def _job(experiment: Experiment, variant: Variant | None, server: ResolvedRuntime | None, source: str) -> Job:
    blueprint = experiment.blueprint
    evaluators = tuple(evaluator.portable() for evaluator in experiment.evaluators)
    agent = variant.agent.portable() if variant and variant.agent else None
    plugins, variables = (variant.plugins, variant.variables) if variant else ({}, {})
    runtime = server.runtime if server else None
    launch = connection = None
    if server and server.lifecycle == "managed":
        most_alive = blueprint.limits.max_runtimes if "{port}" in str(server.runtime.base_url) else 1
        launch = RuntimeLaunch(server.runtime, variant.plugin_variables if variant else {}, most_alive)
    if server and server.mode != "direct":
        connection = _connection(experiment, server.runtime, launch, plugins)
    callers = [caller for caller in [*evaluators, agent] if caller and "server" in caller.needs]
    keys = [runtime and runtime.api_key_env, *(request.arguments.get("api_key_env") for request in callers)]
    described = experiment.descriptors["plugin"]
    components = experiment.components(variant)
    has_own_code = not all(component.builtin for component in components)
    own_files = _files(experiment, experiment.setup_pins(variant) if variant else [])
    spec = RunSpec(
        experiment=experiment.name,
        task=Task(),
        seed=0,
        project_root=experiment.root,
        agent=agent,
        evaluators=evaluators,
        nested={id: component.portable() for id, component in experiment.nested.items()},
        connection=connection,
        secrets=tuple(dict.fromkeys([*blueprint.secrets, *(as_text(key) for key in keys if key)])),
        declared=(*blueprint.secrets, *variables),
        inputs=tuple(blueprint.inputs),
        sandbox=blueprint.isolation.sandbox != "none",
        network=blueprint.isolation.network,
        overlaps=experiment.overlaps_runs(variant),
        watches_data=blueprint.isolation.process != "shared" and has_own_code,
        cell_objects=experiment.cell_objects(variant),
        pinned=dict.fromkeys(_files(experiment, experiment.grading_pins), "grading")
        | dict.fromkeys(own_files, "run"),
        examples=experiment.examples(variant) if variant else (),
    )
    without_address = {
        caller.name: caller.arguments.get("api") or "chat"
        for caller in callers
        if not (connection or caller.arguments.get("base_url") or caller.arguments.get("api_key_env"))
    }
    preload = ["adgtk_nb.scenario.run", "adgtk_nb.scenario.builtins"]
    if has_own_code:
        preload.append("adgtk_nb.scenario.process.interception")
        if connection and not (agent and agent.builtin):  # the user's code is likely to make a client
            preload += _SDKS["openai"]
    preload += _sdk_modules(components, [experiment.root / name for name in spec.pinned])
    batch = variant.id if variant else "regrade"
    return Job(
        spec=spec,
        blueprint=blueprint,
        source=source,
        parameters={},
        variables=variables,
        runtime=runtime,
        launch=launch,
        needs_endpoint=without_address,
        preload=tuple(dict.fromkeys(preload)),
        signals={id: described[id].signal for id in plugins if id in described and described[id].signal},
        observed={dimension.id: dimension.response_field for dimension in experiment.observed_dimensions},
        batch=batch if experiment.shares_kernel(variant) else None,
        has_own_code=has_own_code,
        grading_files=_files(experiment, [pin for pin in experiment.grading_pins if not pin.in_grading_hash]),
    )

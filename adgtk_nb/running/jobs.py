"""A job: all that a machine needs to make one run, as data that can travel."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ..blueprint.checks.resolving import ResolvedRuntime
from ..blueprint.matrix.variants import Variant
from ..blueprint.planning.experiment import Experiment
from ..blueprint.planning.pins import Pin, command_pins, input_pin
from ..blueprint.schema.blueprint import Blueprint
from ..blueprint.schema.descriptors import Runtime
from ..blueprint.schema.digests import digest, files_in
from ..blueprint.schema.parameter import components_in
from ..blueprint.schema.task import Task
from ..blueprint.schema.values import as_text
from ..components.component import Component
from ..gateway.destinations import Connection
from ..kernels import NotebookJob
from ..scenario.builtins import NOTEBOOKS
from ..scenario.spec import RunSpec

_SDKS = {  # with the parts that they import on first use
    "openai": (
        *("openai", "httpcore2", "openai.resources.chat.chat"),
        *("openai.resources.chat.completions.completions", "openai.resources.responses.responses"),
    ),
    "anthropic": ("anthropic", "httpcore2", "anthropic.resources.messages.messages"),
}
_ASKS_A_MODEL = re.compile(
    r"(?m)openai|anthropic|litellm|pydantic_ai|(^|import )(httpx|requests)\b|\.(ask|(async_)?client)\b"
)
# Another environment's kernel may lack this package.
_PRELUDE = """
import contextlib
with contextlib.suppress(ImportError):
    from adgtk_nb.scenario.process import interception, watching
    watching.start()
"""
_NO_PATH: Any = PurePosixPath()  # a Windows path cannot be unpickled on Linux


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
    """What a variant's runs share. The host fills in the paths, and what is each run's own."""

    spec: RunSpec
    notebook: NotebookJob
    blueprint: Blueprint
    runtime: Runtime | None
    launch: RuntimeLaunch | None
    needs_endpoint: dict[str, str]  # the built-ins that depend on an SDK's variables, each with its API
    signals: dict[str, str]  # for each plugin, the field of a reply that reports it
    observed: dict[str, str]  # the same for each dimension
    batch: str | None  # runs with the same name share a kernel; None gives the run a process of its own
    grading_files: tuple[str, ...]  # pinned for grading, but in no hash


@dataclass(frozen=True, repr=False)
class _Built:
    """A notebook's parameter that holds components. It is injected as the code that builds them."""

    value: Any

    def __repr__(self) -> str:
        return (
            f'__import__("adgtk_nb.scenario.process.building", fromlist=["_"]).build_nested({self.value!r})'
        )


def distinct_jobs(experiment: Experiment) -> list[Job]:
    """Enough of them to show all that the runs need of a machine."""
    distinct = {
        (variant.server, variant.agent, repr([variant.agent_parameters, list(variant.variables)])): variant
        for variant in experiment.variants
    }
    return [make_job(experiment, variant) for variant in distinct.values()]


def _connection(
    experiment: Experiment, runtime: Runtime, launch: RuntimeLaunch | None, plugins: dict[str, Any]
) -> Connection:
    """A managed runtime gets the plugins' values at its start, and an external one with each request."""
    started_with = None
    if launch:
        inputs = [input_pin(name, experiment.root) for name in experiment.blueprint.inputs]
        files = [pin.behaviour() for pin in [*command_pins(runtime.command, experiment.root), *inputs]]
        started_with = [runtime.command, files, launch.variables]
    identity = digest([str(runtime.base_url).rstrip("/"), runtime.version, started_with])
    return Connection(
        str(runtime.base_url), runtime.api_key_env, {} if launch else plugins, identity, runtime.api
    )


def _files(experiment: Experiment, pins: list[Pin]) -> tuple[str, ...]:
    return tuple(Path(os.path.relpath(pin.path, experiment.root)).as_posix() for pin in pins if pin.path)


def _unhashed_grading_files(experiment: Experiment) -> Iterator[str]:
    for name in _files(experiment, [pin for pin in experiment.grading_pins if not pin.in_grading_hash]):
        yield from [f"{name}/{inner}" for inner in files_in(experiment.root / name)] or [name]


def _own_code(components: list[Component], pins: list[Pin]) -> str:
    """The source of the user's components, with the modules that those from a cell use."""
    snapshots = [component.snapshot for component in components if component.snapshot]
    texts = [text for snapshot in snapshots for text in (snapshot.source, *snapshot.modules)]
    files = [pin.path for pin in pins if pin.path and pin.path.suffix == ".py" and pin.path.is_file()]
    return "\n".join([*texts, *(file.read_text("utf-8", "replace") for file in files)])


def _preload(spec: RunSpec, components: list[Component], code: str) -> tuple[str, ...]:
    """With the SDKs that the user's code seems to need. A kernel takes a second and 40 MB over its own."""
    modules = ["adgtk_nb.scenario.run", "adgtk_nb.scenario.builtins"]
    if not all(component.builtin for component in components):
        modules.append("adgtk_nb.scenario.process.interception")
        if spec.connection and not (spec.agent and spec.agent.builtin):  # it is likely to make a client
            modules += _SDKS["openai"]
    for sdk, parts in _SDKS.items():
        if sdk in code:
            modules += parts
    return tuple(dict.fromkeys(modules))


def _grading_server(experiment: Experiment, code: str) -> ResolvedRuntime | None:
    """The baseline's runtime, if a regrade's evaluators may call it. None is started on a mere chance."""
    server = experiment.builder.variant(experiment.builder.reference).server
    for evaluator in experiment.evaluators:
        if "server" in evaluator.needs and not evaluator.all_arguments.get("base_url"):
            return server
        if (
            server
            and not evaluator.builtin
            and (server.lifecycle == "external" or _ASKS_A_MODEL.search(code))
        ):
            return server
    return None


def make_job(experiment: Experiment, variant: Variant | None) -> Job:
    """With no variant, that of regrades, which have no agent."""
    blueprint, components = experiment.blueprint, experiment.components(variant)
    own_pins = experiment.setup_pins(variant) if variant else []
    code = _own_code(components, own_pins + experiment.grading_pins)
    server = variant.server if variant else _grading_server(experiment, code)
    scenario, parameters = None, {}
    if not variant:
        source = (NOTEBOOKS / "regrade.ipynb").read_text("utf-8")
    elif variant.scenario.notebook:
        source, given = variant.scenario.notebook.text, variant.scenario.arguments.items()
        parameters = {name: _Built(value) if any(components_in(value)) else value for name, value in given}
    else:
        source = (NOTEBOOKS / "class-scenario.ipynb").read_text("utf-8")
        scenario = variant.scenario.portable()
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
    keys = [request.arguments.get("api_key_env") for request in callers]
    if runtime and (variant or callers or os.getenv(runtime.api_key_env or "")):  # a regrade may need none
        keys.insert(0, runtime.api_key_env)
    described = experiment.descriptors["plugin"]
    has_own_code = not all(component.builtin for component in components)
    spec = RunSpec(
        experiment=experiment.name,
        task=Task(),
        seed=0,
        project_root=_NO_PATH,
        workspace=_NO_PATH,
        scenario=scenario,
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
        | dict.fromkeys(_files(experiment, own_pins), "run"),
        examples=experiment.examples(variant) if variant else (),
    )
    without_address = {
        caller.name: caller.arguments.get("api") or "chat"
        for caller in callers
        if not (connection or caller.arguments.get("base_url") or caller.arguments.get("api_key_env"))
    }
    notebook = NotebookJob(
        source,
        output=None,
        workspace=_NO_PATH,
        import_root=_NO_PATH,
        parameters=parameters,
        environment=variables,
        kernel=blueprint.isolation.kernel,
        preload=_preload(spec, components, code),
        prelude=_PRELUDE if has_own_code else "",
    )
    batch = variant.id if variant else "regrade"
    return Job(
        spec=spec,
        blueprint=blueprint,
        notebook=notebook,
        runtime=runtime,
        launch=launch,
        needs_endpoint=without_address,
        signals={id: described[id].signal for id in plugins if id in described and described[id].signal},
        observed={dimension.id: dimension.response_field for dimension in experiment.observed_dimensions},
        batch=batch if experiment.shares_kernel(variant) else None,
        grading_files=tuple(_unhashed_grading_files(experiment)),
    )

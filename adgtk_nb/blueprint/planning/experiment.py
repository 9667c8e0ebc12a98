"""Everything that an execution needs from a valid plan."""

import hashlib
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ...components.component import Component
from ...components.factory import Factory
from ...components.snapshots import pickled
from ...datasets.loading import all_tasks
from ...datasets.selection import check_filters, seeded_order, select_tasks
from ...errors import AdgtkError
from ..checks.resolving import ResolvedRuntime
from ..matrix.strategies import MatrixRow
from ..matrix.variants import Nested, Variant, VariantBuilder, with_defaults
from ..schema.blueprint import Blueprint
from ..schema.dataset_request import DatasetRequest
from ..schema.descriptors import BUILTIN_METRICS
from ..schema.digests import LINE_ENDS, canonical_json, digest, digest_text
from ..schema.task import Task
from ..schema.values import is_component
from . import pins
from .pins import Pin

T = TypeVar("T")

# Not `expected_pattern`: an example is to show the working that the pattern cuts from an answer.
_KEYS_OF_EXAMPLES = {"columns", "expected_as", "header_row", "encoding", "delimiter", "sheet"}


def spread(items: Sequence[T], most: int) -> Sequence[T]:
    """At most that many, evenly spaced."""
    return items[:: math.ceil(len(items) / most) or 1]


def run_seed(seed: int, task_id: str | None, repetition: int) -> int:
    """Below 2**31, which every server and numpy take."""
    return int.from_bytes(hashlib.sha256(ascii((seed, task_id, repetition)).encode()).digest()[:4]) >> 1


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    blueprint: Blueprint
    builder: VariantBuilder
    rows: list[MatrixRow]
    tasks: list[Task]
    evaluators: list[Component]
    factory: Factory
    _taken: dict[Any, Any] = field(default_factory=dict)

    def _once(self, key: Any, take: Callable[[], T]) -> T:
        """What is read or pickled is taken once, so that a later edit cannot change what the plan says."""
        if key not in self._taken:
            self._taken[key] = take()
        return self._taken[key]

    @property
    def root(self) -> Path:
        return self.factory.root

    @property
    def descriptors(self) -> dict[str, dict[str, Any]]:
        return self.factory.descriptors

    @property
    def nested(self) -> Nested:
        return self.builder.nested

    @cached_property
    def variants(self) -> list[Variant]:
        return [self.builder.variant(row) for row in self.rows]

    def components(self, variant: Variant | None) -> list[Component]:
        """All that a run of this variant builds, or with None a regrade."""
        outermost = (variant.components if variant else []) + self.evaluators
        return [part for component in outermost for part in (component, *component.parts(self.nested))]

    def shares_kernel(self, variant: Variant | None) -> bool:
        """Whether a kernel makes many of this variant's runs, or with None many regrades."""
        isolation = self.blueprint.isolation
        if isolation.process != "auto":
            return isolation.process == "shared"
        components = self.evaluators + (variant.components if variant else [])
        isolated = (component.needs_own_process for component in components)
        return not (any(isolated) or self.tasks[0].folder or isolation.keep_workspace)

    def overlaps_runs(self, variant: Variant | None) -> bool:
        """Whether such a kernel makes them at once."""
        if self.blueprint.isolation.process == "shared":
            return True
        return all(component.can_overlap for component in self.components(variant))

    def cell_objects(self, variant: Variant | None) -> bytes:
        """One pickle of them all by id, so that they share their data as they do in the cell."""
        objects = {"".join(part.id): part.target for part in self.components(variant) if part.snapshot}
        return self._once(frozenset(objects), lambda: pickled(objects)) if objects else b""

    def example_pool(self, variant: Variant) -> tuple[str, list[Task]]:
        """The dataset's id and all that the variant's `shots_from` offers, in a seeded order."""
        source = variant.agent_arguments["shots_from"]
        return self._once(("examples", repr(source)), lambda: self._read_examples(source))

    def _read_examples(self, source: Any) -> tuple[str, list[Task]]:
        """A name or a DataFrame is read like the blueprint's dataset; a mapping has the keys of `dataset`."""
        dataset, seed = self.blueprint.dataset, self.blueprint.seed
        keys = _KEYS_OF_EXAMPLES
        if is_component(source):  # a DataFrame
            source, keys = source["factory_id"], {"columns", "expected_as"}
        if not isinstance(source, dict):
            source = (dataset.model_dump(include=keys) if dataset else {}) | {"id": source}
        request = DatasetRequest.parse(source)
        tasks = all_tasks(self.root, request)
        for finding in check_filters(tasks, request):
            raise AdgtkError(finding.message)
        distinct: dict[str, Task] = {}
        for task in seeded_order(select_tasks(tasks, request, seed), seed):
            if task.expected:
                question = repr((task.input, task.fields.get("choices")))
                distinct.setdefault(question, replace(task, folder=None))
        return request.id, list(distinct.values())

    def examples(self, variant: Variant) -> tuple[Task, ...]:
        """The worked examples of a built-in agent, with one to spare in case one is the task itself."""
        shots = variant.asks_model and variant.agent_arguments.get("shots")
        if not (shots and variant.agent_arguments.get("shots_from")):
            return ()
        _, pool = self.example_pool(variant)
        return tuple(pool[: int(shots) + 1])

    def first_request(self, variant: Variant, task: Task) -> dict[str, Any] | None:
        """Of a run, in the form of chat completions; None where the project's code decides it."""
        if not (variant.asks_model and variant.scenario.builtin):
            return None
        seed = run_seed(self.blueprint.seed, task.id, 1)
        return variant.builtin_agent.first_request(task, seed, self.examples(variant))

    def setup_pins(self, variant: Variant) -> list[Pin]:
        """The pins of what can change a variant's answers."""
        server, inputs = variant.server, self.blueprint.inputs
        found = list(self._once("inputs", lambda: [pins.input_pin(name, self.root) for name in inputs]))
        if server:
            found += self.server_pins(server)
        for component in variant.components:
            for part in [component, *component.parts(self.nested)]:
                found += self._component_pins(part)
        examples = self.examples(variant)
        if examples:
            dataset, _ = self.example_pool(variant)
            found.append(Pin(f"examples:{dataset}:{len(examples)}", pins.tasks_digest(examples)))
        if server and server.lifecycle == "managed":  # a plugin's dimension names its variable
            dimensions = [factor.dimension for factor in self.builder.factors if factor.target[0] == "plugin"]
            found += map(pins.descriptor_pin, dimensions)
        return found

    def setup(self, variant: Variant, last_used: Mapping[str | None, int]) -> dict[str, str]:
        """What shapes the variant's answers. Its digest is the `setup_hash`.

        Source that differs only in its line ends keeps the hash that stored runs used last.
        """
        pins = [pin for pin in self.setup_pins(variant) if pin.in_setup_hash]
        setups = [{pin.name: pin.behaviour(ends) for pin in pins} for ends in LINE_ENDS]
        return max(setups, key=lambda setup: last_used.get(digest(setup), -1))

    def conditions(self, variant: Variant) -> dict[str, str]:
        """What shapes answers though no hash covers it. It is compared only for runs that recorded it."""
        pins = self.setup_pins(variant)
        conditions = {pin.name: pin.behaviour() for pin in pins if not pin.in_setup_hash}
        arguments = variant.agent_arguments
        if variant.asks_model and not (variant.runtime_address or arguments.get("base_url")):
            name = "ANTHROPIC_BASE_URL" if arguments.get("api") == "messages" else "OPENAI_BASE_URL"
            address = variant.variables.get(name, os.environ.get(name, ""))
            conditions[name] = digest(address.rstrip("/"))
        return conditions

    def server_pins(self, server: ResolvedRuntime) -> list[Pin]:
        return self._once(server, lambda: list(pins.runtime_pins(server, self.root)))

    def _component_pins(self, component: Component) -> list[Pin]:
        key = component.group, component.id, pins.command_words(component)
        confined = self.blueprint.isolation.sandbox != "none"
        return self._once(key, lambda: list(pins.component_pins(component, self.factory, confined)))

    @cached_property
    def grading_pins(self) -> list[Pin]:
        """The pins of what can change a verdict."""
        found: list[Pin] = []
        for evaluator in self.evaluators:
            found += self._component_pins(evaluator)
            for part in evaluator.parts(self.nested):
                found += self._component_pins(part) if part.snapshot else [pins.adapter_pin(part)]
        return found

    def grading_hashes(self, task: Task, *, versions: bool = True) -> list[str]:
        """One for each kind of line end that matters. Format 1 hashed no `versions` of built-ins."""
        key = canonical_json(pins.answer_key(task))
        graders = self._once(("graders", versions), lambda: self._graders(versions))
        return [digest_text(f"[{each}, {key}]") for each in graders]

    def _graders(self, versions: bool) -> list[str]:
        """The part of a grading hash's JSON that all tasks share."""
        evaluators = []
        for evaluator, request in zip(self.evaluators, self.blueprint.evaluators, strict=True):
            entry: list[Any] = [evaluator.id, evaluator.arguments]
            if request.name or not request.required:
                entry += [request.name, request.required]
            if versions and evaluator.hook("version"):  # so that a resume regrades what an older one graded
                entry.append({"version": evaluator.hook("version")})
            evaluators.append(entry)
        hashed = [pin for pin in self.grading_pins if pin.in_grading_hash]
        pinned = [{pin.name: pin.behaviour(ends) for pin in hashed} for ends in LINE_ENDS]
        return list(dict.fromkeys(f"{canonical_json(evaluators)}, {canonical_json(each)}" for each in pinned))

    def all_pins(self) -> Iterator[Pin]:
        for variant in self.builder.representatives:
            yield from self.setup_pins(variant)
        yield from self.grading_pins
        used = [*self.observed_dimensions, *map(self.descriptors["metric"].get, self.blueprint.metrics)]
        for factor in self.builder.factors:
            used.append(factor.dimension)
            if factor.target[0] == "plugin":
                used.append(self.descriptors["plugin"].get(factor.target[1]))
        yield from map(pins.descriptor_pin, filter(None, used))
        if self.blueprint.dataset:
            yield Pin(f"dataset:{self.blueprint.dataset.id}", pins.tasks_digest(self.tasks))

    @property
    def observed_dimensions(self) -> list[Any]:
        return [dimension for dimension in self.descriptors["dimension"].values() if dimension.response_field]

    @property
    def declared_metrics(self) -> dict[str, dict[str, Any]]:
        declared: dict[str, dict[str, Any]] = {}
        for id in self.blueprint.metrics:
            declared[id] = BUILTIN_METRICS.get(id, {"unit": "", "direction": None})
            metric = self.descriptors["metric"].get(id)
            if metric:
                declared[id] = {"unit": metric.unit, "direction": metric.direction}
                if metric.bounded:  # left out otherwise, so that stored runs still have the same labels
                    declared[id]["bounded"] = True
        return declared

    def configuration(self, variant: Variant) -> dict[str, Any]:
        """The blueprint as it applies to one variant, with every default."""

        def complete(component: Component) -> dict[str, Any]:
            fixed = with_defaults(component.adapter.with_arguments(component.fixed), self.nested, every=True)
            return fixed | with_defaults(component, self.nested, every=True)

        agent = runtime = None
        server = variant.server
        if variant.agent:
            agent = {"id": variant.agent.id, "config": complete(variant.agent)}
        if server:
            runtime = server.runtime.model_dump(include={"id", "base_url", "api_key_env"})
            runtime |= {"mode": server.mode, "lifecycle": server.lifecycle}
        configuration: dict[str, Any] = self.blueprint.model_dump(exclude={"factors"}) | {
            "init_config": complete(variant.scenario),
            "agent": agent,
            "runtime": runtime,
            "evaluators": [{"id": each.id, "config": complete(each)} for each in self.evaluators],
            "variant": variant.values,
            "environment": variant.variables | variant.plugin_variables,
        }
        for part in self.components(variant):
            if part.snapshot and part.snapshot.definitions:  # no file holds the source of a cell's object
                configuration.setdefault("source", {})[f"{part.group}:{part.id}"] = part.snapshot.source
        return configuration

"""Which fields a draft's form has. Nothing here is a widget."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from ..blueprint.schema.blueprint import DEFAULT_SCENARIO, Api, DatasetRequest, Strategy
from ..blueprint.schema.codes import KeyPath
from ..blueprint.schema.parameter import MISSING, Parameter
from ..components.component import Component
from ..components.factory import Factory
from ..datasets.cells import column_key
from ..datasets.loading import dataset_names, first_rows
from ..errors import AdgtkError
from .draft import AGENT_ID, DIMENSIONS, SERVER_KEYS, Draft, values_of
from .field_editors import TEXT, Field
from .html_elements import caption, table

_USUAL_PARAMETERS = 4  # of a component's; the rest are rare
_COLUMNS = {"input": "question", "expected": "right answer", "choices": "choices"}
_TEXTS = Parameter("", list[str])
_KEY = Parameter("", str, help="The name of the environment variable that holds its key, if it needs one.")


class Form:
    """The `fields` for one state of a draft. Any other key that it has gets a field that takes YAML."""

    def __init__(self, draft: Draft, factory: Factory) -> None:
        self._draft, self._factory, self._factors = draft, factory, draft.mapping(DIMENSIONS)
        agents = values_of(TEXT, self._factors.get("agent", [draft.get(AGENT_ID)]))
        self._agents = self._components("agent", *(agents.values() if isinstance(agents, dict) else agents))
        self._asks_model = any("server" in agent.needs for agent in self._agents)
        self._has_runtime = bool(draft.get(("runtime", "id"), None) or "runtime" in self._factors)
        in_variables = os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_KEY")
        self._has_server = self._has_runtime or in_variables or draft.get(("runtime", "base_url"), None)
        self.fields: list[Field] = []
        self._add("What runs", *self._scenario(), *self._agent())
        self._add("Dimensions", *self._dimensions())
        self._add("Tasks and grading", *self._dataset(), *self._grading())
        self._add("Design", *self._design())
        for at in draft.keys_beside([field.at for field in self.fields]):
            self._add("Other keys", Field(at, ".".join(map(str, at)), Parameter(""), kind="other"))

    def _add(self, section: str, *fields: Field) -> None:
        self.fields += [replace(field, section=section) for field in fields]

    def _components(self, group: str, *entries: Any) -> list[Component]:
        """Without those that are unknown or damaged, which the plan says."""
        found = []
        for entry in entries:
            id = entry.get("id", entry.get("factory_id")) if isinstance(entry, dict) else entry
            with suppress(AdgtkError):
                component = self._factory.component(group, str(id))
                if component and component.parameters is not None:  # reading them raises for a damaged one
                    found.append(component)
        return found

    def _choice(self, at: KeyPath, group: str, **more: Any) -> Field:
        return Field(at, group.title(), options=tuple(self._factory.ids(group)), **more)

    def _arguments(self, component: Component, at: KeyPath) -> Iterator[Field]:
        for place, (name, parameter) in enumerate(component.parameters.items()):
            rare = place >= _USUAL_PARAMETERS and not parameter.required
            field = Field((*at, name), name, parameter, rare=rare, ask=f"Fill in the {name} of {component}.")
            if not parameter.controllable and self._draft.get(field.at) is MISSING:
                field = replace(field, locked=f"{component} does not let it be set")
            elif parameter.group is not None and parameter.kind == "list":
                field = replace(field, options=tuple(self._factory.ids(parameter.group)), id_key="factory_id")
            yield field

    def _fixed_or_varied(self, field: Field, factor: str) -> Iterator[Field]:
        subject = factor, field.parameter, field.at
        if factor not in self._factors:
            yield replace(
                field, actions={"Vary": partial(self._draft.vary, *subject)} if not field.locked else {}
            )
            return
        at, values = (*DIMENSIONS, factor), self._draft.mapping((*DIMENSIONS, factor))
        field = replace(field, at=at, rare=False, actions={"Fix": partial(self._draft.fix, *subject)})
        kind = dict if factor == "agent" else str | None
        are_named = values and all(isinstance(value, kind) for value in values.values())
        if not are_named or field.parameter.kind != "str":
            yield field
            return
        actions: dict[str, Any] = {"Add a value": partial(self._draft.add_value, at), **field.actions}
        yield replace(field, locked="see below", actions=actions)
        for name in values:
            remove = {"Remove": partial(self._draft.set, (*at, name), MISSING)} if len(values) > 1 else {}
            yield Field((*at, name), "name", kind="name", actions=remove)
            if factor != "agent":
                yield Field((*at, name), "text", replace(field.parameter, help=""), kind="text")
                continue
            yield Field((*at, name, "id"), "agent", options=field.options)
            if self._asks_model:
                yield Field((*at, name, "config", "model"), "model")
                yield from _server((*at, name, "config"), needed=not self._has_server)

    def _scenario(self) -> Iterator[Field]:
        yield Field(("description",), "Question", Parameter("", str, multiline=True))
        yield self._choice(("factory_id",), "scenario", example=DEFAULT_SCENARIO)
        for scenario in self._components("scenario", self._draft.get(("factory_id",), DEFAULT_SCENARIO)):
            for field in self._arguments(scenario, ("init_config",)):
                yield from self._fixed_or_varied(field, field.label)

    def _agent(self) -> Iterator[Field]:
        yield from self._fixed_or_varied(self._choice(AGENT_ID, "agent"), "agent")
        has_own_servers = self._asks_model and bool(self._draft.mapping((*DIMENSIONS, "agent")))
        rare = has_own_servers or not (self._agents and self._factory.ids("runtime"))
        yield from self._fixed_or_varied(self._choice(("runtime", "id"), "runtime", rare=rare), "runtime")
        shown_above = [*SERVER_KEYS, "model"] if has_own_servers else SERVER_KEYS if self._asks_model else []
        if self._asks_model and not (has_own_servers or self._has_runtime):
            is_in_agent = "base_url" in repr([self._draft.get(("agent",)), self._factors])
            address, *others = _server(("runtime",), needed=not (self._has_server or is_in_agent))
            actions = {} if "agent" in self._factors else {"Vary": self._draft.vary_server}
            yield from (replace(address, actions=actions), *others)
        for field in self._arguments(self._agents[0], ("agent", "config")) if self._agents else ():
            is_shared = all(field.label in agent.parameters for agent in self._agents)
            if is_shared and field.label not in shown_above:
                yield from self._fixed_or_varied(field, f"agent.{field.label}")

    def _dimensions(self) -> Iterator[Field]:
        """Only a factor can set one, so there is nowhere to keep a single value."""
        taken = [field.at for field in self.fields]
        for id, dimension in self._factory.descriptors["dimension"].items():
            field = Field(("dimension", id), id, dimension.parameter(id), rare=not self._agents)
            if not dimension.settable:
                yield replace(field, locked="it cannot be controlled, only observed")
            elif (*DIMENSIONS, id) not in taken:
                for line in self._fixed_or_varied(field, id):
                    yield line if id in self._factors else replace(line, locked="not varied")

    def _dataset(self) -> Iterator[Field]:
        root, request, rows = self._factory.root, self._draft.mapping(("dataset",)), []
        with suppress(AdgtkError, OSError):
            rows = first_rows(root, DatasetRequest.parse(request | {"sample": None}))
        headers = tuple(dict.fromkeys(name for row in rows for name in row))
        cells = [[caption(row.get(name, ""), 60) for name in headers[:12]] for row in rows]
        ask = "Choose a dataset. It is a file in datasets/, and Refresh finds a new one."
        field = Field(("dataset", "id"), "Dataset", options=tuple(dataset_names(root)), ask=ask)
        prompt = str(self._draft.get(("agent", "config", "prompt"), "{input}"))
        needed = self._asks_model and "{input}" in prompt and "factory_id" not in self._draft.data
        yield replace(field, needed=needed, note=table(headers[:12], cells, "rows"))
        has_choices = any(agent.adapter.id == "multiple-choice" for agent in self._agents)
        for ours, content in _COLUMNS.items() if headers else ():
            found = next((name for name in headers if column_key(name) == ours), "")
            at, ask = ("dataset", "columns", ours), f"Choose where the dataset has the {content}."
            field = Field(at, f"{ours.title()} column", options=headers, example=found, ask=ask)
            yield replace(field, parameter=_TEXTS, rare=not has_choices) if ours == "choices" else field
        if request:
            yield Field(("dataset", "sample"), "Sample", Parameter("", int), example="all tasks")

    def _grading(self) -> Iterator[Field]:
        ids, entries = tuple(self._factory.ids("evaluator")), self._draft.get(("evaluators",))
        yield Field(("evaluators",), "Evaluators", _TEXTS, ids, id_key="id")
        # A server that is told the agent's model will want the judge's too.
        names_model = "model':" in repr([self._draft.get(("agent",)), self._factors])
        for index, entry in enumerate(entries if isinstance(entries, list) else []):
            for evaluator in self._components("evaluator", entry):
                is_judge = "server" in evaluator.needs
                needs = {"model": names_model, "base_url": not self._has_server} if is_judge else {}
                for field in self._arguments(evaluator, ("evaluators", index, "config")):
                    rare = field.rare if is_judge else not field.parameter.required
                    needed = needs.get(field.label, False) and not evaluator.fixed.get(field.label)
                    yield replace(field, label=f"{evaluator.id} {field.label}", rare=rare, needed=needed)

    def _design(self) -> Iterator[Field]:
        strategies, rare = get_args(Strategy), not self._factors
        yield Field(("factors", "strategy"), "Strategy", options=strategies, example=strategies[0], rare=rare)
        for field in filter(lambda field: field.varied, self.fields):
            at = "factors", "baseline", field.at[-1]
            options = values_of(field.parameter, self._draft.get(field.at))
            parameter = Parameter("", bool if field.parameter.kind == "bool" else Any)
            yield Field(at, f"Baseline {at[-1]}", parameter, tuple(options), "automatic")
        yield Field(("repetitions",), "Repetitions", Parameter("", int, 1))
        yield Field(("stop_early", "goal"), "Stop early", TEXT, ("best", "difference"), "never", rare=rare)
        yield Field(("timeout_seconds",), "Timeout (s)", Parameter("", float))


def _server(at: KeyPath, needed: bool) -> Iterator[Field]:
    ask = "Give the model server's address."
    yield Field((*at, "base_url"), "Server", example="http://localhost:8000/v1", ask=ask, needed=needed)
    yield Field((*at, "api_key_env"), "Key variable", _KEY)
    yield Field((*at, "api"), "API", options=get_args(Api), example="chat")

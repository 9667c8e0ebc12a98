"""The agents that ask a model."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, Field, FiniteFloat, field_validator

from ...blueprint.schema.blueprint import Api
from ...blueprint.schema.task import Task
from ...blueprint.schema.validation import Url, Variable
from ...blueprint.schema.values import as_text
from ...components.component import Problem
from ...components.registration import BlueprintQuestion
from ...datasets.choice_keys import folded
from ...errors import AdgtkError
from ...gateway.apis import text_of
from .. import model_requests, placeholders
from ..context import run_context
from ..evaluators.answer_keys import acceptable_answers
from ..model_requests import Message
from ..results import Answer
from .tools import Tool, ask_with_tools, tools_by_name


class Chat(BaseModel, extra="allow"):
    """Asks a model, through OpenAI's or Anthropic's API.

    A descriptor's own parameter fills a placeholder if there is one, and else joins the request.
    """

    factory_id: ClassVar[str] = "chat"
    needs: ClassVar = ("server",)
    capabilities: ClassVar = {"token_usage": "verified"}
    interview_blueprint: ClassVar = [
        BlueprintQuestion.ml_string_field("system", "The system prompt."),
        BlueprintQuestion.ml_string_field("prompt", "The user's message; {input} and columns are filled in."),
        BlueprintQuestion.list_expand_field("tools", "Functions that the model may call.", group="tool"),
    ]

    model: Annotated[str | None, "The model's name on the server."] = None
    system: str | None = None
    prompt: str = "{input}"
    temperature: Annotated[FiniteFloat | None, Field(ge=0), "Left to the server unless given."] = None
    top_p: Annotated[float | None, Field(ge=0, le=1), "Left to the server unless given."] = None
    max_tokens: Annotated[int | None, Field(ge=1), "The longest answer."] = None
    stop: Annotated[list[str] | None, "Texts that end the answer."] = None
    send_seed: Annotated[bool, "Send the run's seed with the request."] = True
    extra_body: Annotated[dict[str, Any] | None, "More fields of the request."] = None
    base_url: Annotated[Url | None, "The server, if the blueprint has no runtime."] = None
    api_key_env: Annotated[Variable | None, "The variable that holds that server's key."] = None
    api: Annotated[Api | None, "The server's API; by default the runtime's, else chat."] = None
    shots: Annotated[int, Field(ge=0), "How many worked examples come first."] = 0
    shots_from: Annotated[str | dict[str, Any] | None, "The dataset of the worked examples."] = None
    tools: list[Any] = []
    max_turns: Annotated[int, Field(ge=1), "With tools, the most requests for one task."] = 10

    @field_validator("shots_from", mode="plain")
    @classmethod
    def _keep_data_frame(cls, value: Any) -> Any:
        return value

    @property
    def _others(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def _filled(self) -> list[str]:
        return placeholders.names_in(self.system) + placeholders.names_in(self.prompt)

    @cached_property
    def offered_tools(self) -> dict[str, Tool]:
        return tools_by_name(self.tools)

    def solve(self, task: Task) -> Answer:
        spec = run_context().spec
        ask = partial(
            model_requests.ask,
            model=self.model,
            options=self._options(),
            defaults=self._defaults(spec.seed),
            base_url=self.base_url,
            api_key_env=self.api_key_env,
            api=self.api,
        )
        messages = self._messages(task, spec.seed, spec.examples)
        if self.tools:
            return ask_with_tools(ask, messages, self.offered_tools, self.max_turns)
        return ask(messages)

    def _options(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("temperature", "top_p", "max_tokens", "stop")}
        options |= {name: value for name, value in self._others.items() if name not in self._filled}
        options |= self.extra_body or {}
        if self.tools:
            options["tools"] = [tool.schema for tool in self.offered_tools.values()]
        return options

    def _defaults(self, seed: int) -> dict[str, int]:
        return {"seed": seed} if self.send_seed else {}

    def _messages(self, task: Task, seed: int, examples: Sequence[Task]) -> list[Message]:
        """The system prompts, the worked examples, and then the task."""
        own = self._question(task)
        opening = []
        if self.system:
            opening.append({"role": "system", "content": placeholders.fill(self.system, self._values(task))})
        while own and _is_system(own[0]):
            opening.append(own.pop(0))
        others = [example for example in examples if not _same_question(example, task)]
        for example in others[: self.shots]:
            opening += [message for message in self._question(example) if not _is_system(message)]
            opening.append({"role": "assistant", "content": self._worked_answer(example)})
        return opening + own

    def _question(self, task: Task) -> list[Message]:
        """Of an input that is chat messages, `prompt` wraps the last one from the user."""
        values = self._values(task)
        if isinstance(task.input, str):
            return [{"role": "user", "content": placeholders.fill(self.prompt, values)}]
        messages = [dict(message) for message in task.input]
        last = next((message for message in reversed(messages) if message.get("role") == "user"), None)
        if last and self.prompt != "{input}":
            text = placeholders.fill(self.prompt, values | {"input": text_of(last)})
            parts = last["content"] if isinstance(last.get("content"), list) else []
            media = [part for part in parts if part.get("type") != "text"]
            last["content"] = [*media, {"type": "text", "text": text}] if media else text
        return messages

    def _values(self, task: Task) -> dict[str, Any]:
        # A column that this task lacks is left empty. A path into one stays as typed.
        blanks = {name: None for name in self._filled if not re.search(r"[.\[!:]", name)}
        return blanks | placeholders.task_values(task) | self._others

    def _worked_answer(self, example: Task) -> str:
        return next(iter(acceptable_answers(example)), as_text(example.expected))

    def first_request(self, task: Task, seed: int, examples: Sequence[Task] = ()) -> dict[str, Any]:
        """The first request of a run of this task, in the form of chat completions. It needs no run."""
        messages = self._messages(task, seed, examples)
        body, _ = model_requests.request_body(messages, self.model, self._options(), self._defaults(seed))
        return body

    def check(self, tasks: list[Task]) -> Iterator[Problem]:
        try:
            tools_by_name(self.tools)
        except AdgtkError as error:
            yield Problem(str(error), "tools")
        if self.shots and not self.shots_from:
            yield Problem("`shots` needs `shots_from`, the dataset that the examples come from", "shots")
        unfilled = list(placeholders.problems("system", self.system, tasks, self._others))
        unfilled += placeholders.problems("prompt", self.prompt, tasks, self._others)
        yield from unfilled[:1]
        if unfilled or not tasks:
            return
        if placeholders.task_names(tasks).isdisjoint(self._filled):
            yield Problem("every task would get the same prompt; put {input} in it", "prompt")
        if "choices" not in self._filled:
            yield from self._choices_not_shown(tasks[0])

    def _choices_not_shown(self, task: Task) -> Iterator[Problem]:
        shown = folded(" ".join(map(text_of, self._messages(task, seed=0, examples=()))))
        if any(folded(choice) not in shown for choice in _choices(task)):
            remedy = "use the agent `multiple-choice`, or put {choices} in the prompt"
            message = f"the tasks have choices that the model would not see; {remedy}"
            yield Problem(message, "prompt", warning=True)


def _is_system(message: Message) -> bool:
    return message.get("role") in ("system", "developer")


def _same_question(one: Task, other: Task) -> bool:
    """Ids do not tell, since those of two datasets may both be row numbers."""
    return one.text.split() == other.text.split() and sorted(_choices(one)) == sorted(_choices(other))


def _choices(task: Task) -> list[str]:
    choices = task.fields.get("choices")
    return list(map(as_text, choices)) if isinstance(choices, list) else []

"""The agents that ask a model."""

import inspect
import random
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import FiniteFloat

from ...blueprint.schema.task import Task
from ...blueprint.schema.values import as_text
from ...components.registration import BlueprintQuestion
from ...errors import AdgtkError
from .. import model_requests, placeholders, replies
from ..context import run_context
from ..evaluators.answer_keys import acceptable_answers
from ..evaluators.choice import LETTERS, Choice, choices_of, in_order
from ..model_requests import Message
from ..results import Answer
from ..tool_schemas import Tool, tools_by_name
from ..tools import ask_with_tools
from ..tracking import observe


class Chat:
    """Asks a model at any OpenAI-compatible endpoint."""

    factory_id = "chat"
    needs = ("server",)
    capabilities = {"token_usage": "verified"}
    interview_blueprint = [
        BlueprintQuestion.ml_string_field("system", "The system prompt."),
        BlueprintQuestion.ml_string_field(
            "prompt", "The user's message; {input} and other columns are filled in."
        ),
        BlueprintQuestion.float_field("temperature", "Left to the server unless given.", min_value=0),
        BlueprintQuestion.float_field("top_p", "Left to the server unless given.", min_value=0, max_value=1),
        BlueprintQuestion.int_field("max_tokens", "The longest answer.", min_value=1),
        BlueprintQuestion.int_field("shots", "How many worked examples come first.", min_value=0),
        BlueprintQuestion.list_expand_field("tools", "Functions that the model may call.", group="tool"),
        BlueprintQuestion.int_field("max_turns", "With tools, the most requests for one task.", min_value=1),
    ]

    def __init__(
        self,
        model: Annotated[str | None, "The model's name on the server."] = None,
        system: str | None = None,
        prompt: str = "{input}",
        temperature: FiniteFloat | None = None,
        top_p: float | None = None,
        max_tokens: int | None = None,
        stop: Annotated[list[str] | None, "Texts that end the answer."] = None,
        send_seed: Annotated[bool, "Send the run's seed with the request."] = True,
        extra_body: Annotated[dict[str, Any] | None, "More fields of the request."] = None,
        base_url: Annotated[str | None, "The server, if the blueprint has no runtime."] = None,
        api_key_env: Annotated[str | None, "The variable that holds that server's key."] = None,
        shots: int = 0,
        shots_from: Annotated[str | dict[str, Any] | None, "The dataset of the worked examples."] = None,
        tools: list[Any] = [],  # noqa: B006  (never changed; `tools: []` must be the same variant as none)
        max_turns: int = 10,
        **others: Any,
    ) -> None:
        self.model, self.system, self.prompt, self.others = model, system, prompt, others
        self.base_url, self.api_key_env, self.send_seed = base_url, api_key_env, send_seed
        self.shots, self.tools, self.max_turns = shots, tools, max_turns
        # A descriptor's own parameter fills a placeholder if there is one, and else joins the request.
        self.filled = placeholders.names_in(system) + placeholders.names_in(prompt)
        self.options = {
            "temperature": temperature,
            "top_p": top_p,
            "max_tokens": max_tokens,
            "stop": stop,
            **{name: value for name, value in others.items() if name not in self.filled},
            **(extra_body or {}),
        }

    def solve(self, task: Task) -> Answer:
        spec, tools = run_context().spec, tools_by_name(self.tools)
        ask = partial(
            model_requests.ask,
            model=self.model,
            options=self._options(tools),
            defaults=self._defaults(spec.seed),
            base_url=self.base_url,
            api_key_env=self.api_key_env,
        )
        messages = self._messages(task, spec.seed, spec.examples)
        if tools:
            return ask_with_tools(ask, messages, tools, self.max_turns)
        is_plain = len(messages) == 1 and isinstance(task.input, str)  # recorded as text, with no role
        return ask(messages[0]["content"] if is_plain else messages)

    def _options(self, tools: dict[str, Tool]) -> dict[str, Any]:
        return self.options | {"tools": [tool.schema for tool in tools.values()]} if tools else self.options

    def _defaults(self, seed: int) -> dict[str, int]:
        return {"seed": seed} if self.send_seed else {}

    def _messages(self, task: Task, seed: int, examples: Sequence[Task]) -> list[Message]:
        """The system prompts, the worked examples, and then the task."""
        own = self._question(task)
        opening = []
        if self.system:
            opening.append({"role": "system", "content": placeholders.fill(self.system, self._values(task))})
        while own and own[0].get("role") in ("system", "developer"):
            opening.append(own.pop(0))
        for example in [it for it in examples if not _same_question(it, task)][: self.shots]:
            opening += [it for it in self._question(example) if it.get("role") not in ("system", "developer")]
            opening.append({"role": "assistant", "content": self._worked_answer(example)})
        return opening + own

    def _question(self, task: Task) -> list[Message]:
        """Of an input that is chat messages, `prompt` wraps the last one from the user."""
        values = self._values(task)
        if isinstance(task.input, str):
            return [{"role": "user", "content": placeholders.fill(self.prompt, values)}]
        messages = [dict(message) for message in task.input]
        last = next((it for it in reversed(messages) if it.get("role") == "user"), None)
        if last and self.prompt != "{input}":
            text = placeholders.fill(self.prompt, values | {"input": replies.text_of(last)})
            parts = last["content"] if isinstance(last.get("content"), list) else []
            media = [part for part in parts if part.get("type") != "text"]
            last["content"] = [*media, {"type": "text", "text": text}] if media else text
        return messages

    def _values(self, task: Task) -> dict[str, Any]:
        # A column that this task lacks is left empty. A path into one stays as typed.
        blanks = {name: None for name in self.filled if not re.search(r"[.\[!:]", name)}
        return blanks | placeholders.task_values(task) | self.others

    def _worked_answer(self, example: Task) -> str:
        return next(iter(acceptable_answers(example)), as_text(example.expected))

    @staticmethod
    def check_tools(tools: list[Any]) -> None:
        """Raises AdgtkError if one cannot be offered to a model."""
        tools_by_name(tools)

    @classmethod
    def hides_choices(cls, arguments: dict[str, Any], task: Task) -> bool:
        """Whether the task has choices that are neither in its input nor filled into the prompt."""
        is_in_input = all(as_text(choice) in task.text for choice in _listed(task.fields.get("choices")))
        return not is_in_input and "choices" not in cls(**arguments).filled

    @classmethod
    def first_request(
        cls, arguments: dict[str, Any], task: Task, seed: int, examples: Sequence[Task] = ()
    ) -> dict[str, Any]:
        """The body of the first request that a run of this task sends. It needs no run."""
        agent = cls(**arguments)
        messages, options = agent._messages(task, seed, examples), agent._options(tools_by_name(agent.tools))
        body, _ = model_requests.request_body(messages, agent.model, options, agent._defaults(seed))
        return body

    @classmethod
    def plan_errors(cls, arguments: dict[str, Any], tasks: list[Task]) -> Iterator[str | tuple[str, str]]:
        yield from model_requests.endpoint_plan_errors(arguments)
        if arguments.get("shots") and not arguments.get("shots_from"):
            yield "shots", "`shots` needs `shots_from`, the dataset that the examples come from"
        if not tasks:
            return
        agent = cls(**arguments)
        for name, template in (("system", agent.system), ("prompt", agent.prompt)):
            if problems := list(placeholders.problems(template, tasks, agent.others)):
                yield from ((name, problem) for problem in problems)
                return
        if placeholders.task_names(tasks).isdisjoint(agent.filled):
            yield "prompt", "every task would get the same prompt; put {input} in it"


def _same_question(one: Task, other: Task) -> bool:
    """Ids do not tell, since those of two datasets may both be row numbers."""
    choices = [sorted(map(as_text, _listed(task.fields.get("choices")))) for task in (one, other)]
    return one.text.split() == other.text.split() and choices[0] == choices[1]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


class MultipleChoice(Chat):
    """Asks a model as `chat` does, and shows the task's choices with letters."""

    factory_id = "multiple-choice"

    def __init__(
        self,
        prompt: str = "{input}\n\n{choices}\n\nAnswer with the letter of the right choice.",
        shuffle: Annotated[bool, "Show the choices in an order that the run's seed decides."] = False,
        **others: Any,
    ) -> None:
        super().__init__(prompt=prompt, **others)
        self.shuffle = shuffle

    def solve(self, task: Task) -> Answer:
        if self.shuffle:
            context = run_context()
            order = context.choice_order = _shuffled(task, context.spec.seed)
            message = f"the choices were shown in the order {', '.join(LETTERS[old] for old in order)}"
            observe("note", ["component:multiple-choice"], message=message, choice_order=order)
        return super().solve(task)

    def _messages(self, task: Task, seed: int, examples: Sequence[Task]) -> list[Message]:
        shown = in_order(task, _shuffled(task, seed)) if self.shuffle else task
        return super()._messages(shown, seed, examples)

    def _values(self, task: Task) -> dict[str, Any]:
        choices = choices_of(task)
        single = {f"choices[{at}]": choice for at, choice in enumerate(choices)}
        lettered = "\n".join(f"{LETTERS[at]}. {choice}" for at, choice in enumerate(choices))
        return super()._values(task) | single | {"choices": lettered}

    def _worked_answer(self, example: Task) -> str:
        return Choice.read_key(example)[0]

    @staticmethod
    def choice_order(arguments: dict[str, Any], task: Task, seed: int) -> list[int] | None:
        """In which a run will show this task's choices. It needs no run."""
        return _shuffled(task, seed) if arguments.get("shuffle") and "choices" in task.fields else None

    @classmethod
    def plan_errors(cls, arguments: dict[str, Any], tasks: list[Task]) -> Iterator[str | tuple[str, str]]:
        try:
            for task in tasks:
                choices_of(task)
        except AdgtkError as error:
            yield str(error)
            return
        yield from super().plan_errors(arguments, tasks)
        if "choices" not in cls(**arguments).filled:
            yield "prompt", "the model would not see the choices; put {choices} in the prompt"


def _shuffled(task: Task, seed: int) -> list[int]:
    count = len(choices_of(task))
    return random.Random(seed).sample(range(count), count)


# The factory reads a class's parameters from its signature, and this class takes all of `chat`'s.
_own = inspect.signature(MultipleChoice).parameters
_inherited = dict(inspect.signature(Chat).parameters)
del _inherited["others"]
MultipleChoice.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    list((_inherited | dict(_own)).values())
)

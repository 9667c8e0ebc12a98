"""The agent that asks a model."""

from collections.abc import Iterator
from typing import Annotated, Any

from ...components.registration import BlueprintQuestion
from ...schema.task import Task
from .. import model_requests, placeholders
from ..context import run_context
from ..results import Answer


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
    ]

    def __init__(
        self,
        model: Annotated[str | None, "The model's name on the server."] = None,
        system: str | None = None,
        prompt: str = "{input}",
        temperature: float | None = None,
        top_p: float | None = None,
        max_tokens: int | None = None,
        stop: Annotated[list[str] | None, "Texts that end the answer."] = None,
        send_seed: Annotated[bool, "Send the run's seed with the request."] = True,
        extra_body: Annotated[dict[str, Any] | None, "More fields of the request."] = None,
        base_url: Annotated[str | None, "The server, if the blueprint has no runtime."] = None,
        api_key_env: Annotated[str | None, "The variable that holds that server's key."] = None,
        **others: Any,
    ) -> None:
        self.model, self.system, self.prompt, self.others = model, system, prompt, others
        self.base_url, self.api_key_env, self.send_seed = base_url, api_key_env, send_seed
        # A descriptor's own parameter fills a placeholder if there is one, and else joins the request.
        filled = placeholders.names_in(system) + placeholders.names_in(prompt)
        self.options = {
            "temperature": temperature,
            "top_p": top_p,
            "max_tokens": max_tokens,
            "stop": stop,
            **{name: value for name, value in others.items() if name not in filled},
            **(extra_body or {}),
        }

    def solve(self, task: Task) -> Answer:
        blanks = dict.fromkeys(placeholders.names_in(self.system) + placeholders.names_in(self.prompt))
        values = blanks | placeholders.task_values(task) | self.others
        prompt: Any = placeholders.fill(self.prompt, values)
        if self.system:
            prompt = [
                {"role": "system", "content": placeholders.fill(self.system, values)},
                {"role": "user", "content": prompt},
            ]
        options = {"seed": run_context().spec.seed if self.send_seed else None} | self.options
        return model_requests.ask(
            prompt, self.model, options, base_url=self.base_url, api_key_env=self.api_key_env
        )

    @staticmethod
    def plan_errors(arguments: dict[str, Any], tasks: list[Task]) -> Iterator[str]:
        yield from model_requests.endpoint_plan_errors(arguments)
        if tasks:
            text = f"{arguments.get('system')}\n{arguments.get('prompt', '{input}')}"
            columns = placeholders.task_names(tasks)
            known = columns | placeholders.extra_parameters(Chat, arguments)
            if unknown := list(placeholders.unknown_names(text, known)):
                yield from unknown
            elif columns.isdisjoint(placeholders.names_in(text)):
                yield "every task would get the same prompt; put {input} in it"

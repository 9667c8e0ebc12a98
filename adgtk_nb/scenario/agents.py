"""The built-in agents. `plan_errors` says at plan time what one cannot work with."""

import inspect
import json
import time
from collections.abc import Iterator
from typing import Annotated, Any

from ..components.registration import BlueprintQuestion
from ..errors import AdgtkError
from ..schema.task import Task
from ..schema.validation import check_url, check_variable
from . import calls, commands, current, templates, workspace
from .results import Answer
from .tracking import ObservationWriter

_NO_TOKENS = {"token_usage": "unsupported"}


def endpoint_plan_errors(arguments: dict[str, Any]) -> Iterator[str]:
    for key, check in (("base_url", check_url), ("api_key_env", check_variable)):
        try:
            if arguments.get(key):
                check(str(arguments[key]))
        except ValueError as error:
            yield f"{key}: {error}"


def _extras(agent: type, arguments: dict[str, Any]) -> set[str]:
    """The parameters that a descriptor adds to its adapter's."""
    return arguments.keys() - inspect.signature(agent).parameters.keys()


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
        self.base_url, self.api_key_env = base_url, api_key_env
        # A descriptor's own parameter fills a placeholder if there is one, and else joins the request.
        placeholders = templates.names_in(system) + templates.names_in(prompt)
        self.options = {
            "temperature": temperature,
            "top_p": top_p,
            "max_tokens": max_tokens,
            "stop": stop,
            "seed": current.spec().seed if send_seed else None,
            **{name: value for name, value in others.items() if name not in placeholders},
            **(extra_body or {}),
        }

    def solve(self, task: Task) -> Answer:
        blanks = dict.fromkeys(templates.names_in(self.system) + templates.names_in(self.prompt))
        values = blanks | templates.task_values(task) | self.others
        prompt: Any = templates.fill(self.prompt, values)
        if self.system:
            prompt = [
                {"role": "system", "content": templates.fill(self.system, values)},
                {"role": "user", "content": prompt},
            ]
        return calls.ask(
            prompt, self.model, self.options, base_url=self.base_url, api_key_env=self.api_key_env
        )

    @staticmethod
    def plan_errors(arguments: dict[str, Any], tasks: list[Task]) -> Iterator[str]:
        yield from endpoint_plan_errors(arguments)
        if tasks:
            text = f"{arguments.get('system')}\n{arguments.get('prompt', '{input}')}"
            columns = templates.task_names(tasks)
            known = columns | _extras(Chat, arguments)
            if slips := list(templates.unknown_names(text, known)):
                yield from slips
            elif columns.isdisjoint(templates.names_in(text)):
                yield "every task would get the same prompt; put {input} in it"


class Command:
    """Runs a command-line agent in the workspace. What it prints is the answer."""

    factory_id = "command"
    needs = ("workspace", "network")
    capabilities = _NO_TOKENS | {"workspace": "verified"}

    def __init__(
        self,
        command: Annotated[list[str], "The program and its arguments; {input} is the task."],
        model: Annotated[str | None, "Fills {model}."] = None,
        env: Annotated[dict[str, str] | None, "More environment variables."] = None,
        **others: Any,
    ) -> None:
        self.command, self.env, self.values = command, env or {}, others | {"model": model}

    def solve(self, task: Task) -> Answer:
        spec, variables = current.spec(), dict[str, str]()
        values = templates.task_values(task) | self.values | {"seed": spec.seed, "base_url": None}
        if runtime := spec.connection:
            values["base_url"] = runtime.base_url
            variables = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), runtime.base_url) | {
                "OPENAI_API_KEY": calls.key_in(runtime.api_key_env),
                "ADGTK_NB_PLUGINS": json.dumps(runtime.plugins),
            }
        values |= templates.places(spec.workspace)
        variables |= {name: templates.fill(value, values) for name, value in self.env.items()}
        words = [*self.command, *self.env.values()]
        with calls.turn():
            began = time.perf_counter()
            try:
                done = commands.execute(
                    [templates.fill(word, values) for word in self.command],
                    spec.workspace,
                    # Many agents join standard input to their prompt, and would get the task twice.
                    stdin="" if "input" in templates.names_in("\n".join(words)) else task.input,
                    variables=variables,
                    readable=templates.project_files(words),
                    trusted=True,
                )
            except commands.NotStarted as error:
                raise current.fatal(str(error)) from None
        latency = round(1000 * (time.perf_counter() - began), 1)
        if done.stopped:
            raise AdgtkError(f"the command {done.stopped}")
        writer = ObservationWriter("command")
        writer.agent_turn(task.input, done.stdout, self.values["model"], latency_ms=latency)
        if done.status:
            workspace.store_changes(spec)
            raise AdgtkError(f"the command exited with status {done.status}: {done.last_words}")
        return Answer(done.stdout.strip())

    @staticmethod
    def plan_errors(arguments: dict[str, Any], tasks: list[Task]) -> Iterator[str]:
        settings = {"model", "seed", "base_url", *_extras(Command, arguments)}
        return templates.command_plan_errors(arguments.get("command"), tasks, set(), settings)


class Reference:
    """Applies the task's own solution. It should pass every task."""

    factory_id = "reference"
    capabilities = _NO_TOKENS | {"workspace": "verified"}

    def solve(self, task: Task) -> str:
        workspace.lay(workspace.task_files(task, "solution"), current.spec().workspace)
        known = task.fields.get("solution") or task.expected or ""
        return str(known[0] if isinstance(known, list) else known)

    @staticmethod
    def plan_errors(arguments: dict[str, Any], tasks: list[Task]) -> Iterator[str]:
        solved = (
            t.expected or t.fields.get("solution") or (t.folder and (t.folder / "solution").is_dir())
            for t in tasks
        )
        if tasks and not any(solved):
            yield "no task has an `expected` answer or a `solution`; add them"


class Noop:
    """Does nothing. It should fail every task."""

    factory_id = "noop"
    capabilities = _NO_TOKENS

    def solve(self, task: Task) -> str:
        return ""

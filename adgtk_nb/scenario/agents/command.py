"""The agent that runs a command-line program."""

from collections.abc import Iterator
from typing import Annotated, Any

from ...blueprint.schema.task import Task
from ...components.component import Problem
from ...errors import AdgtkError
from .. import placeholders, subprocesses, workspace
from ..context import run_context
from ..results import Answer


class Command:
    """Runs a command-line agent in the workspace. What it prints is the answer."""

    factory_id = "command"
    needs = ("workspace", "network")
    capabilities = {"token_usage": "unsupported", "workspace": "verified"}

    def __init__(
        self,
        command: Annotated[list[str], "The program and its arguments; {input} is the task."],
        model: Annotated[str | None, "Fills {model}."] = None,
        env: Annotated[dict[str, str] | None, "More environment variables."] = None,
        **others: Any,
    ) -> None:
        self.command, self.env, self.values = command, env or {}, others | {"model": model}

    def solve(self, task: Task) -> Answer:
        context = run_context()
        spec, gateway = context.spec, context.spec.gateway
        assert gateway
        values = placeholders.task_values(task) | self.values | placeholders.places(context.workspace)
        values |= {"seed": spec.seed, "base_url": f"{gateway.url}/v1"}
        variables = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{gateway.url}/v1")
        variables["OPENAI_API_KEY"] = gateway.token
        variables |= {name: placeholders.fill(value, values) for name, value in self.env.items()}
        words = [*self.command, *self.env.values()]
        try:
            done = subprocesses.execute(
                [placeholders.fill(word, values) for word in self.command],
                context.workspace,
                # Many agents join standard input to their prompt, and would get the task twice.
                stdin="" if "input" in placeholders.names_in("\n".join(words)) else task.text,
                variables=variables,
                readable=placeholders.project_files(words),
                trusted=True,
            )
        except subprocesses.NotStarted as error:
            raise context.fatal(str(error)) from None
        if done.stopped:
            raise AdgtkError(f"the command {done.stopped}")
        if done.status:
            workspace.store_changes(spec)
            raise AdgtkError(f"the command exited with status {done.status}: {done.output_tail}")
        return Answer(done.stdout.strip())

    def check(self, tasks: list[Task]) -> Iterator[Problem]:
        for message in placeholders.command_problems(
            self.command, tasks, settings={"seed", "base_url", *self.values}
        ):
            yield Problem(message, "command")

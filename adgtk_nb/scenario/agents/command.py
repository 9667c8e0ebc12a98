"""The agent that runs a command-line program."""

import json
import time
from collections.abc import Iterator
from typing import Annotated, Any

from ...blueprint.schema.task import Task
from ...components.component import Problem
from ...errors import AdgtkError
from .. import http_client, placeholders, subprocesses, workspace
from ..context import run_context
from ..rate_limit_client import permit
from ..results import Answer
from ..tracking import ObservationWriter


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
        spec, runtime = context.spec, context.spec.connection
        values = placeholders.task_values(task) | self.values | placeholders.places(context.workspace)
        values |= {"seed": spec.seed, "base_url": runtime.base_url if runtime else None}
        variables = {}
        if runtime:
            variables = {
                "OPENAI_BASE_URL": runtime.base_url,
                "OPENAI_API_BASE": runtime.base_url,
                "OPENAI_API_KEY": http_client.key_in(runtime.api_key_env),
                "ADGTK_NB_PLUGINS": json.dumps(runtime.plugins),
            }
        variables |= {name: placeholders.fill(value, values) for name, value in self.env.items()}
        words = [*self.command, *self.env.values()]
        with permit():
            began = time.perf_counter()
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
        latency = round(1000 * (time.perf_counter() - began), 1)
        if done.stopped:
            raise AdgtkError(f"the command {done.stopped}")
        writer = ObservationWriter("command")
        writer.agent_turn(task.text, done.stdout, self.values["model"], latency_ms=latency)
        if done.status:
            workspace.store_changes(spec)
            raise AdgtkError(f"the command exited with status {done.status}: {done.output_tail}")
        return Answer(done.stdout.strip())

    def check(self, tasks: list[Task]) -> Iterator[Problem]:
        for message in placeholders.command_problems(
            self.command, tasks, settings={"seed", "base_url", *self.values}
        ):
            yield Problem(message, "command")

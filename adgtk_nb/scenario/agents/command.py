"""The agent that runs a command-line program."""

import os
from collections.abc import Iterator
from typing import Annotated, Any

from ...blueprint.files.project_files import named_paths
from ...blueprint.schema.task import Task
from ...components.component import Problem
from ...errors import AdgtkError
from ...gateway.destinations import GatewayAddress
from .. import placeholders, workspace
from ..commands import subprocesses
from ..context import run_context
from ..results import Answer


class Command:
    """Runs a command-line agent in the workspace. What it prints is the answer."""

    factory_id = "command"
    needs = ("workspace",)
    capabilities = {"token_usage": "partial", "workspace": "verified"}  # if it follows its variables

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
        own_variables = {name: placeholders.fill(value, values) for name, value in self.env.items()}
        words = [*self.command, *self.env.values()]
        try:
            done = subprocesses.execute(
                [placeholders.fill(word, values) for word in self.command],
                context.workspace,
                # Many agents join standard input to their prompt, and would get the task twice.
                stdin="" if "input" in placeholders.names_in("\n".join(words)) else task.text,
                variables=_variables_for(gateway) | own_variables,
                readable=named_paths(words, spec.project_root),
                trusted=True,
            )
        except subprocesses.NotStarted as error:
            raise context.fatal(str(error)) from None
        if done.stopped:
            raise AdgtkError(f"the command {done.stopped}")
        if done.status:
            workspace.store_changes(spec)
            cause = f"the command exited with status {done.status}: {done.output_tail}"
            if spec.sandbox:
                cause += " (in the sandbox, it sees a data file of the project only if `inputs` names it)"
            raise AdgtkError(cause)
        return Answer(done.stdout.strip())

    def check(self, tasks: list[Task]) -> Iterator[Problem]:
        return placeholders.command_problems(self.command, tasks, settings={"seed", "base_url", *self.values})


def _variables_for(gateway: GatewayAddress) -> dict[str, str]:
    """What leads the usual clients to the gateway."""
    unproxied = filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"])
    return {
        **dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], f"{gateway.url}/v1"),
        "ANTHROPIC_BASE_URL": gateway.url,
        **dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], gateway.token),
        **dict.fromkeys(["NO_PROXY", "no_proxy"], ",".join(unproxied)),
        "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",  # or no two of its requests are alike, and none is reused
    }

"""`{name}` placeholders in prompts and commands. Other braces, and the text put in, are left alone."""

import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..formatting import suggest
from ..schema.task import Task
from ..schema.values import as_text
from .context import run_context

_PLACEHOLDER = re.compile(r"\{(\{[^\W\d][\w -]*\})\}|\{([^\W\d][\w -]*)\}")
_PLACES = ("python", "project", "workspace")
_SHELLS = {"sh", "ash", "bash", "dash", "zsh", "ksh", "fish"}
_WINDOWS_SHELLS = {"cmd", "powershell", "pwsh"}


def fill(template: str, values: Mapping[str, Any]) -> str:
    """`{{name}}` gives `{name}`."""

    def replace(match: re.Match[str]) -> str:
        if match[1] or match[2] not in values:
            return match[1] or match[0]
        return "" if values[match[2]] is None else as_text(values[match[2]])

    return _PLACEHOLDER.sub(replace, template)


def names_in(template: str | None) -> list[str]:
    return [match[2] for match in _PLACEHOLDER.finditer(template or "") if match[2]]


def task_values(task: Task) -> dict[str, Any]:
    """What an agent may be told of a task, which is not its `expected` answer."""
    return task.fields | {
        "id": task.id,
        "input": task.input,
        "category": task.category,
        "difficulty": task.difficulty,
    }


def task_names(tasks: list[Task]) -> set[str]:
    return set(task_values(Task())).union(*(task.fields for task in tasks))


def extra_parameters(agent: type, arguments: dict[str, Any]) -> set[str]:
    """The parameters that a descriptor adds to its adapter's."""
    return arguments.keys() - inspect.signature(agent).parameters.keys()


def unknown_names(template: str | None, known: set[str]) -> Iterator[str]:
    for name in names_in(template):
        if name not in known:
            braced = "{" + name + "}"
            yield f"nothing fills {braced} ({{{braced}}} keeps the braces); {suggest(name, sorted(known))}"


def places(cwd: Path) -> dict[str, str]:
    return dict(zip(_PLACES, map(str, (sys.executable, run_context().spec.project_root, cwd)), strict=True))


def project_files(words: Iterable[str]) -> list[Path]:
    """Those that a command names, as in `{project}/agent.py` or `--config={project}/agent.yaml`."""
    named = (re.fullmatch(r"(?:[\w-]+=)?\{project\}/([^{]+)", word) for word in words)
    return [run_context().spec.project_root / match[1] for match in named if match]


def command_plan_errors(
    command: Any, tasks: list[Task], texts: set[str], settings: set[str]
) -> Iterator[str]:
    """Besides the tasks' columns, `texts` and `settings` are filled in. Only the user writes the last."""
    if not command:
        yield "`command` is empty; give the program and its arguments as a list"
    words, texts = list(map(str, command)) if isinstance(command, list) else [], texts | task_names(tasks)
    if risky := texts.intersection(names_in("\n".join(_shell_code(words)))):
        yield f"a shell would run the text of {{{min(risky)}}} as code; pass it as a word of its own"
    for word in words if tasks else ():
        # Braces inside a longer word may be a script's own.
        if re.fullmatch(r"(-[\w-]+=)?\{\w+\}", word):
            yield from unknown_names(word, {*texts, *settings, *_PLACES})


def _shell_code(words: list[str]) -> Iterator[str]:
    for index, word in enumerate(words):
        program, rest = Path(word).stem.lower(), words[index + 1 :]
        flags = [at for at, it in enumerate(rest) if re.fullmatch(r"-[a-z]*c[a-z]*|/[ck]", it, re.I)]
        if flags and program in _WINDOWS_SHELLS:
            yield from rest[flags[0] :]
        elif flags and program in _SHELLS:  # the words after its script are data
            yield next((it for it in rest[flags[0] :] if not it.startswith("-")), "")

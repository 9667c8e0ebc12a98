"""`{name}` placeholders in prompts and commands. Other braces, and the text put in, are left alone."""

import re
import sys
from collections.abc import Collection, Iterator, Mapping
from itertools import dropwhile
from pathlib import Path
from typing import Any

from ..blueprint.schema.task import Task
from ..blueprint.schema.values import as_text
from ..components.component import Problem
from ..formatting import suggest
from .context import run_context

# A name may go on with `[0]` or `.key`. Python's `!r` and `:.2f` are matched only to be refused.
_PLACEHOLDER = re.compile(
    r"\{(?P<escaped>\{)?(?P<whole>(?P<name>[^\W\d][\w -]*)"
    r"(?P<path>(?:\.\w+|\[[^][{}\n]+\])*(?:![rsa]|:,?\.\d+[ef%])?))(?(escaped)\})\}"
)
_PLACES = ("python", "project", "workspace")
_SHELLS = {"sh", "ash", "bash", "dash", "zsh", "ksh", "fish"}
_WINDOWS_SHELLS = {"cmd", "powershell", "pwsh"}
_SCRIPT_FLAG = re.compile(r"-[a-z]*c[a-z]*|/[ck]", re.IGNORECASE)


def fill(template: str, values: Mapping[str, Any]) -> str:
    """`{{name}}` gives `{name}`."""

    def replace(match: re.Match[str]) -> str:
        value = match[0][1:-1] if match["escaped"] else _look_up(match, values)
        return "" if value is None else as_text(value)

    return _PLACEHOLDER.sub(replace, template)


def _look_up(match: re.Match[str], values: Mapping[str, Any]) -> Any:
    """Its value, or else the placeholder as it was typed."""
    if match["whole"] in values:
        return values[match["whole"]]
    value: Any = values
    try:
        for step in [match["name"], *re.findall(r"""[^][.'"]+""", match["path"])]:
            value = value[int(step) if isinstance(value, list) and step.isdecimal() else step]
    except (LookupError, TypeError):
        return match[0]
    return value


def _placeholders(template: str | None) -> list[re.Match[str]]:
    return [match for match in _PLACEHOLDER.finditer(template or "") if not match["escaped"]]


def names_in(template: str | None) -> list[str]:
    """`{a.b}` is the part `b` of `a`, or a column called `a.b`, so both names are given."""
    return [name for match in _placeholders(template) for name in (match["name"], match["whole"])]


def task_values(task: Task) -> dict[str, Any]:
    """What an agent may be told of a task, which is not its `expected` answer."""
    own = {"id": task.id, "input": task.text, "category": task.category, "difficulty": task.difficulty}
    return task.fields | own


def grading_values(task: Task) -> dict[str, Any]:
    return task_values(task) | {"expected": task.expected}


def task_names(tasks: list[Task]) -> set[str]:
    return set(task_values(Task())).union(*(task.fields for task in tasks))


def problems(
    argument: str, template: str | None, tasks: list[Task], others: Collection[str]
) -> Iterator[Problem]:
    """One for each placeholder of this argument that neither the tasks' columns nor `others` can fill."""
    if not tasks:
        return
    known = task_names(tasks).union(others)
    for match in _placeholders(template):
        name, path, keep = match["name"], match["path"], f"({{{match[0]}}} keeps the braces)"
        if (name in known and not path) or name in others or match["whole"] in others:
            continue
        if name in known or match["whole"] in known:
            lacking = next((task for task in tasks if _look_up(match, task_values(task)) == match[0]), None)
            if lacking:
                yield Problem(f"task {lacking.id!r} cannot fill {match[0]} {keep}", argument)
        elif not path.startswith(".") or known.intersection(path.split(".")):  # else code, as in ${user.name}
            yield Problem(f"nothing fills {match[0]} {keep}; {suggest(name, sorted(known))}", argument)


def places(cwd: Path) -> dict[str, str]:
    return {"python": sys.executable, "project": str(run_context().spec.project_root), "workspace": str(cwd)}


def command_problems(
    command: list[str], tasks: list[Task], texts: Collection[str] = (), settings: Collection[str] = ()
) -> Iterator[Problem]:
    """Besides the tasks' columns, `texts` and `settings` are filled in. Only the user writes the last."""
    if not command:
        yield Problem("`command` is empty; give the program and its arguments as a list", "command")
    risky = task_names(tasks).union(texts).intersection(names_in("\n".join(_shell_code(command))))
    if risky:
        message = f"a shell would run the text of {{{min(risky)}}} as code; pass it as a word of its own"
        yield Problem(message, "command")
    for word in command:
        # Braces inside a longer word may be a script's own.
        if re.fullmatch(r"(-[\w-]+=)?\{\w+(\[\d+\])*\}", word):
            yield from problems("command", word, tasks, {*texts, *settings, *_PLACES})


def _shell_code(words: list[str]) -> Iterator[str]:
    """The words that a shell takes as its script."""
    for position, word in enumerate(words):
        program = Path(word).stem.lower()
        after_flag = list(dropwhile(lambda later: not _SCRIPT_FLAG.fullmatch(later), words[position + 1 :]))
        if program in _WINDOWS_SHELLS:
            yield from after_flag
        elif program in _SHELLS:  # the words after its script are data
            yield next((later for later in after_flag if not later.startswith("-")), "")

"""Keeping secrets out of files: those of variables by their values, and typed ones by their looks."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

DEFAULT_KEY = "OPENAI_API_KEY"
# A shorter value is a placeholder, such as the key "none" for a local server, and
# replacing it would garble answers.
SHORTEST = 5
# From this length on, a value is no word such as "ollama" or "token".
LONG = 12

_ENDINGS = ("key", "token", "secret", "password")  # of a secret's name
_NAME = f"(?i:{'|'.join(_ENDINGS)})"
# Ten letters and digits in a row, a digit among them, tell a key from a name such as "column_2024".
_KEY = r"(?=[\w.+/-]{0,40}?(?=[A-Za-z]{0,40}\d)[A-Za-z\d]{10})[\w.+/=-]{12,}"
_TYPED_KEY = re.compile(_KEY)
# Each finds a key that somebody typed. Its group is what stays in front of the key.
_TYPED = [
    re.compile(rf"""([?&][\w-]*{_NAME}=)[\w.%~+/=-]{{8,}}"""),  # ?api-key=…
    re.compile(r"(://[^\s/:@]*:)[^\s/@]+(?=@)"),  # user:password@
    re.compile(rf"""((?:{_NAME}["'\]]* ?[=:] ?["']?)|Bearer ){_KEY}"""),  # api_key="…"
    re.compile(rf"\b()(?=(?:sk|gsk|hf|xai|ghp)[-_]|AIza){_KEY}"),  # a provider's prefix
]
_CLUES = (*_ENDINGS, "@", "bearer ", "sk-", "sk_", "hf_", "xai-", "ghp_", "aiza")
_TYPED_MARK = "[secret]"

# Any code may cut a text in the middle of a key, so a key is also known by either of its ends.
_RANDOM_KEY = re.compile(r"(?=.*\d)[\w-]{24,}")
# The values of these keys are a format's own words.
_OUR_WORDS = {
    *("kind", "outcome", "verdict", "adapter", "fault", "digest", "request_digest"),
    *("role", "finish_reason", "cell_type", "output_type", "type"),
}
# These hold tasks, answers and pictures. A made-up key in them is data, which is graded and replayed.
_DATA = {
    *("input", "expected", "prompt", "messages", "reply", "response", "reasoning"),
    *("choices", "content", "output", "text", "image/png", "image/jpeg"),
}


def secret_names() -> list[str]:
    """The variables that are secret without being declared."""
    named = sorted(name for name in os.environ if name.lower().endswith(_ENDINGS))
    return [name for name in named if is_secret(name, os.environ[name])]


def is_secret(name: str, value: str) -> bool:
    return name.lower().endswith(_ENDINGS) and len(value) >= LONG


def api_keys(variables: Mapping[str, Any]) -> set[str]:
    """Among Python variables. One named `PASSWORD` may be an experiment's data, which is graded."""
    named = (value for name, value in variables.items() if name.lower().endswith("api_key"))
    return {value for value in named if isinstance(value, str) and _TYPED_KEY.fullmatch(value)}


def hide(key: str) -> None:
    """In a kernel: from now on, treat it as the value of a secret variable."""
    if key not in map(os.environ.get, secret_names()):
        os.environ[f"ADGTK_NB_CLIENT_{len(os.environ)}_KEY"] = key


def dotenv_values(root: Path) -> dict[str, str]:
    """The variables in a project's `.env`, which its programs may load."""
    text = (root / ".env").read_text("utf-8-sig", "replace") if (root / ".env").is_file() else ""
    return dict(re.findall(r"""(?m)^ *(?:export +)?(\w+) *= *["']?([^\s"']+)""", text))


def secret_values(names: Iterable[str], root: Path) -> dict[str, str]:
    """The values of these variables, of `secret_names` and of the keys in `.env`, each with its mark."""
    marks = {
        value: f"[secret {name}]" for name, value in dotenv_values(root).items() if is_secret(name, value)
    }
    for name in reversed([*names, *secret_names()]):
        marks[os.environ.get(name, "").strip()] = f"[secret {name}]"
    return {value: marks[value] for value in sorted(marks, key=len, reverse=True) if len(value) >= SHORTEST}


def redact(data: Any, secrets: Mapping[str, str], by_looks: bool = True) -> Any:
    """JSON-like data without the `secrets`, and, outside tasks and answers, without what looks like a key."""
    if isinstance(data, str):
        text = _without_values(data, secrets) if secrets else data
        return _without_typed_keys(text) if by_looks and len(text) >= LONG else text
    if isinstance(data, list | tuple):
        return [redact(item, secrets, by_looks) for item in data]
    if not isinstance(data, dict):
        return data
    # A secret that may be a word, such as "token", spares keys and a format's own words.
    long = {value: mark for value, mark in secrets.items() if len(value) >= LONG}
    clean = {}
    for key, value in data.items():
        may_be_typed = by_looks and key not in _DATA
        value = redact(value, long if key in _OUR_WORDS else secrets, may_be_typed)
        if may_be_typed and isinstance(value, str) and _is_key(str(key), value):
            value = _TYPED_MARK
        clean[redact(key, long, by_looks) if len(str(key)) >= LONG else key] = value
    return clean


def _without_values(text: str, secrets: Mapping[str, str]) -> str:
    for value, mark in secrets.items():
        text = text.replace(value, mark)
    for value, mark in secrets.items():
        if (value[:LONG] in text or value[-LONG:] in text) and _RANDOM_KEY.fullmatch(value):
            text = _without_parts(text, value, mark)
    return text


def _without_parts(text: str, key: str, mark: str) -> str:
    ends = key[:LONG], key[-LONG:]
    return re.sub(r"[\w-]+", lambda word: mark if any(end in word[0] for end in ends) else word[0], text)


def _without_typed_keys(text: str) -> str:
    lowered = text.lower()
    if any(map(lowered.__contains__, _CLUES)):  # many times faster than the patterns
        for pattern in _TYPED:
            text = pattern.sub(rf"\1{_TYPED_MARK}", text)
    return text


def _is_key(name: str, value: str) -> bool:
    return name.lower().endswith(_ENDINGS) and bool(_TYPED_KEY.fullmatch(value))


def redact_bytes(data: bytes, secrets: Mapping[str, str]) -> bytes:
    """A file's content without the `secrets`. Nothing goes by its looks, since the file may be graded."""
    for value, mark in secrets.items():
        data = data.replace(os.fsencode(value), mark.encode())
    return data

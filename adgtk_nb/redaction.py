"""Keeping the values of secret variables out of files."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

# A shorter value is a placeholder, such as the key "none" for a local server, and
# replacing it would garble answers.
SHORTEST = 5
# The openai client's key is kept secret unasked, but not while it is a word such as "ollama".
DEFAULT_KEY, SHORTEST_DEFAULT = "OPENAI_API_KEY", 12
# Any code may cut a text in the middle of a key, so a key is also known by either of its ends.
_RANDOM_KEY, _END = re.compile(r"(?=.*\d)[\w-]{24,}"), 12
# The values of these keys are a format's own words.
_OUR_WORDS = {
    *("kind", "outcome", "verdict", "adapter", "fault", "digest", "request_digest"),
    *("role", "finish_reason", "cell_type", "output_type", "type"),
}


def secret_values(names: Iterable[str]) -> dict[str, str]:
    """Each value in this process's environment, longest first, with its first name to write in its place."""
    unasked = [DEFAULT_KEY] if len(os.environ.get(DEFAULT_KEY, "")) >= SHORTEST_DEFAULT else []
    found = {os.environ.get(name, "").strip(): f"[secret {name}]" for name in reversed([*names, *unasked])}
    return {value: found[value] for value in sorted(found, key=len, reverse=True) if len(value) >= SHORTEST}


def redact(data: Any, secrets: Mapping[str, str]) -> Any:
    """JSON-like data with every secret replaced. One that may be a word, such as "token", spares keys."""
    if not secrets:
        return data
    if isinstance(data, str):
        for value, mark in secrets.items():
            data = data.replace(value, mark)
        for value, mark in secrets.items():
            if (value[:_END] in data or value[-_END:] in data) and _RANDOM_KEY.fullmatch(value):
                data = _without_parts(data, value, mark)
        return data
    if isinstance(data, dict):
        distinct = {value: mark for value, mark in secrets.items() if len(value) >= SHORTEST_DEFAULT}
        return {
            redact(key, distinct): redact(value, distinct if key in _OUR_WORDS else secrets)
            for key, value in data.items()
        }
    if isinstance(data, list | tuple):
        return [redact(value, secrets) for value in data]
    return data


def _without_parts(text: str, key: str, mark: str) -> str:
    ends = key[:_END], key[-_END:]
    return re.sub(r"[\w-]+", lambda word: mark if any(end in word[0] for end in ends) else word[0], text)


def redact_bytes(data: bytes, secrets: Mapping[str, str]) -> bytes:
    for value, mark in secrets.items():
        data = data.replace(os.fsencode(value), mark.encode())
    return data

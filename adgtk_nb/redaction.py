"""Keeping the values of secret variables out of files."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

# A shorter value is a placeholder, such as the key "none" for a local server, and
# replacing it would garble answers.
SHORTEST = 5
# The openai client's key is kept secret unasked, but not while it is a word such as "ollama".
DEFAULT_KEY, SHORTEST_DEFAULT = "OPENAI_API_KEY", 12
# The values of these keys are a format's own words.
_OUR_WORDS = {"kind", "outcome", "verdict", "adapter", "role", "cell_type", "output_type", "type"}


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


def redact_bytes(data: bytes, secrets: Mapping[str, str]) -> bytes:
    for value, mark in secrets.items():
        data = data.replace(os.fsencode(value), mark.encode())
    return data

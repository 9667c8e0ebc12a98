"""How much of a notebook's outputs is stored."""

import json
import re
from collections.abc import Mapping
from typing import Any

from ..redaction import redact

TEXT_START = 50_000  # characters kept from the start of printed text
TEXT_END = 5_000  # and from its end
CELL_OUTPUTS = 1_000
NOTEBOOK_SIZE = 20_000_000  # characters of all outputs and widgets

_ANSI = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")


def strip_ansi(text: str) -> str:
    return _ANSI.sub("", text)


def redact_and_shorten(text: str, secrets: Mapping[str, str], start: int = TEXT_START) -> str:
    """The text's start and end. It is redacted first, since half a secret would not be recognised."""
    bare = strip_ansi(text)  # colours may lie inside a secret
    text = redact(bare if redact(bare, secrets) != bare else text, secrets)
    if len(text) <= start + TEXT_END:
        return text
    return f"{text[:start]}\n[Output is capped: the middle of this text is not stored.]\n{text[-TEXT_END:]}"


def without_middle(text: str) -> str:
    """Bounds a flood in memory. The cut lies well inside what `redact_and_shorten` will drop."""
    margin = 2 * TEXT_START
    return text if len(text) <= 2 * margin else text[:margin] + text[-margin:]


def for_storing(notebook: Mapping[str, Any], secrets: Mapping[str, str]) -> dict[str, Any]:
    """A copy of the notebook that is redacted and within the limits. An error is never left out."""
    stored = json.loads(json.dumps(notebook))
    room = NOTEBOOK_SIZE
    for cell in filter(lambda cell: cell.get("outputs"), stored["cells"]):
        kept: list[dict[str, Any]] = []
        for output in cell["outputs"]:
            for key in {"text", "evalue"} & set(output):
                output[key] = redact_and_shorten(output[key], secrets)
            if "traceback" in output:
                output["traceback"] = [redact_and_shorten(part, secrets) for part in output["traceback"]]
            size = len(json.dumps(output, ensure_ascii=False))
            if output["output_type"] == "error" or (size <= room and len(kept) < CELL_OUTPUTS):
                kept.append(output)
                room -= size
        lost = len(cell["outputs"]) - len(kept)
        if lost:
            note = f"\n[Output is capped: {lost:,} outputs of this cell are not stored.]\n"
            kept.append({"output_type": "stream", "name": "stdout", "text": note})
        cell["outputs"] = kept
    if len(json.dumps(stored["metadata"].get("widgets"))) > room:
        stored["metadata"].pop("widgets", None)
    return redact(stored, secrets)

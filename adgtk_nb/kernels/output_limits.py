"""Bounding and redacting a notebook's outputs as they arrive."""

import re
from collections.abc import Mapping
from typing import Any

from ..formatting import join
from ..redaction import redact

CELL_TEXT = 50_000  # printed characters kept from a cell's start
CELL_TAIL = 5_000  # and from its end
CELL_OUTPUTS = 1_000
NOTEBOOK_SIZE = 20_000_000  # characters of all outputs and widgets

_ANSI = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")


def strip_ansi(text: str) -> str:
    return _ANSI.sub("", text)


def size_of(data: Any) -> int:
    """About the length of the data as JSON."""
    if isinstance(data, dict):
        return sum(len(key) + size_of(value) for key, value in data.items()) + 2
    if isinstance(data, list):
        return sum(map(size_of, data)) + 2
    return len(data) + 4 if isinstance(data, str) else 8


def redact_and_shorten(text: str, secrets: Mapping[str, str], width: int = CELL_TEXT) -> str:
    """The text's start and end. It is redacted first, since half a secret would not be recognised."""
    if redact(bare := strip_ansi(text), secrets) != bare:  # colours may lie inside a secret
        text = bare
    text = redact(text, secrets)
    return text if len(text) <= width else f"{text[: width // 2]} […] {text[-width // 2 :]}"


class StreamRedactor:
    """Redacts text that comes in pieces, by holding back an end that could begin a secret."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._secrets = secrets
        self._held = ""

    def feed(self, piece: str) -> str:
        text = self._held + piece
        cut = len(text)
        for secret in self._secrets:
            starts = range(max(0, len(text) - len(secret) + 1), cut)
            cut = next((start for start in starts if secret.startswith(text[start:])), cut)
        # The held end may itself be the end of a whole secret, which must not be cut in two.
        while starts_before := [
            start
            for secret in self._secrets
            if 0 <= (start := text.find(secret, max(0, cut - len(secret) + 1))) < cut
        ]:
            cut = min(starts_before)
        self._held = text[cut:]
        return redact(text[:cut], self._secrets)

    def flush(self) -> str:
        text, self._held = self._held, ""
        return redact(text, self._secrets)


class OutputQuota:
    """What the current cell, and the notebook, may still store."""

    def __init__(self) -> None:
        self._total = 0
        self.next_cell()

    def next_cell(self) -> None:
        self._size = self._text = self._outputs = self._lost_text = self._lost_outputs = 0
        self._tail = ""

    def clear_cell(self) -> None:
        self._total -= self._size
        self.next_cell()

    def take_text(self, text: str, *, new_output: bool) -> str:
        """The part of the text that may be stored."""
        room = min(CELL_TEXT - self._text, NOTEBOOK_SIZE - self._total)
        if self._lost_text or (new_output and self._outputs >= CELL_OUTPUTS):
            room = 0
        kept, lost = text[:room], text[room:]
        self._text += len(kept)
        self._charge(len(kept), outputs=bool(kept) and new_output)
        self._lost_text += len(lost)
        self._tail = (self._tail + lost[-CELL_TAIL:])[-CELL_TAIL:]
        return kept

    def take(self, size: int, *, outputs: int = 1, lasting: bool = False) -> bool:
        """Whether an output of this size may be stored. Clearing the cell does not free a lasting one."""
        if self._total + size > NOTEBOOK_SIZE or self._outputs + outputs > CELL_OUTPUTS:
            self.refuse()
            return False
        self._charge(size, outputs)
        if lasting:
            self._size -= size
        return True

    def refuse(self) -> None:
        self._lost_outputs += 1

    def _charge(self, size: int, outputs: int) -> None:
        self._total += size
        self._size += size
        self._outputs += outputs

    def note(self) -> str:
        """What to say at the cell's end about what was left out, then the end of its text."""
        lost = {"printed characters": self._lost_text - len(self._tail), "outputs": self._lost_outputs}
        if not (amounts := join(f"{number:,} {noun}" for noun, number in lost.items() if number)):
            return self._tail
        return f"\n[Output is capped: {amounts} of this cell are not stored.]\n{self._tail}"

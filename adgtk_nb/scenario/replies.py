"""Reading a chat completion."""

from typing import Any

from ..gateway.apis import field as field
from ..gateway.apis import text_of as text_of


def message_in(reply: dict[str, Any]) -> dict[str, Any]:
    return field(reply, "choices.0.message") or {}

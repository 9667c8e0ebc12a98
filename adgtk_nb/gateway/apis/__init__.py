"""The three model APIs, as pure functions of JSON data. The rest of the package sees only the chat form."""

from collections.abc import Iterator
from typing import Any, Protocol

from . import chat_completions, messages, responses
from .shapes import Json, Reply, Tokens, field, json_object, text_of

__all__ = ["APIS", "Api", "Json", "Reply", "Tokens", "field", "json_object", "text_of"]


class Api(Protocol):
    NAME: str
    PATH: str
    CONVERSATION: tuple[str, ...]
    """The keys of a request's body that hold the conversation."""

    def request(self, body: Json) -> Json:
        """A chat completions request in this API's form. Users' own clients are never translated."""

    def messages(self, body: Json) -> list[Json]:
        """A request's conversation as chat messages."""

    def read(self, reply: Any) -> Reply | None:
        """What a reply says, or None if it is no whole answer."""

    def assemble(self, events: list[Json]) -> Json | None:
        """The reply that a stream's events add up to, or None if the stream broke off."""

    def stream(self, reply: Json) -> Iterator[Json]:
        """A whole reply as the events of a stream."""


APIS: dict[str, Api] = {"chat": chat_completions, "responses": responses, "messages": messages}

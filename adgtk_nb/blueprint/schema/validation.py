"""What blueprints, descriptors and studies share: strict keys and readable error messages."""

import re
import typing
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    field_validator,
    model_validator,
)

from ...errors import AdgtkError
from ...formatting import brief, nearest, one_of
from ..files.yaml_files import Document
from ..files.yaml_scalars import scalar
from .codes import KeyPath
from .object_ids import ObjectId
from .values import shown

_MEANT = {"scenario": "factory_id", "model": "agent.config.model", "budget": "limits.max_cost"}


class ModelError(AdgtkError):
    """Data that does not fit its schema. `problems` has the key path and message of each error."""

    def __init__(self, problems: list[tuple[KeyPath, str]]) -> None:
        super().__init__("\n".join(message for _, message in problems))
        self.problems = problems


class Model(BaseModel):
    """A frozen model that refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _normalize(cls, data: Any) -> Any:
        data = cls.from_shorthand(data)
        if not isinstance(data, dict):
            return data
        # A key with nothing after it means the same as no key.
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        """The full mapping for a shorter spelling."""
        return data

    @classmethod
    def parse(cls, data: Any) -> Self:
        """Build one from a mapping of its keys. An `AdgtkError` lists everything that is wrong."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise ModelError(explain_errors(error, cls)) from None

    @classmethod
    def _read(cls, document: Document, **defaults: Any) -> Self:
        """Like `parse`, and refuses values that coercion would change."""
        data = document.data
        model = cls.parse(defaults | data if isinstance(data, dict) else data)
        errors = list(lossy_coercions(document, data, model.model_dump(), ()))
        if errors:
            raise ModelError(errors)
        return model


class Reference(Model):
    """A mapping that may be written as just the value of its main key."""

    _main_key: ClassVar[str] = "id"

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {cls._main_key: data} if isinstance(data, str | int | float) else data

    @field_validator("id", mode="wrap", check_fields=False)
    @classmethod
    def _keep_object(cls, id: Any, validate: Any) -> Any:
        return id if isinstance(id, ObjectId) else validate(id)


def lossy_coercions(document: Document, given: Any, read: Any, at: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """Where what was `read` is not what was typed: 1.10 is not the text "1.1", nor true the number 1."""
    if isinstance(given, dict) and isinstance(read, dict):
        for key in filter(read.__contains__, given):
            yield from lossy_coercions(document, given[key], read[key], (*at, key))
    elif isinstance(read, list) and isinstance(as_list(given), list):
        for index, pair in enumerate(zip(as_list(given), read, strict=False)):
            yield from lossy_coercions(document, *pair, (*at, index))
    elif isinstance(read, dict):  # only the id was given
        yield from lossy_coercions(document, given, read.get("id"), at)
    elif isinstance(given, bool) and type(read) in (int, float):
        yield at, f"{_dotted(at)} should be a number, not {shown(given)}"
    elif isinstance(given, int | float) and isinstance(read, str):
        typed = document.place_of(at).inside
        if isinstance(typed, str) and typed != read and scalar(typed) == given:
            yield at, f"{_dotted(at)}: {typed} is a number and would become {read!r}; put it in quotes"


def _dotted(at: KeyPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in at).removeprefix(".")


def requirement(message: str) -> str:
    """Pydantic's message as the end of a sentence, such as 'should be a whole number'."""
    words = re.split(", unable|, got", message.removeprefix("Input "))[0]
    words = words.replace("valid integer", "whole number").replace("valid string", "text")
    words = words.replace("a text", "text").replace("valid list", "list in brackets").replace("valid ", "")
    return words[:1].lower() + words[1:]


def explain_errors(error: ValidationError, model: type[Model]) -> list[tuple[KeyPath, str]]:
    """The key path and message of each of pydantic's errors."""
    details = error.errors()
    # A key that is missing beside an unknown one is probably just misspelt.
    misspelt = {detail["loc"][:-1] for detail in details if detail["type"] == "extra_forbidden"}
    details = [each for each in details if each["type"] != "missing" or each["loc"][:-1] not in misspelt]
    return [(detail["loc"], _message(detail, model)) for detail in details]


def _message(detail: Any, model: type[Model]) -> str:
    at, kind, given = detail["loc"], detail["type"], detail["input"]
    key = _dotted(at)
    if kind == "extra_forbidden":
        keys = _keys_at(model, at[:-1])
        homes = [name for name in keys if at[-1] in _keys_at(model, (*at[:-1], name))]
        is_misplaced = homes and at[-1] not in ("id", "name", "config", "input")  # which could mean anything
        meant = f"{homes[0]}.{at[-1]}" if is_misplaced else _MEANT.get(key) or nearest(at[-1], keys)
        hint = f"did you mean {meant!r}?" if meant else f"use {one_of(keys, most=30)}"
        return f"unknown key {brief(key)}; {hint}"
    if kind == "missing":
        return f"{key!r} is missing; add it"
    if kind == "value_error":
        return ": ".join(filter(None, [key, str(detail["ctx"]["error"])]))
    if key in ("agent", "runtime") and isinstance(given, list):
        return f"{key} takes one id; to compare several, list them under `factors.dimensions.{key}`"
    if kind in ("model_type", "dict_type"):
        return f"{key or 'the file'} should be lines of `key: value`, not {brief(given)}"
    return f"{key} {requirement(detail['msg'])}, not {shown(given)}"


def _keys_at(model: type[Model], at: KeyPath) -> list[str]:
    """The keys of the innermost model on a key path."""
    for step in at:
        field = model.model_fields.get(step)
        if field:
            types = typing.get_args(field.annotation) or [field.annotation]
            model = next((each for each in types if isinstance(each, type(Model))), model)
    return list(model.model_fields)


def as_list(value: Any) -> Any:
    """A single value as a list of one."""
    return [value] if isinstance(value, str | int | float | dict) else value


def check_variable(name: str) -> str:
    """`name`, unless it cannot be an environment variable's."""
    # The text is not repeated: it may be a key that was pasted in place of the name.
    is_like_a_key = not name.isupper() and re.search(r"(?=[^\W_]*\d)[^\W_]{24}", name)
    if is_like_a_key or not (name.isascii() and name.isidentifier()):
        raise ValueError("give the name of an environment variable, such as OPENAI_API_KEY, not its value")
    return name


def check_url(url: str) -> str:
    """`url`, unless it is not one HTTP address or holds a password."""
    parts = urlsplit(url)
    if parts.password:
        raise ValueError("keep passwords out of the address; name the key's variable in api_key_env")
    if re.search(r"\s|[,;]https?://", url):  # after a slash, a proxy's path may hold an address
        raise ValueError("give one address, with no spaces, such as http://127.0.0.1:8000/v1")
    has_bad_port = re.search(r":(?!(\d*|\{\w+\})$)[^\]]*$", parts.netloc)  # `{port}` is filled in later
    if parts.scheme not in ("http", "https") or not parts.hostname or has_bad_port:
        raise ValueError(f"{brief(url)} is not an address such as http://127.0.0.1:8000/v1")
    return url


Names = Annotated[list[str], BeforeValidator(as_list)]
Variable = Annotated[str, AfterValidator(check_variable)]
Url = Annotated[str, AfterValidator(check_url)]

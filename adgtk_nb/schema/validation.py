"""What blueprints, descriptors and studies share: strict keys and readable complaints."""

import difflib
import re
import typing
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from ..errors import AdgtkError
from ..formatting import brief, one_of, suggest
from .codes import KeyPath
from .values import shown
from .yaml_files import Document
from .yaml_scalars import scalar

_UNKNOWN_KEY = ("extra_forbidden", "invalid_key")


class ModelError(AdgtkError):
    """Data that is off its schema, with the key path and message of each cause."""

    def __init__(self, problems: list[tuple[KeyPath, str]]) -> None:
        super().__init__("\n".join(message for _, message in problems))
        self.problems = problems


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )
    other_words: ClassVar[dict[str, str]] = {}  # what people call a key, and our path for it
    holds_others: ClassVar[str] = ""  # the key under which names of the user's own belong

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, data: Any) -> Any:
        data = cls.from_shorthand(data)
        if not isinstance(data, dict):
            return data
        # A key with nothing after it means the same as no key.
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        """The mapping that a shorter spelling stands for."""
        return data

    @classmethod
    def parse(cls, data: Any) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise ModelError(list(problems(error, cls))) from None

    @classmethod
    def read(cls, document: Document, **defaults: Any) -> Self:
        """Like `parse`, and refuses what coercion would change: 1.10 is not the text "1.1"."""
        data = document.data
        model = cls.parse(defaults | data if isinstance(data, dict) else data)
        if changed := list(_changed(document, data, model.model_dump(), ())):
            raise ModelError(changed)
        return model

    @classmethod
    def meant(cls, key: Any) -> str | None:
        """The path that an unknown key probably stands for."""
        inside = {
            inner: f"{name}.{inner}"
            for name, field in cls.model_fields.items()
            for model in _models_in(field.annotation)
            for inner in model.model_fields
            if inner not in ("id", "config", "input", *cls.model_fields)
        }
        paths = inside | cls.other_words | {name: name for name in cls.model_fields}
        near = difflib.get_close_matches(str(key).lower()[:200], paths, n=1)
        return paths[near[0]] if near else None


class Reference(Model):
    """A mapping that may be written as just its id."""

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {"id": data} if isinstance(data, str | int | float) else data


def _changed(document: Document, given: Any, read: Any, at: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(given, dict) and isinstance(read, dict):
        for key in filter(read.__contains__, given):
            yield from _changed(document, given[key], read[key], (*at, key))
    elif isinstance(given, list) and isinstance(read, list):
        for index, pair in enumerate(zip(given, read, strict=False)):
            yield from _changed(document, *pair, (*at, index))
    elif isinstance(read, list) and len(read) == 1:  # one value stands for a list of it
        yield from _changed(document, given, read[0], at)
    elif isinstance(given, bool) and type(read) in (int, float):
        yield at, f"{_dotted(at)} should be a number, not {shown(given)}"
    elif lost := misspelt_number(document, at, given, read.get("id") if isinstance(read, dict) else read):
        yield at, f"{_dotted(at)}: {lost}"


def misspelt_number(document: Document, at: KeyPath, given: Any, read: Any) -> str | None:
    """What to say if a number was taken as text, and as other text than was typed."""
    typed = document.typed(at) if isinstance(given, int | float) and isinstance(read, str) else None
    if typed and typed != read and scalar(typed) == given:
        return f"{typed} is a number and would become {read!r}; put it in quotes"
    return None


def _dotted(at: KeyPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in at).removeprefix(".")


def should(message: str) -> str:
    """Pydantic's complaint as the end of a sentence."""
    words = re.split(", unable|, got", message.removeprefix("Input "))[0]
    words = words.replace("valid integer", "whole number").replace("valid string", "text")
    words = words.replace("a text", "text").replace("valid list", "list in brackets").replace("valid ", "")
    return words[:1].lower() + words[1:]


def problems(error: ValidationError, model: type[Model]) -> Iterator[tuple[KeyPath, str]]:
    details = error.errors()
    # A misspelt required key is one cause, not two.
    strays = {it["loc"]: _model_at(model, it["loc"][:-1]) for it in details if it["type"] in _UNKNOWN_KEY}
    misspelt = {(*at[:-1], owner.meant(at[-1])) for at, owner in strays.items()}
    for detail in details:
        at, kind, given = detail["loc"], detail["type"], detail["input"]
        key = _dotted(at)
        if kind in _UNKNOWN_KEY:
            yield at, f"unknown key {brief(key)}; {_key_advice(strays[at], at[-1])}"
        elif kind == "missing":
            yield from [] if at in misspelt else [(at, f"{key!r} is missing; add it")]
        elif kind == "value_error":
            yield at, ": ".join(filter(None, [key, str(detail["ctx"]["error"])]))
        elif key in ("agent", "runtime") and isinstance(given, list):
            yield at, f"{key} takes one id; to compare several, list them under `factors.dimensions.{key}`"
        elif kind in ("model_type", "dict_type"):
            dashes = "; leave out the dashes or brackets" if isinstance(given, list) else ""
            yield at, f"{key or 'the file'} should be lines of `key: value`, not {brief(given)}{dashes}"
        elif kind == "too_short":
            yield at, f"{key} is empty; list at least one"
        else:
            near = suggest(given, re.findall(r"'(\w+)'", detail["msg"])) if kind == "literal_error" else ""
            near = "put it in quotes" if kind == "string_type" and isinstance(given, bool) else near
            advice = f"; {near}" if near.endswith(("?", "quotes")) else ""
            yield at, f"{key} {should(detail['msg'])}, not {shown(given)}{advice}"


def _key_advice(owner: type[Model], key: Any) -> str:
    if meant := owner.meant(key):
        return f"did you mean {meant!r}?"
    if owner.holds_others:
        return f"put it under `{owner.holds_others}`"
    return f"use {one_of(owner.model_fields, most=30)}"


def _model_at(model: type[Model], at: KeyPath) -> type[Model]:
    for part in at:
        if part in model.model_fields:
            model = next(_models_in(model.model_fields[part].annotation), model)
    return model


def _models_in(annotation: Any) -> Iterator[type[Model]]:
    if arguments := typing.get_args(annotation):
        for argument in arguments:
            yield from _models_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float | dict) else value


def check_variable(name: str) -> str:
    # The text is not repeated: it may be a key that was pasted in place of the name.
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("give the name of an environment variable, such as OPENAI_API_KEY, not its value")
    return name


def check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.password:
        raise ValueError("keep passwords out of the address; name the key's variable in api_key_env")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"{brief(url)} is not an address such as http://127.0.0.1:8000/v1")
    return url


Names = Annotated[list[str], BeforeValidator(listed)]
Variable = Annotated[str, AfterValidator(check_variable)]
Url = Annotated[str, AfterValidator(check_url)]

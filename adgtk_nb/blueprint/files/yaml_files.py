"""YAML files as data, with the line of each value."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ...errors import AdgtkError
from ...formatting import brief
from ..schema.codes import FileError, KeyPath
from .project_files import MB, read_bytes
from .yaml_errors import NO_BREAK_SPACE, explain
from .yaml_scalars import scalar

YAML_SUFFIXES = (".yaml", ".yml")
MAX_BYTES = 32 * MB
MAX_DEPTH = 64
MAX_VALUES = 2_000_000
MAX_ALIASED = 250_000
TOO_DEEP = f"lists and mappings are nested over {MAX_DEPTH} deep, the limit"

_COUNT_ALL_AT = 50_000  # values; a file past the limit is then refused in seconds, not built first
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_TYPES = {_TAG + "int": int, _TAG + "float": float, _TAG + "bool": bool, _TAG + "null": type(None)}


class Place(NamedTuple):
    """Where a value is in its file. `inside` holds its children's places, or a scalar's text as typed."""

    line: int
    inside: Any = None


@dataclass(frozen=True)
class Document:
    """One YAML document: `data` holds only dicts, lists, text, numbers, booleans and None."""

    data: Any
    place: Place = field(default=Place(1), repr=False, compare=False)

    def line(self, at: KeyPath = ()) -> int:
        """The line of the deepest key or list index of the path `at` that exists."""
        return self._nearest(at).line

    def typed(self, at: KeyPath) -> str | None:
        """The scalar at a path as it was typed; None if the data came from no text."""
        inside = self._nearest(at).inside
        return inside if isinstance(inside, str) else None

    def _nearest(self, at: KeyPath) -> Place:
        place = self.place
        for step in at:
            if (child := _child(place, step)) is None:
                break
            place = child
        return place


def _child(place: Place, step: Any) -> Place | None:
    """A step may be the text of its key or index, since the schema makes text of numbers."""
    children = place.inside
    if isinstance(children, list) and str(step).isdecimal() and int(step) < len(children):
        return children[int(step)]
    if not isinstance(children, dict):
        return None
    if isinstance(step, Hashable) and step in children:
        return children[step]
    return next((child for key, child in children.items() if str(key) == str(step)), None)


def read_documents(path: Path) -> list[Document]:
    """The documents of a YAML file, without the empty ones."""
    return _parse(read_bytes(path, MAX_BYTES), path)


def read_document(path: Path) -> Document:
    """The one document of a YAML file."""
    return _single(read_documents(path), path)


def parse_document(text: str) -> Document:
    """The one document of typed text."""
    return _single(_parse(text.encode(errors="surrogatepass"), None), None)


def _single(documents: list[Document], path: Path | None) -> Document:
    if not documents:
        raise FileError(f"the {'file' if path else 'text'} is empty", path)
    if len(documents) > 1:
        message = "a second document starts here, but only one is allowed; remove the '---' above it"
        raise FileError(message, path, documents[1].line())
    return documents[0]


def _parse(source: bytes, path: Path | None) -> list[Document]:
    builder = _Builder(source)
    try:
        return list(builder.documents())
    except AdgtkError as error:
        raise FileError(str(error), path, builder.line) from None
    except (yaml.YAMLError, UnicodeError) as error:
        message, line = explain(error, source)
        if "maximum nesting" in message:  # a recent libyaml looks ahead and stops first
            message = TOO_DEEP
        raise FileError(message, path, line) from None


class _Builder:
    """Builds data from the parser's events.

    PyYAML's own composer recurses in C without a bound and expands nothing until it is too late to
    count, so limits can only be kept at this level.
    """

    def __init__(self, source: bytes) -> None:
        self.source = source
        self.events: Iterator[Any] = yaml.parse(source, _Loader)
        self.tokens = yaml.scan(source, _Loader)  # lazy: advanced only to look for a missing colon
        self.anchors: dict[str, tuple[Any, Place, int] | None] = {}
        self.line = 1
        self.values = 0
        self.aliased = 0
        self.weight = 0  # values so far, with aliases expanded and long texts counted by length

    def documents(self) -> Iterator[Document]:
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                self.anchors = {}
                data, place = self.value(next(self.events), 1)
                if data is not None:
                    yield Document(data, place)

    def value(self, event: Any, depth: int) -> tuple[Any, Place]:
        self.line = line = event.start_mark.line + 1
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self.alias(event.anchor, depth)
        self.values += 1
        if self.values > MAX_VALUES or (self.values == _COUNT_ALL_AT and self.count_events() > MAX_VALUES):
            raise AdgtkError(f"there are over {MAX_VALUES:,} keys and values, the limit for YAML")
        before = self.weight
        self.weight += 1
        if kind is yaml.ScalarEvent:
            self.weight += len(event.value) // 100
            data, inside = _scalar(event), event.value
        else:
            _check_depth(depth)
            is_list = kind is yaml.SequenceStartEvent
            if event.tag not in (None, "!", _TAG + ("seq" if is_list else "map")):
                raise _tag_error(event.tag)
            if event.anchor:
                self.anchors[event.anchor] = None
            data, inside = self.sequence(depth + 1) if is_list else self.mapping(event, depth + 1)
        place = Place(line, inside)
        if event.anchor:
            self.anchors[event.anchor] = (data, place, self.weight - before)
        return data, place

    def count_events(self) -> int:
        """Counted in C, many times faster than they are built. A list or mapping counts twice."""
        try:
            return _Loader(self.source).raw_parse()  # type: ignore[union-attr]
        except (yaml.YAMLError, AttributeError):  # building finds the error; or there is no libyaml
            return 0

    def alias(self, name: str, depth: int) -> tuple[Any, Place]:
        if name not in self.anchors:
            raise AdgtkError(f"{brief('*' + name)} refers to no anchor; quote text that starts with '*'")
        if (anchor := self.anchors[name]) is None:
            raise AdgtkError(f"the alias {brief('*' + name)} is inside what it refers to")
        data, place, weight = anchor
        self.weight += weight
        self.aliased += weight
        if self.aliased > MAX_ALIASED:
            raise AdgtkError(f"aliases expand to over {MAX_ALIASED:,} values, the limit")
        return _copy(data, depth), Place(self.line, place.inside)

    def sequence(self, depth: int) -> tuple[Any, Any]:
        items, places = [], []
        while type(event := next(self.events)) is not yaml.SequenceEndEvent:
            item, place = self.value(event, depth)
            items.append(item)
            places.append(place)
        return items, places

    def mapping(self, start: Any, depth: int) -> tuple[Any, Any]:
        data: dict[Any, Any] = {}
        places: dict[Any, Place] = {}
        key_lines: dict[Any, int] = {}
        while type(event := next(self.events)) is not yaml.MappingEndEvent:
            key, (line, _) = self.value(event, depth)
            _check_key(key, key_lines, event)
            key_lines[key] = line
            following = next(self.events)
            if start.flow_style and getattr(following, "value", None) == "" and not following.style:
                self.check_colon(key, event.end_mark)
            item, place = self.value(following, depth)
            if key != "<<" or getattr(event, "style", None):
                data[key], places[key] = item, Place(line, place.inside)
                continue
            sources = zip(item, place.inside, strict=True) if isinstance(item, list) else [(item, place)]
            for source, at in sources:
                if not isinstance(source, dict):
                    raise AdgtkError("'<<' merges a mapping or a list of mappings, as in '<<: *defaults'")
                for name in source:
                    data.setdefault(name, source[name])
                    places.setdefault(name, at.inside[name])
        return data, places

    def check_colon(self, key: Any, end: Any) -> None:
        """To YAML, `{input}` is the mapping {input: null}. Its writer meant text."""
        for token in self.tokens:
            if (token.start_mark.line, token.start_mark.column) >= (end.line, end.column):
                if isinstance(token, yaml.ValueToken):
                    return
                break
        if ":" in str(key):
            raise AdgtkError(f"put a space after the colon in {brief(key)}")
        raise AdgtkError(
            f"{brief(key)} is between braces with no value; "
            "quote text that starts with '{' or has a comma, as in \"{input}\", or write 'key: value'"
        )


def _copy(data: Any, depth: int) -> Any:
    """What an alias stands for. It shares no list or mapping, so that changing one changes no other."""
    if not isinstance(data, dict | list):
        return data
    _check_depth(depth)
    if isinstance(data, dict):
        return {key: _copy(item, depth + 1) for key, item in data.items()}
    return [_copy(item, depth + 1) for item in data]


def _scalar(event: Any) -> Any:
    if event.tag is None:
        return event.value if event.style else scalar(event.value)
    if event.tag in ("!", _TAG + "str"):
        return event.value
    value = scalar(event.value)
    if event.tag == _TAG + "float" and type(value) is int:
        value = scalar(event.value + ".0")
    if type(value) is not _TYPES.get(event.tag):
        raise _tag_error(event.tag)
    return value


def _tag_error(tag: str) -> AdgtkError:
    shown = brief(tag.replace(_TAG, "!!"))
    return AdgtkError(f"the tag {shown} is not allowed here; remove it, or quote text that starts with '!'")


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise AdgtkError(TOO_DEEP)


def _check_key(key: Any, key_lines: dict[Any, int], event: Any) -> None:
    if isinstance(key, dict | list):
        raise AdgtkError("a key cannot be a list or a mapping; quote text that starts with '{' or '['")
    if key in key_lines:
        raise AdgtkError(f"duplicate key {brief(key)}: it is also on line {key_lines[key]}; keep one")
    if isinstance(key, str) and key.startswith("\xa0") and not getattr(event, "style", None):
        raise AdgtkError(NO_BREAK_SPACE)

"""YAML files as data, with the line of each value."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ...errors import AdgtkError
from ...formatting import brief, encodable
from ..schema.codes import FileError, KeyPath
from .project_files import MB, read_bytes
from .yaml_scalars import scalar

YAML_SUFFIXES = (".yaml", ".yml")
MAX_BYTES = 32 * MB
MAX_DEPTH = 64
MAX_VALUES = 2_000_000
MAX_ALIASED = 250_000
TOO_DEEP = f"lists and mappings are nested over {MAX_DEPTH} deep, the limit"

_COUNT_ALL_AT = 50_000  # values; a file past the limit is then refused in seconds, not built first
_TAG = "tag:yaml.org,2002:"
_TAGS = {None, *(_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map"))}
_QUOTE = "put 'single quotes' around text that starts with a symbol or holds punctuation"
_SPACES = "a line here is indented with a tab or has no-break spaces; type ordinary spaces"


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
        return self.place_of(at).line

    def place_of(self, at: KeyPath) -> Place:
        """That of the deepest key or list index of the path that exists."""
        place = self.place
        for step in at:
            children = dict(enumerate(place.inside)) if isinstance(place.inside, list) else place.inside
            if not (isinstance(children, dict) and step in children):
                break
            place = children[step]
        return place


def read_documents(path: Path) -> list[Document]:
    """The documents of a YAML file, without the empty ones."""
    source = read_bytes(path, MAX_BYTES)
    try:
        return _Reader(source.decode(json.detect_encoding(source)), path).documents()
    except UnicodeError as error:
        line = source.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise FileError("this is not UTF-8 text; save the file as UTF-8", path, line) from None


def read_document(path: Path) -> Document:
    """The one document of a YAML file."""
    return _single(read_documents(path), path)


def parse_document(text: str) -> Document:
    """The one document of typed text."""
    return _single(_Reader(encodable(text), None).documents(), None)


def _single(documents: list[Document], path: Path | None) -> Document:
    if not documents:
        raise FileError(f"the {'file' if path else 'text'} is empty", path, 1)
    if len(documents) > 1:
        message = "a second document starts here, but only one is allowed; remove the '---' above it"
        raise FileError(message, path, documents[1].line())
    return documents[0]


class _Reader:
    """Builds data from PyYAML's events. Its own composer has no limits, and keeps a node for each value."""

    def __init__(self, text: str, path: Path | None) -> None:
        self.text = text
        self.lines = text.removeprefix("\ufeff").splitlines()
        self.path = path
        self.events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self.anchors: dict[str, tuple[Any, Place]] = {}
        self.line = 1
        self.values = 0
        self.aliased = 0

    def documents(self) -> list[Document]:
        try:
            starts = (event for event in self.events if isinstance(event, yaml.DocumentStartEvent))
            documents = [Document(*self.value(next(self.events), 1)) for _ in starts]
        except AdgtkError as error:
            raise FileError(str(error), self.path, self.line) from None
        except yaml.reader.ReaderError as error:
            line = self.text.encode().count(b"\n", 0, error.position) + 1
            raise FileError("there is a control character here; remove it", self.path, line) from None
        except yaml.MarkedYAMLError as error:
            # An open quote or bracket, or a missing colon, is noticed only further down.
            mark: Any = error.problem_mark if "block" in (error.context or "block") else error.context_mark
            problem = " ".join(filter(None, [error.problem, error.context]))
            advice = f"check the indentation and the space after each colon, and {_QUOTE}"
            if any(re.search(r"^ *[\t\xa0]|:\xa0", line) for line in self.lines[: mark.line + 2][-3:]):
                advice = _SPACES
            raise FileError(f"not valid YAML ({problem}); {advice}", self.path, mark.line + 1) from None
        return [document for document in documents if document.data is not None]

    def value(self, event: Any, depth: int) -> tuple[Any, Place]:
        self.line = line = event.start_mark.line + 1
        self.values += 1
        if self.values == _COUNT_ALL_AT and yaml.CSafeLoader(self.text).raw_parse() > MAX_VALUES:
            raise AdgtkError(f"there are over {MAX_VALUES:,} keys and values, the limit for YAML")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise AdgtkError(f"{brief(f'*{event.anchor}')} refers to no anchor; {_QUOTE}")
            data, place = self.anchors[event.anchor]
            return self.copy(data, depth), Place(line, place.inside)
        if event.tag not in _TAGS:
            raise AdgtkError(f"the tag {brief(event.tag)} is not allowed; {_QUOTE}")
        inside: Any
        if isinstance(event, yaml.ScalarEvent):
            is_text = event.tag == _TAG + "str" or (event.style and not event.tag)
            data, inside = event.value if is_text else scalar(event.value), event.value
        elif depth > MAX_DEPTH:
            raise AdgtkError(TOO_DEEP)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = [self.value(start, depth + 1) for start in self.children()]
            data, inside = [item for item, _ in items], [place for _, place in items]
        else:
            data, inside = self.mapping(event.flow_style, depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = data, Place(line, inside)
        return data, Place(line, inside)

    def copy(self, data: Any, depth: int) -> Any:
        """What an alias stands for. It shares no list or mapping, so that changing one changes no other."""
        self.aliased += 1 + (len(data) // 100 if isinstance(data, str) else 0)
        if self.aliased > MAX_ALIASED:
            raise AdgtkError(f"aliases expand to over {MAX_ALIASED:,} values, the limit")
        if not isinstance(data, dict | list):
            return data
        if depth > MAX_DEPTH:
            raise AdgtkError(TOO_DEEP)
        if isinstance(data, dict):
            return {key: self.copy(item, depth + 1) for key, item in data.items()}
        return [self.copy(item, depth + 1) for item in data]

    def children(self) -> Iterator[Any]:
        """The first event of each item or key, until the list or mapping ends."""
        return takewhile(lambda event: not isinstance(event, yaml.CollectionEndEvent), self.events)

    def mapping(self, in_braces: bool, depth: int) -> tuple[Any, Any]:
        data: dict[Any, Any] = {}
        places: dict[Any, Place] = {}
        key_lines: dict[Any, int] = {}
        for event in self.children():
            key, (line, _) = self.value(event, depth)
            following = next(self.events)
            if not isinstance(event, yaml.ScalarEvent) or (in_braces and self.lacks_colon(event, following)):
                raise AdgtkError(f"{brief(key)} has no value; write 'key: value', or {_QUOTE}")
            if key in key_lines:
                raise AdgtkError(f"duplicate key {brief(key)}: it is also on line {key_lines[key]}; keep one")
            key_lines[key] = line
            item, place = self.value(following, depth)
            if key != "<<" or event.style:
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

    def lacks_colon(self, key: Any, value: Any) -> bool:
        """To YAML, `{terse: Be brief, please}` has an empty key `please`. Its writer meant text."""
        is_empty = value.start_mark.index == value.end_mark.index
        return is_empty and not self.lines[key.end_mark.line][key.end_mark.column :].lstrip().startswith(":")

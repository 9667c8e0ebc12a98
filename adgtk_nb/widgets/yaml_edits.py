"""Changing the data in a YAML text so that all else in it stays as typed: comments, order and style."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from textwrap import indent
from typing import Any, NamedTuple

import yaml

from ..blueprint.files.yaml_files import parse_document
from ..blueprint.files.yaml_scalars import dump_yaml


class _Node(NamedTuple):
    """Where a value is in the text. A mapping's `children` are its keys and values in turn."""

    start: int
    end: int
    children: list["_Node"]
    flow: bool = True  # in brackets, or a scalar


def edit_yaml(text: str, data: dict[str, Any]) -> str:
    """`text` with `data` in it. An edit to an anchor reaches its aliases too, so read the result back."""
    events = yaml.parse(text, yaml.SafeLoader)
    root = _node(next(it for it in events if isinstance(it, yaml.NodeEvent)), events, text)
    end = root.end if root.flow else _line_end(text, root.end)
    edited = _edit_entries(text, root, parse_document(text).data, data)
    return dump_yaml(data) if edited is None else text[: root.start] + edited + text[end:]


def comments(text: str) -> list[str]:
    for token in reversed(list(yaml.scan(text, yaml.SafeLoader))):
        text = text[: token.start_mark.index] + "\n" + text[token.end_mark.index :]
    return [comment.rstrip() for comment in re.findall("#.*", text)]


def _node(event: Any, events: Iterator[Any], text: str) -> _Node:
    start = event.start_mark.index
    if not isinstance(event, yaml.CollectionStartEvent):
        return _Node(start, start + len(text[start : event.end_mark.index].rstrip()), [])
    children = []
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        children.append(_node(inner, events, text))
    closing: Any = inner.end_mark
    end = closing.index if event.flow_style else children[-1].end
    return _Node(start, end, children, bool(event.flow_style))


def _line_end(text: str, index: int) -> int:
    return (text + "\n").index("\n", index)


def _edit_entries(text: str, node: _Node, old: Any, new: Any) -> str | None:
    """A list or mapping with only the changed entries written anew; None if it must be replaced whole."""
    if not (node.children and new and type(old) is type(new)):
        return None
    olds: list[Any]
    news: list[Any]
    if isinstance(old, dict):
        values, starts = node.children[1::2], [key.start for key in node.children[::2]]
        if any(text.startswith("<<", start) for start in starts):
            return None
        olds, news = ([{key: value} for key, value in it.items()] for it in (old, new))
    else:
        values, olds, news = node.children, [[it] for it in old], [[it] for it in new]
        starts = [it.start if node.flow else text.rindex("-", 0, it.start) for it in values]
    ends = [it.end if node.flow else _line_end(text, it.end) for it in values]
    margin = " " * (starts[0] - text.rfind("\n", 0, starts[0]) - 1)
    separator = ", " if node.flow else f"\n{margin}"

    def written(entry: Any, comment: str = "") -> str:
        if node.flow:
            return _flow(entry)[1:-1]
        block = dump_yaml(entry).removesuffix("...\n").removesuffix("\n")
        first, newline, rest = (f"- {block[1:-1]}" if block[0] == "[" else block).partition("\n")
        return first + comment + newline + indent(rest, margin)

    def changed(at: int, entry: Any) -> str:
        start, value, end = starts[at], values[at], ends[at]
        if repr(olds[at]) == repr(entry):
            return text[start:end]
        (key, before), (new_key, after) = _key_and_value(olds[at]), _key_and_value(entry)
        inner = _edit_entries(text, value, before, after)
        if key == new_key and inner is not None:
            return text[start : value.start] + inner + (text[value.end : end] if value.flow else "")
        return written(entry, text[value.end : end] if value.flow else "")

    result = ""
    for was, now in _pairs(list(old), list(new)):
        gap = text[ends[was - 1] : starts[was]] if was else separator
        if now is not None:
            result += gap + (written(news[now]) if was is None else changed(was, news[now]))
        elif not node.flow:
            result += gap.rpartition("\n")[0]  # the comments above a removed entry
    closing = text[ends[-1] : node.end] if node.flow else ""
    return text[node.start : starts[0]] + result.lstrip(", \n") + closing


def _key_and_value(entry: Any) -> tuple[Any, Any]:
    return next(iter(entry.items())) if isinstance(entry, dict) else (None, entry[0])


def _pairs(old: list[Any], new: list[Any]) -> Iterator[tuple[int | None, int | None]]:
    """Each item's position before and after; None where it was added or removed."""
    matcher = SequenceMatcher(None, list(map(repr, old)), list(map(repr, new)), autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        yield from zip_longest(range(old_start, old_end), range(new_start, new_end))


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    listed = dump_yaml([value])
    return listed[1:-2] if listed[0] == "[" else json.dumps(value, ensure_ascii=False)

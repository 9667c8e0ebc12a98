"""Changing the data in a YAML text with ruamel.yaml, which keeps its comments, order and quotes."""

import io
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.scalarstring import LiteralScalarString

from ..blueprint.files.yaml_files import parse_document
from ..blueprint.files.yaml_scalars import dump_yaml
from ..errors import AdgtkError


def edit_yaml(text: str, data: Any, respell: Callable[[Any], Any] = lambda data: data) -> str:
    """`text` with `data` in it. It is written anew if it would read otherwise, as through an alias.

    `respell` gives one spelling for all that mean the same. What is unchanged keeps its own.
    """
    yaml, new = YAML(), respell(data)
    yaml.preserve_quotes, yaml.width = True, 10**6
    if re.search(r"^( *)[\w.]+:.*\n\1 +- ", text, re.MULTILINE):  # its lists are indented
        yaml.indent(sequence=4, offset=2)
    with suppress(AdgtkError, YAMLError, KeyError, ValueError):
        old, edited = respell(parse_document(text).data), io.StringIO()
        if repr(old) == repr(new):
            return text
        yaml.dump(_edited(yaml, yaml.load(text), old, new), edited)
        if respell(parse_document(edited.getvalue()).data) == new:
            return edited.getvalue()
    return dump_yaml(new)


def _edited(yaml: YAML, node: Any, old: Any, new: Any, keeps_order: bool = False) -> Any:
    """ruamel's `node`, which holds `old`, made to hold `new`. Only among factors does keys' order matter."""
    if repr(old) == repr(new):  # by repr, since 1 == 1.0 == True
        return node
    for key in ("id", "goal"):
        if isinstance(node, dict) and key in node:  # it is written as `id: chat`, and stays so
            old, new = ({key: each} if isinstance(each, str) else each for each in (old, new))
    if all(isinstance(each, dict) for each in (node, old, new)):
        for key in old.keys() - new.keys():
            del node[key]
        for key, value in new.items():
            is_factors = keeps_order or key == "dimensions"
            node[key] = _edited(yaml, node.get(key), old.get(key, ...), value, is_factors)
            if keeps_order:
                node.move_to_end(key)
        return node
    if all(isinstance(each, list) for each in (node, old, new)):
        kept = list(old)
        while len(kept) > len(new):  # first, so that each comment stays with its entry
            index = next((index for index, value in enumerate(kept) if value not in new), len(kept) - 1)
            del node[index], kept[index]
        for index, value in enumerate(new[: len(kept)]):
            node[index] = _edited(yaml, node[index], kept[index], value)
        node.extend(yaml.load(dump_yaml(new[len(kept) :])))
        return node
    if isinstance(node, LiteralScalarString) and isinstance(new, str):
        block = LiteralScalarString(new)
        block.comment = getattr(node, "comment", None)  # what follows its `|`
        return block
    return yaml.load(dump_yaml(new))


def lost_comments(before: str, after: str) -> list[str]:
    values = dump_yaml(parse_document(before).data)  # a `#` inside a prompt is no comment
    comments = [comment.strip() for comment in re.findall(r"(?:^|\s)#.*", before)]
    return [text for text in comments if text not in after and text.rstrip("\"',]}") not in values]

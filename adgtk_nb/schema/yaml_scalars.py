"""What an unquoted YAML scalar means, and how to write data so that YAML 1.1 and 1.2 agree on it."""

import math
import re
from collections.abc import Mapping
from typing import Any

import yaml

from ..errors import AdgtkError
from ..formatting import brief

MAX_DIGITS = 1000
TOO_LONG = 10**MAX_DIGITS

_WORDS: dict[str, Any] = {
    spelling: value
    for word, value in {"": None, "~": None, "null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
# YAML 1.2's core schema, but for leading zeros: 007 is somebody's id.
_NUMBER = re.compile(
    r"(?P<int>[-+]?(?:0|[1-9][0-9]*)|0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<float>[-+]?(?:\.[0-9]+|(?:0|[1-9][0-9]*)(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<special>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)


def scalar(text: str) -> Any:
    """The value of an unquoted scalar."""
    if text in _WORDS:
        return _WORDS[text]
    match = _NUMBER.fullmatch(text)
    if match is None:
        return text
    if match.lastgroup == "int":
        return integer(text)
    if match.lastgroup == "special":
        return float(text.replace(".", ""))
    return text if math.isinf(number := float(text)) else number  # 695e0514 is a commit, not infinity


def integer(text: str) -> int:
    if len(text.lstrip("+-")) > MAX_DIGITS or abs(number := int(text, 0)) >= TOO_LONG:
        raise AdgtkError(f"a number has over {MAX_DIGITS:,} digits, the limit; quote it if it is text")
    return number


def dump_yaml(data: Any) -> str:
    """Plain data as readable YAML that reads back equal, here and with `yaml.safe_load`."""
    try:
        node = _node(data)
    except RecursionError:
        raise AdgtkError("data that contains itself cannot be written as YAML") from None
    options: dict[str, Any] = {"allow_unicode": True, "width": 1_000_000}
    text = yaml.serialize(node, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), **options)
    if "\\U" in text:  # libyaml escapes emoji; the slower emitter keeps them
        text = yaml.serialize(node, Dumper=yaml.SafeDumper, **options)
    return text


_TAG = "tag:yaml.org,2002:"
_SURROGATE = re.compile("[\ud800-\udfff]")
_ODD_BREAK = re.compile("[\r\x85\u2028\u2029]")


def _node(value: Any) -> yaml.Node:
    """A new node for every value, so the emitter finds nothing to anchor."""
    if isinstance(value, str):
        text = _SURROGATE.sub("\ufffd", str.__str__(value))  # half a character has no UTF-8
        return yaml.ScalarNode(_TAG + "str", text, style=_style(text))
    if value is None:
        return yaml.ScalarNode(_TAG + "null", "null")
    if isinstance(value, bool):
        return yaml.ScalarNode(_TAG + "bool", str(value).lower())
    if isinstance(value, int):
        if abs(value) >= TOO_LONG:
            raise AdgtkError(f"a number of over {MAX_DIGITS:,} digits cannot be written as YAML")
        return yaml.ScalarNode(_TAG + "int", str(int(value)))
    if isinstance(value, float):
        return yaml.representer.SafeRepresenter().represent_float(float(value))
    if isinstance(value, Mapping):
        pairs = [(_node(key), _node(item)) for key, item in value.items()]
        return yaml.MappingNode(_TAG + "map", pairs, flow_style=False)
    if isinstance(value, list | tuple):
        items = [_node(item) for item in value]
        flat = all(isinstance(item, yaml.ScalarNode) and "\n" not in item.value for item in items)
        inline = flat and sum(len(item.value) + 2 for item in items) <= 80
        return yaml.SequenceNode(_TAG + "seq", items, flow_style=inline)
    if type(value).__module__ == "numpy" and type(native := value.tolist()) is not type(value):
        return _node(native)
    raise AdgtkError(f"{brief(value)} cannot be written as YAML; use text, numbers, lists and mappings")


def _style(text: str) -> str | None:
    if _ODD_BREAK.search(text):
        return '"'
    if "\n" in text:
        return "|"
    # The emitter itself quotes what YAML 1.1 would not read as text, such as `on` and dates.
    return "'" if _NUMBER.fullmatch(text) or text.startswith("\xa0") else None

"""What an unquoted YAML scalar means, and how to write data so that YAML 1.1 and 1.2 agree on it."""

import math
import re
from typing import Any

import yaml

from ...errors import AdgtkError
from ..schema.object_ids import ObjectId
from ..schema.values import to_data

MAX_DIGITS = 1000
SURROGATE = re.compile("[\ud800-\udfff]")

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
    return text if math.isinf(float(text)) else float(text)  # 695e0514 is a commit, not infinity


def integer(text: str) -> int:
    """The integer that a text spells, within the limit on digits."""
    if len(text.lstrip("+-")) > MAX_DIGITS:
        raise AdgtkError(f"a number has over {MAX_DIGITS:,} digits, the limit; quote it if it is text")
    return int(text, 0)


def dump_yaml(data: Any) -> str:
    """Data as readable YAML that reads back equal, here and with `yaml.safe_load`."""
    # `to_data` copies, so nothing is shared and no anchor is written.
    node = _Representer(sort_keys=False).represent_data(to_data(data))
    text = yaml.serialize(node, Dumper=yaml.CSafeDumper, allow_unicode=True, width=1_000_000)
    if "\\U" in text:  # libyaml escapes emoji; the slower emitter keeps them
        text = yaml.serialize(node, Dumper=yaml.SafeDumper, allow_unicode=True, width=1_000_000)
    return text


class _Representer(yaml.representer.SafeRepresenter):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        node = super().represent_str(SURROGATE.sub("\ufffd", data))  # half a character has no UTF-8
        # The emitter itself quotes what YAML 1.1 would not read as text, such as `on` and dates.
        if re.search("[\r\x85\u2028\u2029]", data):
            node.style = '"'
        elif "\n" in data:
            node.style = "|"
        elif _NUMBER.fullmatch(data):
            node.style = "'"
        return node

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        node = super().represent_list(data)
        flat = all(isinstance(item, yaml.ScalarNode) and "\n" not in item.value for item in node.value)
        node.flow_style = flat and sum(len(item.value) + 2 for item in node.value) <= 80
        return node


_Representer.add_representer(str, _Representer.represent_str)
_Representer.add_representer(ObjectId, lambda representer, id: representer.represent_str("".join(id)))
_Representer.add_representer(list, _Representer.represent_list)

"""The code that a reply gives as its answer."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

_DEFINED = re.compile(
    r"(?m)^(?:(?:export|pub|public|async) )*(?:def|class|function|fn|func) (?!test|Test|main\b)(\w+)"
)


def code_in(reply: str, file: str) -> str:
    """The code for this file: from the blocks in its language, else from any, else the whole reply."""
    # Models put fences at the end of a line of prose or of code, where Markdown does not see them.
    text = re.sub(r"(?m)^([^`\n]*[^\s`]) *+(```[\w+#-]*+) *$", r"\1\n\2", reply)
    text = re.sub(r"(?m)^</?\w+> *(?=\n```)", "", text)  # after a tag, a fence would be taken for HTML
    fences = [token for token in MarkdownIt().parse(text) if token.type == "fence" and token.content.strip()]
    suffix = Path(file).suffix[1:].lower()
    fitting = [fence for fence in fences if fence.info.strip().lower().startswith(suffix)]
    blocks = [fence.content for fence in fitting or fences]
    if not blocks:
        return reply
    if any(map(_DEFINED.search, blocks)):
        return "\n".join(_last_versions(blocks))
    # A later block is a correction, unless it is short, as an example of use or of output is.
    return next(block for block in reversed(blocks) if 2 * len(block) >= max(map(len, blocks)))


def _last_versions(blocks: list[str]) -> list[str]:
    """The blocks that define something, without those whose every definition a later block replaces."""
    kept: list[str] = []
    later: set[str] = set()
    for block in reversed(blocks):
        names = set(_DEFINED.findall(block))
        only_imports = all(line.startswith(("import ", "from ")) for line in block.splitlines() if line)
        if names - later or (only_imports and kept):
            kept.insert(0, block)
        later |= names
    return kept

"""Turning a YAML syntax error into a message and a line."""

import re

import yaml

NO_BREAK_SPACE = "this line has no-break spaces, as text pasted from a web page does; type ordinary spaces"
_NEEDS_QUOTES = "text needs quotes if it holds ': ' or starts with a symbol, as in \"{input} …\""

# Advice by what the line looks like, then by what the parser says. The first match wins.
_BY_LINE = {
    r"^ *\t": "this line is indented with a tab; use spaces",
    r"^ *\xa0|:\xa0": NO_BREAK_SPACE,
    r"^\s*[\w.-]+(:[^\s/]| *=)": "write 'key: value', with a space after the colon",
    r": +([@`%*&!]|[|>] *\w|[{\[][\w ./]*[}\]] *[^\s#,}\]]|\w[^#]*:(\s|$))": _NEEDS_QUOTES,
    r""": +('.*'|".*") *\w""": "text goes on after its closing quote; put the other kind of quotes around it",
}
_BY_PROBLEM = {
    "escape|hexdecimal": "inside double quotes a backslash starts an escape; use single quotes",
    "quoted scalar": "a quote opens here and is never closed",
    "flow": "a bracket opens here and is not closed, or a comma or quotes are missing inside it",
    "expected ':'": "this line is not 'key: value'; fix it, indent it or remove it",
    "block|not allowed": "check the indentation, and that the line above has a space after the colon",
}


def explain(error: Exception, source: bytes) -> tuple[str, int]:
    """A message and a line for what the parser refused."""
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        line = source.count(b"\n", 0, getattr(error, "position", 0)) + 1
        return "this is not UTF-8 text, or has a control character; save the file as UTF-8 text", line
    problem = " ".join(filter(None, [error.problem, error.context]))
    mark = error.problem_mark
    # The parser notices an open quote or bracket, or a missing colon, only further down.
    if error.context_mark and re.search("quoted scalar|flow (seq|map)|simple key", problem):
        mark = error.context_mark
    lines = source.splitlines()
    line = min(mark.line + 1, len(lines))
    text = lines[line - 1][:500].decode("utf-8-sig", errors="replace")
    advice = [hint for pattern, hint in _BY_LINE.items() if re.search(pattern, text)]
    advice += [hint for pattern, hint in _BY_PROBLEM.items() if re.search(pattern, problem)]
    if advice:
        return f"{advice[0]} (YAML: {problem})", line
    return f"this is not valid YAML: {problem}", line

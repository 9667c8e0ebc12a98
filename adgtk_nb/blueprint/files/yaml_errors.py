"""Turning a YAML syntax error into a message and a line."""

import re

import yaml

NO_BREAK_SPACE = "this line has no-break spaces, as text pasted from a web page does; type ordinary spaces"
_NEEDS_QUOTES = "text needs quotes if it holds ': ' or starts with a symbol, as in \"{input} …\""
_CHECK_INDENTATION = "check the indentation, and that the line above has a space after the colon"

# The parser's words for these are those for a wrong indentation, so only the line tells them apart.
_ADVICE_BY_LINE = {
    r": +([@`%*&!]|[|>] *\w|[{\[][\w ./]*[}\]] *[^\s#,}\]])": _NEEDS_QUOTES,  # p: [INST] Hello
    r": +\w[^#]*:(\s|$)": _NEEDS_QUOTES,  # p: Answer: briefly
    r""": +('.*'|".*") *\w""": "text goes on after its closing quote; put the other kind of quotes around it",
}
_ADVICE_BY_PROBLEM = {
    "escape|hexdecimal": "inside double quotes a backslash starts an escape; use single quotes",
    "quoted scalar": "a quote opens here and is never closed",
    "flow (seq|map)": "a bracket opens here and is not closed, or a comma or quotes are missing inside it",
    "expected ':'": "write 'key: value' with a space after the colon, or indent the line if it is text",
    "cannot start any token": _NEEDS_QUOTES,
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
    if re.match(r" *\t", text):
        return "this line is indented with a tab; use spaces", line
    if re.search(r"^ *\xa0|:\xa0", text):
        return NO_BREAK_SPACE, line
    # With a no-break space after its colon, a first key is read as text that goes on into the next line.
    if "not allowed" in problem and line > 1 and re.match(rb"[^:#]*:\xc2\xa0", lines[line - 2]):
        return NO_BREAK_SPACE, line - 1
    advice = [hint for pattern, hint in _ADVICE_BY_PROBLEM.items() if re.search(pattern, problem)]
    advice += [hint for pattern, hint in _ADVICE_BY_LINE.items() if re.search(pattern, text)]
    return f"{advice[0] if advice else _CHECK_INDENTATION} (not valid YAML: {problem})", line

"""Naming the slip behind a YAML syntax error."""

import re

import yaml

NO_BREAK_SPACE = "this line has no-break spaces, as text pasted from a web page does; type plain spaces"
_VALUE = r"^\s*(?:- +)*(?:[^\s:'\"{\[][^:]*: +)?"
# The parser names the rule that broke. These name the slip, from the line at fault; the first match wins.
_SLIPS = [
    (r"^ *\t", "this line is indented with a tab; use spaces"),
    (r"^ *\xa0|:\xa0", NO_BREAK_SPACE),
    (r"^(<{7}|={7}|>{7})", "a merge conflict is left in the file; resolve it"),
    (r"^```", "a Markdown code fence is left in the file; remove it"),
    (_VALUE + r"\{[\w .]*\} *[^\s#]", "text that starts with '{' needs quotes, as in \"{input} …\""),
    (_VALUE + r"\[[^\]]*\] *[^\s#]", "text that starts with '[' needs quotes"),
    (_VALUE + r"[@`%*&!]", "text that starts with one of @ ` % * & ! needs quotes"),
    (_VALUE + r"[|>][-+]? *[^\s#+-]", "start the text on the line after '|' or '>', or quote it"),
    (_VALUE + r"'[^']*'[^'\s:,#].*'", "inside single quotes, write an apostrophe twice"),
    (_VALUE + r'"[^"]*" *[^\s:#]', "text goes on after its closing quote; put single quotes around it all"),
    (r"^\s*(?:- +)*[^\s:'\"{\[][^:]*: +[^\s'\"{\[#][^#]*:(\s|$)", "text that holds ': ' needs quotes"),
    (r"^\s*[\w.-]+:[^\s/]", "put a space after the colon"),
    (r"^\s*[\w.-]+ *=", "write 'key: value', not 'key = value'"),
    (r"^\s*-[^\s-]", "put a space after the dash"),
]
_RULES = [
    ("escape|hexdecimal", "inside double quotes a backslash starts an escape; use single quotes"),
    ("quoted scalar", "a quote opens here and is never closed"),
    ("flow", "a bracket opens here and is not closed, or a comma or quotes are missing inside it"),
    ("expected ':'", "this line needs a colon and a space after its key, or more indentation"),
    ("block|not allowed", "check the indentation of this line, and the colon on the line above"),
]


def explain(error: Exception, source: bytes) -> tuple[str, int | None]:
    """A message and a line for what the parser refused."""
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        line = source.count(b"\n", 0, getattr(error, "position", 0)) + 1
        if re.search("control|special", getattr(error, "reason", "")):
            return "there is a control character here; remove it, and save the file as UTF-8 text", line
        return "this is not UTF-8 text; save the file as UTF-8", line
    said = " ".join(filter(None, [error.problem, error.context]))
    line = error.problem_mark.line + 1
    opened = error.context_mark.line + 1 if error.context_mark else line
    if re.search("quoted scalar|flow (seq|map)|simple key", said) and "escape" not in said:
        line = opened
    lines = source.removeprefix(b"\xef\xbb\xbf").splitlines()
    line = min(line, len(lines))
    text = lines[line - 1][:500].decode(errors="replace")
    above = lines[line - 2][:500].decode(errors="replace") if line > 1 else ""
    hints = [hint for slip, hint in _SLIPS if re.search(slip, text)]
    if not hints and "mapping values" in said:  # a line that is no 'key: value' is noticed at the next
        hints = [hint for slip, hint in _SLIPS if re.search(slip, above)]
        line -= bool(hints)
    hints += [hint for rule, hint in _RULES if re.search(rule, said)]
    return (f"{hints[0]} (YAML: {said})" if hints else f"this is not valid YAML: {said}"), line

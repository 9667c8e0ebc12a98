"""Values, lists and amounts as they are written in messages, tables and reports."""

import difflib
from collections.abc import Iterable


def shorten(text: str, width: int, *, middle: bool = False) -> str:
    """The text in at most `width` characters. Cut names in the `middle`, as they differ at either end."""
    if len(text) <= width:
        return text
    if middle:
        return f"{text[: width // 2]}…{text[-((width - 1) // 2) :]}"
    return text[: width - 1] + "…"


def brief(value: object, width: int = 60) -> str:
    """A value's repr, cut to fit in a message."""
    return shorten(repr(value), width)


def encodable(text: str) -> str:
    """Text that UTF-8 can hold. A model can answer with half a surrogate pair, which is escaped."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def join(parts: Iterable[str], conjunction: str = "and", most: int = 6) -> str:
    """'a, b and c', or with no conjunction 'a, b, c'; past `most` parts, 'a, b and 5 more'."""
    shown = list(parts)
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
        conjunction = conjunction or "and"
    comma = "; " if any(", " in part for part in shown) else ", "
    if len(shown) < 2 or not conjunction:
        return comma.join(shown)
    return f"{comma.join(shown[:-1])} {conjunction} {shown[-1]}"


def one_of(options: Iterable[object], most: int = 12) -> str:
    """'a', 'b' or 'c'."""
    return join(map(brief, options), "or", most)


def nearest(wrong: object, options: Iterable[object]) -> object | None:
    """The option that `wrong` is probably a misspelling of."""
    by_text = {str(option).lower(): option for option in options}
    near = difflib.get_close_matches(str(wrong).lower()[:200], by_text, n=1)
    return by_text[near[0]] if near else None


def suggest(wrong: object, options: Iterable[object], otherwise: str = "there are none") -> str:
    """The end of a message about an unknown name: the nearest match, else what there is."""
    known = list({str(option).lower(): option for option in options}.values())
    near = nearest(wrong, known)
    if near is not None:
        return f"did you mean {brief(near)}?"
    return f"use {one_of(known)}" if known else otherwise


def count(number: int, noun: str) -> str:
    """'1 run', '1,200 runs'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """'0.5 s', '12 min', '3 days'."""
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):,g} {unit}"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"


def money(amount: float) -> str:
    """'1,200.50', or '0.00042' where two decimals would hide it."""
    return f"{amount:,.2f}" if amount >= 0.1 or amount == 0 else f"{amount:.8f}".rstrip("0")[:8]

"""A script that answers each line `[keys, formula]` with whether math-verify finds them equivalent.

math-verify limits its time by a signal, which only a main thread gets, and runs may be threads.
Without the limit, 9^9^9^9 would hang them all. So it has a process, which ends with its input.
"""

import json
import logging
import sys
from typing import Any

from math_verify import parse, verify
from math_verify.errors import TimeoutException
from math_verify.utils import timeout


@timeout(5)
def _is_equivalent(key: list[Any], said: list[Any]) -> bool:
    """math-verify compares six decimal places, which is too few for small numbers and too many for large."""
    sides = [getattr(parsed[0], "rhs", parsed[0]) for parsed in (key, said) if parsed]
    if len(sides) == 2 and all(getattr(side, "is_number", False) and side.is_finite for side in sides):
        right, given = (side.evalf(30) for side in sides)
        if right.is_real and given.is_real and right != 0:
            error = abs(given / right - 1)
            if abs(right) < 0.01 and error > 1e-5:
                return False
            if error < 1e-14 and "." in key[-1] + said[-1]:
                return True
    return bool(verify(key, said, timeout_seconds=None))


def _passes(keys: list[str], formula: str) -> bool:
    said = parse(f"\\boxed{{{formula}}}")
    try:
        return any(_is_equivalent(parse(f"\\boxed{{{key}}}"), said) for key in keys)
    except (TimeoutException, ArithmeticError, TypeError, ValueError):
        return False


if __name__ == "__main__":
    logging.disable()  # math-verify warns that its own time limit is off, where ours is on
    for line in sys.stdin:
        print(json.dumps(_passes(*json.loads(line))), flush=True)

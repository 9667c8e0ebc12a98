"""An evaluator for the puzzle in the tutorials, which has many right answers."""

import ast
import operator
import re
from fractions import Fraction

from adgtk_nb import Score, Task, register_to_factory

OPERATIONS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def value(node: ast.expr) -> Fraction:
    """Arithmetic alone: an answer is never run as code."""
    if isinstance(node, ast.BinOp) and type(node.op) in OPERATIONS:
        return OPERATIONS[type(node.op)](value(node.left), value(node.right))
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return Fraction(node.value)
    raise ValueError("only whole numbers and + - * / are allowed")


@register_to_factory(factory_id="makes-24", group="evaluator")
def makes_24(task: Task, answer: str) -> Score:
    """The answer uses each of the task's numbers once, and comes to 24."""
    if sorted(re.findall(r"\d+", answer)) != sorted(task.text.split()):
        return Score(False, note="it does not use each number once")
    try:
        result = value(ast.parse(answer.strip(), mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError) as error:
        return Score(False, note=f"it has no value: {error}")
    return Score(result == 24, note=f"it comes to {result}")

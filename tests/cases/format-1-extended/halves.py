import pandas as pd

from adgtk_nb import Blueprint, Project

DIVISOR = 2


def halve(task, digits: int = 0):
    return round(int(task.input) / DIVISOR, digits)


halves = pd.DataFrame({"input": [1, 2], "expected": [0.5, 1]})
factors = {"dimensions": {"agent.digits": [0, 1]}}
blueprint = Blueprint(agent=halve, dataset=halves, evaluators=["numeric"], factors=factors, stop_early="best")
Project().run(blueprint, name="halves", resume=True)

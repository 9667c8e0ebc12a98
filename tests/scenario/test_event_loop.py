import asyncio

import pandas as pd
import pytest

from adgtk_nb import Blueprint, current_run
from adgtk_nb.scenario.process.event_loop import call


def test_calls_nest_inside_a_running_loop_which_then_goes_on():
    async def evaluator():
        return await asyncio.sleep(0, 1)

    async def scenario():
        return call(evaluator) + call(lambda: asyncio.run(evaluator())) + await evaluator()

    async def cell():
        with pytest.raises(ZeroDivisionError):
            call(lambda: 1 / 0)
        old_style = call(lambda: asyncio.get_event_loop().run_until_complete(evaluator()))
        return call(scenario) + old_style + await evaluator()

    assert asyncio.run(cell()) == 5


def test_async_code_in_a_shared_kernel_may_call_what_awaits_other_async_code(empty):
    async def agent(task):
        return current_run().evaluate("a draft").verdict

    async def evaluator(task, answer):
        return await asyncio.sleep(0, True)

    keys = {"dataset": pd.DataFrame({"input": ["a", "b"]}), "isolation": {"process": "shared"}}
    runs = empty.run(Blueprint(agent=agent, evaluators=[evaluator], timeout_seconds=60, **keys), workers=2)
    assert list(runs.output) == ["pass"] * 2

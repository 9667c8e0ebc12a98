import asyncio

import pytest

from adgtk_nb.scenario.event_loop import call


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

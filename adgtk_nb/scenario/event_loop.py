"""Calling the user's code from a cell as a script would call it.

A cell runs inside the kernel's event loop, where `asyncio.run` is refused. Another thread would do
for that, but not for code that sets a signal handler.
"""

import asyncio
import atexit
import inspect
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache
from typing import Any


@cache
def _loop(thread: int) -> asyncio.AbstractEventLoop:
    """One for all of a thread's calls, since an async client stays tied to its first."""
    loop = asyncio.new_event_loop()
    atexit.register(loop.close)
    return loop


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """What it returns, awaited if need be. The outer loop stands still meanwhile, as it would anyway."""
    with ExitStack() as stack:
        if outer := asyncio._get_running_loop():
            if task := asyncio.current_task():
                asyncio._leave_task(outer, task)
                stack.callback(asyncio._enter_task, outer, task)
            asyncio._set_running_loop(None)
            stack.callback(asyncio._set_running_loop, outer)
            stack.callback(asyncio.set_event_loop, outer)
        if (loop := _loop(threading.get_ident())).is_running():
            loop = stack.enter_context(closing(asyncio.new_event_loop()))
        asyncio.set_event_loop(loop)
        result = function(*arguments)
        return loop.run_until_complete(result) if inspect.isawaitable(result) else result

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

from ..context import run_context

_SHARED_THREAD = "adgtk-nb shared loop"


@cache
def _loop(thread: int) -> asyncio.AbstractEventLoop:
    """One for all of a thread's calls, since an async client stays tied to its first."""
    loop = asyncio.new_event_loop()
    atexit.register(loop.close)
    return loop


@cache
def shared_loop() -> asyncio.AbstractEventLoop:
    """For all the runs of a shared kernel, which may share an async client. It is made before they start."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_SHARED_THREAD, daemon=True).start()
    return loop


async def _outcome(result: Any) -> tuple[Any, BaseException | None]:
    try:
        return await result, None
    except BaseException as error:  # a SystemExit would end the loop
        return None, error


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """What it returns, awaited if need be. The outer loop stands still meanwhile, as it would anyway."""
    # The shared loop's own thread would wait for itself for ever.
    shared = run_context().spec.shared and threading.current_thread().name != _SHARED_THREAD
    with ExitStack() as stack:
        outer = asyncio._get_running_loop()
        if outer:
            task = asyncio.current_task()
            if task:
                asyncio._leave_task(outer, task)
                stack.callback(asyncio._enter_task, outer, task)
            asyncio._set_running_loop(None)
            stack.callback(asyncio._set_running_loop, outer)
            stack.callback(asyncio.set_event_loop, outer)
        loop = _loop(threading.get_ident())
        if loop.is_running():
            loop = stack.enter_context(closing(asyncio.new_event_loop()))
        asyncio.set_event_loop(loop)
        result = function(*arguments)
        if not inspect.isawaitable(result):
            return result
        if not shared:
            return loop.run_until_complete(result)
        value, error = asyncio.run_coroutine_threadsafe(_outcome(result), shared_loop()).result()
        if error:
            raise error
        return value

"""Libraries' objects without what they gather in use, so that trying a function by hand is no edit."""

import asyncio
import sys
from copy import copy
from functools import cached_property
from typing import Any

from pydantic import BaseModel


def as_unused(value: Any) -> Any:
    """A copy as it was before its first use; or the value itself, if that is known to keep nothing."""
    if isinstance(value, asyncio.Semaphore | asyncio.Lock) and "_loop" in vars(value):
        return _copy_with(value, {"_waiters": None}, without=["_loop"])
    jinja = sys.modules.get("jinja2.environment")
    if jinja and isinstance(value, jinja.Environment) and value.cache:
        return _copy_with(value, {"cache": jinja.copy_cache(value.cache)})
    if isinstance(value, BaseModel):  # as all of LangChain's are
        cached = [
            name for name in vars(value) if isinstance(getattr(type(value), name, None), cached_property)
        ]
        private = value.__pydantic_private__ or {}
        memos = {name: None for name in private if name.endswith("_memo") and private[name] is not None}
        if cached or memos:
            return _copy_with(value, memos, without=cached)
    return value


def function_attributes(function: Any) -> dict[str, Any]:
    """tenacity keeps the times of the last call there."""
    return vars(function) | {"statistics": {}} if hasattr(function, "retry_with") else vars(function)


def _copy_with(value: Any, attributes: dict[str, Any], without: list[str] | None = None) -> Any:
    unused = copy(value)
    for name in without or ():
        del vars(unused)[name]
    for name, attribute in attributes.items():
        setattr(unused, name, attribute)
    return unused

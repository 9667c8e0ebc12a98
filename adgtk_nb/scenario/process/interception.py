"""Sending the model requests of any Python client through the gateway. Only a run's kernel imports this.

The SDKs and the frameworks on top of them all end in the `send` of httpx, httpx2 or requests.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from importlib import import_module
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

from ...gateway.apis import APIS, json_object
from ...gateway.destinations import ROUTE_HEADER, RUN_HEADER
from ..context import run_context
from ..spec import SPEC_VARIABLE


def _reroute(request: Any, content: Any, timeout: Any) -> bool:
    """Address a model request to the gateway, and say whether it is one.

    The gateway keeps the client's timeout for each try, so that waits and retries do not use it up.
    """
    address, its_run = urlsplit(str(request.url)), request.headers.pop(RUN_HEADER, "null")
    path = next((api.PATH for api in APIS.values() if address.path.endswith(api.PATH)), "")
    is_model_request = path and request.method == "POST" and "model" in json_object(content)
    if not (is_model_request and SPEC_VARIABLE in os.environ):
        return False
    context = run_context()
    gateway = context.spec.gateway or json.loads(its_run)
    if gateway and ROUTE_HEADER not in request.headers:  # a shared kernel has none outside its runs
        gateway_url, _, _, key = gateway
        base_url = address._replace(path=address.path.removesuffix(path)).geturl()
        seconds = timeout if isinstance(timeout, int | float) else None
        route = {"key": key, "to": base_url, "grading": context.grading, "timeout": seconds}
        request.url = type(request.url)(f"{gateway_url}/v1{path}")
        request.headers[ROUTE_HEADER] = json.dumps(route)
    return bool(gateway)


def _intercept_httpx(client: Any) -> None:
    def send(self: Any, request: Any, **options: Any) -> Any:
        timeouts = request.extensions.get("timeout", {})
        if _reroute(request, getattr(request, "_content", None), timeouts.get("read")):
            request.extensions = {"timeout": dict.fromkeys(timeouts)}
        return plain_send(self, request, **options)

    plain_send, client.send = client.send, send


def _intercept_requests(session: Any) -> None:
    def send(self: Any, request: Any, **options: Any) -> Any:
        if _reroute(request, request.body, options.get("timeout")):
            options |= {"timeout": None, "proxies": {}}
        return plain_send(self, request, **options)

    plain_send, session.send = session.send, send


def _submit(pool: ThreadPoolExecutor, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """What a run hands to a pool of threads stays that run's, also among runs at once."""
    return _plain_submit(pool, copy_context().run, function, *arguments, **keywords)


def _start(thread: Any) -> None:
    """So does a thread that it starts."""
    thread.run = partial(copy_context().run, thread.run)
    _plain_start(thread)


_plain_submit: Any = ThreadPoolExecutor.submit
_plain_start = Thread.start
ThreadPoolExecutor.submit = _submit  # type: ignore[method-assign, assignment]
Thread.start = _start  # type: ignore[method-assign, assignment]
with suppress(ImportError):
    _intercept_requests(import_module("requests").Session)
for _name in ("httpx", "httpx2"):
    with suppress(ImportError):
        _intercept_httpx(import_module(_name).Client)
        _intercept_httpx(import_module(_name).AsyncClient)

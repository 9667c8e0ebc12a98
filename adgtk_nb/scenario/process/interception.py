"""Sending the model requests of any Python client through the gateway. Only a run's kernel imports this.

The SDKs and the frameworks on top of them all end in the `send` of httpx, httpx2 or requests.
"""

import functools
import json
import os
from contextlib import suppress
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from ...gateway.apis import APIS
from ...gateway.destinations import ROUTE_HEADER, RUN_HEADER
from ..context import run_context
from ..spec import SPEC_VARIABLE


def _redirect(url: str, content: Any, its_run: str | None, timeout: Any) -> tuple[str, str] | None:
    """For a model request, the gateway's URL and the header that tells it the client's own server."""
    address = urlsplit(url)
    path = next((api.PATH for api in APIS.values() if address.path.endswith(api.PATH)), None)
    if not path or SPEC_VARIABLE not in os.environ or not _names_a_model(content):
        return None
    context = run_context()
    gateway = context.spec.gateway or json.loads(its_run or "null")
    if not gateway:  # the cells of a shared kernel, outside its runs
        return None
    gateway_url, _, _, key = gateway
    base_url = address._replace(path=address.path.removesuffix(path)).geturl()
    seconds = timeout if isinstance(timeout, int | float) else None
    route = {"key": key, "to": base_url, "grading": context.grading, "timeout": seconds}
    return f"{gateway_url}/v1{path}", json.dumps(route)


def _names_a_model(content: Any) -> bool:
    with suppress(ValueError, TypeError):
        body = json.loads(content)
        return isinstance(body, dict) and "model" in body
    return False


def _rerouted(request: Any) -> Any:
    """The gateway keeps the client's timeout for each try, so that waits and retries do not use it up."""
    its_run = request.headers.pop(RUN_HEADER, None)
    timeouts, content = request.extensions.get("timeout", {}), getattr(request, "_content", None)
    if request.method != "POST":
        return request
    redirect = _redirect(str(request.url), content, its_run, timeouts.get("read"))
    if not redirect:
        return request
    url, route = redirect
    headers = {name: value for name, value in request.headers.items() if name != "host"}
    headers[ROUTE_HEADER] = route
    extensions = {"timeout": dict.fromkeys(("connect", "read", "write", "pool"))}
    return type(request)("POST", url, headers=headers, content=content, extensions=extensions)


def _intercept_httpx(httpx: Any) -> None:
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    @functools.wraps(send)
    def through_gateway(self: Any, request: Any, **options: Any) -> Any:
        return send(self, _rerouted(request), **options)

    @functools.wraps(send_async)
    async def through_gateway_async(self: Any, request: Any, **options: Any) -> Any:
        return await send_async(self, _rerouted(request), **options)

    httpx.Client.send, httpx.AsyncClient.send = through_gateway, through_gateway_async


def _intercept_requests(requests: Any) -> None:
    send = requests.Session.send

    @functools.wraps(send)
    def through_gateway(self: Any, request: Any, **options: Any) -> Any:
        timeout = options.get("timeout")
        redirect = request.method == "POST" and _redirect(request.url, request.body, None, timeout)
        if redirect:
            request, options = request.copy(), options | {"timeout": None, "proxies": {}}
            request.url, request.headers[ROUTE_HEADER] = redirect
        return send(self, request, **options)

    requests.Session.send = through_gateway


with suppress(ImportError):
    _intercept_requests(import_module("requests"))
for _name in ("httpx", "httpx2"):
    with suppress(ImportError):
        _intercept_httpx(import_module(_name))

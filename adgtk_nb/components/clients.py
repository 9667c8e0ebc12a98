"""Copying a client of the openai or anthropic SDK, whose connections and locks cannot be pickled."""

import copyreg
import os
import re
import sys
from collections.abc import Container
from functools import cached_property
from typing import Any

_SDKS = ("openai", "anthropic")
_CREDENTIAL = re.compile(r"key|token|secret|password|auth", re.IGNORECASE)
_MODULE_SETTINGS = {
    "litellm": ("api_key", "api_base", "api_version", "drop_params", "headers"),
    "openai": (
        *("api_key", "base_url", "organization", "project", "default_headers", "default_query"),
        *("api_type", "api_version", "azure_endpoint"),
    ),
}
_HTTP_SETTINGS = (
    *("auth", "base_url", "event_hooks", "follow_redirects"),
    *("headers", "params", "timeout", "trust_env"),
)


def _derives_from(value: Any, packages: tuple[str, ...], *names: str) -> bool:
    bases = type(value).__mro__
    return any(base.__name__ in names and base.__module__.partition(".")[0] in packages for base in bases)


def is_client(value: Any) -> bool:
    return _derives_from(value, _SDKS, "BaseClient")


def is_http_client(value: Any) -> bool:
    return _derives_from(value, ("httpx", "httpx2"), "BaseClient")


def module_settings(among: Container[str]) -> dict[tuple[str, str], Any]:
    """What a cell has set for a library's own client, as in `openai.base_url = …`."""
    own = {
        (module, name): vars(sys.modules[module]).get(name)
        for module in _MODULE_SETTINGS.keys() & sys.modules.keys()
        if module in among
        for name in _MODULE_SETTINGS[module]
    }
    # A library reads some of them from variables, which a run has too.
    read = set(map(os.environ.get, ("AZURE_OPENAI_ENDPOINT", "OPENAI_API_TYPE", "OPENAI_API_VERSION")))
    return {place: value for place, value in own.items() if value and str(value) not in read}


def reduce_client(value: Any) -> Any:
    """How pickle is to copy a client or a part of one; NotImplemented for anything else."""
    if is_http_client(value):
        settings = {name: getattr(value, name) for name in _HTTP_SETTINGS}
        if not _derives_from(value._transport, ("httpx", "httpx2"), "HTTPTransport", "AsyncHTTPTransport"):
            settings["transport"] = value._transport
        return _http_client, (type(value), settings | {"base_url": str(value.base_url)})
    if _derives_from(value, _SDKS, "SyncAPIResource", "AsyncAPIResource"):  # such as `client.responses`
        return type(value), (value._client,)
    if is_client(value):
        state = {
            name: attribute
            for name, attribute in vars(value).items()
            if not isinstance(getattr(type(value), name, None), cached_property)
        }
        return copyreg.__newobj__, (type(value),), state  # type: ignore[attr-defined]
    return NotImplemented


def _http_client(kind: type, settings: dict[str, Any]) -> Any:
    return kind(**settings)


def identity(client: Any) -> list[Any]:
    """What can change its replies: its kind, address, headers and query, without the credentials."""
    address = client.base_url.copy_with(userinfo=b"", query=None)
    extras = {**client._custom_headers, **client._custom_query}
    shown = sorted((name, str(value)) for name, value in extras.items() if not _CREDENTIAL.search(name))
    return [type(client), str(address), shown]


def keys(client: Any) -> set[str]:
    return {
        value
        for name, value in vars(client).items()
        if value and isinstance(value, str) and _CREDENTIAL.search(name)
    }

"""Which server a request goes to, with which key, and how a run reaches the gateway. Kernels import this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict
from urllib.parse import urlsplit

from ..errors import AdgtkError

CHAT_TAG, JUDGE_TAG = "component:chat", "component:judge"  # of an agent's turns, and of a grader's
NO_KEY = "none"  # clients insist on some key
ROUTE_HEADER = "Adgtk-Route"  # from a kernel: a `Route` as JSON
RUN_HEADER = "Adgtk-Run"  # from `run.client`: its run's `GatewayAddress`, for a thread that has no run
RESULT_HEADER = "Adgtk-Result"  # from the gateway: `replayed`, or for an error its `Diagnosis` and message

_OPENAI_HEADERS = {"OPENAI_ORG_ID": "OpenAI-Organization", "OPENAI_PROJECT_ID": "OpenAI-Project"}


class NoDestination(AdgtkError):
    """No server is named, or its key is missing."""


@dataclass(frozen=True)
class Connection:
    """How a run's requests reach its runtime."""

    base_url: str
    api_key_env: str | None = None
    plugins: dict[str, Any] = field(default_factory=dict)  # sent with each request
    identity: str = ""  # of a runtime, whose address may change: a digest of all that shapes its replies
    api: str | None = None


class GatewayAddress(NamedTuple):
    """One run's way to the gateway. It works only while the run does."""

    url: str  # it ends in the token; the APIs are under `/v1`
    token: str
    socket: str | None  # a Unix socket that serves the same, for a sandbox with no network
    route_key: str  # only with this may a request choose its own server, so no program gets it


class Route(TypedDict, total=False):
    key: str
    to: str  # the base URL that the client had
    grading: bool
    timeout: float | None  # the client's own, for each try
    own_server: bool  # a built-in has a `base_url` of its own, even if that is the runtime's
    optional: list[str]  # fields that we added, which are left out if the server refuses them


class Destination(NamedTuple):
    base_url: str
    key: str
    headers: dict[str, str]  # the key's included


def destination(
    api: str,
    runtime: Connection | None,
    variables: Mapping[str, str],
    base_url: str | None = None,
    api_key_env: str | None = None,
    fail: Callable[[str], Exception] = NoDestination,
) -> Destination:
    """The caller's own server, else the runtime, else that of the SDK's variables. `fail` makes the error."""
    named = base_url or (runtime.base_url if runtime else None)
    if runtime and not base_url:
        api_key_env = api_key_env or runtime.api_key_env
    maker = "ANTHROPIC" if api == "messages" else "OPENAI"
    address = named or variables.get(f"{maker}_BASE_URL")
    if not named and not api_key_env and variables.get(f"{maker}_API_KEY"):
        api_key_env = f"{maker}_API_KEY"  # only the SDK's own address gets its default key
    if not (address or api_key_env):
        remedy = f"or set {maker}_BASE_URL or {maker}_API_KEY"
        raise fail(f"there is no server to call; add `runtime: {{base_url: …}}` to the blueprint, {remedy}")
    key = variables.get(api_key_env, "").strip() if api_key_env else NO_KEY
    if not (key and key.isascii() and key.isprintable()):
        raise fail(f"the variable {api_key_env} is not set, or has odd characters; set it to the key")
    if not named and api == "messages":  # Anthropic's variable leaves out the version
        address = (address or "https://api.anthropic.com").rstrip("/") + "/v1"
    address = address or "https://api.openai.com/v1"
    host, headers = urlsplit(address).hostname, {}
    if host != "api.anthropic.com" or api != "messages":
        headers["Authorization"] = f"Bearer {key}"
    if api == "messages":
        headers |= {"x-api-key": key, "anthropic-version": "2023-06-01"}
    elif not named or host == "api.openai.com":  # these variables are meant for no other server
        headers |= {sent: variables[name] for name, sent in _OPENAI_HEADERS.items() if variables.get(name)}
        custom = (line.partition(":") for line in variables.get("OPENAI_CUSTOM_HEADERS", "").splitlines())
        headers |= {name.strip(): value.strip() for name, colon, value in custom if colon and not named}
    return Destination(address, key, headers)

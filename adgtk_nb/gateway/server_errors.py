"""Whose fault a server's error is. docs/providers.md gives the sources, and says what was tried."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, get_args

from ..blueprint.schema.values import as_text
from ..formatting import brief, shorten
from .apis import field, json_object

PromptFault = Literal["too long", "filtered", "cut off", "unreadable"]  # the variant's fail
SetupFault = Literal["key", "credit", "model", "parameter"]  # every other run would meet it too
Diagnosis = PromptFault | SetupFault | Literal["transient", "unknown", "budget"]
PROMPT_FAULTS, SETUP_FAULTS = get_args(PromptFault), get_args(SetupFault)

LONGEST_RETRY_AFTER = 600

_CODE_KEYS = ("code", "type", "error_code", "limit_source")
_CODES: dict[Diagnosis, tuple[str, ...]] = {
    "too long": ("context_length_exceeded", "exceed_context_size_error", "string_above_max_length"),
    "filtered": ("content_filter", "content_policy_violation", "cyber_policy", "invalid_prompt"),
    "unreadable": ("tool_use_failed", "json_validate_failed", "output_parse_failed"),
    "transient": ("openrouter_in_flight_budget",),
    "credit": ("insufficient_quota", "credit_balance_exhausted", "enforced_spend_limit_reached"),
    "key": ("invalid_api_key", "authentication_error"),
    "model": ("model_not_found",),
    "parameter": ("unsupported_parameter", "unsupported_value", "unknown_parameter", "extra_forbidden"),
}
# For servers that send no code. The first of these quotes the model, so it comes before all others.
_BAD_TOOL_CALL = r"^(error parsing tool call|failed to parse (tool call|input at pos))"  # Ollama, llama.cpp
_PROMPT_WORDS: dict[Diagnosis, tuple[str, ...]] = {
    "too long": (
        r"exceeds the context window|maximum context length",  # OpenAI, OpenRouter, vLLM
        r"longer than the maximum model length",  # vLLM
        r"prompt is too long",  # Anthropic
        r"input token count.{0,20} exceeds",  # Gemini
        r"maximum prompt length",  # xAI
        r"exceeds the available context size",  # llama.cpp
        r"reduce the length of the messages",  # Groq
        r"greater than the context length",  # LM Studio
    ),
    "filtered": (r"(input|prompt) was flagged|^request blocked|content exists risk",),  # OpenRouter; DeepSeek
    "cut off": (r"max_tokens or model output limit was reached",),  # OpenAI
}
_CREDIT_WORDS = r"credit balance is too low|specified (workspace )?api usage limits"  # Anthropic
_KEY_WORDS = r"(invalid|incorrect)[ _]api[ _]key|api key (not valid|expired)"  # OpenAI; Gemini
_MODEL_WORDS = r"(unknown|invalid|not a valid) model|model\b[^,;]{0,120}(not found|not exist)"
_PARAMETER_WORDS = r"(unknown|unrecognized|unexpected|unsupported) (parameter|request|name|field)"


class ServerError(Exception):
    """Any end of a request but an answer.

    Attributes:
        kind: whose fault it is.
        status, body: what the client gets; with no body, it gets this message.
        retry_after: the seconds that the server asks to wait.
    """

    def __init__(self, what: str, kind: Diagnosis, status: int = 502, body: str = "", retry_after: float = 0):
        super().__init__(what)
        self.kind, self.status, self.body, self.retry_after = kind, status, body, retry_after


def error_in(body: Any) -> Any:
    """The error that a response's body, or an event of a stream, reports."""
    places = ("error", "choices.0.error", "response.error")
    nested = next(filter(None, (field(body, place) for place in places)), None)
    return nested or (body if field(body, "type") == "error" else None)


def error_of(status: int, text: str, headers: Mapping[str, str]) -> ServerError:
    """For a response that holds no answer. `text` must have been redacted, since it is cut here."""
    body = json_object(text.strip().removeprefix("[").removesuffix("]"))  # Gemini sends a list of one
    error = error_in(body)
    message = as_text(field(error or body, "message") or field(error or body, "detail") or error or text)
    said = shorten(message, 500)
    if status < 300 and not body and text.lstrip()[:1] not in ("", "{"):
        return ServerError(f"answered {brief(text, 80)}, which is no reply of a model", "model")
    if status < 300:  # a router has sent 200 before its provider failed, and puts the real status in the body
        code = str(field(error, "code"))
        if not re.fullmatch(r"[45]\d\d", code):
            kind = _diagnose(400, error, message) if error else "unknown"
            return ServerError(f"sent no whole answer: {said}", "transient" if kind == "unknown" else kind)
        status = int(code)
    what = f"answered {status}: {said}".strip().rstrip(".:")
    kind = _diagnose(status, error or body, message)
    return ServerError(
        what, kind, max(status, 400), text, min(_retry_after(headers, text), LONGEST_RETRY_AFTER)
    )


def _diagnose(status: int, error: Any, message: str) -> Diagnosis:
    """By the codes, then by the words. Only an error that we know to be the prompt's fault fails a run."""

    def says(*patterns: str) -> bool:
        return any(re.search(words, message, re.IGNORECASE) for words in patterns)

    codes = set(_codes_in(error))
    for kind, known in _CODES.items():
        if codes.intersection(known):
            return kind
    if says(_BAD_TOOL_CALL):
        return "unreadable"
    for kind, patterns in _PROMPT_WORDS.items():
        if status in (400, 403, 413, 422) and says(*patterns):
            return kind
    if status == 402 or says(_CREDIT_WORDS):
        return "credit"
    if status in (401, 403) or says(_KEY_WORDS):
        return "key"
    if status in (408, 409, 429) or status >= 500:
        return "transient"
    if status in (404, 405) or status < 400 or says(_MODEL_WORDS):
        return "model"
    return "parameter" if says(_PARAMETER_WORDS) else "unknown"


def _codes_in(data: Any) -> Iterator[str]:
    pairs = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    for key, value in pairs:
        if key in _CODE_KEYS and isinstance(value, str):
            yield value
        elif key != "input":  # an echo of the request
            yield from _codes_in(value)


def _retry_after(headers: Mapping[str, str], text: str) -> float:
    in_body = re.search(r"retryDelay\W+([\d.]+)s", text)  # Gemini
    wait = headers.get("retry-after") or (in_body[1] if in_body else "0")
    with suppress(ValueError):
        return float(headers["retry-after-ms"]) / 1000 if "retry-after-ms" in headers else float(wait)
    with suppress(ValueError):
        return max(parsedate_to_datetime(wait).timestamp() - time.time(), 0)
    return 0


def refused_fields(error: ServerError, optional: list[str]) -> set[str]:
    """Those that the error names. `max_tokens` counts only if the server asks for its newer name."""
    if error.kind not in ("parameter", "model", "unknown"):
        return set()
    if re.search(r"\buse\W+max_completion_tokens", error.body, re.IGNORECASE):
        return {"max_tokens"}.intersection(optional)
    named = {name for name in optional if re.search(rf"(?<![a-z]){name}\b", error.body, re.IGNORECASE)}
    return named - {"max_tokens"}


def advice(error: ServerError, model: str, retries: int) -> str:
    """The end of the message, once no further try is made."""
    return {
        "transient": f" (`retries` is {retries})",
        "key": "; check the key, or name its variable in `api_key_env`",
        "credit": "; add credit or raise the account's limit, then resume",
        "model": f"; check the model {model!r}, and check base_url, which usually ends in /v1",
        "parameter": "; leave that parameter out",
    }.get(error.kind, "")

"""What a model server's reply means: an answer, a transient error, or a cause to stop."""

import json
import re
import time
from email.utils import parsedate_to_datetime
from typing import Any

from ..errors import AdgtkError
from ..schema.values import as_text
from .context import run_context
from .results import Answer, measured

NO_MODEL = "default"  # the protocol insists on some name
LONGEST_RETRY_AFTER = 600

# Servers do not agree on a status for these, so their words count too.
_BAD_KEY = re.compile(r"(invalid|incorrect)[ _]api[ _]key|api key not valid", re.I)
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|not a valid) model|model\b[^,;]{0,120}(not found|not exist)", re.I
)
_UNKNOWN_FIELD = re.compile(
    r"unsupported_(parameter|value)|extra_forbidden"
    r"|(unknown|unrecognized|unexpected) (parameter|request|name|field)",
    re.I,
)
# Where the chat template opens the block, the reply holds only its end.
_THINKING = re.compile(r"\s*<think>(.*?)(?:</think>|\Z)\s*|((?:(?!<think>).)*?)\n</think>\s*", re.DOTALL)


class TransientError(Exception):
    """A fault that may be gone at the next try."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def parse(text: str, where: str) -> dict[str, Any]:
    if text.lstrip()[:1] not in ("", "{"):
        raise run_context().fatal(
            f"{where} answered {text[:80]!r}, which is no chat completion; check base_url"
        )
    try:
        reply = json.loads(text)
    except ValueError:
        raise TransientError(f"{where} sent a reply that is cut short") from None
    if not isinstance(field(reply, "choices.0.message"), dict) or (
        field(reply, "choices.0.finish_reason") == "error"  # a gateway whose provider failed midway
    ):
        raise TransientError(f"{where} sent no answer: {as_text(reply.get('error') or reply)[:300]}")
    return reply


def refusal(error: Any, where: str, model: str, key_variable: str | None) -> Exception:
    """What to raise for the openai client's `APIStatusError`."""
    status, details = error.status_code, str(error.body or "")
    said = next(
        filter(None, (field(error.body, key) for key in ("message", "detail", "0.error.message"))), ""
    )
    message = f"{where} answered {status}: {str(said or details)[:500]}".strip().rstrip(".:")
    if status in (401, 403) or _BAD_KEY.search(details):
        advice = f"check the key in {key_variable}" if key_variable else "name its key in `api_key_env`"
    elif status == 402 or "insufficient_quota" in details:
        advice = "add credit, then resume"
    elif status in (408, 429) or (status >= 500 and "model_not_found" not in details):
        message += f" (for the model {model!r})" if status == 500 else ""  # some say no more of a wrong one
        return TransientError(message, _retry_after(error.response.headers.get("retry-after", "")))
    elif status in (404, 405) or status < 400 or _UNKNOWN_MODEL.search(details):
        advice = (
            f"{'name a `model`' if model == NO_MODEL else f'check the model {model!r}'}, and check base_url"
        )
        advice += "" if "/v1" in where else ", which usually ends in /v1"
    elif _UNKNOWN_FIELD.search(details):
        advice = "leave that parameter out" + (" with `send_seed: false`" if "seed" in details else "")
    else:  # the request's own fault, such as a prompt that is too long
        return AdgtkError(message)
    return run_context().fatal(f"{message}; {advice}")


def wants_new_limit(details: Any) -> bool:
    return bool(re.search(r"\buse\W+max_completion_tokens", str(details), re.I))


def _retry_after(header: str) -> float:
    try:
        is_number = re.fullmatch(r"[\d.]+", header.strip())
        seconds = float(header) if is_number else parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return 0
    return min(max(seconds, 0), LONGEST_RETRY_AFTER)


def answer_in(reply: dict[str, Any]) -> tuple[Answer, str]:
    """The answer, and the reasoning before it, which no evaluator should see."""
    message, usage = reply["choices"][0]["message"], reply.get("usage")
    text, reasoning = text_of(message), message.get("reasoning_content") or message.get("reasoning") or ""
    if thinking := _THINKING.match(text):
        text, reasoning = text[thinking.end() :], thinking[1] or thinking[2] or ""
    counted = isinstance(usage, dict) and any(Answer("", usage).usage.values())  # no call is free of tokens
    return Answer(text, usage if counted else None), as_text(reasoning).strip()


def text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, list):
        return "".join(as_text(field(part, "text") or "") for part in content)
    return as_text(content)


def field(data: Any, dotted: str) -> Any:
    for key in dotted.split("."):
        if isinstance(data, list):
            data = {str(index): item for index, item in enumerate(data)}
        data = data.get(key) if isinstance(data, dict) else None
    return data


def fields(reply: dict[str, Any], wanted: dict[str, str]) -> dict[str, Any]:
    found = {name: measured(field(reply, dotted)) for name, dotted in wanted.items()}
    return {name: value for name, value in found.items() if value is not None}

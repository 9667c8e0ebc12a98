"""What a model server's reply means: an answer, a fault of the prompt, or no verdict."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from ..blueprint.schema.values import as_text
from ..errors import AdgtkError
from ..formatting import brief, shorten
from ..redaction import redact
from . import providers
from .context import run_context
from .results import Answer

LONGEST_RETRY_AFTER = 600


class PromptError(AdgtkError):
    """The server refuses this prompt, and would again. That is the variant's fail."""

    def __init__(self, what: str, fault: str = "") -> None:
        super().__init__(what)
        self.fault = fault


class ServerError(Exception):
    """Any reply but an answer. `kind` says whose fault it is."""

    def __init__(
        self, what: str, kind: providers.Diagnosis, details: str = "", retry_after: float = 0
    ) -> None:
        super().__init__(what)
        self.kind, self.details, self.retry_after = kind, details, retry_after


def parse(status: int, text: str, headers: Mapping[str, str], model: str) -> dict[str, Any]:
    """The chat completion in a response, or else a ServerError."""
    try:
        reply = json.loads(text)
    except ValueError:
        reply = None
    ending = field(reply, "choices.0.finish_reason")
    answered = isinstance(field(reply, "choices.0.message"), dict) or _is_filtered(ending)
    if status < 300 and answered and ending not in providers.INTERRUPTED:
        return reply

    secrets = run_context().secrets  # before any cut, which would leave a part of a key unrecognised
    reply = redact(reply, secrets)
    details = redact(text, secrets) if reply is None else as_text(reply)
    error = field(reply, "error") or field(reply, "0.error") or field(reply, "choices.0.error") or reply
    said = shorten(as_text(field(error, "message") or field(error, "detail") or error or details), 500)
    if status < 300 and ending in providers.INTERRUPTED and error is reply:
        raise ServerError(f"broke off its reply, with the finish_reason {ending!r}", "transient")
    if status < 300 and reply is None:
        if text.lstrip()[:1] in ("", "{"):
            raise ServerError("sent a reply that is cut short", "transient")
        raise ServerError(f"answered {brief(details, 80)}, which is no chat completion", "model")
    if status < 300:  # a gateway has sent 200 before its provider fails, and puts the real status in the body
        code = str(field(error, "code"))
        if not re.fullmatch(r"[45]\d\d", code):
            kind = providers.diagnose(400, details) if field(reply, "error") else "unknown"
            raise ServerError(f"sent no whole answer: {said}", "transient" if kind == "unknown" else kind)
        status = int(code)
    what = f"answered {status}: {said}".strip().rstrip(".:")
    if status == 500:  # some say no more of a wrong model
        what += f" (for the model {model!r})"
    raise ServerError(what, providers.diagnose(status, details), details, _retry_after(headers, details))


def _retry_after(headers: Mapping[str, str], details: str) -> float:
    milliseconds = headers.get("retry-after-ms")
    wait = milliseconds or headers.get("retry-after") or providers.retry_delay(details)
    try:
        if re.fullmatch(r"[\d.]+", wait.strip()):
            seconds = float(wait) / (1000 if milliseconds else 1)
        else:
            seconds = parsedate_to_datetime(wait).timestamp() - time.time()
    except ValueError:
        return 0
    return min(max(seconds, 0), LONGEST_RETRY_AFTER)


def _is_filtered(finish_reason: Any) -> bool:
    return str(finish_reason).startswith("content_filter")


def message_in(reply: dict[str, Any]) -> dict[str, Any]:
    return field(reply, "choices.0.message") or {}


def answer_in(reply: dict[str, Any]) -> Answer:
    """Without the reasoning before it, which no evaluator should see."""
    message = message_in(reply)
    text, _ = _split_thinking(text_of(message))
    answer = Answer(text, _usage(reply.get("usage")))
    answer.reply, answer.finish_reason = reply, field(reply, "choices.0.finish_reason")
    answer.tool_calls = message.get("tool_calls") or []
    return answer


def reasoning_in(reply: dict[str, Any]) -> str:
    message = message_in(reply)
    _, thinking = _split_thinking(text_of(message))
    return as_text(thinking or message.get("reasoning_content") or message.get("reasoning") or "").strip()


def _split_thinking(text: str) -> tuple[str, str]:
    for opening, closing in providers.THINKING:
        before, closed, after = text.partition(closing)
        # Where the chat template opens the block, the reply holds only its end.
        if before.lstrip().startswith(opening) or (closed and opening not in before):
            return after.lstrip(), before.lstrip().removeprefix(opening)
    return text, ""


def _usage(usage: Any) -> dict[str, Any] | None:
    if not isinstance(usage, dict):
        return None
    tokens_in, tokens_out = Answer("", usage).usage.values()
    total, thinking = usage.get("total_tokens"), field(usage, "completion_tokens_details.reasoning_tokens")
    # Thinking is billed as output, also by servers that leave it out of `completion_tokens`.
    if isinstance(tokens_in, int) and isinstance(tokens_out, int):
        if isinstance(thinking, int) and thinking > tokens_out:
            tokens_out += thinking
        if isinstance(total, int) and total:  # surer than the details, which some servers estimate
            tokens_out = max(total - tokens_in, usage.get("completion_tokens") or 0)
    if not (tokens_in or tokens_out):  # no call is free of tokens
        return None
    return {"input_tokens": tokens_in, "output_tokens": tokens_out}


def fault_of(answer: Answer) -> str | None:
    """Why a reply may be no answer, for reports to count."""
    if _is_filtered(answer.finish_reason):
        return "filtered"
    if answer.finish_reason == "refusal" or message_in(answer.reply or {}).get("refusal"):
        return "refused"
    if answer.finish_reason == "length":
        return "cut off"
    return None if answer.strip() or answer.tool_calls else "empty"


def text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, list):
        spoken = [part for part in content if field(part, "type") not in ("thinking", "reasoning")]
        return "".join(as_text(field(part, "text") or "") for part in spoken)
    return as_text(content)


def field(data: Any, dotted: str) -> Any:
    for key in dotted.split("."):
        if isinstance(data, list) and key.isdecimal() and int(key) < len(data):
            data = data[int(key)]
        else:
            data = data.get(key) if isinstance(data, dict) else None
    return data

"""All that is particular to a provider. docs/providers.md gives the sources, and says what was tried."""

import re
from typing import Literal

PromptFault = Literal["too long", "filtered"]
SetupFault = Literal["key", "credit", "model", "parameter"]
Diagnosis = PromptFault | SetupFault | Literal["transient", "unknown"]

# Servers do not agree on a status for these, so their words decide.
_WORDS: dict[Diagnosis, tuple[str, ...]] = {
    "too long": (
        r"context_length_exceeded|exceeds the context window",  # OpenAI
        r"maximum context length",  # OpenAI, OpenRouter, vLLM
        r"prompt is too long",  # Anthropic
        r"input token count.{0,20} exceeds",  # Gemini
        r"maximum prompt length",  # xAI
        r"exceeds the available context size",  # llama.cpp
        r"reduce the length of the messages",  # Groq
        r"greater than the context length",  # LM Studio
    ),
    "filtered": (
        r"content_filter\b|content_policy_violation",  # Azure, OpenAI
        r"(input|prompt) was flagged",  # OpenRouter, OpenAI
        r"content exists risk",  # DeepSeek
    ),
    "key": (r"(invalid|incorrect)[ _]api[ _]key", r"api key (not valid|expired)"),  # OpenAI; Gemini
    "credit": (
        r"insufficient_quota|credit_balance_exhausted",  # OpenAI
        r"credit balance is too low|specified (workspace )?api usage limits",  # Anthropic
    ),
    "model": (
        r"model_not_found|(unknown|invalid|not a valid) model|model\b[^,;]{0,120}(not found|not exist)",
    ),
    "parameter": (
        r"unsupported_(parameter|value)|extra_forbidden",  # OpenAI; Mistral
        r"(unknown|unrecognized|unexpected) (parameter|request|name|field)",
    ),
}

# The `finish_reason` of a reply that the server broke off: OpenRouter, DeepSeek, vLLM.
INTERRUPTED = ("error", "insufficient_system_resource", "abort")

# What opens and closes the reasoning that a server has left in the answer's text.
THINKING = (
    ("<think>", "</think>"),  # DeepSeek-R1, Qwen3
    ("<thinking>", "</thinking>"),  # Claude, when prompted
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),  # Magistral
    ("◁think▷", "◁/think▷"),  # Kimi
    ("<seed:think>", "</seed:think>"),  # Seed-OSS
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),  # gpt-oss
)


def diagnose(status: int, details: str) -> Diagnosis:
    """What a server's error means. Only an error that we know to be the prompt's fault fails a run."""

    def says(kind: Diagnosis) -> bool:
        return any(re.search(words, details, re.IGNORECASE) for words in _WORDS[kind])

    if status in (400, 403, 413, 422):
        if says("too long"):
            return "too long"
        if says("filtered"):
            return "filtered"
    if status == 402 or says("credit"):
        return "credit"
    if status in (401, 403) or says("key"):
        return "key"
    if status in (408, 409, 429) or (status >= 500 and "model_not_found" not in details):
        return "transient"
    if status in (404, 405) or status < 400 or says("model"):
        return "model"
    return "parameter" if says("parameter") else "unknown"


def wants_new_limit(details: str) -> bool:
    """Some servers know only `max_tokens`, and OpenAI's reasoning models only its new name."""
    return bool(re.search(r"\buse\W+max_completion_tokens", details, re.IGNORECASE))


def retry_delay(details: str) -> str:
    """The seconds that Gemini asks for in an error's body, where others send a header."""
    return found[1] if (found := re.search(r"retryDelay\W+([\d.]+)s", details)) else ""

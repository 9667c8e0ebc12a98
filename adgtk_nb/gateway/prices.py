"""Providers' list prices in US dollars, from the data that comes with genai-prices. Nothing is fetched."""

from datetime import UTC, datetime
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from .apis import Tokens

_KEYS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}


def listed_cost(base_url: str, answered: str | None, asked: str, tokens: Tokens) -> float | None:
    """What a reply cost at the model's price of today, with any surcharge for a long prompt."""
    listed = _listed(base_url, answered) or _listed(base_url, asked)
    if listed is None or tokens.input is None or tokens.output is None:
        return None
    from genai_prices import Usage

    try:
        cache = {"cache_read_tokens": tokens.cached, "cache_write_tokens": tokens.cache_write}
        usage = Usage(input_tokens=tokens.input, output_tokens=tokens.output, **cache)
        return float(listed.get_prices(datetime.now(UTC)).calc_price(usage)["total_price"])
    except ValueError:  # the server's counts contradict each other
        return None


def listed_price(base_url: str, model: str | None) -> dict[str, float] | None:
    """Today's price for a short prompt, with the keys of a blueprint's `prices`."""
    listed = _listed(base_url, model)
    if listed is None:
        return None
    prices = listed.get_prices(datetime.now(UTC))
    found = {key: getattr(prices, name, None) for key, name in _KEYS.items()}
    known = {key: float(getattr(price, "base", price)) for key, price in found.items() if price is not None}
    return {"input": 0.0, "output": 0.0} | known


@cache
def _listed(base_url: str, model: str | None) -> Any:
    """A model's name alone tells nothing, since the same model is free on a server of one's own."""
    address = urlsplit(base_url)
    if not model or address.scheme != "https" or address.hostname in ("localhost", "127.0.0.1", "::1"):
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model, None, None, base_url)[1]
    except LookupError:
        return None

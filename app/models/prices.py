"""Looks up a model's list price, in the table that genai-prices ships. It uses no network."""

import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from casebook.schemas.llm import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_CLOSED_MODEL = re.compile(
    r"(?:[\w-]+/)?((?:gpt-(?!oss)|o\d|claude-|gemini-|grok-)[^/]*)", re.IGNORECASE
)
"""Nobody hosts these themselves, so an unknown server that offers one is a proxy for its maker."""
_LISTED_AS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}


def list_price(base_url: str, model: str, service_tier: object = None) -> Price | None:
    """Looks up a price in US dollars.

    One that depends on the time of day is taken at its highest.
    """
    if (listed := _find(base_url, model)) is None:
        return None
    now = datetime.now(UTC)
    context = {"service_tier": service_tier} if isinstance(service_tier, str) else None
    by_hour = (listed.get_prices(now + timedelta(hours=hour), context) for hour in range(24))
    prices = filter(None, map(_per_token, by_hour))
    return max(prices, key=lambda price: price.input + price.output, default=None)


def _find(base_url: str, model: str) -> "ModelInfo | None":
    # Importing it takes most of a second.
    from genai_prices.data_snapshot import get_snapshot

    table = get_snapshot()
    try:
        provider = table.find_provider(None, None, base_url)
    except LookupError:
        if not (closed := _CLOSED_MODEL.fullmatch(model)):
            return None
        provider, model = None, closed[1]
    try:
        return table.find_provider_model(model, provider, None, None)[1]
    except LookupError:
        return None


def _per_token(listed: "ModelPrice") -> Price | None:
    """The price of tokens, if they are all that is charged for.

    Of several tiers, the first counts.
    """
    if listed.input_mtok is None or listed.output_mtok is None or listed.requests_kcount:
        return None
    rates = {name: getattr(listed, key) for name, key in _LISTED_AS.items()}
    return Price(**{name: getattr(rate, "base", rate) for name, rate in rates.items()})

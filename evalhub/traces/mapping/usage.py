"""Token counts in one vocabulary, and their cost.

As in Langfuse, the counts do not overlap: `input` leaves out what `input_cached_tokens` counts.
"""

import math
from contextlib import suppress
from datetime import datetime
from typing import Any

from .attributes import Attributes
from .conventions import USAGE

_MAX_TOKENS = 10**12
_WHOLES = {
    "input": ["input", "input_tokens", "prompt_tokens", "prompt", "promptTokens", "inputTokens"],
    "output": ["output", "output_tokens", "completion_tokens", "completion", "completionTokens", "outputTokens"],
    "total": ["total", "total_tokens", "totalTokens"],
}
# Counts that the conventions include in the input or the output.
_PARTS = {
    "input_cached_tokens": [
        *("cache_read.input_tokens", "cache_read_input_tokens", "prompt_details.cache_read", "input_tokens.cached"),
        "cached_tokens",
    ],
    "input_cache_creation": [
        "cache_creation.input_tokens",
        "cache_creation_input_tokens",
        "prompt_details.cache_write",
    ],
    "output_reasoning_tokens": ["reasoning.output_tokens", "completion_details.reasoning", "reasoning_tokens"],
}
_WHOLE_NAMES = {alias: name for name, aliases in _WHOLES.items() for alias in aliases}
_PART_NAMES = {alias: name for name, aliases in _PARTS.items() for alias in aliases}
# OpenAI's breakdowns, which the Langfuse wrapper passes on.
_DETAILS = {
    "prompt_tokens_details": "input",
    "input_tokens_details": "input",
    "completion_tokens_details": "output",
    "output_tokens_details": "output",
}
# Anthropic's own names, as people pass them to the SDK. They are counted beside the input, not within it.
_CACHE_READS = ("input_cached_tokens", "input_cache_read", "cache_read_input_tokens")
_CACHE_WRITES = ("input_cache_creation", "cache_creation_input_tokens")


def read_usage(attributes: Attributes) -> dict[str, int]:
    stated = attributes.take_data("usage")
    if isinstance(stated, dict):
        counts = _counts(stated)
        parts = {
            f"{side}_{name}": count
            for key, side in _DETAILS.items()
            if isinstance(stated.get(key), dict)
            for name, count in _counts(stated[key]).items()
        }
    else:
        sent = {key: value for prefix in USAGE for key, value in attributes.take_below(prefix).items()}
        if not sent:
            return {}
        counts = _counts({name: attributes.take(name) for name in ("cached_tokens", "reasoning_tokens")} | sent)
        parts = {_PART_NAMES[key]: counts.pop(key) for key in list(counts) if key in _PART_NAMES}
    usage = {_WHOLE_NAMES.get(key, key): count for key, count in counts.items()}
    for name, count in parts.items():
        side = name.partition("_")[0]
        # A part that is larger than the whole was counted beside it.
        if count <= usage.get(side, -1):
            usage[side] -= count
    usage |= parts
    if usage:
        usage.setdefault("total", sum(side_total(usage, side) or 0 for side in ("input", "output")))
    return usage


def side_total(usage: dict[str, int], side: str) -> int | None:
    """All the tokens of the input, or of the output."""
    counts = [count for name, count in usage.items() if side in name]
    return sum(counts) if counts else None


def _counts(values: dict[str, Any]) -> dict[str, int]:
    numbers = {key: as_number(value) for key, value in values.items()}
    return {key: int(n) for key, n in numbers.items() if n is not None and n.is_integer() and n < _MAX_TOKENS}


def as_number(value: Any) -> float | None:
    """A finite number that is not negative, sent as a number or as text."""
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and 0 <= (number := float(value)) < math.inf:
            return number
    return None


def read_cost(attributes: Attributes) -> dict[str, float]:
    """The costs that the sender stated, with their total."""
    stated = attributes.take_data("cost")
    named = stated if isinstance(stated, dict) else {"total": stated}
    costs = {key: cost for key, value in named.items() if (cost := as_number(value)) is not None and cost < 1e12}
    return {"total": sum(costs.values())} | costs if costs else {}


def list_price(model: str, usage: dict[str, int], moment: datetime) -> float | None:
    """The provider's price in US dollars, or None where it is unknown."""
    # Imported late, as it takes half a second.
    from genai_prices import Usage, calc_price

    tokens = Usage(
        input_tokens=side_total(usage, "input"),
        output_tokens=side_total(usage, "output"),
        cache_read_tokens=sum(usage.get(name, 0) for name in _CACHE_READS),
        cache_write_tokens=sum(usage.get(name, 0) for name in _CACHE_WRITES),
    )
    try:
        # Routers put the provider before the model's name.
        return float(calc_price(tokens, model.rpartition("/")[2], genai_request_timestamp=moment).total_price)
    except (LookupError, ValueError):
        return None

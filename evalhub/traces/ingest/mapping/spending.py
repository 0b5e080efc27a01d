"""The tokens and the cost that a span states."""

from collections.abc import Iterable
from typing import Any

from evalhub.lib.text import decode

from .attributes import Attributes, as_data
from .reports import langsmith_details, reports, vercel_reports
from .token_names import CACHE_READ, MEANINGS, REASONING, WHOLES, spelling
from .usage import as_count, as_number, count_tokens, flat_counts, side_of, side_total

# Vercel's providers for these APIs left the cache out of the input, until version 6.
_CACHE_BESIDE = ("anthropic", "bedrock")


def read_usage(attributes: Attributes, model: str, *, is_call: bool) -> dict[str, int]:
    # Claude's thinking is always within its output. What else its total holds is a cache that the sender left out.
    may_think = "claude" not in model.lower()
    if isinstance(stated := as_data(attributes.peek("usage")), dict):
        return _stated(attributes, stated, may_think)
    counts = _take_counts(attributes)
    if not counts and not is_call and attributes.peek("usage_report") is None:
        return {}
    counts |= langsmith_details(attributes)
    if "ai.operationId" in attributes.unread or attributes.peek("provider_metadata"):
        return _vercel(attributes, counts, may_think)
    usage = count_tokens(counts, cache_beside=False, may_think=may_think)
    if CACHE_READ in usage:
        return usage
    return _fuller(usage, reports(attributes, is_call=is_call, has_counts=bool(usage))) or usage


def _stated(attributes: Attributes, stated: dict[str, Any], may_think: bool) -> dict[str, int]:
    """Langfuse's `usage_details` may also count the application's own units, such as images. They add to nothing."""
    counts = flat_counts(stated)
    unknown = {key: count for key, count in counts.items() if key in stated and spelling(key) not in MEANINGS}
    own = {key: count for key, count in unknown.items() if not side_of(key)}
    if len(own) == len(unknown):
        attributes.take("usage")
    return count_tokens(counts, may_think=may_think and not any(own.values())) | own


def renamed_usage(span_attributes: dict[str, Any], usage: dict[str, int]) -> dict[str, int] | None:
    """What Langfuse would keep of its `usage_details`, where that differs from the stored counts."""
    stated = as_data(span_attributes.get("langfuse.observation.usage_details"))
    if not isinstance(stated, dict) or stated | {"total": 0} == usage | {"total": 0}:
        return None
    if "total_tokens" not in stated and all(type(count) is int for count in stated.values()):
        return stated
    # Langfuse takes nothing for reasoning that only the total shows.
    if REASONING in usage and REASONING not in (named := count_tokens(flat_counts(stated), may_think=False)):
        return named
    return None


def without_inferred(usage: dict[str, int], sent: dict[str, int] | None) -> dict[str, int]:
    """The stored counts, less the reasoning that only the total shows. `sent` is what `renamed_usage` gave."""
    if sent and REASONING in usage and REASONING not in count_tokens(sent, may_think=False):
        return {key: count for key, count in usage.items() if key != REASONING}
    return usage


def _take_counts(attributes: Attributes) -> dict[str, int]:
    """Those of no known name stay among the attributes."""
    counts: dict[str, int] = {}
    for prefix in attributes.sources("counts"):
        for key in attributes.keys_below(prefix):
            name = key[len(prefix) :]
            if spelling(name) in MEANINGS and (count := as_count(attributes.unread.get(key))) is not None:
                counts.setdefault(name, count)
                del attributes.unread[key]
    return counts


def _fuller(usage: dict[str, int], candidates: Iterable[dict[str, int]]) -> dict[str, int] | None:
    """The first report of the same call. A sender's count of the input may have left the cache out."""
    asked = side_total(usage, "input")
    for counts in candidates:
        reported = count_tokens(counts)
        if "input" in reported and asked in (None, reported["input"], side_total(reported, "input")):
            return reported
    return None


def _vercel(attributes: Attributes, counts: dict[str, int], may_think: bool) -> dict[str, int]:
    candidates = vercel_reports(attributes)
    if candidates and (fuller := _fuller(count_tokens(_named(counts, WHOLES)), candidates)):
        return fuller
    is_early = not any(key.startswith("inputTokenDetails") for key in counts)
    beside = is_early and any(name in str(attributes.peek("provider")) for name in _CACHE_BESIDE)
    if beside:
        # Their total leaves it out too.
        counts = {key: count for key, count in counts.items() if MEANINGS.get(spelling(key)) != "total"}
    for reported in candidates:
        counts = counts | {key: count for key, count in reported.items() if MEANINGS.get(spelling(key)) not in WHOLES}
    return count_tokens(counts, cache_beside=beside, may_think=may_think)


def _named(counts: dict[str, int], names: frozenset[str]) -> dict[str, int]:
    return {key: count for key, count in counts.items() if MEANINGS.get(spelling(key)) in names}


def read_cost(attributes: Attributes) -> dict[str, float]:
    """The costs that the sender stated, with their total."""
    stated = attributes.take_data("cost")
    if stated is None and isinstance(text := attributes.peek("provider_metadata"), str) and '"cost"' in text:
        match decode(text):
            case {"openrouter": {"usage": {"cost": charged}}}:
                stated = charged
    if stated is None:
        return {}
    named = stated if isinstance(stated, dict) else {"total": stated}
    costs = {key: cost for key, value in named.items() if (cost := as_number(value)) is not None and cost < 1e12}
    return {"total": sum(costs.values())} | costs if costs else {}

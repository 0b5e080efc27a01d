"""What is worked out for a mapped span before it is stored: its hash, its size, what it waits for, and its cost."""

import hashlib
from datetime import datetime
from typing import Any

from evalhub.lib.text import dump_json, flatten
from evalhub.llm.pricing.prices import PriceList
from evalhub.projects.models import Project

from ..sampling import sampling_point
from .mapping import Incoming
from .mapping.usage import side_of

# An observation's cost, input_cost and output_cost, in this order.
Costs = dict[str, float | None]

_GENAI_MARKS = ("gen_ai.operation.name", "gen_ai.system", "gen_ai.provider.name")
# These put a call's content on its span, or send none.
_SCOPES_WITHOUT_LOGS = ("langfuse-sdk", "langsmith", "ai")
_PLAIN = dict.fromkeys(["is_open", "awaited_until", "is_imported", "is_stand_in", "input_cost", "output_cost"])


def measure(incoming: Incoming) -> Incoming:
    row, content = incoming.row, incoming.content
    texts = [content["input"], content["output"], content["expected_output"]]
    data = dump_json([content["metadata"], content["item_metadata"]])
    # Details are left out: a collector that adds an attribute on the way has not changed what was evaluated.
    # Stored hashes depend on this spelling, and on the order of the row's keys.
    parts = [repr([*row.values(), *[text and len(text) for text in texts]]), *filter(None, texts), data]
    whole = "".join([*parts, "unfinished"] if incoming.awaits_pieces else parts).encode()
    row["content_hash"] = hashlib.sha256(whole).hexdigest()[:32]
    row["size"] = len(whole)
    row["sampling_point"] = sampling_point(row["span_id"])
    row["metadata_index"] = flatten(content["metadata"])
    row |= _PLAIN
    incoming.awaits_logs = content["input"] is None and content["output"] is None and _may_have_logs(incoming)
    return incoming


def _may_have_logs(incoming: Incoming) -> bool:
    span = incoming.span
    is_call = incoming.row["type"] == "GENERATION" and span.scope not in _SCOPES_WITHOUT_LOGS
    return is_call and any(key in span.attributes for key in _GENAI_MARKS)


def price(project: Project, observations: list[Incoming]) -> None:
    """This follows `measure`, so that a change of price makes no span a changed one. It runs users' patterns.

    A cost that the sender stated stays. Only such a one is also in the details.
    """
    calls = [one for one in observations if one.row["cost"] is None and one.row["model"] and one.row["usage"]]
    prices = PriceList.of(project.pk) if calls else PriceList()
    for call in calls:
        row, content = call.row, call.content
        row |= costs_of(prices, row["model"], row["usage"], row["start_time"], content["details"], content["metadata"])
    for one in observations:
        for name, cost in one.content["details"].get("costs", {}).items():
            if side := side_of(name):
                one.row[f"{side}_cost"] = (one.row[f"{side}_cost"] or 0) + cost


def costs_of(
    prices: PriceList, model: str, usage: dict[str, int], start: datetime, details: dict[str, Any], metadata: Any
) -> Costs:
    """The output's share is what the input alone would not have cost."""
    cost = prices.cost_of_observation(model, usage, start, details, metadata)
    asked = {name: count for name, count in usage.items() if side_of(name) == "input"}
    share = prices.cost_of_observation(model, asked, start, details, metadata) if asked and cost is not None else None
    if cost is None or share is None:
        return {"cost": cost, "input_cost": None, "output_cost": None}
    return {"cost": cost, "input_cost": min(share, cost), "output_cost": max(cost - share, 0)}

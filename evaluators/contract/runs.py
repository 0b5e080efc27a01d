"""The arguments of `perform_eval`. A run that LangSmith's SDK sent reads as it would in LangSmith."""

from collections.abc import Iterable
from typing import Any

from evalhub.lib.text import decode
from evalhub.traces.ingest.mapping.usage import side_total

from .samples import Sample, iso

_RUN_TYPES = {"GENERATION": "llm", "TOOL": "tool", "RETRIEVER": "retriever", "EMBEDDING": "embedding"}


def as_run(sample: Sample, with_children: bool = False, *, with_totals: bool = False) -> dict[str, Any]:
    """`with_totals` adds up the tokens and costs of the runs within one of LangSmith's."""
    spans = sample.trace if with_children and sample.trace is not None else []
    counted = sample.spans if with_totals and sample.run_type else [sample]
    run = {
        "inputs": _as_object("input", decode(sample.input)),
        "outputs": _as_object("output", decode(sample.output)),
        "id": sample.id or None,
        "trace_id": sample.trace_id or None,
        "name": sample.name or None,
        "run_type": sample.run_type or _RUN_TYPES.get(sample.type, "chain"),
        "error": (sample.status_message or "ERROR") if sample.level == "ERROR" else None,
        "tags": sample.tags,
        "extra": {"metadata": sample.metadata},
        "start_time": iso(sample.start_time),
        "end_time": iso(sample.end_time),
        "events": sample.events,
        "prompt_tokens": _sum(side_total(span.usage, "input") for span in counted),
        "completion_tokens": _sum(side_total(span.usage, "output") for span in counted),
        "total_tokens": _sum(span.usage.get("total") for span in counted),
        "total_cost": _sum(span.cost for span in counted),
        "child_runs": [as_run(span) for span in spans if (span.id, span.trace_id) != (sample.id, sample.trace_id)],
    }
    if not sample.run_type:
        return run
    return run | {
        "inputs": {} if sample.input is None else run["inputs"],
        "outputs": None if sample.output is None else run["outputs"],
        "events": list(map(_flat_event, sample.events)),
        "reference_example_id": sample.example_id or None,
    }


def as_example(sample: Sample) -> dict[str, Any] | None:
    if not sample.in_experiment:
        return None
    example = {
        "inputs": _as_object("input", decode(sample.input)),
        "outputs": _as_object("output", decode(sample.expected_output)),
        "metadata": sample.item_metadata or {},
    }
    if not sample.run_type:
        return example
    own = {} if sample.item_input is None else {"inputs": _as_object("input", sample.item_input)}
    return example | own | {"id": sample.example_id or None}


def _as_object(key: str, value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {key: value}


def _flat_event(event: Any) -> Any:
    match event:
        case {"attributes": dict(attributes), **rest}:
            return rest | attributes
    return event


def _sum(numbers: Iterable[float | None]) -> float | None:
    known = [number for number in numbers if number is not None]
    return sum(known) if known else None

"""The arguments of `perform_eval`. A run that LangSmith's SDK sent reads as it would in LangSmith."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from evalhub.lib.text import decode
from evalhub.media.attached import PREFIX, attachments_in
from evalhub.traces.ingest.mapping.usage import side_total

from .run_reads import ATTACHMENTS, CHILDREN, FEEDBACK, TOTALS
from .samples import Sample, iso

Run = dict[str, Any]

_RUN_TYPES = {"GENERATION": "llm", "TOOL": "tool", "RETRIEVER": "retriever", "EMBEDDING": "embedding"}
# Runs that lie deeper are listed beside their parents.
_MAX_DEPTH = 50


def as_run(sample: Sample, wanted: Collection[str]) -> Run:
    """Of the fields that `run_reads` names, only the wanted ones are filled."""
    run = _alone(sample, wanted)
    if CHILDREN in wanted:
        others = [span for span in sample.spans if (span.id, span.trace_id) != (sample.id, sample.trace_id)]
        run["child_runs"] = _nested(others, wanted) if sample.run_type else [_alone(span, wanted) for span in others]
    return run | _spent(sample.spans) if TOTALS in wanted and sample.run_type else run


def _nested(spans: list[Sample], wanted: Collection[str]) -> list[Run]:
    """The outermost of the spans, each with its children and with their tokens and cost added to its own."""
    known, children = {(span.trace_id, span.id) for span in spans}, defaultdict(list)
    for span in spans:
        children[parent if (parent := (span.trace_id, span.parent_id)) in known else None].append(span)
    outermost: list[Run] = []
    # Each span with the list that its run joins, and the spans that it counts for.
    waiting: list[tuple[Sample, list[Run], list[list[Sample]]]] = [(span, outermost, []) for span in children[None]]
    counted = []
    for span, siblings, above in waiting:
        siblings.append(run := _alone(span, wanted))
        counted.append((run, own := [span]))
        for within in above:
            within.append(span)
        if len(above) < _MAX_DEPTH:
            siblings, above = run["child_runs"], [*above, own]
        waiting += [(child, siblings, above) for child in children.pop((span.trace_id, span.id), ())]
    for run, own in counted:
        run |= _spent(own)
    return outermost


def _spent(spans: list[Sample]) -> Run:
    return {
        "prompt_tokens": _sum(side_total(span.usage, "input") for span in spans),
        "completion_tokens": _sum(side_total(span.usage, "output") for span in spans),
        "total_tokens": _sum(span.usage.get("total") for span in spans),
        "total_cost": _sum(span.cost for span in spans),
    }


def _attachments(metadata: Any) -> dict[str, Any]:
    """The sandbox has no network, so each address is a reference that becomes a data URI when it is sent."""
    return {
        key.removeprefix(PREFIX): {"mime_type": file.content_type, "presigned_url": str(file._replace(form="d"))}
        for key, file in attachments_in(metadata).items()
    }


def _alone(sample: Sample, wanted: Collection[str]) -> Run:
    tokens = (event for event in sample.events if isinstance(event, dict) and event.get("name") == "new_token")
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
        **_spent([sample]),
        "child_runs": [],
        "status": "error" if sample.level == "ERROR" else "success",
        "parent_run_id": sample.parent_id or None,
        "first_token_time": next((event.get("time") for event in tokens), None),
        "feedback_stats": sample.feedback_stats if FEEDBACK in wanted else None,
        "attachments": _attachments(sample.metadata) if ATTACHMENTS in wanted else {},
    }
    if not sample.run_type:
        return run
    return run | {
        "inputs": {} if sample.input is None else run["inputs"],
        "outputs": None if sample.output is None else run["outputs"],
        "events": list(map(_flat_event, sample.events)),
        "reference_example_id": sample.example_id or None,
    }


def as_example(sample: Sample, wanted: Collection[str]) -> dict[str, Any] | None:
    if not sample.in_experiment:
        return None
    example = {
        "inputs": _as_object("input", decode(sample.input)),
        "outputs": _as_object("output", decode(sample.expected_output)),
        "metadata": sample.item_metadata or {},
        "attachments": _attachments(sample.item_metadata) if ATTACHMENTS in wanted else {},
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

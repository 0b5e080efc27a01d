"""Translates a LangSmith run, or a patch of one, into a span."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from uuid import UUID

import msgspec
from django.core.exceptions import ValidationError

from evalhub.lib.text import as_text, decode, dump_json
from evalhub.media.attached import PREFIX
from evalhub.traces.ingest.otlp import Event, Span

from .models import MAX_NAME_LENGTH
from .reading import Json, read, read_time

SCOPE = "langsmith"
RUN_TYPE = "langsmith.span.kind"
PROJECT_ID, PROJECT_NAME = "langsmith.trace.session_id", "langsmith.trace.session_name"
EXAMPLE = "langsmith.reference_example_id"
# The attributes that keep what no field of an observation holds.
EXTRA, OTHER_FIELD = "langsmith.extra", "langsmith.run."
THREAD_KEYS = ("session_id", "thread_id", "conversation_id")
_OBSERVATION = "langfuse.observation."
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# These follow from the other fields, or from the trace's other runs.
_DERIVED = frozenset({"child_runs", "child_run_ids", "parent_run_ids", "attachments", "feedback_stats", "app_path"})


class Run(msgspec.Struct, kw_only=True):
    """A patch leaves out what it does not change."""

    id: UUID
    trace_id: UUID | None = None
    parent_run_id: UUID | None = None
    dotted_order: str = ""
    session_id: UUID | None = None
    session_name: Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)] = ""
    reference_example_id: UUID | None = None
    name: str = ""
    run_type: str = ""
    start_time: datetime | None = None
    end_time: datetime | None = None
    inputs: Any = None
    outputs: Any = None
    error: Any = None
    status: str = ""
    tags: list[Any] = []
    events: list[Json] = []
    extra: Json = {}
    # The references to its stored attachments, by name.
    media: dict[str, str] = {}
    # The fields that evalhub keeps without reading them.
    others: Json = {}

    @property
    def metadata(self) -> Json:
        return _object(self.extra.get("metadata"))


_KNOWN = frozenset(Run.__struct_fields__) - {"media", "others"}


def read_run(given: Any) -> Run:
    """An unknown field is kept rather than refused, since the SDKs would drop the run. Raises ValidationError."""
    if not isinstance(given, dict):
        raise ValidationError("A run must be a JSON object.")
    run = read(Run, {key: value for key, value in given.items() if key in _KNOWN})
    run.others = {key: value for key, value in given.items() if value and key not in _KNOWN and key not in _DERIVED}
    if run.dotted_order:
        lineage = [read(UUID, step.partition("Z")[2]) for step in run.dotted_order.split(".") if "Z" in step]
        run.trace_id = run.trace_id or next(iter(lineage), None)
        run.parent_run_id = run.parent_run_id or next(iter(lineage[-2:-1]), None)
    return run


def as_span(run: Run) -> Span:
    """The span has only what the run has. Its attributes are those of LangSmith's own spans, or else Langfuse's."""
    metadata, parameters = run.metadata, run.extra.get("invocation_params")
    extra = {key: value for key, value in run.extra.items() if key not in ("metadata", "invocation_params")}
    error = as_text(run.error) or ""
    failed = bool(error) or run.status == "error"
    attributes = {
        RUN_TYPE: run.run_type,
        f"{_OBSERVATION}input": _as_json(run.inputs),
        f"{_OBSERVATION}output": _as_json(run.outputs),
        f"{_OBSERVATION}metadata": metadata,
        f"{_OBSERVATION}model.parameters": parameters and dump_json(parameters),
        f"{_OBSERVATION}level": failed and "ERROR",
        f"{_OBSERVATION}status_message": error,
        "langfuse.trace.name": run.id == run.trace_id and run.name,
        "langfuse.trace.tags": run.tags,
        "session.id": next((as_text(metadata[key]) for key in THREAD_KEYS if metadata.get(key)), None),
        "user.id": as_text(metadata.get("user_id")),
        "gen_ai.tool.call.id": run.run_type == "tool" and as_text(run.extra.get("tool_call_id")),
        EXTRA: extra and dump_json(extra),
        PROJECT_NAME: run.session_name,
        PROJECT_ID: run.session_id and str(run.session_id),
        EXAMPLE: run.reference_example_id and str(run.reference_example_id),
        **{f"{OTHER_FIELD}{key}": dump_json(value) for key, value in run.others.items()},
        **{f"{_OBSERVATION}metadata.{PREFIX}{name}": reference for name, reference in run.media.items()},
        **_of_call(run),
    }
    return Span(
        trace_id=str(run.trace_id or ""),
        span_id=str(run.id),
        parent_id=str(run.parent_run_id or ""),
        name=run.name,
        start_ns=_nanoseconds(run.start_time),
        end_ns=_nanoseconds(run.end_time),
        failed=failed,
        status_message=error,
        attributes={key: value for key, value in attributes.items() if value},
        events=_events(run),
        scope=SCOPE,
    )


def _as_json(side: Any) -> str | None:
    """A text that only looks like an object is quoted, so that filters can read every one that begins with a brace."""
    is_lookalike = isinstance(side, str) and side.startswith("{") and decode(side) is side
    return dump_json(side) if is_lookalike else as_text(side)


def _of_call(run: Run) -> Json:
    """The model, the tokens and the costs. A parent's metadata may name a model that only its children call."""
    metadata, outputs = run.metadata, _object(run.outputs)
    usage = _object(metadata.get("usage_metadata") or outputs.get("usage_metadata"))
    costs = {side: usage[key] for side in ("input", "output", "total") if usage.get(key := f"{side}_cost") is not None}
    attributes: Json = {f"{_OBSERVATION}cost_details": costs and dump_json(costs)}
    if run.run_type not in ("llm", "embedding", ""):
        return attributes
    attributes["langsmith.metadata.usage_metadata"] = usage and dump_json(usage)
    if run.run_type:
        holders = (_object(run.extra.get("invocation_params")), outputs, _object(run.inputs))
        names = [metadata.get("ls_model_name"), *(one.get(key) for one in holders for key in ("model", "model_name"))]
        attributes[f"{_OBSERVATION}model.name"] = next((name for name in names if name and isinstance(name, str)), None)
    first_token = next((_time_of(event) for event in run.events if event.get("name") == "new_token"), None)
    return attributes | {f"{_OBSERVATION}completion_start_time": first_token and first_token.isoformat()}


def _events(run: Run) -> list[Event]:
    """A streamed answer has an event for each token. The first says when it began, and the others say nothing."""
    first_token = next((event for event in run.events if event.get("name") == "new_token"), None)
    return [
        Event(
            as_text(event.get("name")) or "",
            _nanoseconds(_time_of(event)),
            {key: value for key, value in event.items() if key not in ("name", "time")},
        )
        for event in run.events
        if event is first_token or event.get("name") != "new_token"
    ]


def _time_of(event: Json) -> datetime | None:
    try:
        return read_time(event.get("time"))
    except ValueError:
        return None


def _nanoseconds(moment: datetime | None) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000 if moment else 0


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}

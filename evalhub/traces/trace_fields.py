"""A trace's own fields. What a trace event said counts first, then the root, then the span that ended last."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Max, Min

from evalhub.db import among
from evalhub.lib.text import as_text

from .models import Content, Observation, Trace

_LABELS = ("trace_name", "user_id", "session_id", "release", "version", "environment")
_PREFIX = "langfuse.trace."


@dataclass
class TraceFields:
    timestamp: datetime
    updated_at: datetime
    name: str = ""
    user_id: str = ""
    session_id: str = ""
    release: str = ""
    version: str = ""
    environment: str = "default"
    tags: list[str] = field(default_factory=list)
    public: bool = False
    metadata: dict[str, Any] = field(default_factory=dict)
    # The text as it was sent.
    input: str | None = None
    output: str | None = None

    def take(self, said: dict[str, Any]) -> None:
        for name in _LABELS:
            if (value := said.get(name)) and (name, value) != ("environment", "default"):
                setattr(self, name.removeprefix("trace_"), value)
        for name in ("input", "output", "public"):
            if said.get(name) is not None:
                setattr(self, name, said[name])
        self.tags = sorted({*self.tags, *said.get("tags", ())})
        self.metadata = self.metadata | said.get("metadata", {})


def trace_fields(project_id: int, trace_ids: Collection[str], *, with_content: bool = True) -> dict[str, TraceFields]:
    """The fields of those traces that exist, in four queries. Without content, input, output and metadata are empty."""
    spans = Observation.objects.filter(project_id=project_id, trace_id__in=trace_ids)
    traces: dict[str, TraceFields] = {}
    alike = spans.values("trace_id", "tags", *_LABELS).annotate(
        start=Min("start_time"), end=Max("end_time"), received=Max("received_at")
    )
    for row in sorted(alike, key=lambda row: (row["end"], *(row[name] for name in _LABELS))):
        trace = traces.setdefault(row["trace_id"], TraceFields(row["start"], row["received"]))
        trace.timestamp, trace.updated_at = min(trace.timestamp, row["start"]), max(trace.updated_at, row["received"])
        trace.take(row)

    candidates = spans.roots().values("pk", "trace_id", "span_id", "parent_span_id", "start_time", "name", *_LABELS)
    ranked = sorted(candidates, key=lambda row: (bool(row["parent_span_id"]), row["start_time"], row["span_id"]))
    roots = {row["trace_id"]: row for row in reversed(ranked) if row["trace_id"] in traces}
    for trace_id, root in roots.items():
        traces[trace_id].take(root | {"trace_name": root["trace_name"] or traces[trace_id].name or root["name"]})

    content = ("input", "output", "metadata") if with_content else ()
    by_pk = {root["pk"]: traces[trace_id] for trace_id, root in roots.items()}
    for own in Content.objects.filter(among("pk", by_pk)).values("pk", "details", *content):
        by_pk[own["pk"]].take(own)
        by_pk[own["pk"]].take(_left_unread(own["details"], ("public", *content[:2])))

    stated = Trace.objects.filter(project_id=project_id, trace_id__in=traces)
    for said in stated.values("trace_id", "timestamp", "labels", *(["content"] if with_content else [])):
        trace, of_content = traces[said["trace_id"]], said.get("content", {})
        if said["timestamp"]:
            trace.timestamp = min(trace.timestamp, said["timestamp"])
            # A sender of trace events keeps the trace's metadata apart from that of its spans.
            trace.metadata = {} if of_content.get("metadata") else trace.metadata
        trace.take(said["labels"] | of_content)
    return traces


def _left_unread(details: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """Earlier releases kept what a root said of its trace among its unread attributes."""
    attributes = details.get("attributes", {})
    said = {name: as_text(attributes.get(_PREFIX + name)) for name in names}
    return said | {"public": said["public"] == "true"}

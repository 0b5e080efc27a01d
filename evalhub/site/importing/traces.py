"""Observations, traces and the files that they refer to, from records in Langfuse's shapes."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from evalhub.lib.text import as_text, decode, dump_json
from evalhub.media.models import Media
from evalhub.media.references import id_of, references_in
from evalhub.media.services import MAX_BYTES, TOO_LARGE, Upload, Wish, keep, usable_type
from evalhub.traces.ids import stored_id
from evalhub.traces.ingest.assembling import store_pieces
from evalhub.traces.ingest.langfuse_events import read_event
from evalhub.traces.ingest.pieces import Piece
from evalhub.traces.ingest.trace_events import LABELS
from evalhub.traces.models import Trace
from evalhub.traces.trace_fields import trace_fields

from .copying import Change, Copier, Kind
from .remote import Json

# The fields of its trace that an observation may come with, and their attributes.
_OF_TRACE = {
    **{name: LABELS[label] for name, label in (("traceName", "trace_name"), ("userId", "user_id"))},
    "sessionId": LABELS["session_id"],
    "tags": LABELS["tags"],
    "release": LABELS["release"],
    "public": "langfuse.trace.public",
    "isRootObservation": "langfuse.internal.is_app_root",
}
_CALCULATED = {"input": "calculatedInputCost", "output": "calculatedOutputCost", "total": "calculatedTotalCost"}


class Files(Kind):
    """A file keeps its id, so the references to it stay as they are."""

    name = "files"
    is_guarded = False

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        stored = Media.objects.stored().filter(project=self.project, public_id__in=local_ids)
        return dict.fromkeys(stored.values_list("public_id", flat=True))

    def write_one(self, change: Change) -> str:
        if not change.is_here:
            id = change.local_id
            described = self.remote.get(f"/api/public/media/{id}")
            data = self.remote.download(described["url"]).content
            if len(data) > MAX_BYTES:
                raise ValueError(TOO_LARGE)
            # Older servers gave files random ids, which are longer.
            if len(id) == len(own_id := id_of(data)) and id != own_id:
                raise ValueError("What was downloaded is not the file that its id stands for.")
            keep(self.project.pk, [Wish(id)], {id: Upload(usable_type(described["contentType"]), data)})
        return change.local_id


def copy_files(copier: Copier, changes: Sequence[Change]) -> None:
    ids = {one.media_id for change in changes for one in references_in(dump_json(change.record))}
    copier.copy(Files, [{"id": id} for id in sorted(ids)])


def span_key(trace_id: str, span_id: str) -> str:
    return dump_json([stored_id(trace_id), stored_id(span_id)])


def as_piece(event_type: str, body: Json) -> Piece:
    if isinstance(piece := read_event({"type": event_type, "body": body}), str):
        raise ValueError(piece)
    return piece


def store_imported(kind: Kind, changes: Sequence[Change], pieces: list[Piece]) -> None:
    for change, problem in zip(changes, store_pieces(kind.project, pieces, imported=True), strict=True):
        change.problem = problem or change.problem


class Observations(Kind):
    name = "observations"
    step = 250
    # LangSmith's links to attachments are signed anew for each answer.
    volatile = ("updatedAt", "s3_urls")

    def key(self, given: Json) -> str:
        return span_key(given["traceId"] or given["id"], given["id"])

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        """An observation cannot be edited, but an application can send it again."""
        rows = self.project.observations.sent().filter(span_id__in={decode(id)[1] for id in local_ids})
        found = rows.values_list("trace_id", "span_id", "is_imported")
        return {key: is_imported for trace, span, is_imported in found if (key := span_key(trace, span)) in local_ids}

    def write(self, changes: Sequence[Change]) -> None:
        pieces = [self.piece(change.record) for change in changes]
        copy_files(self.copier, changes)
        self.store(changes, pieces)

    def store(self, changes: Sequence[Change], pieces: list[Piece]) -> None:
        """One that has not ended stays open. What is said of it later lies over what was said then."""
        for change, piece in zip(changes, pieces, strict=True):
            is_whole = piece.span.end_ns and not change.is_here
            piece.kind, piece.sent_ns = Piece.Kind.WHOLE if is_whole else Piece.Kind.CREATE, time.time_ns()
        store_imported(self, changes, pieces)

    def piece(self, record: Json) -> Piece:
        if not record["startTime"]:
            raise ValueError("It has no start time.")
        costs = record.get("costDetails") or {side: record.get(name) for side, name in _CALCULATED.items()}
        costs = {side: float(cost) for side, cost in costs.items() if cost is not None}
        if record.get("totalCost"):
            costs.setdefault("total", float(record["totalCost"]))
        # Langfuse answers with zeros where nothing was counted.
        body = record | {
            "id": stored_id(record["id"]),
            "traceId": stored_id(record["traceId"] or record["id"]),
            "parentObservationId": stored_id(record.get("parentObservationId") or ""),
            "model": record.get("model") or record.get("providedModelName"),
            "modelParameters": _object(record.get("modelParameters")),
            "usage": _unless_zero(record.get("usage")),
            "usageDetails": _unless_zero(record.get("usageDetails")),
            "costDetails": costs if record.get("costDetails") and record.get("model") else _unless_zero(costs),
        }
        piece = as_piece("observation-create", body)
        piece.span.attributes |= {key: record[name] for name, key in _OF_TRACE.items() if record.get(name)}
        # A root is given its own name as that of its trace, which its children would otherwise inherit.
        if not body["parentObservationId"] and record.get("traceName") == record.get("name"):
            piece.span.attributes.pop(_OF_TRACE["traceName"], None)
        if record.get("type") == "EVENT":
            piece.span = replace(piece.span, end_ns=piece.span.end_ns or piece.span.start_ns)
        return piece


def _object(value: Any) -> Json | None:
    value = decode(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else None


def _unless_zero(numbers: Json | None) -> Json | None:
    return numbers if numbers and any(value for name, value in numbers.items() if name != "unit") else None


class Traces(Kind):
    name = "traces"
    step = 100
    volatile = ("updatedAt", "htmlPath", "latency", "totalCost", "observations", "scores")

    def key(self, given: Json) -> str:
        return stored_id(given["id"])

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        """Only a trace event gives a trace a time of its own."""
        stated = Trace.objects.filter(project=self.project, trace_id__in=local_ids, timestamp__isnull=False)
        return dict.fromkeys(stated.values_list("trace_id", flat=True))

    def write(self, changes: Sequence[Change]) -> None:
        copy_files(self.copier, changes)
        here, pieces = trace_fields(self.project.pk, [change.local_id for change in changes]), []
        for change in changes:
            body = change.record | {"id": change.local_id, "timestamp": change.record["timestamp"]}
            # What the trace has from its root is not stored a second time.
            for name in ("input", "output") if (own := here.get(change.local_id)) else ():
                if decode(getattr(own, name)) == decode(as_text(body.get(name))):
                    body[name] = None
            pieces.append(as_piece("trace-create", body))
        store_imported(self, changes, pieces)

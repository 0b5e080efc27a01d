"""Observations, traces and the files that they refer to, from records in Langfuse's shapes."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import msgspec
from django.db.models import Q

from evalhub.lib.text import as_text, decode
from evalhub.media.models import Claim, ItemUse, Media
from evalhub.media.references import id_of, references_in
from evalhub.media.services import MAX_BYTES, TOO_LARGE, Upload, Wish, keep, usable_type
from evalhub.traces.ids import stored_id
from evalhub.traces.ingest.assembling import store_pieces
from evalhub.traces.ingest.langfuse_events import read_event
from evalhub.traces.ingest.pieces import Piece
from evalhub.traces.ingest.restoring import stored_event
from evalhub.traces.ingest.trace_events import LABELS
from evalhub.traces.models import Trace
from evalhub.traces.trace_fields import trace_fields
from scoring.langsmith.runs import SCOPE

from .copying import Change, Copier, Kind, owner_among
from .models import span_key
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
            described = self.remote.get(f"{self.copier.files_path}/{id}")
            data = self.remote.download(described["url"]).content
            if len(data) > MAX_BYTES:
                raise ValueError(TOO_LARGE)
            # Older servers gave files random ids, which are longer.
            if len(id) == len(own_id := id_of(data)) and id != own_id:
                raise ValueError("What was downloaded is not the file that its id stands for.")
            keep(self.project.pk, [Wish(id)], {id: Upload(usable_type(described["contentType"]), data)})
        return change.local_id


def copy_files(copier: Copier, changes: Sequence[Change]) -> None:
    ids = {one.media_id for change in changes for one in references_in(msgspec.json.encode(change.record).decode())}
    copier.copy(Files, [{"id": id} for id in sorted(ids)])


def copy_missing_files(copier: Copier) -> None:
    """Try again those that could not be had, as long as something here refers to them."""
    failed = copier.copies(Files).filter(digest="").values("key")
    files = Media.objects.filter(project=copier.project, public_id__in=failed)
    used = Q(pk__in=Claim.objects.filter(project=copier.project).values("media"))
    used |= Q(pk__in=ItemUse.objects.filter(item__project=copier.project).values("media"))
    copier.copy(Files, [{"id": id} for id in files.filter(used).values_list("public_id", flat=True)])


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

    def owner(self, record: Json) -> str:
        return owner_among(self.project, decode(self.key(record))[0])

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
        original = record.get("original") or {}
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
            "usageDetails": _unless_zero(original.get("usage") or record.get("usageDetails")),
            "costDetails": costs if record.get("costDetails") and record.get("model") else _unless_zero(costs),
        }
        piece = as_piece("observation-create", body)
        piece.span.attributes |= {key: record[name] for name, key in _OF_TRACE.items() if record.get(name)}
        if attributes := original.get("attributes"):
            piece.span.attributes, piece.span.scope = attributes | piece.span.attributes, SCOPE
        piece.span.events = list(map(stored_event, original.get("events") or []))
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

    def owner(self, record: Json) -> str:
        return owner_among(self.project, record["id"])

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        """Only a trace event gives a trace a time of its own. An imported span, too, may say that it is public."""
        stated = Trace.objects.filter(project=self.project, trace_id__in=local_ids, timestamp__isnull=False)
        rows = stated.values_list("trace_id", "labels", "content")
        return {id: (sorted((labels | {"public": None}).items()), content) for id, labels, content in rows}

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

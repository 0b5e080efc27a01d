"""Writes measured observations. One that is stored already with the same content is left alone."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import TypeVar

from django.utils import timezone

from evalhub.db import Given, Prepared, among, insert_rows, update_rows
from evalhub.projects.models import Project
from evalhub.work.wakeups import Work, wake

from ..models import Arrival, Assembly, Content, Observation
from .inheritance import TRACE_FIELDS, Row, inherit_trace_fields
from .mapping import Incoming
from .repeats import count_once
from .statements import Statement, labels_of, record

# The SDKs give up on a request after 5 s.
WRITE_TIMEOUT_SECONDS = 3
# How long a missing start or end is waited for, from the last piece on.
PATIENCE = timedelta(minutes=10)
# How long a call's log records are waited for. Exporters send a batch every 5 s at most, and may have to try again.
LOG_GRACE = timedelta(seconds=60)
FIRST_LOG_GRACE = timedelta(seconds=20)
_MAX_SPANS_PER_TRANSACTION = 512
_MAX_SIZE_PER_TRANSACTION = 4 * 2**20

Item = TypeVar("Item")

same_spans = Prepared(
    lambda: Observation.objects.filter(project_id=Given("project"), span_id__one_of=Given("spans")).values(
        "id", "span_id", "trace_id", "revision", "content_hash", "size", "is_stand_in"
    )
)
_any_logs = Prepared(lambda: Assembly.objects.filter(project_id=Given("project"), has_logs=True).values("id")[:1])


def stand_in_id(trace_id: str) -> str:
    return f"t-{trace_id}"


def chunks(items: Iterable[Item], size_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    """As many at a time as one short transaction can write."""
    chunk: list[Item] = []
    size = 0
    for item in items:
        chunk.append(item)
        size += size_of(item)
        if len(chunk) >= _MAX_SPANS_PER_TRANSACTION or size >= _MAX_SIZE_PER_TRANSACTION:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def write_chunk(project: Project, chunk: list[Incoming], *, imported: bool = False) -> list[Row]:
    """Within a transaction on OBSERVATIONS. Return the id and the details of each one that has not changed."""
    now = timezone.now()
    record(project, [_statement(one) for one in chunk if one.of_trace])
    labels = labels_of(project, {one.row["trace_id"] for one in chunk})
    span_ids = [*(one.row["span_id"] for one in chunk), *map(stand_in_id, labels)]
    stored = {(row["span_id"], row["trace_id"]): row for row in same_spans(project=project.pk, spans=span_ids)}
    stand_ins = {row["trace_id"]: row for row in stored.values() if row["is_stand_in"]}
    new: list[Incoming] = []
    changed: list[Incoming] = []
    unchanged: list[Row] = []
    for incoming in chunk:
        before = stored.get((incoming.row["span_id"], incoming.row["trace_id"]))
        if before is None or before["is_stand_in"]:
            before = stand_ins.pop(incoming.row["trace_id"], None)
        if before is None:
            new.append(incoming)
        elif before["content_hash"] != incoming.row["content_hash"]:
            incoming.row = {"id": before["id"], "revision": before["revision"] + 1, "received_at": now} | incoming.row
            changed.append(incoming)
        else:
            unchanged.append({"observation_id": before["id"], "details": incoming.content["details"]})
    if new or changed:
        _set_waiting(project, new + changed, now, imported=imported)
        _write(project, new, changed, labels, now, imported=imported)
    return unchanged


def write_heirs(project: Project, heirs: list[Row], *, imported: bool) -> None:
    """Store the trace fields of these rows, and show them to the rules again."""
    now = timezone.now()
    fields = [{key: heir[key] for key in ("id", *TRACE_FIELDS)} for heir in heirs]
    update_rows(Observation, fields, shared={"received_at": now})
    if heirs and not imported:
        arrivals = [{"observation_id": heir["id"]} for heir in heirs]
        insert_rows(Arrival, arrivals, shared={"project_id": project.pk, "due_at": now})
        wake(Work.ROUTE)


def _statement(incoming: Incoming) -> Statement:
    span = incoming.span
    return Statement(span.trace_id, incoming.of_trace, (span.end_ns or span.start_ns) // 1000)


def _set_waiting(project: Project, arriving: list[Incoming], now: datetime, *, imported: bool) -> None:
    knows_logs = any(one.awaits_logs for one in arriving) and _any_logs(project=project.pk)
    for one in arriving:
        if imported:
            one.row["is_imported"] = True
        elif one.awaits_pieces:
            one.row["awaited_until"] = now + PATIENCE
        elif one.awaits_logs:
            one.row["awaited_until"] = now + (LOG_GRACE if knows_logs else FIRST_LOG_GRACE)


def _write(
    project: Project,
    new: list[Incoming],
    changed: list[Incoming],
    labels: dict[str, Row],
    now: datetime,
    *,
    imported: bool,
) -> None:
    arriving = [incoming.row for incoming in new + changed]
    count_once(project, arriving)
    heirs = inherit_trace_fields(project, arriving, labels)

    shared = {"project_id": project.pk, "received_at": now}
    new_ids = insert_rows(Observation, [incoming.row for incoming in new], shared=shared)
    changed_ids = [incoming.row["id"] for incoming in changed]
    insert_rows(Content, [{"observation_id": pk} | i.content for pk, i in zip(new_ids, new, strict=True)])
    update_rows(Observation, [incoming.row for incoming in changed])
    update_rows(Content, [{"observation_id": incoming.row["id"]} | incoming.content for incoming in changed])
    write_heirs(project, heirs, imported=imported)
    if changed:
        Arrival.objects.filter(among("observation_id", changed_ids), due_at__gt=now).delete()
    # Of imported spans, only the results of experiments have anything left to join.
    arrivals = [
        {"observation_id": pk, "due_at": row["awaited_until"] or now}
        for pk, row in zip([*new_ids, *changed_ids], arriving, strict=True)
        if not imported or row["is_item_root"]
    ]
    insert_rows(Arrival, arrivals, shared=shared)
    wake(Work.ROUTE)

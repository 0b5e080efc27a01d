"""Stores the spans of an export. Sending the same ones again changes nothing, so a failed request is safe to repeat."""

import hashlib
from collections.abc import Iterator
from contextlib import nullcontext

from django.utils import timezone

from evalhub.db import OBSERVATIONS, Given, Prepared, insert_rows, update_rows, write_transaction
from evalhub.db.checkpoints import deferring_checkpoints
from evalhub.lib.text import dump_json, flatten
from evalhub.llm.pricing.prices import PriceList
from evalhub.projects.models import Project
from evalhub.work.wakeups import Work, wake

from ..models import Arrival, Content, Observation
from ..sampling import sampling_point
from .inheritance import TRACE_FIELDS, inherit_trace_fields
from .mapping import Incoming, map_span
from .otlp import Export
from .repeats import count_once
from .screening import screen

# The SDKs give up on a request after 5 s.
WRITE_TIMEOUT_SECONDS = 3
_MAX_SPANS_PER_TRANSACTION = 512
_MAX_SIZE_PER_TRANSACTION = 4 * 2**20
_MANY_SPANS = 100

_same_spans = Prepared(
    lambda: Observation.objects.filter(project_id=Given("project"), span_id__one_of=Given("spans")).values(
        "id", "span_id", "trace_id", "revision", "content_hash"
    )
)


def ingest(project: Project, export: Export) -> None:
    """Commit the export's spans, and add to its rejections those that cannot be stored."""
    store(project, prepare(project, export))


def prepare(project: Project, export: Export) -> list[Incoming]:
    """The export's spans as observations. Pricing them runs users' patterns, so keep it out of transactions."""
    screen(project, export.spans)
    latest: dict[tuple[str, str], Incoming] = {}
    for span in export.spans:
        try:
            latest[span.span_id, span.trace_id] = _measure(map_span(span))
        except ValueError as error:
            export.reject(span.name, error)
    observations = list(latest.values())
    # After the hash is taken, so that a change of price makes no span a changed one.
    _price(project, observations)
    return observations


def store(project: Project, observations: list[Incoming]) -> None:
    # Small requests leave no pause in which a worker could finish a checkpoint.
    with deferring_checkpoints() if len(observations) >= _MANY_SPANS else nullcontext():
        for chunk in _chunks(observations):
            with write_transaction(project.pk, OBSERVATIONS, timeout=WRITE_TIMEOUT_SECONDS):
                _store_chunk(project, chunk)


def _measure(incoming: Incoming) -> Incoming:
    row, content = incoming.row, incoming.content
    texts = [content["input"], content["output"], content["expected_output"]]
    data = dump_json([content["metadata"], content["item_metadata"]])
    # Details are left out: a collector that adds an attribute on the way has not changed what was evaluated.
    # Stored hashes depend on this spelling, and on the order of the row's keys.
    parts = [repr([*row.values(), *[text and len(text) for text in texts]]), *filter(None, texts), data]
    whole = "".join(parts).encode()
    row["content_hash"] = hashlib.sha256(whole).hexdigest()[:32]
    row["size"] = len(whole)
    row["sampling_point"] = sampling_point(row["span_id"])
    row["metadata_index"] = flatten(content["metadata"])
    return incoming


def _price(project: Project, observations: list[Incoming]) -> None:
    """A cost that the sender stated stays. Only such a one is also in the details."""
    calls = [one for one in observations if one.row["cost"] is None and one.row["model"] and one.row["usage"]]
    prices = PriceList.of(project.pk) if calls else PriceList()
    for call in calls:
        row, content = call.row, call.content
        row["cost"] = prices.cost_of_observation(
            row["model"], row["usage"], row["start_time"], content["details"], content["metadata"]
        )


def _chunks(observations: list[Incoming]) -> Iterator[list[Incoming]]:
    chunk: list[Incoming] = []
    size = 0
    for incoming in observations:
        chunk.append(incoming)
        size += incoming.row["size"]
        if len(chunk) >= _MAX_SPANS_PER_TRANSACTION or size >= _MAX_SIZE_PER_TRANSACTION:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _store_chunk(project: Project, chunk: list[Incoming]) -> None:
    now = timezone.now()
    same_spans = _same_spans(project=project.pk, spans=[incoming.row["span_id"] for incoming in chunk])
    stored = {(row["span_id"], row["trace_id"]): row for row in same_spans}
    new: list[Incoming] = []
    changed: list[Incoming] = []
    for incoming in chunk:
        before = stored.get((incoming.row["span_id"], incoming.row["trace_id"]))
        if before is None:
            new.append(incoming)
        elif before["content_hash"] != incoming.row["content_hash"]:
            incoming.row = {"id": before["id"], "revision": before["revision"] + 1, "received_at": now} | incoming.row
            changed.append(incoming)
    if not new and not changed:
        return
    arriving = [incoming.row for incoming in new + changed]
    count_once(project, arriving)
    heirs = inherit_trace_fields(project, arriving)

    shared = {"project_id": project.pk, "received_at": now, "due_at": now}
    new_ids = insert_rows(Observation, [incoming.row for incoming in new], shared=shared)
    insert_rows(Content, [{"observation_id": pk} | i.content for pk, i in zip(new_ids, new, strict=True)])
    update_rows(Observation, [incoming.row for incoming in changed])
    update_rows(Content, [{"observation_id": incoming.row["id"]} | incoming.content for incoming in changed])
    update_rows(
        Observation, [{key: heir[key] for key in ("id", *TRACE_FIELDS)} | {"received_at": now} for heir in heirs]
    )
    arrived = [*new_ids, *(incoming.row["id"] for incoming in changed), *(heir["id"] for heir in heirs)]
    insert_rows(Arrival, [{"observation_id": pk} for pk in arrived], shared=shared)
    wake(Work.ROUTE)

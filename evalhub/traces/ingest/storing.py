"""Stores the spans of an export. Sending the same ones again changes nothing, so a failed request is safe to repeat."""

from contextlib import nullcontext

from evalhub.db import OBSERVATIONS, write_transaction
from evalhub.db.checkpoints import deferring_checkpoints
from evalhub.projects.models import Project

from .assembling import assemble, assemblies_of
from .mapping import Incoming, map_span
from .measuring import measure, price
from .otlp import Export
from .pieces import Piece
from .screening import screen
from .writing import WRITE_TIMEOUT_SECONDS, chunks, write_chunk

__all__ = ["WRITE_TIMEOUT_SECONDS", "ingest", "prepare", "store"]

_MANY_SPANS = 100


def ingest(project: Project, export: Export) -> None:
    """Commit the export's spans, and add to its rejections those that cannot be stored."""
    store(project, prepare(project, export))


def prepare(project: Project, export: Export) -> list[Incoming]:
    """The export's spans as observations. Pricing them runs users' patterns, so keep it out of transactions."""
    screen(project, export.spans)
    latest: dict[tuple[str, str], Incoming] = {}
    for span in export.spans:
        try:
            latest[span.span_id, span.trace_id] = measure(map_span(span))
        except ValueError as error:
            export.reject(span.name, error)
    observations = list(latest.values())
    price(project, observations)
    return observations


def store(project: Project, observations: list[Incoming]) -> None:
    joining: list[Incoming] = []
    # Small requests leave no pause in which a worker could finish a checkpoint.
    with deferring_checkpoints() if len(observations) >= _MANY_SPANS else nullcontext():
        for chunk in chunks(observations, lambda incoming: incoming.row["size"]):
            with write_transaction(project.pk, OBSERVATIONS, timeout=WRITE_TIMEOUT_SECONDS):
                joining += _write_those_without_pieces(project, chunk)
    assemble(project, [Piece(one.span, Piece.Kind.WHOLE, own_hash=one.row["content_hash"]) for one in joining])


def _write_those_without_pieces(project: Project, chunk: list[Incoming]) -> list[Incoming]:
    """Return the others, for which log records or updates have come."""
    found = assemblies_of(project=project.pk, spans=[one.span.span_id for one in chunk])
    keys = {(row["span_id"], row["trace_id"]) for row in found}
    alone: list[Incoming] = []
    joining: list[Incoming] = []
    for one in chunk:
        has_pieces = keys and ((one.span.span_id, one.span.trace_id) in keys or (one.span.span_id, "") in keys)
        (joining if has_pieces else alone).append(one)
    write_chunk(project, alone)
    return joining

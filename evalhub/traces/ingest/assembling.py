"""The one way in for spans that come in pieces: in any order, twice, and from several requests at once.

A span's pieces are merged, mapped and priced outside any transaction. The transaction then checks that nobody has
changed that span meanwhile, and if somebody has, the work is done again.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from django.db import OperationalError
from django.db.models import OuterRef, Subquery
from django.utils import timezone

from evalhub.db import OBSERVATIONS, Given, Prepared, among, insert_rows, update_rows, write_transaction
from evalhub.media.spans import take_media_out
from evalhub.projects.models import Project

from ..models import Assembly, Content, Observation
from .mapping import Incoming, map_span
from .mapping.events import DETAILS
from .measuring import measure, price
from .otlp import Span
from .pieces import Merged, Piece
from .restoring import restore
from .screening import screen
from .trace_events import store_trace_events
from .writing import WRITE_TIMEOUT_SECONDS, chunks, same_spans, write_chunk

Row = dict[str, Any]
# Why pieces were refused, by their `id()`.
Problems = dict[int, str]

_SPANS_PER_ROUND = 256

assemblies_of = Prepared(
    lambda: Assembly.objects.filter(project_id=Given("project"), span_id__one_of=Given("spans")).values(
        "id", "span_id", "trace_id", "version"
    )
)


@dataclass
class _Known:
    """What is stored under one span id, by trace."""

    assemblies: dict[str, Row] = field(default_factory=dict)
    observations: dict[str, Row] = field(default_factory=dict)


@dataclass
class _Work:
    """One span on its way from pieces to rows."""

    span_id: str
    trace_id: str
    pieces: list[Piece]
    stored_assembly: Row | None
    stored_observation: Row | None
    # What to write. A span without an assembly to write needs none.
    incoming: Incoming | None = None
    assembly: Row | None = None

    @property
    def has_found_its_trace(self) -> bool:
        was_traceless = self.stored_assembly is not None and not self.stored_assembly["trace_id"]
        return was_traceless or not all(piece.span.trace_id for piece in self.pieces)


def store_pieces(project: Project, pieces: list[Piece], *, imported: bool = False) -> list[str | None]:
    """Commit the pieces. Return for each None, or why it was refused. Call this outside transactions.

    No live rule scores what is `imported`.
    """
    problems = {id(piece): problem for piece in pieces if (problem := piece.problem())}
    valid = [piece for piece in pieces if id(piece) not in problems]
    by_span, traceless = _by_span(valid), {piece.span.span_id for piece in valid if not piece.span.trace_id}
    for span_id, known in _known(project, traceless).items():
        if len(traces := _traces_of(by_span[span_id], known)) == 1:
            for piece in by_span[span_id]:
                [piece.span.trace_id] = traces
    screen(project, [piece.span for piece in valid])
    problems |= assemble(project, [piece for piece in valid if piece.kind is not Piece.Kind.TRACE], imported=imported)
    # These come second, so that a trace whose spans are in the same request needs no stand-in.
    store_trace_events(project, [piece for piece in valid if piece.kind is Piece.Kind.TRACE], imported=imported)
    return [problems.get(id(piece)) for piece in pieces]


def assemble(project: Project, pieces: list[Piece], *, imported: bool = False) -> Problems:
    """As `store_pieces`, for pieces of spans that have been checked and screened."""
    problems: Problems = {}
    waiting = list(_by_span(pieces).items())
    while waiting:
        known = _known(project, [span_id for span_id, _ in waiting[:_SPANS_PER_ROUND]])
        # A small update may join a very large span, so only as many are loaded at once as one transaction can write.
        count = len(next(chunks(known.values(), lambda one: sum(row["size"] for row in one.observations.values()))))
        part, waiting = _by_span([piece for _, own in waiting[:count] for piece in own]), waiting[count:]
        left, deadline = part, None
        while left := {key: left[key] for key in _try(project, left, known, problems, imported=imported)}:
            deadline = deadline or time.monotonic() + WRITE_TIMEOUT_SECONDS
            if time.monotonic() > deadline:
                raise OperationalError("other requests keep changing the same spans")
            known = _known(project, left)
        waiting += _by_span(_adoptions(project, part, problems)).items()
    return problems


def _by_span(pieces: list[Piece]) -> dict[str, list[Piece]]:
    grouped = defaultdict(list)
    for piece in pieces:
        grouped[piece.span.span_id].append(piece)
    return grouped


def _known(project: Project, span_ids: Collection[str]) -> dict[str, _Known]:
    known = {span_id: _Known() for span_id in span_ids}
    for row in assemblies_of(project=project.pk, spans=span_ids) if known else ():
        known[row["span_id"]].assemblies[row["trace_id"]] = row
    for row in same_spans(project=project.pk, spans=span_ids) if known else ():
        if not row["is_stand_in"]:
            known[row["span_id"]].observations[row["trace_id"]] = row
    return known


def _traces_of(pieces: list[Piece], known: _Known) -> set[str]:
    """The traces that are known to have a span of this id."""
    return {*known.assemblies, *known.observations, *(piece.span.trace_id for piece in pieces)} - {""}


def _divide(span_id: str, pieces: list[Piece], known: _Known, problems: Problems) -> Iterator[_Work]:
    """Yield the work for each trace that the pieces of one span id are in."""
    traces = _traces_of(pieces, known)
    starts_trace = any(piece.kind is Piece.Kind.CREATE for piece in pieces) and not any(
        piece.span.parent_id for piece in pieces
    )
    by_trace = defaultdict(list)
    for piece in pieces:
        if len(traces) > 1 and not piece.span.trace_id:
            problems[id(piece)] = "Several traces have an observation with this id. Say which trace it is in."
        else:
            by_trace[piece.span.trace_id or next(iter(traces), span_id if starts_trace else "")].append(piece)
    traceless = known.assemblies.get("")
    for trace_id, own in by_trace.items():
        assembly = known.assemblies.get(trace_id)
        if assembly is None:
            assembly, traceless = traceless, None
        yield _Work(span_id, trace_id, own, assembly, known.observations.get(trace_id))


def _try(
    project: Project, pieces: dict[str, list[Piece]], known: dict[str, _Known], problems: Problems, *, imported: bool
) -> set[str]:
    """Store the pieces of these span ids. Return the ids under which something else was stored meanwhile."""
    works = [work for span_id, own in pieces.items() for work in _divide(span_id, own, known[span_id], problems)]
    ready = defaultdict(list)
    for work, merged in zip(works, _earlier_pieces(works), strict=True):
        try:
            _merge(project, work, merged)
        except ValueError as error:
            problems |= {id(piece): f"It cannot be stored: {error}." for piece in work.pieces}
        else:
            ready[work.span_id].append(work)
    price(project, [work.incoming for work in works if work.incoming])
    stale: set[str] = set()
    for chunk in chunks(ready, lambda key: sum(work.incoming.row["size"] for work in ready[key] if work.incoming)):
        with write_transaction(project.pk, OBSERVATIONS, timeout=WRITE_TIMEOUT_SECONDS):
            stale |= {span_id for span_id, now in _known(project, chunk).items() if now != known[span_id]}
            _write(project, [work for key in chunk if key not in stale for work in ready[key]], imported=imported)
    return stale


def _earlier_pieces(works: list[_Work]) -> list[Merged]:
    """Only a span whose pieces were not kept is loaded whole, to be turned back into one."""
    ids = [[row["id"] if row else 0 for row in (one.stored_assembly, one.stored_observation)] for one in works]
    packed = dict(Assembly.objects.filter(among("pk", (own for own, _ in ids if own))).values_list("pk", "packed"))
    contents = Content.objects.filter(among("pk", (pk for own, pk in ids if own and pk)))
    texts = {row["pk"]: dict(row) for row in contents.values("pk", "input", "output", "metadata")}
    found = [(Merged.unpack(bytes(packed[own]), texts.get(pk)) if own in packed else None, pk) for own, pk in ids]
    rows = Observation.objects.filter(among("pk", (pk for merged, pk in found if pk and not merged)))
    restored = {row.pk: Merged(restore(row), row.content_hash) for row in rows.select_related("content")}
    return [merged or restored.get(pk) or Merged() for merged, pk in found]


def _merge(project: Project, work: _Work, merged: Merged) -> None:
    """Add the work's pieces to the earlier ones, and set what is to be written. Raises ValueError."""
    for piece in work.pieces:
        merged.add(piece)
    if merged.base and merged.logs and _has_content(map_span(merged.base)):
        merged.logs = []
    is_whole = merged.base is not None and not merged.values and not merged.logs
    if is_whole and work.stored_observation and merged.base_hash == work.stored_observation["content_hash"]:
        return
    span = merged.span(work.trace_id, work.span_id)
    if work.trace_id and (merged.base or merged.values):
        if work.has_found_its_trace:
            # Its files were claimed for no trace, and would not be kept.
            take_media_out(project, [span])
        work.incoming = _incoming(merged, span)
    if not is_whole:
        work.assembly = {
            "span_id": work.span_id,
            "trace_id": work.trace_id,
            "parent_span_id": span.parent_id,
            "has_logs": bool(merged.logs),
            "unclaimed_since": None if work.incoming else timezone.now(),
            "packed": merged.pack(work.incoming.content if work.incoming else None),
        }


def _has_content(incoming: Incoming) -> bool:
    return incoming.content["input"] is not None and incoming.content["output"] is not None


def _incoming(merged: Merged, span: Span) -> Incoming:
    if not span.start_ns:
        span.start_ns = merged.first_sent_ns = time.time_ns()
    incoming = map_span(span)
    incoming.awaits_pieces = not span.end_ns or not (merged.base or merged.is_created)
    measure(incoming).row["is_open"] = None if span.end_ns else True
    if merged.logs:
        has_failed = incoming.row["level"] == "ERROR" and incoming.content["input"] is not None
        is_summed_up = any(event.name == DETAILS for event in merged.logs)
        incoming.awaits_logs = not (is_summed_up or has_failed or _has_content(incoming))
        # A log record repeats the attributes of its span.
        details = incoming.content["details"]
        details["attributes"] = {k: value for k, value in details.get("attributes", {}).items() if k in span.attributes}
    return incoming


def _write(project: Project, works: list[_Work], *, imported: bool) -> None:
    if arriving := [work.incoming for work in works if work.incoming]:
        # A piece may bring nothing but details, which are no reason to score again.
        update_rows(Content, write_chunk(project, arriving, imported=imported))
    new, changed, needless = [], [], []
    for work in works:
        stored = work.stored_assembly
        if work.assembly and stored:
            changed.append({"id": stored["id"], "version": stored["version"] + 1} | work.assembly)
        elif work.assembly:
            new.append(work.assembly)
        elif stored:
            needless.append(stored["id"])
    insert_rows(Assembly, new, shared={"project_id": project.pk})
    update_rows(Assembly, changed)
    if needless:
        Assembly.objects.filter(among("pk", needless)).delete()


def _adoptions(project: Project, stored: dict[str, list[Piece]], problems: Problems) -> list[Piece]:
    """Pieces that give spans without a trace that of their parent. Either side looks after its own commit."""
    traceless = Assembly.objects.filter(project=project, trace_id="").exclude(parent_span_id="")
    if not traceless.exists():
        return []
    parents = project.observations.filter(span_id=OuterRef("parent_span_id")).order_by("-pk")
    near = traceless.filter(span_id__in=stored) | traceless.filter(parent_span_id__in=stored)
    refused = {key for key, pieces in stored.items() if any(id(piece) in problems for piece in pieces)}
    found = near.values_list("span_id", Subquery(parents.values("trace_id")[:1]))
    return [Piece(Span(trace, key), Piece.Kind.UPDATE) for key, trace in found if trace and key not in refused]

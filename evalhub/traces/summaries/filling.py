"""A worker makes marked summaries anew. It reads outside any transaction, so no writer waits for that."""

import time
from collections.abc import Iterator

from django.db.models import Max, Q, QuerySet

from evalhub.db import among, insert_rows, write_transaction
from evalhub.db.planner import of_project, one_of
from evalhub.projects.models import Project
from evalhub.work.scheduler import is_at_work, stopping
from evalhub.work.wakeups import Work

from . import sums
from .bitmaps import ids_of
from .group_rows import summaries_of_sessions, summaries_of_traces
from .models import Filling, Mark, Posting, SessionSummary, TraceSummary
from .postings import postings_of
from .stale import groups_in

_MARKS_PER_STEP = 1000
_BULK_WORK = (Work.QUEUE_BATCHES, Work.CHUNK, Work.BATCH)
# Beside other work, a step is followed by a rest that is this many times as long. A batch or a flood adds a long one.
_REST, _LONG_REST, _MAX_REST_SECONDS = 5, 15, 5
_resting: dict[int, float] = {}


def _newest_block() -> int:
    """It is still being filled with rows, so it keeps its marks until the next one has begun."""
    marked = Mark.objects.aggregate(block=Max("block", default=0))["block"]
    # The newest marks may have gone with their project.
    return max(marked, Posting.objects.aggregate(block=Max("block", default=-1))["block"] + 1)


def _due() -> QuerySet[Mark]:
    return Mark.objects.filter(Q(block=None) | Q(block__lt=_newest_block()))


def due_projects() -> list[int]:
    marked = _due().values_list("project", flat=True).distinct()
    return [pk for pk in marked if _resting.get(pk, 0) <= time.monotonic()]


def summarize_and_rest(project_id: int) -> None:
    """The worker shares its interpreter and SQLite's write lock with more urgent work."""
    started, newest = time.thread_time(), _newest_block()
    summarize(project_id)
    taken = time.thread_time() - started
    if not is_at_work(*_BULK_WORK, Work.ROUTE, Work.LIVE):
        return
    stopping.wait(min(taken * _REST, _MAX_REST_SECONDS))
    if is_at_work(*_BULK_WORK) or _newest_block() > newest:
        stopping.wait(min(taken * _LONG_REST, _MAX_REST_SECONDS))
    elif not _due().filter(project=project_id, block__isnull=False).exists():
        # Marks that trickle in are left to gather.
        _resting[project_id] = time.monotonic() + _MAX_REST_SECONDS


def catch_up(project_id: int) -> Iterator[None]:
    """Take a step at a time, until the summaries hold nothing that was deleted before this call."""
    earlier = _due().filter(project=project_id, pk__lte=Mark.objects.aggregate(last=Max("pk", default=0))["last"])
    while earlier.exists():
        summarize(project_id)
        yield


def summarize(project_id: int) -> None:
    """Do the block of the project's oldest mark, or if that has none, some of the marked traces and sessions."""
    due, filling = _due().filter(project=project_id).order_by("pk"), Filling.objects.filter(pk=project_id)
    steps = filling.values_list("steps", flat=True).first()
    if not (oldest := due.first()):
        return
    marks = list(due.filter(block=oldest.block).values_list("pk", "trace_id", "session_id")[:_MARKS_PER_STEP])
    mark_ids, trace_ids, session_ids = map(set, zip(*marks, strict=True) if marks else [(), (), ()])
    postings, hours = [], []
    if (block := oldest.block) is not None:
        mark_ids = set(due.filter(block=block).values_list("pk", flat=True))
        postings, hours = postings_of(project_id, block), sums.read(project_id, ids_of(block))
        trace_ids, session_ids = (set(groups_in(project_id, [block], one)) for one in ("trace_id", "session_id"))
    traces, sessions = summaries_of_traces(project_id, trace_ids), summaries_of_sessions(project_id, session_ids - {""})
    own, shared = of_project(project_id), {"project_id": project_id}
    with write_transaction(project_id, "summaries"):
        if filling.values_list("steps", flat=True).first() != steps:
            return
        Mark.objects.filter(among("pk", mark_ids)).delete()
        if not Project.objects.filter(pk=project_id).exists():
            return
        Filling(project_id=project_id, steps=(steps or 0) + 1).save()
        TraceSummary.objects.filter(own, one_of("trace_id", trace_ids)).delete()
        SessionSummary.objects.filter(own, one_of("session_id", session_ids)).delete()
        insert_rows(TraceSummary, traces, shared=shared)
        insert_rows(SessionSummary, sessions, shared=shared)
        if block is not None:
            Posting.objects.filter(own, block=block).delete()
            insert_rows(Posting, postings, shared=shared | {"block": block})
            sums.store(project_id, ids_of(block), hours)

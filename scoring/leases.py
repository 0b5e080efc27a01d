"""A worker holds a chunk of executions under a lease. If it stops renewing that, another takes the chunk over."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from evalhub.db import write_transaction
from evaluators.models import Version

from .models import Execution
from .queueing import SCORES
from .targets import Target

_MAX_CHUNK_SIZE = 16 * 2**20
# After this many deaths of its worker an execution runs alone, so that the next death is charged to no other.
_ALONE_FROM = 2


class Job(NamedTuple):
    pk: int
    target: Target
    trigger: str
    attempts: int


@dataclass(frozen=True, eq=False)
class Lease:
    token: str
    project_id: int
    jobs: list[Job]

    def held(self) -> QuerySet[Execution]:
        return Execution.objects.filter(pk__in=[job.pk for job in self.jobs], lease=self.token)

    def release(self) -> None:
        """Put back what has not ended, at its old place in the queue."""
        with write_transaction(self.project_id, SCORES):
            self.held().update(lease="", due_at=F("queued_at"))


_open: set[Lease] = set()


@contextmanager
def claim(version: Version, lane: str, limit: int) -> Iterator[Lease]:
    """Lease the executions that are due first. After an exception the lease runs out, as it does after a crash."""
    due = Execution.objects.filter(version=version, lane=lane, due_at__lte=timezone.now()).order_by("due_at")
    columns = ("pk", "trigger", "attempts", "lease", *Target._fields)
    lease = Lease(secrets.token_hex(8), version.evaluator.project_id, [])
    abandoned = []
    with transaction.atomic():
        size = 0
        for pk, trigger, attempts, expired, *target in due.select_for_update(skip_locked=True).values_list(*columns)[
            :limit
        ]:
            job = Job(pk, Target(*target), trigger, attempts + bool(expired))
            size += job.target.size
            if lease.jobs and (size > _MAX_CHUNK_SIZE or max(job.attempts, lease.jobs[0].attempts) >= _ALONE_FROM):
                break
            lease.jobs.append(job)
            if expired:
                abandoned.append(pk)
        Execution.objects.filter(pk__in=abandoned).update(attempts=F("attempts") + 1)
        Execution.objects.filter(pk__in=[job.pk for job in lease.jobs]).update(lease=lease.token, due_at=_expiry())
    _open.add(lease)
    try:
        yield lease
    finally:
        _open.discard(lease)


def renew_all() -> None:
    for lease in _open.copy():
        with write_transaction(lease.project_id, SCORES):
            lease.held().update(due_at=_expiry())


def release_all(grace_seconds: float) -> None:
    """For a worker that is stopping: give its chunks a moment to end, then hand back what is left of them."""
    deadline = time.monotonic() + grace_seconds
    while _open and time.monotonic() < deadline:
        time.sleep(0.02)
    for lease in _open.copy():
        lease.release()


def _expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)

"""Tells whether workers are alive and keep up with the work."""

import secrets
import socket
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from django.db import OperationalError
from django.db.models import Min, OuterRef, Q, Subquery
from django.utils import timezone

from evalhub.db import failures, space, write_transaction
from evalhub.projects.models import Project
from evalhub.traces.models import Arrival
from evaluators.judges import JUDGE
from evaluators.models import Version
from scoring.models import Execution, Lane, Worker

HEARTBEAT_SECONDS = 5
_DEAD_AFTER = timedelta(seconds=4 * HEARTBEAT_SECONDS)
_LATE_AFTER = timedelta(seconds=60)
# With less room than this, a disk is full.
_LEAST_ROOM = 2**20
_probing = threading.Lock()


@dataclass(frozen=True)
class Health:
    workers: int
    # How long the oldest span or live execution has been waiting. Batches and judges may take their time.
    oldest_job: timedelta | None
    is_disk_full: bool

    @property
    def is_late(self) -> bool:
        return self.oldest_job is not None and self.oldest_job > _LATE_AFTER

    @property
    def is_ok(self) -> bool:
        return self.workers > 0 and not self.is_late and not self.is_disk_full


def measure(project: Project | None = None) -> Health:
    """Measure the waiting work of one project, or of all."""
    now = timezone.now()
    projects = Project.objects.filter(pk=project.pk) if project else Project.objects.all()
    versions = Version.objects.filter(evaluator__project=project) if project else Version.objects.all()
    arrivals = Arrival.objects.filter(project=OuterRef("pk"), due_at__lte=now)
    executions = Execution.objects.filter(version=OuterRef("pk"), lane=Lane.LIVE, due_at__lte=now)
    waiting = [
        owners.aggregate(since=Min(Subquery(jobs.order_by("due_at").values("due_at")[:1])))["since"]
        for owners, jobs in ((projects, arrivals), (versions.exclude(language=JUDGE.value), executions))
    ]
    oldest = min(filter(None, waiting), default=None)
    workers = Worker.objects.filter(seen_at__gt=now - _DEAD_AFTER).count()
    return Health(workers, now - oldest if oldest else None, is_disk_full())


def is_disk_full() -> bool:
    """A quota, or another machine's disk, shows only in a write that fails. After one, each look tries a write."""
    if (room := space.room_on_disk()) is not None and room < _LEAST_ROOM:
        return True
    if failures.was_full.is_set() and _probing.acquire(blocking=False):
        try:
            _try_a_write()
            failures.was_full.clear()
        except OperationalError as error:
            if failures.diagnose(error) is not failures.DISK_FULL:
                failures.was_full.clear()
        finally:
            _probing.release()
    return failures.was_full.is_set()


def _try_a_write() -> None:
    """The text is random, since PostgreSQL would compress any other."""
    with write_transaction(0, timeout=1):
        ballast = secrets.token_hex(_LEAST_ROOM // 8)
        Worker.objects.create(name=secrets.token_hex(8), seen_at=timezone.now(), kinds=[ballast]).delete()


def served_kinds() -> set[str]:
    alive = Worker.objects.filter(seen_at__gt=timezone.now() - _DEAD_AFTER)
    return {kind for kinds in alive.values_list("kinds", flat=True) for kind in kinds}


def beat(pid: int, kinds: Iterable[str]) -> None:
    """Record that the worker with this process id, on this host, is alive."""
    now = timezone.now()
    Worker.objects.bulk_create(
        [Worker(name=_name(pid), seen_at=now, kinds=list(kinds))],
        update_conflicts=True,
        unique_fields=["name"],
        update_fields=["seen_at", "kinds"],
    )


def sign_off(pid: int) -> None:
    Worker.objects.filter(Q(name=_name(pid)) | Q(seen_at__lt=timezone.now() - _DEAD_AFTER)).delete()


def _name(pid: int) -> str:
    return f"{socket.gethostname()}:{pid}"

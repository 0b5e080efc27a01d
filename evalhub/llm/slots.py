"""Keeps a connection's calls within its concurrency and its requests per minute, across all workers."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Count, Q
from django.utils import timezone

from evalhub.db import insert_rows, write_transaction

from .models import Connection, Slot

_MINUTE = timedelta(minutes=1)
_held: set[int] = set()


def room(connection: Connection) -> int:
    now = timezone.now()
    if connection.paused_until and connection.paused_until > now:
        return 0
    used = connection.slots.aggregate(
        busy=Count("pk", Q(busy_until__gt=now)), recent=Count("pk", Q(taken_at__gt=now - _MINUTE))
    )
    free = connection.concurrency - used["busy"]
    if connection.requests_per_minute:
        free = min(free, connection.requests_per_minute - used["recent"])
    return max(free, 0)


def take(connection: Connection, wanted: int) -> list[int]:
    """As many slots as are free, up to the number wanted."""
    if wanted < 1 or not room(connection):
        return []
    with write_transaction(connection.project_id, "slots"):
        now = timezone.now()
        connection.slots.filter(taken_at__lte=now - _MINUTE).exclude(busy_until__gt=now).delete()
        row = {"connection_id": connection.pk, "taken_at": now, "busy_until": _expiry()}
        slots = insert_rows(Slot, [row] * min(wanted, room(connection)))
    _held.update(slots)
    return slots


def release(slots: Collection[int], *, used: bool = True) -> None:
    """One that was not used does not count as a request."""
    _held.difference_update(slots)
    rows = Slot.objects.filter(pk__in=slots)
    if used:
        rows.update(busy_until=None)
    else:
        rows.delete()


def pause(connection: Connection, seconds: float) -> None:
    until = timezone.now() + timedelta(seconds=seconds)
    Connection.objects.filter(pk=connection.pk).exclude(paused_until__gt=until).update(paused_until=until)


def renew_all() -> None:
    Slot.objects.filter(pk__in=_held.copy(), busy_until__isnull=False).update(busy_until=_expiry())


def _expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)

"""Moves alerts between quiet and firing. Each move is made by one worker, with its deliveries, in one transaction."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from evalhub.work.leases import Lease, WorkList
from evalhub.work.wakeups import Work, wake

from .models import Alert, Delivery, Event
from .readings import Gauge

_ALERTS = WorkList(Alert, due="check_at", is_revocable=True)


def due_alerts() -> list[int]:
    return list(Alert.objects.filter(enabled=True, check_at__lte=timezone.now()).values_list("pk", flat=True))


def check_alert(alert_id: int) -> None:
    with _ALERTS.leasing() as lease:
        if lease.take_if_due(alert_id) and (alert := lease.held([alert_id]).first()):
            _check(alert, lease)


def _check(alert: Alert, lease: Lease) -> None:
    now = timezone.now()
    gauge = Gauge(alert)
    reading = gauge.reading
    is_bad, found = reading.is_bad(alert), str(gauge)
    moves = is_bad is not None and is_bad != bool(alert.firing_since)
    message = f"{found} {gauge.cause}".strip() if moves and is_bad else found
    changes: dict[str, object] = {"firing_since": now if is_bad else None} if moves else {}
    if gauge.watch:
        changes["source"] = gauge.watch.settled_source
    next_check = now + timedelta(seconds=settings.ALERT_SECONDS)
    with transaction.atomic():
        # An edit makes the alert due, which ends the lease, since this reading is then outdated.
        if lease.release([alert.pk], next_check, reading=found, **changes) and moves:
            kind = Event.Kind.FIRING if is_bad else Event.Kind.RECOVERED
            event = alert.events.create(
                project_id=alert.project_id, kind=kind, message=message, value=reading.value(alert), count=reading.n
            )
            Delivery.objects.bulk_create(
                Delivery(event=event, channel=channel, due_at=now) for channel in alert.channels.all()
            )
            wake(Work.NOTIFY)

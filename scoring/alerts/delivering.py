"""Sends each delivery until it arrives. One that a crash interrupts is sent again, under the same id."""

from django.db import transaction
from django.db.models import Exists, F, Max, OuterRef, Value
from django.db.models.functions import Concat
from django.utils import timezone

from evalhub.projects import audit
from evalhub.work.calls import CallError
from evalhub.work.leases import WorkList
from evalhub.work.wakeups import Work, wake

from .models import Channel, Delivery, Event
from .notifications import GoneError, ReceiverError, send

_DELIVERIES = WorkList(Delivery)
_NOT_SENT = "Not sent, since the channel is disabled.\n"


def due_deliveries() -> list[int]:
    """A recovery does not overtake its firing."""
    earlier = Delivery.objects.filter(
        channel=OuterRef("channel"), event__alert=OuterRef("event__alert"), pk__lt=OuterRef("pk"), due_at__isnull=False
    )
    return list(Delivery.objects.filter(~Exists(earlier), due_at__lte=timezone.now()).values_list("pk", flat=True))


def deliver(delivery_id: int) -> None:
    with _DELIVERIES.leasing() as lease:
        if not lease.take_if_due(delivery_id, attempts=F("attempts") + 1):
            return
        delivery = Delivery.objects.select_related("channel", "event__alert", "event__project").get(pk=delivery_id)
        if delivery.channel.disabled_at:
            lease.release([delivery_id], None, attempts=F("attempts") - 1, log=delivery.log + _NOT_SENT)
            return
        error = _attempt(delivery)
        with transaction.atomic():
            if not lease.retry_later(delivery_id, error, delivery.attempts, log=delivery.log):
                lease.release([delivery_id], None, delivered_at=delivery.delivered_at, log=delivery.log)
                if isinstance(error, GoneError):
                    _disable(delivery.channel, str(error))
                elif isinstance(error, ReceiverError) and not _has_taken_another(delivery):
                    _disable(delivery.channel, f"It took no message for a day. {error}")


def _has_taken_another(delivery: Delivery) -> bool:
    return delivery.channel.deliveries.filter(delivered_at__gt=delivery.event.created_at).exists()


def _disable(channel: Channel, reason: str) -> None:
    """A channel that was given another address meanwhile stays enabled."""
    unchanged = Channel.objects.filter(pk=channel.pk, secrets=channel.secrets, disabled_at=None)
    if unchanged.update(disabled_at=timezone.now(), disabled_because=reason):
        channel.deliveries.filter(due_at__isnull=False, lease="").update(
            due_at=None, log=Concat("log", Value(_NOT_SENT))
        )
        audit.record(channel.project_id, f"Disabled the channel “{channel.name}”")


@transaction.atomic
def enable(channel: Channel) -> int:
    """Enable it, and send each alert's latest message again if the channel missed it. Return how many those are."""
    if not Channel.objects.disabled().filter(pk=channel.pk).update(disabled_at=None, disabled_because=""):
        return 0
    audit.record(channel.project_id, f"Enabled the channel “{channel.name}”")
    of_its_alerts = channel.deliveries.filter(event__alert__channels=channel, event__alert__enabled=True)
    latest = of_its_alerts.values("event__alert").annotate(last=Max("pk")).values("last")
    wake(Work.NOTIFY)
    return Delivery.objects.filter(pk__in=latest, delivered_at=None, due_at=None).update(
        due_at=timezone.now(), attempts=0, log=Concat("log", Value("The channel was enabled again.\n"))
    )


def send_test(channel: Channel) -> Delivery:
    """Send a test message at once, with one attempt."""
    event = Event.objects.create(project=channel.project, kind=Event.Kind.TEST, message="This is a test from evalhub.")
    delivery = channel.deliveries.create(event=event, attempts=1)
    if isinstance(error := _attempt(delivery), GoneError):
        _disable(channel, str(error))
    Delivery.objects.filter(pk=delivery.pk).update(delivered_at=delivery.delivered_at, log=delivery.log)
    return delivery


def _attempt(delivery: Delivery) -> CallError | None:
    """Send it, and note the outcome on the instance without saving that. Return the error, if there was one."""
    try:
        send(delivery)
    except CallError as error:
        delivery.log += f"Attempt {delivery.attempts}: {error}\n"
        return error
    delivery.log += f"Attempt {delivery.attempts}: Delivered.\n"
    delivery.delivered_at = timezone.now()
    return None

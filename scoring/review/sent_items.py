"""Items that a program queues by the id of a trace, an observation or a session, which may arrive later."""

from django.db.models import Case, OuterRef, QuerySet, Subquery, When
from django.utils import timezone

from evalhub.db import write_transaction
from evalhub.masking.masks import mask_of
from evalhub.traces.ids import stored_id
from evalhub.traces.models import Observation

from .models import TURNS, Kind, Queue, QueueItem

_ID_FIELDS = {Kind.OBSERVATION: "span_id", Kind.TRACE: "trace_id", Kind.SESSION: "session_id"}
_LINKED_AT_ONCE = 200


def as_stored(project_id: int, kind: str, object_id: str) -> str:
    return mask_of(project_id).id(object_id) if kind == Kind.SESSION else stored_id(object_id)


def spans_of(project_id: int, kind: str, object_id: str | OuterRef) -> QuerySet[Observation]:
    """The first of them stands for the trace or the session, as it does for their scores."""
    spans = Observation.objects.filter(project_id=project_id, **{_ID_FIELDS[Kind(kind)]: object_id})
    return (spans.in_sessions() if kind == Kind.SESSION else spans).order_by("-is_root", "start_time", "span_id")


def add_item(queue: Queue, kind: str, object_id: str) -> QueueItem:
    """The item that the queue has for it already, or else a new one."""
    object_id = as_stored(queue.project_id, kind, object_id)
    observation_id = spans_of(queue.project_id, kind, object_id).values_list("pk", flat=True).first()
    with write_transaction(queue.project_id, TURNS):
        items = queue.items.filter(kind=kind)
        return (
            items.filter(object_id=object_id, object_id__gt="").first()
            or (items.filter(observation_id=observation_id).first() if observation_id else None)
            or queue.items.create(
                project_id=queue.project_id, kind=kind, object_id=object_id, observation_id=observation_id
            )
        )


def link_arrived(queue: Queue) -> None:
    """Give the waiting items the observations that have arrived since. Ingestion need not know about them."""
    firsts = (
        When(kind=kind, then=Subquery(spans_of(queue.project_id, kind, OuterRef("object_id")).values("pk")[:1]))
        for kind in Kind.values
    )
    arrived = queue.items.filter(observation=None).annotate(found=Case(*firsts)).filter(found__isnull=False)
    for item in arrived.order_by("queued_at")[:_LINKED_AT_ONCE]:
        _link(item, vars(item)["found"])


def follow_root(item: QueueItem) -> None:
    """A trace's root usually arrives last, and then takes the place of the span that the item was linked to."""
    if item.kind != Kind.OBSERVATION and not item.span.is_root:
        first = spans_of(item.project_id, item.kind, item.object_id).first()
        if first and first.is_root:
            _link(item, first.pk)
            item.observation = first


def _link(item: QueueItem, observation_id: int) -> None:
    """If the queue has meanwhile taken the same observation in another way, that item is enough."""
    with write_transaction(item.project_id, TURNS):
        items = QueueItem.objects.filter(queue_id=item.queue_id, kind=item.kind)
        if not items.filter(observation_id=observation_id).exists():
            items.filter(pk=item.pk).update(observation_id=observation_id)
        else:
            items.filter(pk=item.pk, observation=None).delete()


def set_done(item: QueueItem, is_done: bool) -> None:
    """An item that was reviewed is reopened by asking its reviewers again. Their scores stay until they answer."""
    with write_transaction(item.project_id, TURNS):
        same, now = QueueItem.objects.filter(pk=item.pk), timezone.now()
        if is_done:
            same.unfinished().update(closed_at=now, changed_at=now)
            return
        same.exclude(closed_at=None).update(closed_at=None, changed_at=now)
        if same.finished().update(answer_count=0, last_answered_at=None, changed_at=now):
            item.reviews.update(answered_at=None)

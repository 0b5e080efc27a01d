"""Which items were made from which traces, also once those traces are gone."""

from collections.abc import Collection

from django.db.models import Q
from django.db.models.functions import Upper
from django.dispatch import receiver

from evalhub.masking.masks import user_digest
from evalhub.masking.models import DeletedSource
from evalhub.masking.services import lasting_key
from evalhub.projects.models import Project
from evalhub.traces.ids import stored_id
from evalhub.traces.signals import deleting_traces


def items_from(project: Project, trace_ids: Collection[str], span_ids: Collection[str]) -> set[str]:
    """The ids of the items that, in any version, name one of these traces, or nothing but one of these spans."""
    items = project.dataset_items
    return {
        *items.from_traces().filter(_naming("source_trace_id", trace_ids)).values_list("item_id", flat=True),
        *items.from_spans_alone().filter(_naming("source_span_id", span_ids)).values_list("item_id", flat=True),
    }


def spans_named_alone(project: Project, trace_ids: Collection[str]) -> dict[str, str]:
    """With its trace, each span of these traces that an item names alone. An id that others have too says nothing."""
    named = project.dataset_items.from_spans_alone().values_list("source_span_id", flat=True)
    if not named.exists():
        return {}
    spans = project.observations.filter(trace_id__in=trace_ids)
    ids = named.filter(
        Q(source_span_id__in=spans.values("span_id")) | Q(source_span_id__in=spans.values_list(Upper("span_id")))
    )
    same = set(project.observations.filter(span_id__in=set(map(stored_id, ids))).values_list("span_id", "trace_id"))
    shared = {span_id for span_id, trace_id in same if trace_id not in trace_ids}
    return {span_id: trace_id for span_id, trace_id in same if span_id not in shared}


@receiver(deleting_traces)
def remember_users(project: Project, trace_ids: set[str], **_: object) -> None:
    named = project.dataset_items.from_traces().filter(_naming("source_trace_id", trace_ids))
    spans = {stored_id(trace_id): {""} for trace_id in named.values_list("source_trace_id", flat=True)}
    for span_id, trace_id in spans_named_alone(project, trace_ids).items():
        spans.setdefault(trace_id, set()).add(span_id)
    with_users = project.observations.filter(trace_id__in=spans).exclude(user_id="")
    if users := set(with_users.values_list("trace_id", "user_id")):
        key = lasting_key(project)
        DeletedSource.objects.bulk_create(
            DeletedSource(project=project, user_digest=user_digest(user, key), trace_id=trace_id, span_id=span_id)
            for trace_id, user in users
            for span_id in spans[trace_id]
        )


def _naming(field: str, ids: Collection[str]) -> Q:
    """An item keeps an id as it was sent, which for a hexadecimal one may be in upper case."""
    return Q(**{f"{field}__in": {*ids, *(one.upper() for one in ids if stored_id(one.upper()) == one)}})

"""Deletes the files that nothing refers to any more."""

import logging
from collections.abc import Iterable
from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.dispatch import receiver
from django.utils import timezone

from evalhub.db import among, write_transaction
from evalhub.projects.models import Project
from evalhub.traces.models import Assembly, Observation, Trace
from evalhub.traces.signals import deleting_traces

from . import storage
from .errors import StorageError
from .models import GRACE, MEDIA, Claim, ItemUse, Media
from .references import references_in

logger = logging.getLogger(__name__)

_FILES_PER_STEP = 200
# How long a sweep has a step's files to itself. It begins to delete one only early on, so that it ends in time.
_LEASE = timedelta(seconds=60)
_BEGINS_WITHIN = timedelta(seconds=2)


def due_projects() -> QuerySet[Media, int]:
    """The ids of the projects for which `sweep` has work, as a subquery."""
    return Media.objects.due().values_list("project", flat=True)


def sweep(project_id: int, other_texts: Iterable[str] = ()) -> None:
    """Take one short step. Files that `other_texts` refer to stay, besides those of traces and dataset items."""
    due = Media.objects.filter(project_id=project_id).due()
    if not (ids := list(due.order_by("check_at").values_list("pk", flat=True)[:_FILES_PER_STEP])):
        return
    kept = {reference.media_id for text in other_texts for reference in references_in(text)}
    with write_transaction(project_id, MEDIA):
        now, chosen = timezone.now(), due.filter(among("pk", ids))
        unused = {pk: name for pk, name in _unused(chosen).values_list("pk", "public_id") if name not in kept}
        until = now + _LEASE
        chosen.filter(among("pk", unused)).update(uploaded_at=None, deleting_until=until, check_at=until)
        chosen.update(check_at=now + GRACE)
    deleted, again = [], now
    try:
        for pk, media_id in unused.items():
            if timezone.now() > now + _BEGINS_WITHIN:
                break
            storage.delete(project_id, media_id)
            deleted.append(pk)
    except StorageError as error:
        logger.warning("Unused files are deleted later. %s", error)
        again = until
    with write_transaction(project_id, MEDIA):
        own = Media.objects.filter(among("pk", unused), deleting_until=until)
        # One that was claimed meanwhile keeps its row, and whoever claimed it writes the file again.
        _unused(own.filter(among("pk", deleted))).delete()
        own.update(deleting_until=None, check_at=again)


def _unused(files: QuerySet[Media]) -> QuerySet[Media]:
    claims = Claim.objects.filter(
        Q(made_at__gt=timezone.now() - GRACE)
        | Exists(Observation.objects.filter(project=OuterRef("project"), trace_id=OuterRef("trace_id")))
        | Exists(Trace.objects.filter(project=OuterRef("project"), trace_id=OuterRef("trace_id")))
        # A piece of a span may have come without the id of its trace.
        | Exists(Assembly.objects.filter(project=OuterRef("project"), span_id=OuterRef("part"))),
        media=OuterRef("pk"),
    )
    return files.filter(~Exists(claims), ~Exists(ItemUse.objects.filter(media=OuterRef("pk"))))


def check_soon(project_id: int, ids: Iterable[int]) -> None:
    """Have the sweep look at these rows, which have lost something that referred to them."""
    left = list(ids)
    for start in range(0, len(left), _FILES_PER_STEP):
        with write_transaction(project_id, MEDIA):
            rows = Media.objects.filter(among("pk", left[start : start + _FILES_PER_STEP]), deleting_until=None)
            rows.update(check_at=timezone.now())


@receiver(deleting_traces)
def release_files(project: Project, trace_ids: set[str], **_: object) -> None:
    """The claim of a span that is still on its way stays, since that span will be stored after the deletion."""
    spans = project.observations.filter(trace_id__in=trace_ids, span_id=OuterRef("part"))
    is_of_the_traces = Q(trace_id__in=trace_ids - {""}, part="") | Exists(spans)
    claims = Claim.objects.filter(is_of_the_traces, project=project, trace_id__in={*trace_ids, ""})
    if ids := set(claims.values_list("media_id", flat=True)):
        with write_transaction(project.pk, MEDIA):
            claims.delete()
            check_soon(project.pk, ids)


def erase(project_id: int) -> None:
    """Delete all files of a project that is being deleted. Raises StorageError, and can then be called again."""
    files = Media.objects.filter(project_id=project_id)
    while step := dict(files.values_list("pk", "public_id")[:_FILES_PER_STEP]):
        for media_id in step.values():
            storage.delete(project_id, media_id)
        files.filter(among("pk", step)).delete()

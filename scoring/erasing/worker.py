"""Carries out erasures in short steps. Each run finds anew what is left, so one that was cut off goes on from there."""

import time
from collections.abc import Iterator
from datetime import timedelta

from django.contrib.admin.models import LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db import transaction
from django.db.models import F, Max, Q
from django.utils import timezone

from evalhub.datasets.models import Item
from evalhub.datasets.writing import DATASETS, BusyError, Entry, Writer
from evalhub.db import OBSERVATIONS, SCORES, among, delete_in_steps, write_transaction
from evalhub.db.space import forget_deleted
from evalhub.lib.secrets import UnreadableError, unseal
from evalhub.masking.models import Erasure
from evalhub.media.models import MEDIA, Claim, ItemUse, Media
from evalhub.media.sweeping import check_soon
from evalhub.projects import audit
from evalhub.projects.models import Project
from evalhub.traces.models import Assembly, Content
from evalhub.traces.services import delete_whole
from evalhub.traces.summaries.filling import catch_up
from evalhub.work.leases import WorkList
from evalhub.work.scheduler import stopping
from evalhub.work.wakeups import Work, wake
from evaluators.models import Evaluator
from scoring.analytics.models import StaleSlot
from scoring.analytics.rollups.filling import roll_up
from scoring.batches.results import sum_up
from scoring.executions import transitions
from scoring.experiments.intake import link_experiment_items
from scoring.experiments.models import ReplacedResult, RunItem
from scoring.models import Execution, JudgeCall
from scoring.review.models import Kind, QueueItem

from .belongings import Belongings, in_steps, sessions_of

_ERASURES = WorkList(Erasure)
_PER_STEP = 50
# Between two steps, so that SQLite's other writers get their turn.
_PAUSE_SECONDS = 0.02
_LATER = timedelta(seconds=2)


class _NotYetError(Exception):
    pass


def due_erasures() -> list[int]:
    return list(Erasure.objects.filter(due_at__lte=timezone.now()).values_list("pk", flat=True))


def run_erasure(pk: int) -> None:
    with _ERASURES.leasing() as lease:
        if not lease.take_if_due(pk):
            return
        erasure = Erasure.objects.select_related("project").get(pk=pk)
        try:
            for _ in _steps(erasure):
                time.sleep(_PAUSE_SECONDS)
                if stopping.is_set() or not lease.held([pk]).exists():
                    return
        except BusyError:
            lease.release([pk], timezone.now() + _LATER, problem="A dataset is being changed.")
        except _NotYetError as reason:
            lease.release([pk], timezone.now() + _LATER, problem=str(reason))
        except UnreadableError:
            lease.release([pk], None, secrets="", problem="The server's secret key has changed. Order it again.")
        else:
            with transaction.atomic():
                if lease.release([pk], None, finished_at=timezone.now(), problem=""):
                    audit.record(erasure.project_id, f"Finished erasure {pk}")


def _steps(erasure: Erasure) -> Iterator[None]:
    project = erasure.project
    if erasure.secrets:
        # The second round takes what arrived during the first.
        for _ in range(2):
            yield from _erase_rows(Belongings(project, unseal(erasure.secrets)))
        Erasure.objects.filter(pk=erasure.pk).update(secrets="")
    # Roll-ups have the names and tags of scored observations.
    marks = StaleSlot.objects.filter(project=project)
    earlier = marks.filter(pk__lte=marks.aggregate(last=Max("pk", default=0))["last"])
    while earlier.exists():
        roll_up(project.pk)
        yield
    # The summaries of observations have their users, tags and metadata.
    yield from catch_up(project.pk)
    # The stored results of batches have labels and the messages of errors.
    changed = project.batches.filter(Q(is_stale=True) | Q(sum_up_at__isnull=False), results__isnull=False)
    for batch_id in changed.values_list("pk", flat=True):
        sum_up(batch_id)
        yield
    if Media.objects.filter(project=project, check_at__lte=timezone.now()).exists():
        wake(Work.UPKEEP)
        raise _NotYetError("Files are being deleted.")
    if not forget_deleted():
        raise _NotYetError("A long read keeps the database from emptying its log.")


def _erase_rows(belongings: Belongings) -> Iterator[None]:
    """Whatever is found through something else goes before that."""
    project = belongings.project
    delete_in_steps(project.test_runs.filter(among("pk", belongings.test_runs)), _PER_STEP)
    for pk in belongings.test_cases:
        with transaction.atomic():
            for cases in (
                (evaluator := Evaluator.objects.filter(pk=pk)).select_for_update().values_list("cases", flat=True)
            ):
                kept = [case for case in cases if not belongings.is_in(case)]
                evaluator.update(cases=kept, revision=F("revision") + 1)
    for step in in_steps(belongings.results, _PER_STEP):
        _erase_traces(belongings, step)
        yield
    for step in in_steps(belongings.linked, _PER_STEP):
        _unlink(belongings, step)
        yield
    for step in in_steps(belongings.items, _PER_STEP):
        _erase_items(project, step)
        yield
    for step in in_steps(belongings.traces, _PER_STEP):
        _erase_traces(belongings, step)
        yield
    # Those that name the user go last, since the others are found through them.
    for piece in reversed([one for one in belongings.pieces if not one.trace_id]):
        claims = Claim.objects.filter(project=project, trace_id="", part=piece.span_id)
        with write_transaction(project.pk, OBSERVATIONS, MEDIA):
            check_soon(project.pk, set(claims.values_list("media", flat=True)))
            claims.delete()
            Assembly.objects.filter(pk=piece.pk).delete()
        yield
    delete_in_steps(belongings.deleted_sources)


def _unlink(belongings: Belongings, trace_ids: list[str]) -> None:
    """The traces lose what a link copied from the item, and what experiments' evaluators said, which may quote it."""
    project = belongings.project
    links = RunItem.objects.filter(project=project, trace_id__in=trace_ids)
    replaced = ReplacedResult.objects.filter(observation__project=project, observation__trace_id__in=trace_ids)
    spans = project.observations.filter(trace_id__in=trace_ids)
    scored = project.executions.filter(observation__in=spans, trigger=Execution.Trigger.EXPERIMENT, is_live=False)
    with write_transaction(project.pk, OBSERVATIONS, SCORES):
        transitions.note_change(scored)
        JudgeCall.objects.filter(execution__in=scored).detach()
        project.scores.filter(execution__in=scored).delete()
        scored.delete()
        filled = set[int]()
        for rows in (links, replaced):
            erased = rows.filter(item_id__in=belongings.items.intersection(rows.values_list("item_id", flat=True)))
            filled.update(filter(None, erased.values_list("observation_id", flat=True)))
            erased.delete()
        Content.objects.filter(among("pk", filled)).update(expected_output=None, item_metadata=None)
        spans.filter(among("pk", filled)).update(item_id="", is_item_root=False)
        # A trace may be the result of other items too, which now give it theirs.
        link_experiment_items(project.pk, filled)


def _erase_traces(belongings: Belongings, trace_ids: list[str]) -> None:
    """What was said about a session goes too, unless the session has someone else's traces."""
    project = belongings.project
    queued = QueueItem.objects.filter(queue__project=project, object_id__gt="")
    with write_transaction(project.pk, OBSERVATIONS, SCORES):
        sessions = belongings.own_sessions(sessions_of(project, trace_ids))
        delete_whole(project, set(trace_ids))
        RunItem.objects.filter(project=project, trace_id__in=trace_ids).delete()
        project.scores.on_sessions().filter(session_id__in=sessions).delete()
        project.comments.filter(trace_id="", session_id__in=sessions).delete()
        for kind, ids in ((Kind.TRACE, trace_ids), (Kind.SESSION, sessions)):
            queued.filter(kind=kind, object_id__in=ids).delete()


def _erase_items(project: Project, item_ids: list[str]) -> None:
    """Each dataset gets a version without them, and loses them from its earlier versions. Raises BusyError."""
    versions = project.dataset_items.filter(item_id__in=item_ids)
    for dataset in project.datasets.filter(pk__in=versions.values("dataset")):
        keys = versions.filter(dataset=dataset).current().values_list("key", flat=True)
        Writer(dataset, [Entry(key, is_deleted=True) for key in keys], "Erased the items of a user").run()
    files = set(ItemUse.objects.filter(item__in=versions).values_list("media", flat=True))
    with write_transaction(project.pk, DATASETS):
        # The history names an item by the start of its input.
        for item in versions.select_related("dataset"):
            for change in item.dataset.changes.filter(number__in=[item.added_in, item.removed_in or 0]):
                if str(item) in change.summary:
                    change.summary = "Changed an item that was erased later"
                    change.save(update_fields=["summary"])
        ids = [str(pk) for pk in versions.values_list("pk", flat=True)]
        LogEntry.objects.filter(content_type=ContentType.objects.get_for_model(Item), object_id__in=ids).delete()
        versions.delete()
    check_soon(project.pk, files)

"""The worker's step for a run that evalhub makes itself: keep its tasks in flight, and store each outcome."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from evalhub.db import OBSERVATIONS, SCORES, delete_in_steps, insert_rows, write_transaction
from evalhub.lib.secrets import UnreadableError, unseal
from evalhub.llm.services import Model, find_model
from evalhub.llm.slots import Slots, holding_slots, pause_if_asked
from evalhub.masking.masks import mask_of
from evalhub.traces.ingest.otlp import Export
from evalhub.traces.ingest.storing import prepare, store
from evalhub.work.calls import MAX_ATTEMPTS, CallError
from evalhub.work.dispatching import Dispatcher, Resting
from evalhub.work.leases import Lease, WorkList

from .models import Experiment, RunItem
from .performing import Outcome, as_span, call_endpoint, run_prompt
from .services import stop_experiment

_TASKS_PER_STEP = 1000
_RUN_ITEMS = WorkList(RunItem, queued="queued_at", subjects=(SCORES,))
_DELETED = ("Deleted.", None, "", None)
_resting = Resting()


def due_experiments() -> list[int]:
    now = timezone.now()
    waiting = RunItem.objects.filter(experiment=OuterRef("pk"), due_at__isnull=False)
    has_tasks_to_drop = Q(Exists(waiting.filter(lease=""))) & ~Q(stopped="")
    has_work = Q(Exists(waiting.filter(due_at__lte=now))) | has_tasks_to_drop
    found = Experiment.objects.exclude(kind=Experiment.Kind.SENT).filter(Q(queued_to__isnull=False) | has_work)
    return list(found.exclude(pk__in=_resting.ids()).values_list("pk", flat=True))


def run_experiment(experiment_id: int) -> None:
    experiment = Experiment.objects.select_related("project", "dataset").get(pk=experiment_id)
    with _RUN_ITEMS.leasing(experiment.project_id) as lease, holding_slots() as slots:
        ExperimentDispatcher(experiment, lease, slots).run()
    if not experiment.stopped and experiment.queued_to is None:
        _resting.add([experiment_id])


class ExperimentDispatcher(Dispatcher[RunItem, Outcome]):
    def __init__(self, experiment: Experiment, lease: Lease, slots: Slots) -> None:
        self.experiment, self.lease, self.slots = experiment, lease, slots
        self.model: Model | None = None
        # Run item → its slot.
        self.slot_of: dict[int, int] = {}

    def start(self, room: int) -> Iterator[tuple[RunItem, Callable[[], Outcome]]]:
        experiment, task = self.experiment, self.experiment.task
        stored = Experiment.objects.filter(pk=experiment.pk).values_list(
            "stopped", "queued_to", "secrets", "dataset_id"
        )
        experiment.stopped, experiment.queued_to, experiment.secrets, dataset_id = stored.first() or _DELETED
        try:
            if not experiment.stopped and dataset_id is None:
                raise CallError("Its dataset was deleted.")
            if experiment.stopped:
                free = Q(lease="") | Q(due_at__lte=timezone.now())
                delete_in_steps(experiment.items.filter(free, due_at__isnull=False))
                return
            if experiment.queued_to is not None:
                self._queue_more(experiment.queued_to)
            if experiment.kind == Experiment.Kind.ENDPOINT:
                headers = unseal(experiment.secrets)
                for one in self._claim(room, task["concurrency"]):
                    yield one, partial(call_endpoint, experiment, headers, one)
                return
            self.model = model = find_model(experiment.project_id, task["provider"], task["model"])
        except (CallError, UnreadableError) as error:
            stop_experiment(experiment, str(error))
            experiment.stopped = str(error)
            return
        has_due_items = experiment.items.filter(due_at__lte=timezone.now()).exists()
        taken = self.slots.take(model.connection, room if has_due_items else 0)
        claimed = self._claim(len(taken))
        self.slot_of |= {one.pk: slot for one, slot in zip(claimed, taken, strict=False)}
        self.slots.release(taken[len(claimed) :], used=False)
        yield from ((one, partial(run_prompt, task, model, one.source and one.source.input)) for one in claimed)

    def _queue_more(self, after: int) -> None:
        experiment, dataset = self.experiment, self.experiment.dataset
        assert dataset
        items = dataset.active_items(experiment.dataset_version).filter(position__gt=after).order_by("position")
        size = _TASKS_PER_STEP // experiment.repetitions
        page = list(items.values_list("pk", "item_id", "position")[:size])
        with write_transaction(experiment.project_id, SCORES):
            experiment.queued_to = page[-1][2] if len(page) == size else None
            if not Experiment.objects.filter(pk=experiment.pk, queued_to=after).update(queued_to=experiment.queued_to):
                return
            queued = experiment.items.filter(item_id__in=[row[1] for row in page])
            there = Counter(queued.values_list("item_id", flat=True))
            rows = [
                {
                    "source_id": pk,
                    "item_id": item_id,
                    "trace_id": secrets.token_hex(16),
                    "span_id": secrets.token_hex(8),
                }
                for repetition in range(experiment.repetitions)
                for pk, item_id, _ in page
                if there[item_id] <= repetition
            ]
            shared = {"project_id": experiment.project_id, "experiment_id": experiment.pk, "due_at": timezone.now()}
            insert_rows(RunItem, rows, shared=shared)

    def _claim(self, limit: int, concurrency: int | None = None) -> list[RunItem]:
        """Lease the items that are due. That counts as an attempt, so that an item that kills its worker ends too."""
        items = self.experiment.items
        if limit < 1 or not items.filter(due_at__lte=timezone.now()).exists():
            return []
        with write_transaction(self.experiment.project_id, SCORES):
            now = timezone.now()
            if concurrency:
                limit = max(min(limit, concurrency - items.filter(due_at__gt=now).exclude(lease="").count()), 0)
            claimed = list(items.filter(due_at__lte=now).select_related("source").order_by("due_at", "pk")[:limit])
            for run_item in claimed:
                run_item.attempts += 1
            RunItem.objects.bulk_update(claimed, ["attempts"])
            self.lease.take([run_item.pk for run_item in claimed])
        if exhausted := [run_item for run_item in claimed if run_item.attempts > MAX_ATTEMPTS or not run_item.source]:
            error = CallError("Its worker died again and again.")
            self.finish([(one, Outcome(error=error).ended()) for one in exhausted])
        return [run_item for run_item in claimed if run_item not in exhausted]

    def finish(self, ended: list[tuple[RunItem, Outcome]]) -> None:
        experiment, ids = self.experiment, [run_item.pk for run_item, _ in ended]
        self.slots.release([self.slot_of.pop(pk) for pk in ids if pk in self.slot_of])
        observations = prepare(experiment.project, Export([as_span(experiment, *pair) for pair in ended]))
        # An error may quote what the application or the model answered.
        mask = mask_of(experiment.project_id)
        reasons = {run_item.pk: mask.text(str(outcome.error)) for run_item, outcome in ended}
        with write_transaction(experiment.project_id, OBSERVATIONS, SCORES):
            held = set(self.lease.held(ids).values_list("pk", flat=True))
            final = set()
            for run_item, outcome in (pair for pair in ended if pair[0].pk in held):
                error = outcome.error
                if self.model:
                    pause_if_asked(self.model.connection, error)
                if error and error.blocks:
                    stop_experiment(experiment, reasons[run_item.pk])
                if not self.lease.retry_later(run_item.pk, error, run_item.attempts, delay_reason=reasons[run_item.pk]):
                    self.lease.release([run_item.pk], None, delay_reason="")
                    final.add(run_item.span_id)
            store(experiment.project, [one for one in observations if one.row["span_id"] in final])
        self.lease.ids.difference_update(ids)

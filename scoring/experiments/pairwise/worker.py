"""The worker's step for a pairwise judging: keep its calls in flight, and store each answer."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial

from django.db.models import F
from django.utils import timezone

from evalhub.db import insert_rows, write_transaction
from evalhub.llm.models import Connection
from evalhub.llm.services import Model, find_model, remember_habits
from evalhub.llm.slots import Slots, holding_slots, pause_if_asked
from evalhub.work.calls import MAX_ATTEMPTS, CallError
from evalhub.work.dispatching import Dispatcher, Resting
from evalhub.work.leases import Lease, WorkList
from evaluators.contract.results import Result
from evaluators.judges.asking import ask
from scoring.models import JudgeCall

from ..models import Judging, PairCall
from .judge import pair_sample, pairwise_judge
from .services import PAIRS, stop_judging

_CALLS = WorkList(PairCall, subjects=(PAIRS,))
_resting = Resting()

# A call, and the slot of the connection that it holds.
Job = tuple[PairCall, int]


def due_judgings() -> list[int]:
    due = PairCall.objects.filter(due_at__lte=timezone.now()).exclude(judging__in=_resting.ids())
    return list(due.values_list("judging_id", flat=True).distinct())


def judge_pairs(judging_id: int) -> None:
    if not (judging := Judging.objects.filter(pk=judging_id).first()):
        return
    try:
        model = find_model(judging.project_id, judging.provider, judging.model)
    except CallError as error:
        stop_judging(judging, str(error))
        return
    with _CALLS.leasing(judging.project_id) as lease, holding_slots() as slots:
        _PairDispatcher(judging, model, lease, slots).run()
    remember_habits(model)
    if judging.calls.filter(due_at__lte=timezone.now()).exists():
        _resting.add([judging_id])


class _PairDispatcher(Dispatcher[Job, Result]):
    def __init__(self, judging: Judging, model: Model, lease: Lease, slots: Slots) -> None:
        self.judging, self.model, self.lease, self.slots = judging, model, lease, slots
        self.judge = pairwise_judge(judging.criteria)

    def start(self, room: int) -> Iterator[tuple[Job, Callable[[], Result]]]:
        due = self.judging.calls.filter(due_at__lte=timezone.now())
        if not due.exists():
            return
        # Another worker may have been asked to pause.
        connection = self.model.connection
        pauses = Connection.objects.filter(pk=connection.pk).values_list("paused_until", flat=True)
        if not pauses:
            stop_judging(self.judging, f"The model connection “{connection}” was deleted.")
            return
        connection.paused_until = pauses[0]
        if not (slots := self.slots.take(connection, room)):
            return
        # Taking a call counts as an attempt, so that one that kills its worker ends too.
        with write_transaction(self.judging.project_id, PAIRS):
            ids = list(due.order_by("due_at", "pk").values_list("pk", flat=True)[: len(slots)])
            self.lease.take(ids)
            self.lease.held(ids).update(attempts=F("attempts") + 1)
        calls = list(self.lease.held(ids).select_related("first__observation__content", "second__observation__content"))
        self.slots.release(slots[len(calls) :], used=False)
        yield from (((call, slot), partial(self._ask, call)) for call, slot in zip(calls, slots, strict=False))

    def _ask(self, call: PairCall) -> Result:
        first, second = call.first.observation, call.second.observation
        if call.attempts > MAX_ATTEMPTS or not first or not second:
            return Result().fail_call(CallError("Its worker died again and again, or a reply is gone."))
        return ask(self.judge, self.judging.name, self.model, pair_sample(first.content, second.content))

    def finish(self, ended: list[tuple[Job, Result]]) -> None:
        self.slots.release([slot for (_, slot), _ in ended])
        attempts = [attempt for _, result in ended for attempt in result.attempts]
        costs = [attempt.cost for attempt in attempts if attempt.reply]
        spent = {
            "cost": F("cost") + sum(filter(None, costs)),
            "unpriced_calls": F("unpriced_calls") + costs.count(None),
        }
        with write_transaction(self.judging.project_id, PAIRS):
            Judging.objects.filter(pk=self.judging.pk).update(**spent)
            # They count in the project's spending, which outlives the judging, so they are kept without their texts.
            shared = {"project_id": self.judging.project_id, "created_at": timezone.now()}
            ids = insert_rows(JudgeCall, list(map(asdict, attempts)), shared=shared)
            JudgeCall.objects.filter(pk__in=ids).detach()
            for (call, _), result in ended:
                self._store(call, result)
            if blocking := [error for _, result in ended if (error := result.call_error) and error.blocks]:
                stop_judging(self.judging, str(blocking[0]))

    def _store(self, call: PairCall, result: Result) -> None:
        error = result.call_error
        pause_if_asked(self.model.connection, error)
        if self.lease.retry_later(call.pk, error, call.attempts, delay_reason=str(error)):
            return
        if result.scores:
            answer = {"choice": result.scores[0].value, "reasoning": result.scores[0].comment}
        else:
            answer = {"error": result.failure.message if result.failure else result.skip_reason}
        self.lease.release([call.pk], None, delay_reason="", **answer)

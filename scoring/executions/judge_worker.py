"""The worker's step for judges: keep a project's model calls in flight, and commit each as it ends."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from django.db.models import Min

from evalhub.db import SCORES, write_transaction
from evalhub.llm.services import Model, find_model
from evalhub.llm.slots import Slots, holding_slots
from evalhub.traces.models import Arrival
from evalhub.work.calls import CallError
from evalhub.work.dispatching import Dispatcher, Resting
from evalhub.work.leases import Lease
from evaluators.budgets import require_price
from evaluators.contract.results import Result
from evaluators.judges import JUDGE, Judge
from evaluators.judges.asking import ask
from evaluators.judges.interactive import learn_from
from evaluators.models import Version
from evaluators.services import block_evaluator
from scoring.models import Execution, Lane

from . import transitions
from .claiming import EXECUTIONS, claim, is_stopped, load_runnable, with_due_work
from .committing import commit
from .jobs import FinishedJob, Job
from .spending import affordable_calls, charge_uncounted, record_calls
from .targets import LoadedTarget

_SKIPS_PER_STEP = 500
_resting = Resting()


class _Call(NamedTuple):
    version: Version
    model: Model
    slot: int
    job: Job
    loaded: LoadedTarget


def due_projects() -> list[int]:
    awake = Version.objects.filter(language=JUDGE.value).exclude(pk__in=_resting.ids())
    return list({pk for lane in Lane for pk in with_due_work(awake, lane).values_list("evaluator__project", flat=True)})


def judge_project(project_id: int) -> None:
    with EXECUTIONS.leasing(project_id) as lease, holding_slots() as slots:
        dispatcher = JudgeDispatcher(lease, slots)
        dispatcher.run()
    _resting.add(dispatcher.held_back)


class JudgeDispatcher(Dispatcher[_Call, Result]):
    def __init__(self, lease: Lease, slots: Slots) -> None:
        self.lease, self.slots = lease, slots
        # Slot → the evaluator whose call has it.
        self.in_flight: dict[int, int] = {}
        # The versions that have work, but got no slot or have no budget.
        self.held_back: set[int] = set()
        self._turns = 0
        self._last_turn: dict[int, int] = {}

    def start(self, room: int) -> Iterator[tuple[_Call, Callable[[], Result]]]:
        """Live work goes first. Within a lane, judges that share a connection take turns."""
        self.held_back.clear()
        judges = Version.objects.filter(evaluator__project_id=self.lease.project_id, language=JUDGE.value)
        for lane in (Lane.LIVE, Lane.BATCH):
            due = with_due_work(judges.select_related("evaluator"), lane)
            for version in sorted(due, key=lambda version: self._last_turn.get(version.pk, 0)):
                for call in self._claim_calls(version, lane, room):
                    room -= 1
                    self._turns += 1
                    self._last_turn[version.pk] = self._turns
                    judge = call.job.overrides.apply(version.judge)
                    sample = judge.self_contained(call.loaded.sample)
                    yield call, partial(ask, judge, version.evaluator.name, call.model, sample)

    def _claim_calls(self, version: Version, lane: str, room: int) -> list[_Call]:
        evaluator, judge = version.evaluator, version.judge
        model, taken = None, []
        if not evaluator.deleted_at and not evaluator.is_blocked:
            if (model := self._model(version, judge)) is None:
                return []
            in_flight = Counter(self.in_flight.values())[evaluator.pk]
            taken = self.slots.take(model.connection, affordable_calls(evaluator, model, in_flight, room))
            self.in_flight |= dict.fromkeys(taken, evaluator.pk)
        # What will only be skipped needs neither budget nor a slot.
        limit = _SKIPS_PER_STEP if is_stopped(evaluator, lane) else len(taken)
        finished_jobs, ready = load_runnable(version, claim(self.lease, version, lane, limit) if limit else [])
        self.lease.put_back([job.pk for job, _ in ready[len(taken) :]])
        self._release(taken[len(ready) :], used=False)
        if finished_jobs:
            commit(version, self.lease, finished_jobs)
        elif not taken:
            self.held_back.add(version.pk)
        return [_Call(version, model, slot, *pair) for slot, pair in zip(taken, ready, strict=False) if model]

    def _model(self, version: Version, judge: Judge) -> Model | None:
        try:
            model = find_model(self.lease.project_id, judge.provider, judge.model)
            require_price(version.evaluator, model)
        except CallError as error:
            block_judge(version, error)
            return None
        return model

    def finish(self, ended: list[tuple[_Call, Result]]) -> None:
        finished_jobs = defaultdict(list)
        for call, result in ended:
            charge_uncounted(call.version.evaluator, call.model, result)
        with write_transaction(self.lease.project_id, SCORES):
            self._release([call.slot for call, result in ended if result.attempts], used=True)
            self._release([call.slot for call, result in ended if not result.attempts], used=False)
            # What was paid for is recorded even if the lease was lost meanwhile.
            record_calls([(call.version.evaluator, call.job.pk, result) for call, result in ended])
            for call, result in ended:
                learn_from(call.model, result)
                job, error = call.job, result.call_error
                result.logs = job.logs + "".join(
                    f"Attempt {job.attempts + 1}: {line}" for line in result.logs.splitlines(True)
                )
                finished = FinishedJob(job, result, call.loaded)
                if error and transitions.postpone(self.lease, finished, error):
                    continue
                if error and error.blocks:
                    block_judge(call.version, error)
                finished_jobs[call.version].append(finished)
            for version, ones in finished_jobs.items():
                commit(version, self.lease, ones)

    def _release(self, taken: list[int], *, used: bool) -> None:
        self.slots.release(taken, used=used)
        for slot in taken:
            del self.in_flight[slot]


def block_judge(version: Version, error: CallError) -> None:
    """What it misses begins with the oldest arrival that it has not scored."""
    evaluator = version.evaluator
    waiting = Execution.objects.pending([evaluator]).filter(is_live=True)
    unrouted = Arrival.objects.filter(project_id=evaluator.project_id)
    times = [rows.aggregate(first=Min("observation__received_at"))["first"] for rows in (waiting, unrouted)]
    block_evaluator(evaluator, str(error), code=error.blocks, missed_since=min(filter(None, times), default=None))

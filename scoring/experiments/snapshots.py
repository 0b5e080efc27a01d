"""Keeps what was read of a run, so that it is read from the tables once after each change.

A snapshot holds while no trigger has marked its run, and while the few things that are cheaper to compare than to
watch are as they were: the run's assignments, and its evaluators' names and whether they are only being tried out.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from django.db import OperationalError, connection
from django.db.models import Count, Exists, Max, OuterRef

from evalhub.db import among, write_transaction
from evaluators.models import Evaluator

from .contents import Contents
from .models import Experiment, ExperimentAssignment, RunChange, Snapshot
from .overviews import Overview, ScoreTotals, Totals
from .trials import Trials, trials_of

_LOCK = "snapshots"
# Whoever has read a run has their answer, and does not wait long for a turn to store it.
_WAIT_SECONDS = 0.05
# A worker reads a run once it has not changed for this long.
QUIET_SECONDS = 2


class _Circumstances(NamedTuple):
    assignment_ids: list[int]
    # By the evaluator's id, its name and whether the run leaves out its trials.
    evaluators: dict[int, tuple[str, bool]]


class _Head(NamedTuple):
    circumstances: _Circumstances
    totals: Totals
    scores: dict[str, ScoreTotals]


class Snapshots:
    """Those of some runs of one project."""

    def __init__(self, experiments: Sequence[Experiment]) -> None:
        self._experiments = {one.pk: one for one in experiments}
        self._trials = trials_of(experiments)
        self._names = dict(Evaluator.objects.filter(project=experiments[0].project_id).values_list("pk", "name"))
        self._assignment_ids = defaultdict(list)
        assignments = ExperimentAssignment.objects.filter(experiment__in=experiments).order_by("pk")
        for experiment_id, pk in assignments.values_list("experiment_id", "pk"):
            self._assignment_ids[experiment_id].append(pk)
        is_marked = Exists(RunChange.objects.filter(experiment=OuterRef("experiment")))
        self._unmarked = Snapshot.objects.filter(~is_marked, experiment__in=experiments)

    def circumstances(self, experiment_id: int, evaluator_ids: Iterable[int]) -> _Circumstances:
        tried = self._trials[experiment_id].ids
        evaluators = {pk: (self._names.get(pk, ""), pk in tried) for pk in evaluator_ids}
        return _Circumstances(self._assignment_ids[experiment_id], evaluators)

    def _if_it_holds(self, experiment_id: int, packed: bytes | memoryview) -> _Head | None:
        head = msgspec.msgpack.decode(packed, type=_Head)
        return head if head.circumstances == self.circumstances(experiment_id, head.circumstances.evaluators) else None

    def overviews(self) -> dict[int, Overview]:
        """By the run's id, for those whose snapshot holds."""
        return {
            pk: Overview(self._experiments[pk], head.totals, head.scores)
            for pk, packed in self._unmarked.values_list("experiment_id", "head")
            if (head := self._if_it_holds(pk, packed))
        }

    def whole(self, experiment: Experiment) -> tuple[Totals, Contents] | None:
        for packed, contents in self._unmarked.filter(experiment=experiment).values_list("head", "contents"):
            if head := self._if_it_holds(experiment.pk, packed):
                return head.totals, msgspec.msgpack.decode(contents, type=Contents)
        return None

    def begin(self, experiment: Experiment) -> "Draft":
        """Call this before the run is read."""
        return Draft(self, experiment, self._trials[experiment.pk])


class Draft:
    """It is stored only if the run has not changed since it began, and if nobody else has stored one."""

    def __init__(self, snapshots: Snapshots, experiment: Experiment, trials: Trials) -> None:
        self._snapshots, self._experiment, self.trials = snapshots, experiment, trials
        self._marks = RunChange.objects.filter(experiment=experiment)
        self._stored = Snapshot.objects.filter(experiment=experiment)
        self._before = self._state()

    def _state(self) -> tuple[set[int], set[int]]:
        return set(self._stored.values_list("pk", flat=True)), set(self._marks.values_list("pk", flat=True))

    def store(self, totals: Totals, scores: dict[str, ScoreTotals], contents: Contents) -> None:
        """A change that commits later leaves its own mark, which keeps this from being used."""
        experiment = self._experiment
        head = _Head(self._snapshots.circumstances(experiment.pk, contents.evaluator_ids), totals, scores)
        packed = {"head": msgspec.msgpack.encode(head), "contents": msgspec.msgpack.encode(contents)}
        # On PostgreSQL, a limit would hold for the rest of the caller's transaction.
        timeout = None if connection.in_atomic_block else _WAIT_SECONDS
        with suppress(OperationalError), write_transaction(experiment.project_id, _LOCK, timeout=timeout):
            if self._state() == self._before:
                self._marks.filter(among("pk", self._before[1])).delete()
                self._stored.delete()
                Snapshot.objects.create(project_id=experiment.project_id, experiment=experiment, **packed)


class Quiet:
    """Finds the marked runs that have stopped changing."""

    def __init__(self) -> None:
        # By a run's id with the count and the last of its marks: since when they have been so.
        self._since: dict[tuple[int, int, int], float] = {}

    def runs(self) -> list[int]:
        """The newest first."""
        marked = RunChange.objects.values_list("experiment_id").annotate(Count("pk"), Max("pk"))
        now = time.monotonic()
        self._since = {row: self._since.get(row, now) for row in marked.order_by("-experiment_id")}
        return [row[0] for row, since in self._since.items() if now - since >= QUIET_SECONDS]

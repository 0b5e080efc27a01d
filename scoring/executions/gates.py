"""Decides the executions that wait for another evaluator's verdict on the same target.

An execution that several rules or batches want has a `GateCondition` for each of them, and runs if any one allows it.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from evalhub.db import among, read_rows
from evaluators.contract.results import Status
from evaluators.contract.values import DataType
from evaluators.models import Version
from scoring.models import Execution, GateCondition, GateState, Score, SkipCause
from scoring.scores.superseding import settle

from . import transitions
from .assignments import When
from .jobs import FinishedJob
from .late_spans import requeue_for_late_roots, requeue_for_late_spans

# By execution that has any scores: the names and values of its boolean ones.
_Flags = dict[int, list[tuple[str, bool]]]


class _Execution(NamedTuple):
    pk: int
    observation_id: int
    revision: int
    group: str
    evaluator_id: int
    overrides_key: str
    status: str
    due_at: object
    skip_cause: str
    gate_state: str
    lease: str


class Condition(NamedTuple):
    """The columns of a `GateCondition` that say when it holds."""

    gate_id: int | None
    score_name: str
    when: str
    gate_overrides_key: str | None


NO_GATE = Condition(None, "", When.PASSED.value, None)


class _Condition(NamedTuple):
    execution_id: int
    gate_id: int | None
    gate__name: str | None
    score_name: str
    when: str
    gate_overrides_key: str | None


def follow_results(project_id: int, ended: Sequence[tuple[Version, FinishedJob]]) -> None:
    """Decide what waits for executions that have just ended, and queue again those that missed a late span."""
    gates = GateCondition.objects.filter(among("gate_id", {version.evaluator_id for version, _ in ended}))
    is_gate = any(one.job.gate_state for _, one in ended) or gates.exists()
    if is_gate:
        decide({one.job.target.observation_id for _, one in ended})
    # Spans may have arrived while it ran, or while a gate was closed that has just opened.
    read = {one.loaded.sample.trace_id for _, one in ended if one.loaded and (is_gate or one.result.read_spans)}
    if read:
        requeue_for_late_spans(project_id, read)
    if heirs := {one.job.target.observation_id for _, one in ended if is_gate or one.result.read_inherited}:
        requeue_for_late_roots(heirs)


def decide(observation_ids: Collection[int]) -> None:
    """Open or close what waits on these observations, also where it was decided before. In a transaction on SCORES."""
    conditions: dict[int, list[_Condition]] = defaultdict(list)
    executions = Execution.objects.filter(among("observation_id", observation_ids))
    for condition in read_rows(GateCondition.objects.filter(execution__in=executions).order_by("pk"), _Condition):
        conditions[condition.execution_id].append(condition)
    if not conditions:
        return
    targets = defaultdict(list)
    for row in read_rows(executions.order_by("version_id", "pk"), _Execution):
        targets[row.observation_id, row.revision, row.group].append(row)
    scores: _Flags = {}
    for pk, name, data_type, number in Score.objects.filter(execution__in=executions).values_list(
        "execution_id", "name", "data_type", "number"
    ):
        scores.setdefault(pk, []).extend([(name, bool(number))] if data_type == DataType.BOOLEAN else [])
    opened, held = [], []
    closed: dict[_Execution, str] = {}
    for rows in targets.values():
        target = _Target(rows, conditions, scores)
        opened += target.to_open()
        held += target.to_hold()
        closed |= target.to_close()
    transitions.wait_for_gate([row.pk for row in held])
    _apply(opened, closed, scores.keys())


class _Target:
    """The executions of one target, sorted into those that may run, those that may not, and the undecided."""

    def __init__(self, rows: list[_Execution], conditions: dict[int, list[_Condition]], scores: _Flags) -> None:
        self.conditions, self.scores = conditions, scores
        self.gated = [row for row in rows if row.gate_state]
        ran = [row for row in rows if row.due_at or row.skip_cause != SkipCause.CANCELLED]
        # What a batch cancelled stands for its evaluator only where there is nothing else.
        self.newest = {(row.evaluator_id, key): row for row in [*rows, *ran] for key in (row.overrides_key, None)}
        self.allowed = {row.pk for row in rows if not row.gate_state}
        self.undecided: set[int] = set()
        # Spreading from those that need no gate means that two rules whose gates wait for each other cannot hang.
        for _ in self.gated:
            self.allowed |= {row.pk for row in self.gated if any(self._obstacle(c) == "" for c in conditions[row.pk])}
        for _ in self.gated:
            self.undecided |= {
                row.pk for row in self.gated if any(self._obstacle(c) is None for c in conditions[row.pk])
            }

    def to_open(self) -> list[_Execution]:
        return [row for row in self.gated if row.pk in self.allowed and row.gate_state != GateState.OPEN]

    def to_hold(self) -> list[_Execution]:
        """Return the pending ones whose gate was open, and is running again."""
        waiting = (row for row in self.gated if row.pk in self.undecided - self.allowed)
        return [row for row in waiting if row.gate_state == GateState.OPEN and row.due_at and not row.lease]

    def to_close(self) -> dict[_Execution, str]:
        """Return those to skip, each with the reason. One that is running is decided when it ends."""
        return {
            row: self._obstacle(self.conditions[row.pk][0]) or ""
            for row in self.gated
            if row.pk not in self.allowed | self.undecided and row.gate_state != GateState.CLOSED and not row.lease
        }

    def _obstacle(self, condition: _Condition) -> str | None:
        """Return why the condition fails. That is empty if it holds, and None while its gate has yet to end."""
        if condition.gate_id is None:
            return ""
        gate = self.newest.get((condition.gate_id, condition.gate_overrides_key))
        name = condition.gate__name or ""
        if gate is None:
            return f"Its gate “{name}” did not run. It may be inactive or blocked."
        if gate.pk not in self.allowed:
            return None if gate.pk in self.undecided else closed_because(name, Status.SKIPPED, [], "", condition.when)
        is_reopening = gate.gate_state == GateState.CLOSED
        if gate.due_at or (is_reopening and gate.pk not in self.scores):
            return None
        status = Status.COMPLETED if is_reopening else gate.status
        return closed_because(name, status, self.scores.get(gate.pk, []), condition.score_name, condition.when)


def gate_verdict(flags: Sequence[tuple[str, bool]], score_name: str) -> bool | None:
    """Whether a gate with these boolean scores passed. None if it gave none that counts."""
    counted = [flag for name, flag in flags if score_name in ("", name)]
    return all(counted) if counted else None


def closed_because(gate_name: str, status: str, flags: Sequence[tuple[str, bool]], score_name: str, when: str) -> str:
    """Return why a gate that ended this way is closed. That is empty if it is open."""
    subject = f"Its gate “{gate_name}”"
    if status != Status.COMPLETED:
        return f"{subject} {'ended with an error' if status == Status.ERROR else 'was skipped'}."
    if (has_passed := gate_verdict(flags, score_name)) is None:
        return f"{subject} gave no boolean score{f' “{score_name}”' if score_name else ''}."
    if has_passed == (when == When.PASSED):
        return ""
    return f"{subject} passed, and it runs only after a failure." if has_passed else f"{subject} did not pass."


def _apply(opened: list[_Execution], closed: dict[_Execution, str], scored: Collection[int]) -> None:
    """A result whose gate has closed since keeps its scores, superseded, and gets them back if the gate reopens."""
    restored = [row for row in opened if row.gate_state == GateState.CLOSED and row.pk in scored]
    transitions.restore([row.pk for row in restored])
    transitions.open_gates({row.pk for row in opened} - {row.pk for row in restored})
    transitions.close_gates({row.pk: reason for row, reason in closed.items()})
    if changed := [*restored, *closed]:
        settle({row.evaluator_id for row in changed}, changed, even_alone=True)

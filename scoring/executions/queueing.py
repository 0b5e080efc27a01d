"""Puts executions on the work list. Asking for one that is already there adds nothing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from evalhub.db import among, insert_missing_rows, insert_rows, read_rows
from evalhub.work.wakeups import Work, wake
from evaluators.contract.results import Status
from evaluators.models import Version
from scoring.models import BatchItem, Execution, GateCondition, GateState, Lane, SkipCause, StoredOverrides, WantedBy
from scoring.scores.superseding import settle

from . import gates, transitions
from .assignments import Assignment
from .committing import store_scores
from .gates import NO_GATE, Condition
from .jobs import Demand, FinishedJob
from .targets import Target
from .transitions import Configuration


class Request(NamedTuple):
    configuration: Configuration
    # It is wanted if any one of these holds. Empty if it is wanted without a gate.
    conditions: Sequence[Condition] = ()
    targets: Sequence[Target] = ()
    # The results of those that have been evaluated already.
    finished: Mapping[Target, FinishedJob] = {}


class Existing(NamedTuple):
    """An execution that is stored already."""

    pk: int
    version_id: int
    overrides_key: str
    observation_id: int
    revision: int
    group: str
    status: str
    due_at: object
    skip_cause: str
    gate_state: str
    wanted_by: str


@dataclass
class Ensured:
    # The executions that were there, or were added as pending, by `Configuration.key` and target.
    ids: dict[tuple[tuple[int, str], Target], int] = field(default_factory=dict)
    # How many of them had completed already.
    reused: int = 0


def requests_for(assigned: Iterable[tuple[Version, Assignment]]) -> list[Request]:
    """Return a request, still without targets, for each evaluator of one rule, batch or experiment."""
    pairs = [(Configuration(version, one.overrides_for(version.program)), one) for version, one in assigned]
    keys = {assignment.evaluator.pk: configuration.overrides.key for configuration, assignment in pairs}
    return [
        Request(configuration, (Condition(gate, one.gate_score, one.gate_when, keys.get(gate)),))
        if (gate := one.gate_id)
        else Request(configuration)
        for configuration, one in pairs
    ]


def ensure_executions(requests: Sequence[Request], demand: Demand) -> Ensured:
    """Add the executions that are missing, and queue those that the demand wants run again.

    Call it within a transaction on SCORES. The requests are all of one project.
    """
    ensured = Ensured()
    gated: set[int] = set()
    # Two rules may want the same execution behind different gates. The second, a round later, finds it stored.
    alike = defaultdict(list)
    for request in requests:
        if request.targets:
            alike[request.configuration.key].append(request)
    for in_round in zip_longest(*alike.values()):
        gated |= _ensure([request for request in in_round if request], demand, ensured)
    gates.decide(gated)
    return ensured


def existing_executions(requests: Sequence[Request]) -> dict[tuple[int, str], dict[tuple[int, int, str], Existing]]:
    """Return all that the requests' evaluators have on their observations, by configuration and then by target."""
    rows = Execution.objects.on(
        {target.observation_id for request in requests for target in request.targets},
        {request.configuration.version.evaluator_id for request in requests},
    )
    found: dict[tuple[int, str], dict[tuple[int, int, str], Existing]] = defaultdict(dict)
    for row in read_rows(rows, Existing):
        found[row.version_id, row.overrides_key][row.observation_id, row.revision, row.group] = row
    return dict(found)


def sort_out(
    request: Request, existing: Mapping[tuple[int, str], Mapping[tuple[int, int, str], Existing]]
) -> tuple[Sequence[Target], dict[Target, Existing]]:
    """Return the request's targets that have no execution, and the executions of the others."""
    if not (known := existing.get(request.configuration.key)):
        return request.targets, {}
    found = {one: row for one in request.targets if (row := known.get((one.observation_id, one.revision, one.group)))}
    return [target for target in request.targets if target not in found], found


def _ensure(requests: list[Request], demand: Demand, ensured: Ensured) -> set[int]:
    """Ensure requests that share no execution. Return the observations whose gates are to be decided."""
    project_id = requests[0].configuration.version.evaluator.project_id
    existing = existing_executions(requests)
    _store_overrides(request.configuration for request in requests)
    gated: set[int] = set()
    ended: list[tuple[Version, FinishedJob]] = []
    all_found: list[Existing] = []
    ids: list[int] = []
    for request in requests:
        version, (missing, found) = request.configuration.version, sort_out(request, existing)
        ended += [(version, finished) for target in missing if (finished := request.finished.get(target))]
        waiting = [target for target in missing if target not in request.finished]
        if not waiting and not found:
            continue
        new_ids = transitions.add(request.configuration, waiting, demand, is_gated=bool(request.conditions))
        if _add_conditions(request, demand, new_ids, list(found.values())):
            gated |= {target.observation_id for target in request.targets}
        all_found += found.values()
        pairs = [*zip(waiting, new_ids, strict=True), *((target, row.pk) for target, row in found.items())]
        ensured.ids |= {(request.configuration.key, target): pk for target, pk in pairs}
        ids += [pk for _, pk in pairs]
        wake(Work.JUDGE if version.is_judge else Work.LIVE if demand.lane == Lane.LIVE else Work.BATCH)

    ensured.reused += _ask_again(all_found, demand)
    ended_ids = transitions.add_finished(project_id, ended, demand)
    if demand.batch_id is not None:
        items = [{"execution_id": pk} for pk in ids + ended_ids]
        insert_missing_rows(BatchItem, items, shared={"batch_id": demand.batch_id})
        held = BatchItem.objects.filter(among("execution_id", (row.pk for row in all_found)), batch=demand.batch_id)
        held.filter(awaits=False).update(awaits=True)
        held.filter(execution__due_at=None).exclude(unrun_cause="").update(unrun_cause="", unrun_reason="")
    store_scores(project_id, [(pk, *pair) for pk, pair in zip(ended_ids, ended, strict=True)])
    targets = {target for request in requests for target in request.targets}
    if existing or any(target.group for target in targets):
        settle({request.configuration.version.evaluator_id for request in requests}, targets)
    gates.follow_results(project_id, ended)
    return gated


def _ask_again(found: list[Existing], demand: Demand) -> int:
    """Queue those of the executions again that the demand is not content with. Return how many it reuses."""
    if not found:
        return 0
    done = {row.pk for row in found if row.status == Status.COMPLETED and not row.due_at and not demand.rerun}
    again = [
        row.pk
        for row in found
        # Gates alone reopen what they closed.
        if row.pk not in done and row.gate_state != GateState.CLOSED and (demand.repeats or _never_ran(row))
    ]
    transitions.queue_again(again, demand)
    transitions.join([row.pk for row in found], demand)
    return len(done)


def _never_ran(row: Existing) -> bool:
    return not row.due_at and row.skip_cause not in ("", SkipCause.GATE)


def _store_overrides(configurations: Iterable[Configuration]) -> None:
    rows = [
        StoredOverrides(evaluator_id=version.evaluator_id, key=own.key, mapping=own.mapping, parameters=own.parameters)
        for version, own in configurations
        if own.key
    ]
    StoredOverrides.objects.bulk_create(rows, ignore_conflicts=True)


def _add_conditions(request: Request, demand: Demand, new_ids: list[int], found: list[Existing]) -> bool:
    """Record the request's gates, or that it needs none, where that matters. Return whether it does anywhere."""
    ids = [row.pk for row in found if row.gate_state]
    if request.conditions:
        ungated = [row for row in found if not row.gate_state]
        # Whoever wanted these without a gate has given up on them.
        abandoned = [row.pk for row in ungated if not row.due_at and row.skip_cause]
        transitions.queue_again(abandoned, demand)
        transitions.wait_for_gate(abandoned)
        # Only batches want these without a gate, and those may yet be cancelled.
        of_batches = [
            row.pk
            for row in ungated
            if row.due_at and row.wanted_by == WantedBy.BATCHES and (row.status == Status.PENDING or row.skip_cause)
        ]
        askers = BatchItem.objects.filter(among("execution_id", of_batches), awaits=True)
        insert_rows(GateCondition, list(askers.values("execution_id", "batch_id")), shared=NO_GATE._asdict())
        transitions.add_gates(of_batches)
        ids += [*new_ids, *abandoned, *of_batches]
    for condition in (request.conditions or [NO_GATE]) if ids else ():
        columns = condition._asdict() | {"batch_id": demand.batch_id}
        stored = GateCondition.objects.filter(among("execution_id", ids), **columns)
        known = set(stored.values_list("execution_id", flat=True))
        insert_rows(GateCondition, [{"execution_id": pk} for pk in ids if pk not in known], shared=columns)
    return bool(ids)

"""Shows the rules what has arrived, and queues the executions that they want. Routing twice changes nothing."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import BooleanField, Exists, ExpressionWrapper, OuterRef, Prefetch, Q, QuerySet
from django.utils import timezone

from evalhub.db import SCORES, among, insert_missing_rows, read_rows, update_rows, write_transaction
from evalhub.projects.models import Project
from evalhub.traces.models import Arrival, Observation
from evalhub.traces.sampling import sampling_point
from scoring.executions.jobs import BY_RULE
from scoring.executions.late_spans import requeue_for_late_roots, requeue_for_late_spans
from scoring.executions.queueing import Request, ensure_executions, requests_for
from scoring.executions.targets import GROUP_FIELDS, Target, awaited_groups, group_name, group_targets
from scoring.experiments.intake import link_experiment_items
from scoring.langsmith.evaluator_runs import without_evaluator_runs
from scoring.models import TargetKind
from scoring.review.filling import fill_review_queues
from scoring.scores.checked import align_checked
from scoring.scores.superseding import supersede_outdated

from .deletion import clear_deleted_rules, deleted_rules
from .links import stop_counting_outdated
from .models import Match, Rule, RuleAssignment, RuleExecution

# How long a negative condition on a field of the trace waits for the root, and how often it looks.
ROOT_GRACE = timedelta(seconds=30)
_ROOT_RECHECK = timedelta(seconds=2)
_MAX_ARRIVALS = 1000
# A step writes about this many executions at most, however many evaluators the rules have.
_MAX_EXECUTIONS = 2000
_RULES_PER_QUERY = 50


class _Arrived(NamedTuple):
    """What routing needs of an observation that has arrived."""

    pk: int
    revision: int
    size: int
    received_at: datetime
    sampling_point: float
    trace_id: str
    session_id: str
    is_open: bool | None
    is_imported: bool | None
    awaited_until: datetime | None


def due_projects() -> list[int]:
    now = timezone.now()
    arrivals = Arrival.objects.filter(project=OuterRef("pk"), due_at__lte=now)
    quiet = Match.objects.filter(due_at__lte=now).values("rule__project")
    is_due = Exists(arrivals) | Q(pk__in=quiet) | Q(pk__in=deleted_rules().values("project"))
    return list(Project.objects.filter(is_due).values_list("pk", flat=True))


def route(project_id: int) -> None:
    assignments = RuleAssignment.objects.select_related("evaluator__version")
    rules = list(
        Rule.objects.on_traffic()
        .filter(project_id=project_id, enabled=True)
        .prefetch_related(Prefetch("stored_assignments", assignments))
    )
    evaluators = {stored.evaluator_id for rule in rules for stored in rule.stored_assignments.all()}
    limit = min(max(_MAX_EXECUTIONS // max(len(evaluators), 1), 100), _MAX_ARRIVALS)
    _route_arrivals(project_id, rules, limit)
    _queue_quiet_groups(project_id, rules, limit)
    clear_deleted_rules(project_id)


def as_flag(condition: Q) -> ExpressionWrapper:
    """Return a filter as a column that is true where it matches. An empty filter matches every row."""
    return ExpressionWrapper(condition or Q(pk__isnull=False), output_field=BooleanField())


def live_since(stored: RuleAssignment) -> datetime | None:
    """Since when arrivals are scored by this assignment of an enabled rule. None if they are not."""
    evaluator = stored.evaluator
    return max(stored.rule.enabled_at, stored.created_at, evaluator.state_changed_at) if evaluator.is_active else None


def _route_arrivals(project_id: int, rules: list[Rule], limit: int) -> None:
    now = timezone.now()
    due = Arrival.objects.filter(project_id=project_id, due_at__lte=now).order_by("due_at")
    arrivals = dict(due.values_list("pk", "observation_id")[:limit])
    if not arrivals:
        return
    link_experiment_items(project_id, set(arrivals.values()), now)
    observations = Observation.objects.filter(among("pk", arrivals.values()))
    rows = {row.pk: row for row in read_rows(observations, _Arrived)}
    awaited = {pk: row.awaited_until for pk, row in rows.items() if row.awaited_until and row.awaited_until > now}
    live = {pk: row for pk, row in rows.items() if not row.is_imported and pk not in awaited}
    matched, waiting = _match(project_id, rules, observations, live, now)

    with write_transaction(project_id, SCORES):
        # A trace may have been deleted in the meantime, and its arrivals with it.
        present = set(Arrival.objects.filter(among("pk", arrivals)).values_list("observation_id", flat=True))
        revised = [pk for pk, row in rows.items() if row.revision > 1]
        supersede_outdated(revised)
        stop_counting_outdated(revised)
        requests = _Requests()
        matches = []
        for rule in rules:
            passed = [row for row in matched[rule.pk] if row.pk in present]
            if rule.target != TargetKind.OBSERVATION:
                _restart_quiet_periods(rule, passed, list(live.values()), now)
                continue
            passed = [row for row in passed if not row.is_open]
            matches += [
                {"rule_id": rule.pk, "observation_id": row.pk, "is_sampled": row.sampling_point < rule.sampling}
                for row in passed
            ]
            sampled = [row for row in passed if row.sampling_point < rule.sampling]
            requests.add(rule, {Target(row.pk, row.revision, row.size): row.received_at for row in sampled})
        insert_missing_rows(Match, matches)
        requests.queue()
        trace_ids = {row.trace_id for row in rows.values()}
        align_checked(project_id, trace_ids)
        requeue_for_late_spans(project_id, trace_ids)
        requeue_for_late_roots(rows.keys())
        fill_review_queues(project_id, trace_ids)
        later = awaited | dict.fromkeys(waiting, now + _ROOT_RECHECK)
        held = {pk: later[observation_id] for pk, observation_id in arrivals.items() if observation_id in later}
        update_rows(Arrival, [{"id": pk, "due_at": due_at} for pk, due_at in held.items()])
        Arrival.objects.filter(among("pk", arrivals.keys() - held.keys())).delete()


def _match(
    project_id: int, rules: list[Rule], observations: QuerySet[Observation], rows: dict[int, _Arrived], now: datetime
) -> tuple[dict[int, list[_Arrived]], set[int]]:
    """Return the rows that each rule matches, and the observations on which a rule cannot decide without a root."""
    filters = {rule.pk: rule.conditions for rule in rules}
    need_root = {pk for pk, filter in filters.items() if any(condition.needs_root for condition in filter.conditions)}
    root = Observation.objects.filter(project_id=project_id, trace_id=OuterRef("trace_id"), is_root=True)
    # In the same query as the filters, so that a root that arrives in between cannot be seen by one alone.
    is_rootless = as_flag(Q(~Exists(root), received_at__gt=now - ROOT_GRACE) if need_root else Q(pk=None))
    matched: dict[int, list[_Arrived]] = defaultdict(list)
    waiting = set()
    for start in range(0, len(rules), _RULES_PER_QUERY):
        part = rules[start : start + _RULES_PER_QUERY]
        for pk, rootless, *flags in observations.values_list(
            "pk", is_rootless, *(as_flag(without_evaluator_runs(filters[r.pk])) for r in part)
        ):
            for rule, flag in zip(part, flags, strict=True):
                if not flag or pk not in rows or rows[pk].received_at < rule.enabled_at:
                    continue
                if rootless and rule.pk in need_root:
                    waiting.add(pk)
                else:
                    matched[rule.pk].append(rows[pk])
    return matched, waiting


def _restart_quiet_periods(rule: Rule, passed: list[_Arrived], arrived: list[_Arrived], now: datetime) -> None:
    """One matching observation brings in its trace or session. After that, every arrival there restarts the wait."""
    field = GROUP_FIELDS[rule.target]
    new = [
        {"rule_id": rule.pk, "group": group_name(rule.target, key), "is_sampled": sampling_point(key) < rule.sampling}
        for key in {getattr(row, field) for row in passed} - {""}
    ]
    insert_missing_rows(Match, new)
    touched = {group_name(rule.target, getattr(row, field)) for row in arrived}
    due_at = now + timedelta(seconds=rule.quiet_period)
    rule.matches.of_groups(touched).filter(is_sampled=True).update(due_at=due_at)


def _queue_quiet_groups(project_id: int, rules: list[Rule], limit: int) -> None:
    now = timezone.now()
    due = Match.objects.filter(rule__project_id=project_id, due_at__lte=now)
    if not due.exists():
        return
    with write_transaction(project_id, SCORES):
        quiet = list(due.order_by("due_at")[:limit])
        requests = _Requests()
        for rule in rules:
            if keys := {match.group.partition(":")[2] for match in quiet if match.rule_id == rule.pk}:
                # The arrival of what is awaited there starts the quiet period again.
                keys -= set(awaited_groups(project_id, rule.target).filter(key__in=keys))
                requests.add(rule, dict.fromkeys(group_targets(project_id, rule.target, keys), now))
        requests.queue()
        Match.objects.filter(pk__in=[match.pk for match in quiet]).update(due_at=None)


class _Requests:
    """Collects the targets of all rules, so that two rules that want the same of an evaluator ask once."""

    def __init__(self) -> None:
        self._alike: dict[object, tuple[Request, dict[Target, None]]] = {}
        # Each assignment with the configuration and the targets that it wants.
        self._wanted: list[tuple[RuleAssignment, tuple[int, str], list[Target]]] = []

    def add(self, rule: Rule, arrival_times: dict[Target, datetime]) -> None:
        if not arrival_times:
            return
        assigned = rule.stored_assignments.all()
        requests = requests_for((stored.evaluator.current, stored.assignment) for stored in assigned)
        for stored, request in zip(assigned, requests, strict=True):
            if since := live_since(stored):
                key = (request.configuration.key, request.conditions)
                targets = [target for target, time in arrival_times.items() if time >= since]
                self._alike.setdefault(key, (request, {}))[1].update(dict.fromkeys(targets))
                self._wanted.append((stored, request.configuration.key, targets))

    def queue(self) -> None:
        requests = [request._replace(targets=list(targets)) for request, targets in self._alike.values()]
        ids = ensure_executions(requests, BY_RULE).ids
        links = [
            {"rule_id": stored.rule_id, "execution_id": ids[key, one], "counted_for": stored.evaluator_id}
            for stored, key, targets in self._wanted
            for one in targets
        ]
        insert_missing_rows(RuleExecution, links)

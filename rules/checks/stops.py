"""Which checks of a trace did not pass, and why. They are written each second, so a check does not wait for that."""

from collections import deque
from datetime import datetime
from itertools import islice

from django.db.models import Exists, OuterRef
from django.dispatch import receiver
from django.utils import timezone

from evalhub.db import write_transaction
from evalhub.projects.models import Project
from evalhub.traces.models import Observation
from evalhub.traces.signals import deleting_traces

from ..models import Rule
from .counting import KEPT
from .later import Later
from .models import CheckStop, Outcome
from .running import StepResult

_PER_TRANSACTION = 500
_unwritten: deque[CheckStop] = deque()


def note_stops(rule: Rule, trace_id: str, span_id: str, checked_at: datetime, results: list[StepResult]) -> None:
    shared = {"rule": rule, "trace_id": trace_id, "span_id": span_id, "checked_at": checked_at}
    for one in results:
        if one.outcome is not Outcome.PASSED:
            code = str(one.error["code"]) if one.error else ""
            _unwritten.append(CheckStop(evaluator=one.evaluator, variant=one.step.variant, code=code, **shared))
            _writer.ask()


def _write_all() -> None:
    while _unwritten:
        stops = list(islice(_unwritten.copy(), _PER_TRANSACTION))
        for rule in {stop.rule for stop in stops}:
            with write_transaction(rule.project_id, "checks"):
                # The rule may have been deleted in the meantime.
                if Rule.objects.select_for_update(no_key=True).filter(pk=rule.pk).exists():
                    CheckStop.objects.bulk_create(stop for stop in stops if stop.rule == rule and stop.pk is None)
                    rule.stops.filter(checked_at__lt=timezone.now() - KEPT).delete()
        for _ in stops:
            _unwritten.popleft()


_writer = Later(_write_all, seconds=1)


def stops_of(observation: Observation) -> list[CheckStop]:
    """Return each rule's last stops of the observation, but for those whose evaluator has passed it since."""
    same = {name: OuterRef(name) for name in ("trace_id", "span_id", "evaluator", "variant")}
    scored = observation.project.scores.filter(**same, execution=None, updated_at__gt=OuterRef("checked_at"))
    stopped = CheckStop.objects.filter(
        **{name: OuterRef(name) for name in ("rule", "trace_id", "span_id")}, checked_at__gt=OuterRef("checked_at")
    )
    spans = [observation.span_id, ""] if observation.is_root else [observation.span_id]
    stops = CheckStop.objects.filter(
        rule__project=observation.project_id, rule__deleted_at=None, trace_id=observation.trace_id, span_id__in=spans
    )
    return list(stops.filter(~Exists(scored), ~Exists(stopped)).select_related("rule", "evaluator").order_by("pk"))


@receiver(deleting_traces)
def delete_stops(project: Project, trace_ids: set[str], **_: object) -> None:
    CheckStop.objects.filter(rule__project=project, trace_id__in=trace_ids).delete()

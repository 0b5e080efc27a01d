"""Counts checks in memory and writes the counts each second. A killed process loses that second's."""

import threading
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

from django.db.models import Sum
from django.utils import timezone

from evalhub.db import insert_rows, update_rows, write_transaction

from ..models import Rule
from .later import Later
from .models import CheckTally, Outcome

KEPT = timedelta(days=30)


class _Kind(NamedTuple):
    hour: datetime
    outcome: str
    evaluator: str
    code: str
    latency_ms: float


_lock = threading.Lock()
# By the rule's id.
_unwritten: dict[int, Counter[_Kind]] = {}


def count(rule: Rule, outcome: Outcome, latency_ms: float, evaluator: str = "", code: str = "") -> None:
    kind = _Kind(_hour_of(timezone.now()), outcome.value, evaluator, str(code), float(f"{latency_ms:.2g}"))
    _add(rule.pk, {kind: 1})
    _writer.ask()


def _hour_of(moment: datetime) -> datetime:
    return moment.replace(minute=0, second=0, microsecond=0)


def _add(rule_id: int, calls: dict[_Kind, int]) -> None:
    with _lock:
        _unwritten.setdefault(rule_id, Counter()).update(calls)


def _write_all() -> None:
    for rule_id in list(_unwritten):
        with _lock:
            calls = _unwritten.pop(rule_id)
        try:
            _write(rule_id, calls)
        except Exception:
            _add(rule_id, calls)
            raise


def _write(rule_id: int, calls: Counter[_Kind]) -> None:
    if (rule := Rule.objects.filter(pk=rule_id).first()) is None:
        return
    with write_transaction(rule.project_id, "checks"):
        # The rule may have been deleted while this waited for its turn.
        if not Rule.objects.select_for_update(no_key=True).filter(pk=rule_id).exists():
            return
        present = rule.tallies.filter(hour__gte=min(kind.hour for kind in calls))
        stored = {_Kind(*row[2:]): row[:2] for row in present.values_list("pk", "calls", *_Kind._fields)}
        update_rows(
            CheckTally, [{"id": stored[k][0], "calls": stored[k][1] + n} for k, n in calls.items() if k in stored]
        )
        new = [kind._asdict() | {"calls": n} for kind, n in calls.items() if kind not in stored]
        insert_rows(CheckTally, new, shared={"rule_id": rule_id})
        if not stored:
            rule.tallies.filter(hour__lt=timezone.now() - KEPT).delete()


_writer = Later(_write_all, seconds=1)


@dataclass
class CheckFigures:
    calls: int
    by_outcome: dict[str, int]
    # The outcome, the evaluator's name, the error's code and the calls, the most frequent first.
    causes: list[tuple[Outcome, str, str, int]]
    median_ms: float | None
    p95_ms: float | None

    @property
    def stopped(self) -> int:
        return self.calls - self.by_outcome[Outcome.PASSED]

    @property
    def share_stopped(self) -> float:
        return self.stopped / max(self.calls, 1)


def check_figures(rule: Rule, period: timedelta) -> CheckFigures:
    """The rule's checks since the start of the hour in which the period began."""
    tallies = rule.tallies.filter(hour__gte=_hour_of(timezone.now() - period))
    kinds = tallies.values_list("outcome", "evaluator", "code").annotate(n=Sum("calls"))
    causes = sorted(
        ((Outcome(outcome), name, code, n) for outcome, name, code, n in kinds), key=lambda row: (-row[3], row)
    )
    by_outcome = {one.value: sum(n for outcome, _, _, n in causes if outcome is one) for one in Outcome}
    latencies = dict(tallies.values_list("latency_ms").annotate(Sum("calls")).order_by("latency_ms"))
    stops = [cause for cause in causes if cause[0] is not Outcome.PASSED]
    return CheckFigures(
        sum(by_outcome.values()), by_outcome, stops, _quantile(latencies, 0.5), _quantile(latencies, 0.95)
    )


def _quantile(calls_by_latency: dict[float, int], share: float) -> float | None:
    wanted = share * sum(calls_by_latency.values())
    running = zip(calls_by_latency, accumulate(calls_by_latency.values()), strict=True)
    return next((latency for latency, so_far in running if so_far >= wanted), None)

"""Which of a target's results count: those of its newest content, and then of the newest version that completed.

Each set of overridden parameters is a figure of its own, and so has a newest version of its own.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from django.db.models import Count, F

from evalhub.db import among, read_rows
from evaluators.contract.results import Status
from evaluators.parameters import canonical
from scoring.executions import transitions
from scoring.executions.keys import HasTarget, key_of
from scoring.executions.models import StoredOverrides
from scoring.models import Execution, Score, SkipCause


class _Rival(NamedTuple):
    """One of an evaluator's executions on a target."""

    pk: int
    evaluator_id: int
    group: str
    observation_id: int
    revision: int
    observation__revision: int
    version_id: int
    overrides_key: str
    status: str
    skip_cause: str
    later_status: str
    is_live: bool
    retried_with: str | None

    @property
    def rank(self) -> tuple[int, int]:
        return self.revision, self.version_id


def supersede_outdated(observation_ids: Collection[int]) -> None:
    """Retire the scores of content that has since been replaced. Within a transaction on SCORES."""
    outdated = Execution.objects.filter(
        observation_id__in=observation_ids, group="", revision__lt=F("observation__revision")
    )
    Score.objects.filter(execution__in=outdated).update(superseded=True)


def settle(evaluator_ids: Collection[int], targets: Collection[HasTarget], *, even_alone: bool = False) -> None:
    """Mark which of the evaluators' scores on the targets are current, and which errors and skips are replaced.

    A target with a single execution has nothing to choose from, and is passed over unless `even_alone` is set.
    """
    singles = [target.observation_id for target in targets if not target.group]
    if not even_alone:
        counts = Execution.objects.on(singles, evaluator_ids).values_list("observation_id", "evaluator_id")
        singles = [row[0] for row in counts.annotate(n=Count("*")).filter(n__gt=1)]
    groups = Execution.objects.of_groups([target.group for target in targets if target.group])
    rivals = defaultdict(list)
    for which in (Execution.objects.on(singles, evaluator_ids).filter(group=""), groups):
        for row in read_rows(which.filter(among("evaluator_id", evaluator_ids)), _Rival):
            rivals[row.evaluator_id, key_of(row)].append(row)
    contested = [rows for rows in rivals.values() if even_alone or len(rows) > 1]
    if not contested:
        return
    parameters = _parameters(contested)
    winners = {row.pk for rows in contested for row in _current(rows, parameters)}
    losers = {row.pk for rows in contested for row in rows} - winners
    Score.objects.filter(among("execution_id", losers), superseded=False).update(superseded=True)
    Score.objects.filter(among("execution_id", winners), superseded=True).update(superseded=False)
    later = ((row, _later_status(row, rows)) for rows in contested for row in rows)
    transitions.mark_replaced({row.pk: status for row, status in later if status != row.later_status})


def _parameters(contested: list[list[_Rival]]) -> dict[str, str]:
    """Return the overridden parameters of each key that has any. They matter only where versions differ."""
    keys: dict[int, set[str]] = defaultdict(set)
    for rows in contested:
        if len({row.version_id for row in rows}) > 1:
            keys[rows[0].evaluator_id] |= {row.overrides_key for row in rows}
    return {
        key: canonical(overrides.parameters)
        for evaluator_id, own in keys.items()
        for key, overrides in StoredOverrides.objects.by_key(evaluator_id, own).items()
        if overrides.parameters
    }


def _current(rivals: list[_Rival], parameters: dict[str, str]) -> list[_Rival]:
    """Return those whose scores count. There is one for each set of overrides."""
    ended = [row for row in rivals if row.status != Status.PENDING and row.skip_cause != SkipCause.CANCELLED]
    if not ended:
        return []
    # A span's result falls with the content that it saw. A trace's stands until a later state of it has an outcome.
    revision = max(row.revision for row in ended) if ended[0].group else ended[0].observation__revision
    valid = [row for row in ended if row.status == Status.COMPLETED and row.revision == revision]
    newest = {parameters.get(row.overrides_key): row.version_id for row in sorted(valid, key=lambda row: row.rank)}
    return [row for row in valid if row.version_id == newest[parameters.get(row.overrides_key)]]


def _later_status(row: _Rival, rivals: list[_Rival]) -> str:
    """Return the status of the latest execution that takes the place of this error or skip, if any does."""
    if row.status in (Status.PENDING, Status.COMPLETED):
        return ""
    # The keys of its retries with other overrides, in the order in which they followed each other.
    keys = [row.overrides_key]
    for key in keys:
        keys += {one.retried_with for one in rivals if one.overrides_key == key and one.retried_with is not None} - {
            *keys
        }

    def order(one: _Rival) -> tuple[int, int, int]:
        return *one.rank, keys.index(one.overrides_key)

    later = [one for one in rivals if one.overrides_key in keys and order(one) > order(row) and _replaces(one, row)]
    return max(later, key=order).status if later else ""


def _replaces(later: _Rival, earlier: _Rival) -> bool:
    """A result replaces anything. What a batch merely tried hides no failure of live traffic."""
    if later.status == Status.COMPLETED:
        return True
    if later.skip_cause == SkipCause.CANCELLED:
        return False
    return later.is_live or (later.status != Status.PENDING and not earlier.is_live)

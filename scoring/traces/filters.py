"""The columns by which lists of traces are filtered on their scores. Every current score in a trace counts."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from django.db.models import Count, F, Q, QuerySet, Sum

from evalhub.db.planner import one_of
from evalhub.traces.filters import Column, Columns
from evalhub.traces.filters.columns import Number, by_name
from evalhub.traces.filters.of_traces import among, trace_columns
from scoring.models import Score
from scoring.scores.models import SUM_SCALE

_ALL_TIME = (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC))


@dataclass(frozen=True, kw_only=True)
class _OfScores(Column):
    scores: QuerySet[Score]


class _Mean(_OfScores):
    """The mean of the scores that the key names, or without a key of all that have a number."""

    types = ("numberObject", "number")

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        scores = self.scores.filter(Q(name=key) if key else Q(), data_type__in=["NUMERIC", "BOOLEAN"])
        # Without a range of times, SQLite would read the scores of every name, in the order of their traces.
        scores = scores.filter(timestamp__range=_ALL_TIME) if key else scores
        means = scores.values("trace_id").annotate(mean=Sum(F("number") * SUM_SCALE) / Count("*"))
        return among(means.filter(Number("", "", "mean").q(type, operator, value * SUM_SCALE, key)))


class _Categories(_OfScores):
    types = ("categoryOptions",)

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        return among(self.scores.filter(name=key, data_type="CATEGORICAL", text__in=value), wanted=operator == "any of")


class _Booleans(_OfScores):
    types = ("booleanObject",)

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        return among(self.scores.filter(name=key, data_type="BOOLEAN", number=value), wanted=operator == "=")


def scored_trace_columns(
    project_id: int, since: datetime | None = None, only: Collection[str] | None = None
) -> Columns:
    scores = Score.objects.current().filter(Q() if only is None else one_of("trace_id", only), project_id=project_id)
    return trace_columns(project_id, since, only) | by_name(
        _Mean("scores_avg", "Mean score", scores=scores),
        _Mean("scores", "Mean score", scores=scores),
        _Categories("score_categories", "Categorical score", scores=scores),
        _Booleans("score_booleans", "Boolean score", scores=scores),
    )

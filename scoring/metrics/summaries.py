"""Where the usual questions find sums that a worker has made, so that only the latest changes are read row by row."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import BigIntegerField, DateTimeField, F, QuerySet
from django.db.models.expressions import Combinable
from django.db.models.functions import Cast, Length

from evalhub.db import among
from evalhub.db.planner import of_project, one_of
from evalhub.projects.models import Project
from evalhub.traces.filters.expressions import ByVendor
from evalhub.traces.summaries import stale, sums
from evalhub.traces.summaries.models import TraceSummary
from evaluators.contract.values import MAX_NAME_LENGTH
from scoring.analytics.listing import Coverage, during

from .times import Start
from .views import SCORE_TYPES, VIEWS, Measure, View


class Summed(NamedTuple):
    """A measure of rows that each stand for many. The total is scaled as the view's own measure is."""

    total: Combinable
    n: Combinable
    # The field that has all the values, as doubles.
    packed: str | None = None


class Asked(NamedTuple):
    project: Project
    start: datetime
    end: datetime
    # Those that are grouped or filtered by.
    dimensions: Collection[str]
    # The view's own rows in the period.
    rows: QuerySet[Any]


# The summary's rows in the period, and the view's rows that those leave out. None if the summary is of no use now.
Division = tuple[QuerySet[Any], list[QuerySet[Any]]] | None


@dataclass(frozen=True)
class Summary:
    divide: Callable[[Asked], Division]
    # The field that dates a row.
    time: str
    dimensions: Mapping[str, Combinable]
    measures: Mapping[str, Measure | Summed]
    # Whether its rows stand for an hour each, so that they cannot be split by the minute.
    is_hourly: bool = True


def _shared(view: View, fields: Collection[str]) -> dict[str, Combinable]:
    """The view's dimensions that are just one of these fields."""
    return {name: one.value for name, one in view.dimensions.items() if one.value in [F(field) for field in fields]}


def _whole(field: str) -> Combinable:
    return Cast(field, BigIntegerField())


def _divide_observations(asked: Asked) -> Division:
    divided = sums.divide(asked.project.pk, [asked.start, asked.end])
    return divided and (divided[0], [divided[1]])


def _divide_traces(asked: Asked) -> Division:
    if (ids := stale.stale_ids(asked.project.pk, "trace_id")) is None:
        return None
    summaries = TraceSummary.objects.filter(of_project(asked.project.pk))
    ids.update(summaries.filter(is_mixed__isnull=False).values_list("trace_id", flat=True)[: stale.MAX_GROUPS + 1])
    if len(ids) > stale.MAX_GROUPS:
        return None
    members = asked.project.observations.filter(one_of("trace_id", ids)).values_list("pk", flat=True)
    in_period = summaries.filter(~one_of("trace_id", ids), first__gte=asked.start, first__lt=asked.end)
    return in_period, [asked.rows.filter(among("pk", members))]


class _StartOfSlot(ByVendor):
    output_field = DateTimeField()
    by_vendor = {
        "sqlite": "datetime({} * 300 - 62135596800, 'unixepoch')",
        "postgresql": "to_timestamp({}::bigint * 300 - 62135596800)",
    }


def _of_scores(name: str) -> Summary:
    def divide(asked: Asked) -> Division:
        coverage = Coverage(asked.project.pk, asked.start, asked.end)
        rollups = coverage.rollups("environment" if "environment" in asked.dimensions else "")
        rollups = rollups.filter(data_type__in=SCORE_TYPES[name]).alias(began=_StartOfSlot("slot"))
        # A label is only the start of a long text.
        cut_short = rollups.alias(length=Length("label")).filter(length__gte=MAX_NAME_LENGTH)
        if "stringValue" in asked.dimensions and cut_short.exists():
            return None
        return rollups, [asked.rows.filter(during(gap)) for gap in coverage.gaps]

    dimensions: dict[str, Combinable] = {
        **_shared(VIEWS[name], ("name", "source", "data_type")),
        "environment": F("value"),
        "stringValue": F("label"),
        "timestampMonth": Start("began", "month"),
        "timestampDay": Start("began", "day"),
    }
    return Summary(divide, "began", dimensions, {"count": _COUNT, "value": Summed(F("total"), F("n"))})


_COUNT = Summed(F("n"), F("n"))
_SIDES = ("input", "output", "total")
_OF_OBSERVATIONS = Summary(
    _divide_observations,
    "first",
    _shared(VIEWS["observations"], sums.LABELS) | {"startTimeMonth": Start("first", "month")},
    {
        "count": _COUNT,
        "latency": Summed(F("latency_sum"), F("latency_n"), "latencies"),
        "totalCost": Summed(F("cost_sum"), F("cost_n")),
        **{f"{side}Tokens": Summed(_whole(f"{side}_tokens_sum"), F(f"{side}_tokens_n")) for side in _SIDES},
    },
)
_OF_TRACES = Summary(
    _divide_traces,
    "first",
    {
        "id": F("trace_id"),
        "name": F("trace_name"),
        "userId": F("user_id"),
        "sessionId": F("session_id"),
        **{name: F(name) for name in ("release", "version", "environment")},
        "timestampMonth": Start("first", "month"),
    },
    {
        "count": VIEWS["traces"].measures["count"],
        "latency": Measure(F("latency") * 1000.0),
        **{f"{side}Tokens": Measure(_whole(f"{side}_tokens")) for side in _SIDES},
        **{f"{side}Cost": Measure(F(f"{side}_cost")) for side in _SIDES},
    },
    is_hourly=False,
)
SUMMARIES = {"observations": _OF_OBSERVATIONS, "traces": _OF_TRACES, **{name: _of_scores(name) for name in SCORE_TYPES}}

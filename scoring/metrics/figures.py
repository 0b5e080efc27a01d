"""Answers a question about a view. The database groups, counts and sums. Percentiles and order are worked out here."""

import json
import math
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db.models import Aggregate, Count, Max, Min, QuerySet, Sum, Value
from django.db.models.expressions import Combinable

from evalhub.projects.models import Project
from evalhub.traces.filters import Filter
from evalhub.traces.filters.columns import List

from .times import Start, name_of, names_between
from .views import Measure, View

TIME = "time_dimension"
MAX_GROUPS = 50_000
_PERCENTILES = {f"p{percent}": percent / 100 for percent in (50, 75, 90, 95, 99)}
AGGREGATIONS = ("sum", "avg", "count", "uniq", "max", "min", *_PERCENTILES, "histogram")
# The databases add in different orders, which changes the digits after these.
_DIGITS = 12

Cell = str | float | list[str] | list[list[float]] | None
Row = dict[str, Cell]
Key = tuple[str | float | None, ...]


class Metric(NamedTuple):
    measure: str
    aggregation: str

    @property
    def name(self) -> str:
        return f"{self.aggregation}_{self.measure}"


@dataclass(frozen=True, kw_only=True)
class Question:
    view: View
    dimensions: list[str]
    metrics: list[Metric]
    filter: Filter
    start: datetime
    end: datetime
    # The unit of time to split by, if any.
    unit: str | None
    # Names of the answer's fields, each with whether it descends.
    order: list[tuple[str, bool]]
    bins: int
    limit: int


def answer(project: Project, question: Question) -> list[Row]:
    """Raises ValidationError if there are too many groups."""
    keys = {name: question.view.dimensions[name].value for name in question.dimensions}
    if question.unit:
        keys[TIME] = Start(question.view.time, question.unit)
    # Without a key, the constant leaves one group of all rows.
    aliases = {f"key_{name}": value for name, value in keys.items()} or {"key": Value(1)}
    groups = _rows(project, question).annotate(**aliases).values(*aliases)

    measures = question.view.measures
    totals = {name: total for metric in question.metrics for name, total in _totals(metric, measures).items()}
    found = list(groups.annotate(size=Count("*"), **totals)[: MAX_GROUPS + 1])
    if len(found) > MAX_GROUPS:
        raise ValidationError(f"There are more than {MAX_GROUPS:,} groups. Use fewer dimensions or a shorter period.")
    spread = {metric.measure for metric in question.metrics if not _totals(metric, measures)}
    values = {name: _sorted_values(groups, list(aliases), measures[name].value) for name in spread}

    rows = []
    for group in found:
        key = tuple(group[alias] for alias in aliases)
        row = {name: _label(question, name, value) for name, value in zip(keys, key, strict=False)}
        for metric in question.metrics:
            row[metric.name] = _figure(question, metric, group, values.get(metric.measure, {}).get(key, ()))
        rows.append(row)
    return _in_order(question, rows + _empty_spans(question, rows), list(keys))[: question.limit]


def _rows(project: Project, question: Question) -> QuerySet[Any]:
    view = question.view
    columns = [condition.column for condition in question.filter.conditions]
    aliases = {column.field: view.dimensions[column.name].value for column in columns if column.name in view.dimensions}
    period = {f"{view.time}__gte": question.start, f"{view.time}__lt": question.end}
    return view.rows(project, question.start).alias(**aliases).filter(question.filter.q(), **period)


def _totals(metric: Metric, measures: dict[str, Measure]) -> dict[str, Aggregate]:
    """What the database must give for a metric. That is nothing for one that needs every value."""
    value, is_id, scale = measures[metric.measure]
    if is_id or metric.aggregation == "uniq":
        return {metric.name: Count(value, distinct=True)}
    total = Sum(value if scale == 1 else value * scale)
    if metric.aggregation == "avg":
        return {f"sum_{metric.measure}": total, f"count_{metric.measure}": Count(value)}
    plain = {"sum": total, "count": Count(value), "max": Max(value), "min": Min(value)}
    return {metric.name: plain[metric.aggregation]} if metric.aggregation in plain else {}


def _sorted_values(groups: QuerySet[Any, Any], aliases: list[str], value: Combinable) -> dict[Key, Sequence[float]]:
    values: dict[Key, array[float]] = defaultdict(lambda: array("d"))
    for row in groups.annotate(measured=value).values_list(*aliases, "measured").iterator(10_000):
        if row[-1] is not None:
            values[row[:-1]].append(row[-1])
    return {key: array("d", sorted(numbers)) for key, numbers in values.items()}


def _figure(question: Question, metric: Metric, totals: dict[str, Any], values: Sequence[float]) -> Cell:
    """Unknown values are left out. Where none is left, counts and sums are 0 and the other figures are null."""
    scale = question.view.measures[metric.measure].scale
    match metric.aggregation:
        case "histogram":
            return _histogram(values, question.bins)
        case "count" | "uniq":
            return totals.get(metric.name, 0)
        case "max" | "min":
            return totals.get(metric.name)
        case "sum":
            total = totals.get(metric.name) or 0
            return total if isinstance(total, int) else _rounded(total / scale)
        case "avg":
            count = totals.get(f"count_{metric.measure}")
            return _rounded(totals[f"sum_{metric.measure}"] / count / scale) if count else None
    if not values:
        return None
    place = (len(values) - 1) * _PERCENTILES[metric.aggregation]
    return _rounded(_between(values[math.floor(place)], values[math.ceil(place)], place % 1))


def _between(low: float, high: float, share: float) -> float:
    return low * (1 - share) + high * share


def _rounded(number: float) -> float | None:
    return float(f"{number:.{_DIGITS}g}") if math.isfinite(number) else None


def _histogram(values: Sequence[float], bins: int) -> list[list[float]]:
    """Bins of equal width, each as its two bounds and its count. Only the last includes its upper bound."""
    if not values:
        return []
    low, high = values[0], values[-1]
    inner = [_between(low, high, step / bins) for step in range(1, bins)] if low < high else []
    places = pairwise([0, *(bisect_left(values, bound) for bound in inner), len(values)])
    return [[*bounds, end - start] for bounds, (start, end) in zip(pairwise([low, *inner, high]), places, strict=True)]


def _label(question: Question, name: str, value: Any) -> Cell:
    if name == TIME:
        return name_of(value, str(question.unit))
    if question.view.dimensions[name].kind is List:
        return sorted(json.loads(value))
    return int(value) if isinstance(value, float) and name != "value" else None if value == "" else value


def _empty_spans(question: Question, rows: list[Row]) -> list[Row]:
    """A single series gets a row for each span of time without data, if there is room for them all."""
    if not question.unit or question.dimensions or (question.order and question.order[0][0] != TIME):
        return []
    names = list(islice(names_between(question.start, question.end, question.unit), question.limit + 1))
    present = {str(row[TIME]) for row in rows}
    nothing = {metric.name: _figure(question, metric, {}, ()) for metric in question.metrics}
    return [] if len(names) > question.limit else [{TIME: name, **nothing} for name in names if name not in present]


def _in_order(question: Question, rows: list[Row], keys: list[str]) -> list[Row]:
    """By default by time, or else with the largest first metric first. Ties go by the keys, and nulls come last."""
    usual = [(TIME, False)] if question.unit else [(metric.name, True) for metric in question.metrics[:1]]
    for name, descends in reversed([*(question.order or usual), *((key, False) for key in keys)]):
        known: list[dict[str, Any]] = [row for row in rows if row[name] is not None]
        known.sort(key=itemgetter(name), reverse=descends)
        rows = known + [row for row in rows if row[name] is None]
    return rows

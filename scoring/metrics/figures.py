"""Answers a question about a view. The database groups, counts and sums. Percentiles and order are worked out here."""

import json
import math
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice, pairwise
from operator import add, itemgetter
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db.models import Aggregate, Count, F, Max, Min, QuerySet, Sum, Value
from django.db.models.expressions import Combinable

from evalhub.projects.models import Project
from evalhub.traces.filters import Filter
from evalhub.traces.filters.columns import List
from evalhub.traces.summaries.matches import narrowed

from .summaries import Asked, Summary, Summed
from .times import Span, name_of, names_between
from .views import VIEWS, Measure, View

TIME = "time_dimension"
MAX_GROUPS = 50_000
_PERCENTILES = {f"p{percent}": percent / 100 for percent in (50, 75, 90, 95, 99)}
_ADDED, _RANKED = ("sum", "avg", "count"), (*_PERCENTILES, "histogram")
AGGREGATIONS = (*_ADDED, "uniq", "max", "min", *_RANKED)
_TOO_MANY = f"There are more than {MAX_GROUPS:,} groups. Use fewer dimensions or a shorter period."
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
    summary: Summary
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


class _Part(NamedTuple):
    """Some of the rows that are asked about, or their summaries."""

    rows: QuerySet[Any]
    time: str
    dimensions: Mapping[str, Combinable]
    measures: Mapping[str, Measure | Summed]


def answer(project: Project, question: Question) -> list[Row]:
    """Raises ValidationError if there are too many groups."""
    keys = [*question.dimensions, *([TIME] if question.unit else [])]
    found: dict[Key, dict[str, Any]] = {}
    spread = {metric.measure for metric in question.metrics if not _totals(metric, question.view.measures)}
    values: dict[tuple[str, Key], array[float]] = defaultdict(lambda: array("d"))
    for part in _parts(project, question):
        groups, aliases = _grouped(question, part)
        totals = {name: total for metric in question.metrics for name, total in _totals(metric, part.measures).items()}
        for group in groups.annotate(size=Count("*"), **totals)[: MAX_GROUPS + 1]:
            _add(found.setdefault(tuple(group[alias] for alias in aliases), {}), {name: group[name] for name in totals})
        if len(found) > MAX_GROUPS:
            raise ValidationError(_TOO_MANY)
        for name in spread:
            _gather(values, name, groups, aliases, part.measures[name])
    rows = []
    for key, sums in found.items():
        row = {name: _label(question, name, value) for name, value in zip(keys, key, strict=False)}
        ranked = {name: sorted(values.pop((name, key), ())) for name in spread}
        for metric in question.metrics:
            row[metric.name] = _figure(question, metric, sums, ranked.get(metric.measure, ()))
        rows.append(row)
    return _in_order(question, rows + _empty_spans(question, rows), keys)[: question.limit]


def _parts(project: Project, question: Question) -> list[_Part]:
    """Between them they have each row once, and only those that pass the filter."""
    view, summary = question.view, question.summary
    period = {f"{view.time}__gte": question.start, f"{view.time}__lt": question.end}
    rows, dimensions = view.rows(project, question.start), {name: one.value for name, one in view.dimensions.items()}
    whole = _Part(rows.filter(**period), view.time, dimensions, view.measures)
    used = {*question.dimensions, *(condition.column.name for condition in question.filter.conditions)}
    asked = Asked(project, question.start, question.end, used, whole.rows)
    if used <= summary.dimensions.keys() and _is_summed(question) and (divided := summary.divide(asked)):
        summed = _Part(divided[0], summary.time, summary.dimensions, summary.measures)
        return [_filtered(question, part) for part in (summed, *(whole._replace(rows=rest) for rest in divided[1]))]
    whole = _filtered(question, whole)
    return [whole._replace(rows=narrowed(whole.rows)) if view is VIEWS["observations"] else whole]


def _is_summed(question: Question) -> bool:
    """Whether the view's summary has what the metrics need. What was counted once in each part cannot be added up."""

    def has(metric: Metric) -> bool:
        if isinstance(measure := question.summary.measures.get(metric.measure), Summed):
            return metric.aggregation in _ADDED or (bool(measure.packed) and metric.aggregation in _RANKED)
        return measure is not None and metric.aggregation != "uniq"

    return all(map(has, question.metrics)) and not (question.summary.is_hourly and question.unit == "minute")


def _filtered(question: Question, part: _Part) -> _Part:
    columns = [condition.column for condition in question.filter.conditions]
    aliases = {column.field: part.dimensions[column.name] for column in columns if column.name in part.dimensions}
    return part._replace(rows=part.rows.alias(**aliases).filter(question.filter.q()))


def _grouped(question: Question, part: _Part) -> tuple[QuerySet[Any, Any], list[str]]:
    keys = {name: part.dimensions[name] for name in question.dimensions}
    if question.unit:
        keys[TIME] = Span(part.time, question.unit)
    # Without a key, the constant leaves one group of all rows.
    aliases = {f"key_{name}": value for name, value in keys.items()} or {"key": Value(1)}
    return part.rows.annotate(**aliases).values(*aliases), list(aliases)


def _totals(metric: Metric, measures: Mapping[str, Measure | Summed]) -> dict[str, Aggregate]:
    """What the database must give for a metric. That is nothing for one that needs every value."""
    plain: dict[str, Aggregate]
    if isinstance(measure := measures[metric.measure], Summed):
        plain = {"sum": Sum(measure.total), "count": Sum(measure.n)}
    elif measure.is_id or metric.aggregation == "uniq":
        return {metric.name: Count(measure.value, distinct=True)}
    else:
        value, _, scale = measure
        total = Sum(value if scale == 1 else value * scale)
        plain = {"sum": total, "count": Count(value), "max": Max(value), "min": Min(value)}
    wanted = ("sum", "count") if metric.aggregation == "avg" else (metric.aggregation,)
    return {f"{name}_{metric.measure}": plain[name] for name in wanted if name in plain}


def _add(totals: dict[str, Any], more: dict[str, Any]) -> None:
    for name, number in more.items():
        if number is not None:
            join = {"max": max, "min": min}.get(name.partition("_")[0], add)
            totals[name] = join(totals[name], number) if name in totals else number


def _gather(
    values: dict[tuple[str, Key], "array[float]"],
    name: str,
    groups: QuerySet[Any, Any],
    aliases: list[str],
    measure: Measure | Summed,
) -> None:
    """Add each value of the named measure to those of its group."""
    is_packed = isinstance(measure, Summed)
    rows = groups.annotate(measured=F(measure.packed or "") if isinstance(measure, Summed) else measure.value)
    for row in rows.values_list(*aliases, "measured").iterator(10_000):
        if is_packed:
            values[name, row[:-1]].frombytes(row[-1])
        elif row[-1] is not None:
            values[name, row[:-1]].append(row[-1])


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

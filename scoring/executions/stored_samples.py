"""Samples whose fields stay in the database until they are read, and then load for many samples at once.

A session can be larger than memory. So its spans load a page at a time, and older pages are dropped again.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec
from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import Case, Expression, F, OuterRef, QuerySet, Subquery, When

from evalhub.db import among
from evalhub.lib.text import decode
from evalhub.media.reading import reader
from evalhub.traces.conversation import Exchange
from evalhub.traces.models import Observation
from evaluators.contract.samples import OWN_FIELDS, Sample
from scoring.experiments.models import RunItem
from scoring.langsmith.feedback_stats import stats_by
from scoring.models import Score

# In characters of stored text. Read as messages, text takes up to ten times as much memory.
_PAGE_SIZE = 2**20
_HELD_SIZE = 8 * _PAGE_SIZE
_RUN_TYPE = "langsmith.span.kind"


def _of_experiment(column: str) -> Expression:
    return Case(When(experiment_id__gt="", then=F(column)))


# The attributes that are not named as an observation's column is.
_COLUMNS: dict[str, str | Expression | Subquery] = {
    **{name: f"content__{name}" for name in ("input", "output", "metadata", "tool_calls")},
    "id": "span_id",
    "stored_size": "size",
    # A span that is still open has neither.
    **{name: Case(When(is_open=None, then=F(name))) for name in ("end_time", "latency_ms")},
    "read_file": "project_id",
    "parent_id": "parent_span_id",
    **dict.fromkeys(["events", "example_id"], "content__details"),
    # These load with every input, so the database leaves out the details of other senders' spans.
    **dict.fromkeys(
        ["run_type", "library"], Case(When(content__details__contains=_RUN_TYPE, then=F("content__details")))
    ),
    "item_input": Subquery(RunItem.objects.filter(observation=OuterRef("pk")).values("source__input")[:1]),
    "in_experiment": "experiment_id",
    "expected_output": _of_experiment("content__expected_output"),
    "item_metadata": _of_experiment("content__item_metadata"),
}
_LONG_GROUPS = [
    ["input", "run_type", "library"],
    ["output"],
    ["events", "example_id"],
    ["item_input"],
    ["metadata", "tool_calls"],
    ["expected_output", "item_metadata"],
]
# The attributes that load together.
_GROUPS = [*_LONG_GROUPS, sorted(set(OWN_FIELDS).difference(["feedback_stats"], *_LONG_GROUPS))]


def _json(text: str | None) -> Any:
    return None if text is None else msgspec.json.decode(text)


def _attribute(details: str | None, key: str) -> str:
    return str(_json(details).get("attributes", {}).get(key, "")) if details and key in details else ""


def _library(details: str | None) -> str:
    match details and decode(_attribute(details, "langsmith.extra")):
        case {"runtime": {"library": str(name)}}:
            return name
    return ""


def _feedback_stats(ids: list[int]) -> dict[int, Any]:
    """The observations are of one project."""
    rows = list(Observation.objects.filter(among("pk", ids)).values_list("pk", "project", "trace_id", "span_id"))
    scores = Score.objects.filter(project__in={row[1] for row in rows}, trace_id__in={row[2] for row in rows})
    stats = stats_by(scores, "trace_id", "span_id")
    return {pk: stats.get((trace_id, span_id)) for pk, _, trace_id, span_id in rows}


def _aware(moment: datetime) -> datetime:
    """SQLite's times have no zone."""
    return moment if moment.tzinfo else datetime.combine(moment, moment.time(), UTC)


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["metadata", "tool_calls", "usage", "tags", "item_metadata", "item_input"], _json),
    "start_time": _aware,
    "end_time": lambda end: _aware(datetime.fromisoformat(end) if isinstance(end, str) else end) if end else "",
    "in_experiment": bool,
    "read_file": reader,
    "events": lambda text: _json(text).get("events", []),
    "run_type": lambda text: _attribute(text, _RUN_TYPE).lower(),
    "library": _library,
    "example_id": lambda text: _attribute(text, "langsmith.reference_example_id"),
}


def read_columns(observations: QuerySet[Observation], names: Sequence[str]) -> list[Iterable[Any]]:
    """Return the values of each attribute or column. The ORM's own converters would cost more than the query."""
    with suppress(EmptyResultSet):
        return _columns(*_sql(observations, names), names)
    return [()] * len(names)


def read_columns_by_id(ids: Iterable[int], names: Sequence[str]) -> list[Iterable[Any]]:
    """As `read_columns`, with a query that is compiled once. For a few rows that is most of its cost."""
    sql, (*constants, list_of_zero) = _sql_for_id_zero(tuple(names))
    return _columns(sql, [*constants, list_of_zero.replace("0", ",".join(map(str, ids)))], names)


def _sql(observations: QuerySet[Observation], names: Sequence[str]) -> tuple[str, Sequence[Any]]:
    return observations.values_list(*(_COLUMNS.get(name, name) for name in names)).query.sql_with_params()


@lru_cache(maxsize=256)
def _sql_for_id_zero(names: tuple[str, ...]) -> tuple[str, Sequence[Any]]:
    return _sql(Observation.objects.filter(among("pk", [0])), names)


def _columns(sql: str, parameters: Sequence[Any], names: Sequence[str]) -> list[Iterable[Any]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        rows = cursor.fetchall()
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return [
        map(_CONVERTERS[name], column) if name in _CONVERTERS else column
        for name, column in zip(names, columns, strict=True)
    ]


class Pages:
    """Divides samples into pages, and bounds how many of those are loaded. Threads may share it."""

    def __init__(self) -> None:
        # The size and the values of each loaded page, oldest first. A reference to the page would make a cycle.
        self._held: dict[int, tuple[int, dict[str, Any]]] = {}
        self._lock = threading.Lock()

    def samples(self, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> list["StoredSample"]:
        """Make a sample of each row's values, which include `pk` and `stored_size`, in the order of reading."""
        samples, page = [], _Page(self)
        for row in rows:
            sample = object.__new__(StoredSample)
            sample.__dict__ = dict(zip(names, row))  # noqa: B905
            if page.size + sample.stored_size > _PAGE_SIZE:
                page = _Page(self)
            page.size += sample.stored_size
            page.ids.append(sample.pk)
            sample.page = page
            samples.append(sample)
        return samples

    def hold(self, page: "_Page") -> None:
        with self._lock:
            self._held[id(page.values)] = page.size, page.values
            while len(self._held) > 2 and sum(size for size, _ in self._held.values()) > _HELD_SIZE:
                self._held.pop(next(iter(self._held)))[1].clear()


class _Page:
    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self.ids: list[int] = []
        self.size = 0
        # Attribute → observation → value.
        self.values: dict[str, dict[int, Any]] = {}

    def load(self, name: str) -> dict[int, Any]:
        loaded: dict[str, dict[int, Any]] = {name: _feedback_stats(self.ids) if name == "feedback_stats" else {}}
        for group in _GROUPS:
            if name in group:
                ids, *columns = read_columns_by_id(self.ids, ["pk", *group])
                loaded = {one: dict(zip(ids, column, strict=True)) for one, column in zip(group, columns, strict=True)}
        self.values.update(loaded)
        self._pages.hold(self)
        return loaded[name]


class StoredSample(Sample):
    """Reading it may query the database. `self_contained` gives a copy that does not."""

    pk: int
    stored_size: int
    page: _Page

    def __new__(cls, **fields: Any) -> Any:
        """Only `Pages` makes one. `dataclasses.replace` gives every field, and gets a plain sample."""
        return Sample(**fields)

    @property
    def size(self) -> int:
        return self.stored_size

    @property
    def exchange(self) -> Exchange:
        """It is kept with the page, and dropped with it."""
        exchanges = self.page.values.get("exchange") or self.page.load("exchange")
        if (exchange := exchanges.get(self.pk)) is None:
            exchange = exchanges[self.pk] = Exchange(self.input, self.output, self.wrapping)
        return exchange


class _Deferred:
    """Stands on the class, where a read ends up only if the sample has no value of its own."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, sample: StoredSample, owner: object) -> Any:
        if (values := sample.page.values.get(self._name)) is None:
            values = sample.page.load(self._name)
        # An observation that was deleted meanwhile reads as empty.
        return values[sample.pk] if sample.pk in values else getattr(Sample(), self._name)


for _name in OWN_FIELDS:
    setattr(StoredSample, _name, _Deferred(_name))

"""The spans of time that metrics are split by, in UTC. Each is named by its start."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from django.db.models import TextField

from evalhub.traces.filters.expressions import ByVendor

# How much of an ISO 8601 time names a span, what completes the name, and a step that always reaches the next one.
_UNITS = {
    "minute": (16, ":00Z", timedelta(minutes=1)),
    "hour": (13, ":00:00Z", timedelta(hours=1)),
    "day": (10, "", timedelta(days=1)),
    "week": (10, "", timedelta(weeks=1)),
    "month": (7, "-01", timedelta(days=31)),
}
_MONDAY = "date(substr({}, 1, 10), 'weekday 0', '-6 days')"
GRANULARITIES = ("auto", *_UNITS)
# The longest period that "auto" splits by each unit.
_AUTO = {
    "minute": timedelta(hours=2),
    "hour": timedelta(days=3),
    "day": timedelta(days=60),
    "week": timedelta(days=365),
}


class Start(ByVendor):
    """The start of the span that holds a time, as far as it names the span: 2026-01 for a month."""

    output_field = TextField()

    def __init__(self, column: str, unit: str) -> None:
        super().__init__(column)
        length = _UNITS[unit][0]
        in_sqlite = _MONDAY if unit == "week" else "replace({}, ' ', 'T')"
        self.by_vendor = {
            "sqlite": f"substr({in_sqlite}, 1, {length})",
            "postgresql": f"left(replace(date_trunc('{unit}', {{}} AT TIME ZONE 'UTC')::text, ' ', 'T'), {length})",
        }


class Span(ByVendor):
    """It tells spans apart as `Start` does, but is quicker to group by. `name_of` reads it."""

    output_field = TextField()

    def __init__(self, column: str, unit: str) -> None:
        super().__init__(column)
        in_sqlite = _MONDAY if unit == "week" else f"substr({{}}, 1, {_UNITS[unit][0]})"
        self.by_vendor = {"sqlite": in_sqlite, "postgresql": f"date_trunc('{unit}', {{}} AT TIME ZONE 'UTC')"}


def unit_for(granularity: str, length: timedelta) -> str:
    if granularity != "auto":
        return granularity
    return next((unit for unit, longest in _AUTO.items() if length < longest), "month")


def name_of(start: str | datetime, unit: str) -> str:
    length, rest, _ = _UNITS[unit]
    return str(start).replace(" ", "T")[:length] + rest


def names_between(start: datetime, end: datetime, unit: str) -> Iterator[str]:
    step = _UNITS[unit][2]
    moment = start - timedelta(days=start.weekday() if unit == "week" else 0)
    while True:
        name = name_of(moment, unit)
        moment = datetime.fromisoformat(name).replace(tzinfo=UTC)
        if moment >= end:
            return
        yield name
        if datetime.max.replace(tzinfo=UTC) - moment < step:
            return
        moment += step

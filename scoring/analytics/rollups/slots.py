"""Roll-ups count time in slots of five minutes, from the start of the year 1, so that none is negative."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import Func, IntegerField

HOUR, DAY = 12, 288
_LENGTH = timedelta(minutes=5)
_FIRST, _LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
# The slot of the time `{}`. SQLite would round a second's fraction up, so that is cut off. Its format for seconds is
# spelled with char(), since Django takes a percent sign for a parameter.
SLOT_SQL = {
    "sqlite": "((CAST(strftime(char(37, 115), substr({}, 1, 19)) AS integer) + 62135596800) / 300)",
    "postgresql": "((floor(date_part('epoch', date_trunc('second', {})))::bigint + 62135596800) / 300)::integer",
}


class SlotOf(Func):
    output_field = IntegerField()

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> tuple[str, Any]:
        column, parameters = compiler.compile(self.source_expressions[0])
        return SLOT_SQL[connection.vendor].format(column), parameters


def slot_of(moment: datetime) -> int:
    return (moment - _FIRST) // _LENGTH


def slot_from(moment: datetime) -> int:
    """The first slot that starts at or after the moment."""
    return -((_FIRST - moment) // _LENGTH)


def start_of(slot: int) -> datetime:
    return _FIRST + slot * _LENGTH if slot <= slot_of(_LAST) else _LAST


def around(slot: int, length: int) -> range:
    """The slots of the hour or the day that has this one."""
    return range(slot - slot % length, slot - slot % length + length)


def stretches(slots: Iterable[int]) -> list[range]:
    """The slots as few ranges, in order."""
    found: list[range] = []
    for slot in sorted(set(slots)):
        start = found.pop().start if found and found[-1].stop == slot else slot
        found.append(range(start, slot + 1))
    return found

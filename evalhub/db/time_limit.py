"""A time limit on reading. Each backend asks for it before a query, and has the database stop the query."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_READ = re.compile(r"[\s(]*(SELECT|WITH|DECLARE|FETCH)\b", re.IGNORECASE)
_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


@contextmanager
def reading_at_most(seconds: float | None) -> Iterator[None]:
    """A read that runs after this many seconds raises OperationalError. Writes are left alone. None lifts the limit."""
    token = _deadline.set(None if seconds is None else time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def seconds_left() -> float | None:
    return None if (deadline := _deadline.get()) is None else deadline - time.monotonic()


def has_run_out() -> bool:
    return (left := seconds_left()) is not None and left <= 0


def is_read(sql: str) -> bool:
    return bool(_READ.match(sql))

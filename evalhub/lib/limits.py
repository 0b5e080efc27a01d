"""How much one request may hold. A value of two bytes takes a hundred in memory, so its size alone is no bound."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# The values of JSON, or the fields of protobuf.
MAX_VALUES = 2_000_000
# What takes work of its own: spans, with their events, links, resources and scopes; or scores.
MAX_ENTRIES = 100_000
# No value is shorter than two bytes, so a body up to this size is spared the counting.
SMALL_BODY_BYTES = 2 * MAX_VALUES

_STEP = 2**18
_values_so_far: ContextVar[int | None] = ContextVar("values_so_far", default=None)


class OverLimitError(Exception):
    """The message names the limit, and says what to do."""


def check_values(count: int) -> None:
    if count > MAX_VALUES:
        raise OverLimitError(f"The request holds more than {MAX_VALUES:,} values. Split it.")


def check_entries(count: int, nouns: str) -> None:
    if count > MAX_ENTRIES:
        raise OverLimitError(f"The request holds more than {MAX_ENTRIES:,} {nouns}. Split it.")


def load_json(body: bytes) -> Any:
    """As `json.loads`, but the values are counted before any is built."""
    text = body.decode(json.detect_encoding(body), "surrogatepass")
    if len(text) > SMALL_BODY_BYTES:
        _count_on(0, text)
    return json.loads(text)


@contextmanager
def limiting_values() -> Iterator[None]:
    """Within this, the texts that are passed to `count_values` share one limit."""
    token = _values_so_far.set(0)
    try:
        yield
    finally:
        _values_so_far.reset(token)


def count_values(text: str) -> None:
    """Call this before decoding JSON that a request may have held as text."""
    if (count := _values_so_far.get()) is not None:
        _values_so_far.set(_count_on(count, text))


def _count_on(count: int, text: str) -> int:
    for more in values_in(text):
        check_values(count := count + more)
    return count


def values_in(text: str) -> Iterator[int]:
    """Count the values of JSON, part by part. Each follows a comma or an opening bracket that is outside any string."""
    plain = text.replace("\\\\", "").replace('\\"', "") if "\\" in text else text
    quotes = 0
    for start in range(0, len(plain), _STEP):
        pieces = plain[start : start + _STEP].split('"')
        outside = "".join(pieces[quotes % 2 :: 2])
        quotes += len(pieces) - 1
        yield outside.count(",") + outside.count("[") + outside.count("{")

"""Reads LangSmith's JSON into typed structures."""

from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar, cast, get_args

import msgspec
from django.core.exceptions import ValidationError

T = TypeVar("T")
Json = dict[str, Any]


def read_time(given: object) -> datetime:
    """A time in ISO 8601, or as JavaScript's milliseconds. Without a zone it is in UTC. Raises ValueError."""
    try:
        if isinstance(given, int | float):
            return datetime.fromtimestamp(given / 1000, UTC)
        moment = datetime.fromisoformat(str(given))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        raise ValueError("it must be a time such as 2026-01-31T12:00:00Z") from None


@cache
def _times(shape: Any) -> list[str]:
    fields = msgspec.structs.fields(shape) if hasattr(shape, "__struct_fields__") else ()
    return [field.name for field in fields if datetime in get_args(field.type)]


class Strict(msgspec.Struct, forbid_unknown_fields=True):
    """A field that is not declared is refused, so that none is ignored."""


def read(shape: type[T], given: Any, *, is_text: bool = False) -> T:
    """Null stands for a field that was left out. With `is_text`, numbers and booleans may be spelled as text."""
    if isinstance(given, dict):
        given = {key: value for key, value in given.items() if value is not None}
        for name in given.keys() & _times(cast(type, shape)):
            try:
                given[name] = read_time(given[name])
            except ValueError as error:
                raise ValidationError(f"In {name}, {error}.") from None
    try:
        return msgspec.convert(given, shape, strict=not is_text)
    except msgspec.ValidationError as error:
        problem = str(error).replace("Object contains unknown field", "evalhub does not support")
        raise ValidationError(f"{problem[:300]}.") from None


def as_object(key: str, value: Any) -> Json | None:
    """LangSmith's inputs, outputs and metadata are objects, so any other value goes under a key."""
    return value if value is None or isinstance(value, dict) else {key: value}


def contains(whole: Any, part: Any) -> bool:
    """Whether the JSON value has all the keys and all the list items of the other, at any depth."""
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(key in whole and contains(whole[key], part[key]) for key in part)
    if isinstance(part, list):
        return isinstance(whole, list) and all(any(contains(held, one) for held in whole) for one in part)
    return bool(whole == part) and isinstance(whole, bool) == isinstance(part, bool)

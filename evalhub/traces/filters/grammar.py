"""Checks a filter as it was sent: a list of `{type, column, operator, value, key}` that must all hold."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Q
from django.utils import timezone

from evalhub.lib.text import parse_json

from .columns import ALIASES, COLUMNS, COMPARISONS, Column, Columns

MAX_CONDITIONS = 50
MAX_OPTIONS = 200
MAX_TEXT_LENGTH = 1000

_TEXT_OPERATORS = ["=", "contains", "does not contain", "starts with", "ends with"]
OPERATORS = {
    "string": [*_TEXT_OPERATORS, "is not empty"],
    "stringOptions": ["any of", "none of"],
    "categoryOptions": ["any of", "none of"],
    "arrayOptions": ["any of", "none of", "all of"],
    "stringObject": [*_TEXT_OPERATORS, "is set", "is not set"],
    "number": list(COMPARISONS),
    "numberObject": list(COMPARISONS),
    "datetime": [">=", "<", ">", "<="],
    "boolean": ["=", "<>"],
    "booleanObject": ["=", "<>"],
    "null": ["is null", "is not null"],
    "selection": ["is"],
}
KEYED_TYPES = ("stringObject", "numberObject", "categoryOptions", "booleanObject")
WITHOUT_VALUE = ("is not empty", "is set", "is not set", "is null", "is not null")
# Operators that an empty value satisfies, though the value that is yet to come may not.
_NEGATIVE = ("none of", "does not contain", "is null")

# A condition as it is sent and stored.
Entry = dict[str, Any]


@dataclass(frozen=True)
class Condition:
    column: Column
    type: str
    operator: str
    value: Any
    key: str = ""

    def q(self) -> Q:
        return self.column.q(self.type, self.operator, self.value, self.key)

    @property
    def needs_root(self) -> bool:
        """Whether the root's arrival could turn a match into none."""
        wants_empty = (self.operator, self.value) == ("=", "") or (self.operator == "any of" and "" in self.value)
        return self.column.of_trace and (self.operator in _NEGATIVE or wants_empty)

    def __str__(self) -> str:
        subject = f"{self.column.label} {self.key}".strip()
        if self.operator in WITHOUT_VALUE:
            return f"{subject} {self.operator.replace('null', 'empty')}"
        if self.type == "selection":
            return f"{subject} {self.value}"
        if isinstance(self.value, datetime):
            return f"{subject} {self.operator} {timezone.localtime(self.value):%Y-%m-%d %H:%M}"
        if isinstance(self.value, float):
            return f"{subject} {self.operator} {self.value:.15g}"
        values = self.value if isinstance(self.value, list) else [self.value]
        verb = f"is {self.operator}" if self.operator.endswith(" of") else self.operator
        verb = verb.replace("is ", "include ") if self.type == "arrayOptions" else verb
        return f"{subject} {verb} {', '.join(json.dumps(value, ensure_ascii=False) for value in values)}"


@dataclass(frozen=True)
class Filter:
    conditions: tuple[Condition, ...] = ()

    @classmethod
    def parse(cls, entries: object, columns: Columns = COLUMNS) -> "Filter":
        """Raises ValidationError, naming the condition that is wrong and what it could be."""
        if not isinstance(entries, list):
            raise ValidationError("A filter is a list of conditions, each with type, column, operator and value.")
        if len(entries) > MAX_CONDITIONS:
            raise ValidationError(f"A filter has at most {MAX_CONDITIONS} conditions.")
        conditions = []
        for number, given in enumerate(entries, 1):
            try:
                conditions.append(_condition(given, columns))
            except ValueError as error:
                raise ValidationError(f"Condition {number}: {error}.") from None
        return cls(tuple(conditions))

    def q(self) -> Q:
        return Q(*(condition.q() for condition in self.conditions))

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions)) or "All observations"


def read_entries(text: str) -> Any:
    """The entries of a filter that came as JSON text, in a URL or a form."""
    try:
        return parse_json(text) if text.strip() else []
    except ValueError as error:
        raise ValidationError(f"The filter is not valid JSON: {error}.") from None


def entry(column: str, type: str, operator: str, value: object) -> Entry:
    return {"type": type, "column": column, "operator": operator, "value": value}


def between(start: datetime | None, end: datetime | None = None) -> list[Entry]:
    """The entries for a range of start times, which includes its beginning and not its end."""
    if start and end and start >= end:
        raise ValidationError("The range must begin before it ends.")
    bounds = ((">=", start), ("<", end))
    return [entry("startTime", "datetime", operator, moment.isoformat()) for operator, moment in bounds if moment]


def _condition(given: object, columns: Columns) -> Condition:
    if not isinstance(given, dict):
        raise ValueError("it must be an object with type, column, operator and value")
    name = str(given.get("column"))
    column = columns.get(name) or columns.get(ALIASES.get(name, name))
    if column is None:
        raise ValueError(f"there is no column “{name}” here. The columns are {', '.join(columns)}")
    kind, operator, key = given.get("type"), given.get("operator"), given.get("key")
    if kind not in (*column.types, *column.also):
        raise ValueError(f"the type for {name} must be {' or '.join(column.types)}")
    operators = (OPERATORS[kind] if kind in column.types else []) + column.also.get(kind, [])
    if operator not in operators:
        raise ValueError(f"the operator for type {kind} must be one of {', '.join(map(repr, operators))}")
    if kind in KEYED_TYPES and not (isinstance(key, str) and key):
        raise ValueError(f"{name} needs a key")
    value = None if operator in WITHOUT_VALUE else column.read(_value(kind, given.get("value")))
    spelled = {choice.lower(): choice for choice in column.choices}
    if spelled and isinstance(value, str):
        value = spelled.get(value.lower(), value)
    elif spelled and value and kind == "stringOptions":
        if unknown := [word for word in value if word.lower() not in spelled]:
            raise ValueError(f"{name} is never “{min(unknown)}”. It is one of {', '.join(column.choices)}")
        value = [spelled[word.lower()] for word in value]
    return Condition(column, kind, operator, value, str(key) if kind in KEYED_TYPES else "")


def _value(kind: str, value: Any) -> Any:
    if kind == "selection":
        return value
    if kind.endswith("Options"):
        if isinstance(value, list) and 0 < len(value) <= MAX_OPTIONS and all(isinstance(v, str) for v in value):
            return value
        raise ValueError(f"the value must be a list of 1 to {MAX_OPTIONS} texts")
    if kind.startswith("string"):
        if isinstance(value, str) and len(value) <= MAX_TEXT_LENGTH:
            return value
        raise ValueError(f"the value must be text of at most {MAX_TEXT_LENGTH} characters")
    if kind.startswith("number"):
        with suppress(OverflowError):
            if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
                return float(value)
        raise ValueError("the value must be a number")
    if kind == "datetime":
        with suppress(TypeError, ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        raise ValueError("the value must be a time such as 2026-01-31T12:00:00Z")
    if not isinstance(value, bool):
        raise ValueError("the value must be true or false")
    return value

"""Serializer fields that several endpoints share."""

import math
from datetime import UTC
from functools import cached_property
from typing import Any, NoReturn

from django.db import models
from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from evalhub.lib.ids import parse_id
from evalhub.traces.filters import Columns, Entry, Filter, read_entries
from evalhub.traces.ids import MAX_ID_BYTES, is_too_long

_CONDITION = {
    "type": "object",
    "required": ["type", "column", "operator"],
    "properties": {
        **{name: {"type": "string"} for name in ("type", "column", "operator")},
        "key": {"type": "string", "nullable": True},
        "value": {},
    },
    "additionalProperties": True,
}


def check_id(given: str) -> None:
    """For the id of a trace or an observation."""
    if is_too_long(given):
        raise serializers.ValidationError(f"An id has at most {MAX_ID_BYTES} bytes.")


class Time(serializers.DateTimeField):
    """ISO 8601, in UTC unless it says otherwise. The JSON renderer writes it, with a Z as Langfuse does."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(format=None, default_timezone=UTC, input_formats=["iso-8601"], **kwargs)


class Id(serializers.CharField):
    """A primary key, as text."""


@extend_schema_field(str)
class ProjectId(serializers.Field):
    """The slug of the request's project. It is not read from the row, which would cost a query."""

    def __init__(self, **_: object) -> None:
        super().__init__(source="*", read_only=True)

    @cached_property
    def slug(self) -> str:
        return self.context["project"].slug

    def to_representation(self, row: object) -> str:
        return self.slug


class Constant(serializers.Field):
    """A key that Langfuse's clients expect, and that always has the same value here."""

    def __init__(self, value: str | bool | list[object] | None) -> None:
        self.value = value
        super().__init__(source="*", read_only=True, allow_null=value is None)

    def to_representation(self, row: object) -> object:
        return self.value


class _ConstantSchema(OpenApiSerializerFieldExtension):
    target_class = Constant

    def map_serializer_field(self, auto_schema: object, direction: str) -> dict[str, object]:
        if isinstance(value := self.target.value, list):
            return {"type": "array", "items": {}, "maxItems": len(value)}
        return {"type": "boolean" if isinstance(value, bool) else "string", "enum": [value]}


class Number(serializers.FloatField):
    """A finite number, and not a boolean. NaN would pass every bound."""

    def to_internal_value(self, data: Any) -> float:
        if isinstance(data, bool) or not math.isfinite(number := super().to_internal_value(data)):
            raise serializers.ValidationError("A finite number is required.")
        return number


class Choice(serializers.ChoiceField):
    """One of some words, in any letter case."""

    def to_internal_value(self, data: Any) -> Any:
        spelled = (word for word in self.choice_strings_to_values if word.lower() == str(data).lower())
        return super().to_internal_value(next(spelled, data))

    def fail(self, key: str, **kwargs: Any) -> NoReturn:
        if key == "invalid_choice" and self.error_messages[key] == serializers.ChoiceField.default_error_messages[key]:
            valid = ", ".join(self.choice_strings_to_values)
            raise serializers.ValidationError(f'"{kwargs["input"]}" is not a valid choice. Use one of {valid}.', key)
        super().fail(key, **kwargs)


class OptionalText(serializers.CharField):
    """Text that is stored as "" where the API has null."""

    def __init__(self, **kwargs: Any) -> None:
        if not kwargs.keys() & {"required", "read_only"}:
            kwargs.setdefault("default", "")
        super().__init__(allow_null=True, allow_blank=True, trim_whitespace=False, **kwargs)

    def to_representation(self, value: str) -> Any:
        return value or None

    def run_validation(self, data: object = serializers.empty) -> str:
        return super().run_validation(data) or ""


class CommaSeparated(serializers.ListField):
    """A query parameter that may be repeated, or hold several values with commas between them."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"child": serializers.CharField(), "required": False, **kwargs})

    def to_internal_value(self, data: Any) -> list[Any]:
        return super().to_internal_value([part for value in data for part in value.split(",") if part])


class Ids(CommaSeparated):
    def to_internal_value(self, data: list[str]) -> list[int]:
        return [parse_id(value) for value in super().to_internal_value(data)]


@extend_schema_field(str)
class ProjectRow(serializers.Field):
    """The id of one of the project's rows, as text."""

    def __init__(self, rows: models.Manager[Any] | models.QuerySet[Any], **kwargs: Any) -> None:
        self.rows = rows
        super().__init__(**kwargs)

    def to_internal_value(self, data: object) -> models.Model:
        row = self.rows.filter(project=self.context["project"], pk=parse_id(data)).first()
        if row is None:
            raise serializers.ValidationError(f"This project has no {self.rows.model._meta.verbose_name} {data!r}.")
        return row

    def to_representation(self, row: models.Model) -> str:
        return str(row.pk)


@extend_schema_field({"type": "array", "items": _CONDITION})
class Conditions(serializers.Field):
    """A filter, checked against some columns and kept as it was sent, but for the letter case of known words."""

    def __init__(self, columns: Columns, **kwargs: Any) -> None:
        self.columns = columns
        super().__init__(**kwargs)

    def to_internal_value(self, data: str | list[Entry]) -> list[Entry]:
        entries = read_entries(data) if isinstance(data, str) else data
        read = zip(Filter.parse(entries, self.columns).conditions, entries, strict=True)
        return [sent | {"value": one.value} if one.column.choices and one.value else sent for one, sent in read]

    def to_representation(self, entries: list[Entry]) -> list[Entry]:
        return entries

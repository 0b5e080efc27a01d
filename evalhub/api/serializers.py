"""The base serializers. A field has the name that it has in the API, and its source is that name in snake_case."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import cache, cached_property
from operator import attrgetter
from typing import Any

from django.db import models
from rest_framework import serializers

from evalhub.db import JSONTextField
from evalhub.projects.models import Project

from .fields import Choice, Id, Number, OptionalText, ProjectId, Time
from .spelling import misspellings

# A field's name, what reads its value from a row, and what converts that value if anything must.
_Reader = tuple[str, Callable[[object], object], Callable[[object], object] | None]


@cache
def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


class Serializer(serializers.Serializer):
    # A field whose name a serializer uses itself, such as `fields`, is declared with an underscore at its end.
    # An answer has every field, except as these options of `Meta` say:
    #   groups: the fields of each group, by its name. They are left out unless the `groups` argument names it.
    #   optional: fields that some answers lack.

    def __init__(self, *args: Any, groups: Collection[str] | None = None, **kwargs: Any) -> None:
        self.groups = groups
        super().__init__(*args, **kwargs)

    @property
    def project(self) -> Project:
        return self.context["project"]

    @classmethod
    def option(cls, name: str) -> Any:
        return getattr(getattr(cls, "Meta", None), name, {})

    @classmethod
    def optional_names(cls) -> set[str]:
        return set(cls.option("optional")).union(*cls.option("groups").values())

    def get_fields(self) -> dict[str, serializers.Field]:
        fields = {name.removesuffix("_"): field for name, field in super().get_fields().items()}
        for name, field in fields.items():
            if field.source is None and _snake_case(name) != name:
                field.source = _snake_case(name)
        if self.groups is None:
            return fields
        unwanted = [names for group, names in self.option("groups").items() if group not in self.groups]
        return {name: field for name, field in fields.items() if not any(name in names for names in unwanted)}

    def to_internal_value(self, data: Any) -> Any:
        """SDKs send null for an option that was left out, so that is what it means where a field cannot be null."""
        if isinstance(data, Mapping):
            writable = {name: field for name, field in self.fields.items() if not field.read_only}
            if problems := misspellings(data, writable):
                raise serializers.ValidationError({key: [problem] for key, problem in problems.items()}, "unknown")
            if None in data.values():
                optional = {name for name, field in writable.items() if not (field.required or field.allow_null)}
                data = {key: value for key, value in data.items() if value is not None or key not in optional}
        return super().to_internal_value(data)


class ModelSerializer(Serializer, serializers.ModelSerializer):
    # Besides Django REST framework's options, `Meta` may have:
    #   sources: the model's name of each field that the API calls something else.
    #   null_if_blank: text fields that are stored as "" where the API has null.

    serializer_choice_field = Choice
    serializer_field_mapping = serializers.ModelSerializer.serializer_field_mapping | {
        models.BigAutoField: Id,
        models.DateTimeField: Time,
        models.FloatField: Number,
        JSONTextField: serializers.JSONField,
    }

    def _source(self, name: str) -> str:
        return self.option("sources").get(name) or _snake_case(name)

    def get_extra_kwargs(self) -> dict[str, Any]:
        extra = super().get_extra_kwargs()
        for name in self.option("fields"):
            if self._source(name) != name:
                extra.setdefault(name, {}).setdefault("source", self._source(name))
        return extra

    def build_standard_field(
        self, field_name: str, model_field: models.Field
    ) -> tuple[type[serializers.Field], dict[str, object]]:
        kind, options = super().build_standard_field(field_name, model_field)
        if field_name in map(self._source, self.option("null_if_blank")):
            return OptionalText, {key: options[key] for key in ("max_length", "validators") if key in options}
        return kind, options

    def build_property_field(
        self, field_name: str, model_class: type[models.Model]
    ) -> tuple[type[serializers.Field], dict[str, object]]:
        """A name such as `evaluatorId` is the id in that foreign key."""
        if field_name == "project_id":
            return ProjectId, {}
        if key := next((field for field in model_class._meta.fields if field.attname == field_name), None):
            return Id, {"read_only": True, "allow_null": key.null}
        return super().build_property_field(field_name, model_class)


class LongListSerializer(ModelSerializer):
    # For pages of 1,000 rows. It skips what Django REST framework checks for each value, so a source must be a plain
    # path of attributes: no method, no key of a dict, and no None on the way. Use a method field for those.

    @cached_property
    def _readers(self) -> list[_Reader]:
        return [_reader(name, field) for name, field in self.fields.items() if not field.write_only]

    def to_representation(self, instance: object) -> dict[str, object]:
        return {
            name: read(instance) if write is None else None if (value := read(instance)) is None else write(value)
            for name, read, write in self._readers
        }


_SENT_AS_STORED = {
    *(serializers.CharField, serializers.ChoiceField, serializers.BooleanField, serializers.IntegerField),
    *(serializers.JSONField, serializers.ReadOnlyField, Choice, Number, Time),
}


def _reader(name: str, field: serializers.Field) -> _Reader:
    if isinstance(field, serializers.SerializerMethodField):
        return name, getattr(field.parent, str(field.method_name)), None
    if field.source == "*":
        return name, field.to_representation, None
    return name, attrgetter(str(field.source)), None if type(field) in _SENT_AS_STORED else field.to_representation


class MessageSerializer(Serializer):
    message = serializers.CharField()

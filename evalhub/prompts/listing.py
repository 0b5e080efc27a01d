"""The lists of prompts in the API: their filters, and the two shapes of a row."""

import re
from collections import defaultdict
from typing import Any

from django.db.models import Case, Q, TextField, Value, When
from django.db.models.expressions import F
from django.db.models.functions import Cast
from rest_framework import serializers

from evalhub.api.fields import Time
from evalhub.api.filtering import FilterParameter, combined
from evalhub.api.serializers import ModelSerializer, Serializer
from evalhub.traces.filters import columns
from evalhub.traces.filters.expressions import Holds, text_matches

from .models import PRODUCTION, TYPES, Prompt, PromptQuerySet

_ANCHORS = {"contains": "{}", "does not contain": "{}", "starts with": r"\A{}", "ends with": r"{}\Z"}


class _AnyCase(columns.Text):
    """Langfuse searches prompts in any letter case. Both cases are spelled out, so that the databases agree."""

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        if operator not in _ANCHORS:
            return super().q(type, operator, value, key)
        letters = (f"[{c}{c.swapcase()}]" if c != c.swapcase()[0] == c.swapcase() else re.escape(c) for c in value)
        found = Q(**{f"{self.field}__regex": _ANCHORS[operator].format("".join(letters))})
        return ~found if operator == "does not contain" else found


_COLUMNS = columns.by_name(
    _AnyCase("id", "Id", "id_as_text"),
    _AnyCase("name", "Name", "name"),
    _AnyCase("type", "Type", "kind", TYPES),
    columns.Number("version", "Version", "version"),
    columns.Time("createdAt", "Created", "created_at"),
    columns.Time("updatedAt", "Updated", "updated_at"),
    columns.List("labels", "Labels", "labels"),
    columns.List("tags", "Tags", "tags"),
    columns.JSONObject("config", "Config", "config"),
)


class PromptListQuery(Serializer):
    name = serializers.CharField(required=False)
    version = serializers.IntegerField(required=False, min_value=0, max_value=2**31 - 1)
    tag = serializers.CharField(source="tags", required=False)
    label_ = serializers.CharField(source="labels", required=False)
    fromUpdatedAt = Time(source="updated_at__gte", required=False)
    toUpdatedAt = Time(source="updated_at__lt", required=False)
    filter = FilterParameter(_COLUMNS)


def matching(prompts: PromptQuerySet, query: dict[str, Any]) -> PromptQuerySet:
    """The versions that meet a `PromptListQuery`."""
    held = {field: Q(Holds(field, query[field])) for field in ("labels", "tags") if field in query}
    kind = Case(When(text_matches(F("content"), "starts with", "["), then=Value("chat")), default=Value("text"))
    return prompts.alias(id_as_text=Cast("pk", TextField()), kind=kind).filter(combined(query | held))


class PromptSummarySerializer(ModelSerializer):
    """The matching versions of one name, as the last of them shows them."""

    type = serializers.ChoiceField(TYPES)
    versions = serializers.ListField(child=serializers.IntegerField())
    labels = serializers.ListField(child=serializers.CharField())
    tags = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Prompt
        fields = ("name", "type", "versions", "labels", "tags", "lastUpdatedAt", "lastConfig")
        sources = {"lastUpdatedAt": "updated_at", "lastConfig": "config"}


def summaries(versions: PromptQuerySet, last_ids: list[int]) -> list[Prompt]:
    """The last matching versions, each with the numbers, labels and latest change of all that match."""
    lasts, by_name = list(Prompt.objects.filter(pk__in=last_ids).order_by("-pk")), defaultdict(list)
    named = versions.filter(name__in=[last.name for last in lasts]).order_by("version")
    for row in named.values_list("name", "version", "labels", "updated_at", named=True):
        by_name[row.name].append(row)
    for last in lasts:
        rows = by_name[last.name]
        vars(last)["versions"] = [row.version for row in rows]
        last.labels = [label for row in rows for label in row.labels]
        last.updated_at = max((row.updated_at for row in rows), default=last.updated_at)
    return lasts


class PromptHeadSerializer(ModelSerializer):
    """A name's latest version and its production version, whichever versions matched."""

    type = serializers.ChoiceField(TYPES)
    tags = serializers.ListField(child=serializers.CharField())
    productionVersion = serializers.IntegerField(source="production.version", allow_null=True)
    productionVersionCreatedAt = Time(source="production.created_at", allow_null=True)

    class Meta:
        model = Prompt
        fields = (
            *("name", "type", "tags", "latestVersion", "latestVersionCreatedAt"),
            *("productionVersion", "productionVersionCreatedAt"),
        )
        sources = {"latestVersion": "version", "latestVersionCreatedAt": "created_at"}


def with_production(prompts: PromptQuerySet, latest: list[Prompt]) -> list[Prompt]:
    labelled = prompts.filter(Holds("labels", PRODUCTION), name__in=[prompt.name for prompt in latest])
    by_name = {prompt.name: prompt for prompt in labelled.only("name", "version", "created_at")}
    for prompt in latest:
        vars(prompt)["production"] = by_name.get(prompt.name)
    return latest

"""An observation in each of Langfuse's two shapes."""

import re
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any, TypedDict

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from evalhub.api.fields import Constant, OptionalText, Time
from evalhub.api.serializers import LongListSerializer
from evalhub.lib.text import decode, dump_json, parse_json

from ..ingest.mapping.spending import without_inferred
from ..ingest.mapping.usage import side_total
from ..models import Observation

_CORE = ("id", "traceId", "startTime", "endTime", "projectId", "parentObservationId", "type")
_BASIC = ("name", "level", "statusMessage", "version", "environment")
GROUPS = {
    "basic": (*_BASIC, "bookmarked", "public", "userId", "sessionId", "isRootObservation"),
    "time": ("completionStartTime", "createdAt", "updatedAt"),
    "io": ("input", "output"),
    "metadata": ("metadata",),
    "model": ("model", "providedModelName", "internalModelId", "modelParameters"),
    "usage": ("usageDetails", "costDetails", "totalCost"),
    "prompt": ("promptId", "promptName", "promptVersion"),
    "metrics": ("latency", "timeToFirstToken"),
    "trace_context": ("tags", "release", "traceName"),
}
# Langfuse has no such group. An import into another evalhub asks for it.
ALL_GROUPS = GROUPS | {"original": ("original",)}
_SOURCES = {
    "parentObservationId": "parent_span_id",
    "isRootObservation": "is_root",
    "createdAt": "received_at",
    "updatedAt": "received_at",
    "providedModelName": "model",
    "totalCost": "cost",
    "calculatedTotalCost": "cost",
}
_NUMBER = re.compile(r"-?[0-9][-+.e0-9]{0,30}")
# These SDKs send a metadata text without quotes, and expect it to be read as JSON if it can be.
_UNTYPED_SENDERS = ("langfuse-sdk 3.", "langfuse-sdk 4.")

any_json = extend_schema_field(serializers.JSONField(allow_null=True))


def as_json(text: str | None) -> Any:
    """Stored text as the value that it spells. A number stays text if it would be written otherwise, as 1.10 would."""
    if text and _NUMBER.fullmatch(text):
        with suppress(ValueError):
            if dump_json(number := parse_json(text)) == text:
                return number
    return decode(text)


def as_content(text: str | None) -> Any:
    """An input or an output as Langfuse's first version gives it, which has null for an empty one."""
    return as_json(text or None)


class _ObservationSerializer(LongListSerializer):
    id = serializers.CharField(source="span_id")
    endTime = Time(source="ended_at", allow_null=True)
    completionStartTime = serializers.SerializerMethodField()
    modelParameters = serializers.SerializerMethodField()
    costDetails = serializers.SerializerMethodField()
    promptId = serializers.SerializerMethodField()
    promptVersion = serializers.SerializerMethodField()
    latency = serializers.SerializerMethodField()
    timeToFirstToken = serializers.SerializerMethodField()

    @cached_property
    def _prompt_ids(self) -> dict[str, dict[int, int]]:
        """The keys of the prompts that were asked for so far, by name and version."""
        return {}

    def get_completionStartTime(self, row: Observation) -> datetime | None:
        with suppress(TypeError, ValueError):
            moment = datetime.fromisoformat(row.content.details.get("completion_start"))
            return moment if moment.tzinfo else None
        return None

    @any_json
    def get_modelParameters(self, row: Observation) -> object:
        return row.content.details.get("model_parameters")

    def get_costDetails(self, row: Observation) -> dict[str, float]:
        """A span that only repeats the cost of the calls within it has none."""
        if row.cost is None:
            return {}
        priced = {"input": row.input_cost, "output": row.output_cost, "total": row.cost}
        return row.content.details.get("costs") or {key: cost for key, cost in priced.items() if cost is not None}

    def get_promptId(self, row: Observation) -> str | None:
        if (version := self.get_promptVersion(row)) is None:
            return None
        if (name := row.prompt_name) not in self._prompt_ids:
            self._prompt_ids[name] = dict(self.project.prompts.filter(name=name).values_list("version", "pk"))
        return str(pk) if (pk := self._prompt_ids[name].get(version)) else None

    def get_promptVersion(self, row: Observation) -> int | None:
        version = str(row.content.details.get("prompt_version"))
        return int(version) if row.prompt_name and re.fullmatch("[0-9]{1,18}", version) else None

    def get_latency(self, row: Observation) -> float | None:
        return None if row.is_open else row.latency_ms / 1000

    def get_timeToFirstToken(self, row: Observation) -> float | None:
        return (first - row.start_time).total_seconds() if (first := self.get_completionStartTime(row)) else None


class ObservationSerializer(_ObservationSerializer):
    """The core fields, and those of the groups that `fields` names. Input and output are the text that was sent."""

    bookmarked = Constant(False)
    public = serializers.BooleanField(source="is_public")
    input = serializers.CharField(source="content.input", allow_null=True)
    output = serializers.CharField(source="content.output", allow_null=True)
    metadata = serializers.JSONField(source="content.metadata")
    internalModelId = Constant(None)
    usageDetails = serializers.SerializerMethodField()
    traceName = OptionalText(source="name_of_trace")
    original = serializers.SerializerMethodField(help_text="Its events, its usage as sent, and LangSmith's fields.")

    class Meta:
        model = Observation
        fields = (*_CORE, *(name for names in ALL_GROUPS.values() for name in names))
        groups = ALL_GROUPS
        sources = _SOURCES
        null_if_blank = (
            *("parentObservationId", "statusMessage", "version", "userId", "sessionId"),
            *("model", "promptName", "release"),
        )

    def get_usageDetails(self, row: Observation) -> dict[str, int]:
        return without_inferred(row.usage, row.content.details.get("sent_usage"))

    @any_json
    def get_original(self, row: Observation) -> object:
        details = row.content.details
        attributes = {key: one for key, one in details.get("attributes", {}).items() if key.startswith("langsmith.")}
        usage = details.get("sent_usage") if row.usage else None
        return {"attributes": attributes, "events": details.get("events", []), "usage": usage}


class Usage(TypedDict):
    input: int
    output: int
    total: int
    unit: str


class ObservationV1Serializer(_ObservationSerializer):
    """Input and output are decoded if they are JSON."""

    input = serializers.SerializerMethodField()
    output = serializers.SerializerMethodField()
    metadata = serializers.SerializerMethodField()
    usage = serializers.SerializerMethodField()
    usageDetails = serializers.SerializerMethodField()
    calculatedInputCost = serializers.SerializerMethodField()
    calculatedOutputCost = serializers.SerializerMethodField()

    class Meta:
        model = Observation
        fields = (
            *(*_CORE, *_BASIC, *GROUPS["time"], "input", "output", "metadata", "model", "modelParameters"),
            *("usage", "usageDetails", "costDetails", "calculatedInputCost", "calculatedOutputCost"),
            *("calculatedTotalCost", *GROUPS["prompt"], *GROUPS["metrics"]),
        )
        sources = _SOURCES
        null_if_blank = ("parentObservationId", "statusMessage", "version", "model", "promptName")

    @any_json
    def get_input(self, row: Observation) -> object:
        return as_content(row.content.input)

    @any_json
    def get_output(self, row: Observation) -> object:
        return as_content(row.content.output)

    def get_metadata(self, row: Observation) -> dict[str, Any]:
        metadata = row.content.metadata
        if not row.content.details.get("scope", "").startswith(_UNTYPED_SENDERS):
            return metadata
        return {key: as_json(value) if isinstance(value, str) else value for key, value in metadata.items()}

    @any_json
    def get_modelParameters(self, row: Observation) -> object:
        """The clients take no list or object as a parameter's value, so those are JSON text."""
        parameters = super().get_modelParameters(row)
        if not isinstance(parameters, dict):
            return parameters
        return {key: dump_json(value) if isinstance(value, list | dict) else value for key, value in parameters.items()}

    def get_usage(self, row: Observation) -> Usage:
        output = side_total(self.get_usageDetails(row), "output") or row.output_tokens or 0
        return {"input": row.input_tokens or 0, "output": output, "total": row.total_tokens or 0, "unit": "TOKENS"}

    def get_usageDetails(self, row: Observation) -> dict[str, int]:
        """What Langfuse leaves as it was sent is given back so, though it is stored under the usual names."""
        sent = row.content.details.get("sent_usage")
        return {"total": row.total_tokens or 0} | sent if sent and row.usage else row.usage

    def get_calculatedInputCost(self, row: Observation) -> float | None:
        return self.get_costDetails(row).get("input") if row.input_cost is None else row.input_cost

    def get_calculatedOutputCost(self, row: Observation) -> float | None:
        return self.get_costDetails(row).get("output") if row.output_cost is None else row.output_cost

"""The OpenAPI description, drawn from the serializers that the endpoints read their requests with."""

import re
from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse
from rest_framework import serializers

from .fields import Conditions, ProjectRow

_CONDITION = {
    "type": "object",
    "required": ["type", "column", "operator"],
    "properties": {**{name: {"type": "string"} for name in ("type", "column", "operator", "key")}, "value": {}},
}
_ERROR = {
    "type": "object",
    "required": ["message", "code"],
    "properties": {"message": {"type": "string"}, "code": {"type": "string"}, "details": {"type": "object"}},
}


class Schema(AutoSchema):
    @property
    def _handler(self) -> Any:
        return getattr(self.view, self.method.lower())

    def get_request_serializer(self) -> Any:
        if self.method in ("GET", "DELETE"):
            return None
        return getattr(self._handler, "serializer", None) or getattr(self._handler, "body", None)

    def get_override_parameters(self) -> list[Any]:
        query = [getattr(self._handler, "serializer", None)] if self.method == "GET" else []
        in_path = [OpenApiParameter(name, str, "path") for name in re.findall(r"\{(\w+)\}", self.path)]
        return [parameters for parameters in [*in_path, *query, getattr(self._handler, "paging", None)] if parameters]

    def get_description(self) -> str:  # type: ignore[override]
        return self._handler.__doc__ or type(self.view).__doc__ or ""

    def get_response_serializers(self) -> Any:
        return {
            "2XX": OpenApiResponse(OpenApiTypes.ANY, "It worked."),
            "4XX": OpenApiResponse(_ERROR, "Why it was refused."),
        }

    def get_operation_id(self) -> str:
        return "_".join(
            [self.method.lower(), *(part.strip("{}").replace("-", "_") for part in self.path.split("/") if part)]
        )

    def get_tags(self) -> list[str]:
        return [
            next(part for part in self.path.split("/") if part not in ("", "api", "public", "otel", "v1", "v2", "v3"))
        ]

    def get_auth(self) -> list[Any]:
        return [{"keys": []}] if self.view.authentication_classes else [{}]

    def get_serializer_name(self, serializer: serializers.Serializer, direction: Any) -> str:
        module = next(part for part in reversed(type(serializer).__module__.split(".")) if part != "api")
        return module.title() + type(serializer).__name__.strip("_")

    def _map_serializer_field(self, field: Any, direction: Any, bypass_extensions: bool = False) -> Any:
        if isinstance(field, ProjectRow):
            return {"type": "string", "description": f"The id of a {field.rows.model._meta.verbose_name}."}
        if isinstance(field, Conditions):
            return {"type": "array", "items": _CONDITION}
        return super()._map_serializer_field(field, direction, bypass_extensions)

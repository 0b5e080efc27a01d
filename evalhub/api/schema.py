"""The OpenAPI description, drawn from the serializers with which the viewsets read and answer."""

import re
from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse

from .errors import ErrorSerializer
from .serializers import Serializer

_ERRORS = {"4XX": "The request was refused.", "5XX": "The server failed. After a 503, try again."}
_NOT_TAGS = ("", "api", "public", "otel", "v1", "v2", "v3")


class Schema(AutoSchema):
    view: Any

    def get_request_serializer(self) -> Any:
        return self.view.operation.body

    def get_override_parameters(self) -> list[Any]:
        in_path = [OpenApiParameter(name, str, "path") for name in re.findall(r"\{(\w+)\}", self.path)]
        return [*in_path, *self.view.query_classes]

    def get_response_serializers(self) -> Any:
        operation = self.view.operation
        answer = operation.answer(many=True) if operation.many else operation.answer
        return {code: OpenApiResponse(None if code == 204 else answer, "It worked.") for code in operation.statuses}

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        """Every operation has the same errors, also one whose other answers `extend_schema` describes."""
        if operation := super().get_operation(*args, **kwargs):
            content = {"application/json": {"schema": self.resolve_serializer(ErrorSerializer, "response").ref}}
            operation["responses"] |= {code: {"description": why, "content": content} for code, why in _ERRORS.items()}
        return operation

    def resolve_serializer(self, serializer: Any, direction: Any, bypass_extensions: bool = False) -> Any:
        """An answer has all its fields, also those that a request may leave out."""
        component = super().resolve_serializer(serializer, direction, bypass_extensions)
        kind = serializer if isinstance(serializer, type) else type(serializer)
        if direction == "response" and issubclass(kind, Serializer) and "properties" in (component.schema or {}):
            if required := [name for name in component.schema["properties"] if name not in kind.optional_names()]:
                component.schema["required"] = required
            else:
                component.schema.pop("required", None)
        return component

    def get_description(self) -> str:  # type: ignore[override]
        """A docstring that is inherited from a base is written for programmers, and is left out."""
        handler = getattr(self.view, getattr(self.view, "action", self.method.lower()))
        return handler.__doc__ or type(self.view).__doc__ or ""

    def get_operation_id(self) -> str:
        parts = (part.strip("{}").replace("-", "_") for part in self.path.split("/") if part)
        return "_".join([self.method.lower(), *parts])

    def get_tags(self) -> list[str]:
        return [next(part for part in self.path.split("/") if part not in _NOT_TAGS)]

    def get_auth(self) -> list[Any]:
        return [{"keys": []}] if self.view.authentication_classes else [{}]

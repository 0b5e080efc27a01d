"""The OTLP/HTTP endpoints."""

import io
import zlib
from collections.abc import Callable
from gzip import GzipFile
from typing import Any, TypeVar

from django.http import HttpResponse, JsonResponse
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from rest_framework import serializers
from rest_framework.exceptions import ParseError
from rest_framework.request import Request

from evalhub.api.errors import ErrorSerializer
from evalhub.api.parsers import read_body
from evalhub.api.protobuf import PROTOBUF, RPC_CODES, media_type, rpc_status
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet
from evalhub.lib.limits import limiting_values

from . import logs, otlp
from .assembling import store_pieces
from .storing import ingest

_JSON = "application/json"
_MAX_REASONS = 5

Read = TypeVar("Read")


class PartialSuccessSerializer(Serializer):
    rejectedSpans = serializers.CharField(help_text="A count, as text.")
    errorMessage = serializers.CharField()


class OtlpAnswerSerializer(Serializer):
    partialSuccess = PartialSuccessSerializer()

    class Meta:
        optional = ("partialSuccess",)


class RejectedLogsSerializer(Serializer):
    rejectedLogRecords = serializers.CharField(help_text="A count, as text.")
    errorMessage = serializers.CharField()


class OtlpLogsAnswerSerializer(OtlpAnswerSerializer):
    partialSuccess = RejectedLogsSerializer()  # type: ignore[assignment]


def _describe(answer: type[Serializer]) -> Any:
    return extend_schema(
        request={_JSON: OpenApiTypes.OBJECT, PROTOBUF: OpenApiTypes.BINARY},
        responses={
            (200, _JSON): answer,
            **{(status, _JSON): ErrorSerializer for status in RPC_CODES},
            **{(status, PROTOBUF): OpenApiTypes.BINARY for status in (200, *RPC_CODES)},
        },
    )


class _ExportViewSet(ProjectViewSet):
    ingestion_actions = ("create",)

    @property
    def is_protobuf(self) -> bool:
        return media_type(self.request.content_type) == PROTOBUF

    def read_export(self, from_protobuf: Callable[[bytes], Read], from_json: Callable[[bytes], Read]) -> Read:
        if media_type(self.request.content_type) not in (PROTOBUF, _JSON):
            raise ParseError(f"The Content-Type must be {PROTOBUF} or {_JSON}.")
        try:
            return (from_protobuf if self.is_protobuf else from_json)(_body(self.request))
        except otlp.UnreadableBodyError as error:
            raise ParseError(str(error)) from None

    def reply(self, message: Message, status: int = 200) -> HttpResponse:
        if self.is_protobuf:
            return HttpResponse(message.SerializeToString(), content_type=PROTOBUF, status=status)
        return JsonResponse(MessageToDict(message))

    def handle_exception(self, exc: Exception) -> Any:
        """OTLP answers an error in the encoding of the request."""
        error = super().handle_exception(exc)
        if not self.is_protobuf:
            return error
        answer = self.reply(rpc_status(error.status_code, error.data["message"]), error.status_code)
        for name, value in error.items():
            answer.setdefault(name, value)
        return answer


class OtlpViewSet(_ExportViewSet):
    @_describe(OtlpAnswerSerializer)
    def create(self, request: Request) -> HttpResponse:
        """Stores the spans of an OTLP/HTTP request, in protobuf or JSON, with or without gzip."""
        export = self.read_export(otlp.read_protobuf, otlp.read_json)
        with limiting_values():
            ingest(self.project, export)
        answer = ExportTraceServiceResponse()
        if export.rejections:
            answer.partial_success.rejected_spans = len(export.rejections)
            answer.partial_success.error_message = " ".join(export.rejections[:_MAX_REASONS])
        return self.reply(answer)


class OtlpLogsViewSet(_ExportViewSet):
    @_describe(OtlpLogsAnswerSerializer)
    def create(self, request: Request) -> HttpResponse:
        """Joins the GenAI content in OTLP log records to their spans. Other records are not stored."""
        with limiting_values():
            export = self.read_export(logs.read_protobuf, logs.read_json)
            pieces = list(export.pieces.values())
            for piece, problem in zip(pieces, store_pieces(self.project, pieces), strict=True):
                if problem:
                    export.rejections[problem] += len(piece.span.events)
        answer = ExportLogsServiceResponse()
        if export.rejections:
            answer.partial_success.rejected_log_records = export.rejections.total()
            answer.partial_success.error_message = " ".join(list(export.rejections)[:_MAX_REASONS])
        return self.reply(answer)


def _body(request: Request) -> bytes:
    """Unlike `request.body`, this is not kept on the request, so it is freed as soon as it is decoded."""
    encoding = request.META.get("HTTP_CONTENT_ENCODING", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise ParseError("The Content-Encoding must be gzip, or absent.")
    if not request.META.get("CONTENT_LENGTH"):
        raise ParseError("The body did not arrive. Behind a WSGI server, chunked bodies need `evalhub serve`.")
    body = read_body(request.stream or io.BytesIO())
    try:
        return read_body(GzipFile(fileobj=io.BytesIO(body))) if encoding == "gzip" else body
    except (OSError, EOFError, zlib.error) as error:
        raise ParseError(f"The body is not valid gzip: {error}.") from None


urlpatterns = [
    path(f"{prefix}v1/{signal}", view.as_view({"post": "create"}))
    for signal, view in (("traces", OtlpViewSet), ("logs", OtlpLogsViewSet))
    for prefix in ("api/public/otel/", "")
]

"""One error shape, with the keys of both of Langfuse's: `message`, `code`, `error` and `details`."""

import logging
from collections.abc import Iterator
from typing import Any, TypedDict

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, ValidationError
from django.http import Http404
from drf_spectacular.utils import extend_schema_field
from rest_framework import exceptions, serializers
from rest_framework.response import Response
from rest_framework.serializers import as_serializer_error

from evalhub.db.failures import diagnose
from evalhub.lib.limits import OverLimitError
from evalhub.lib.logs import summary
from evalhub.media.errors import StorageError

logger = logging.getLogger(__name__)

# PostgreSQL's code for a value that no index can hold. Sending it again would never help.
_PROGRAM_LIMIT_EXCEEDED = "54000"
# Programs that wait for a trace to arrive know a 404 by this.
_NOT_FOUND = "LangfuseNotFoundError"
_CODES = {
    401: "authentication_failed",
    403: "access_denied",
    404: "resource_not_found",
    405: "method_not_allowed",
    409: "conflict",
    500: "internal_error",
    503: "internal_error",
}


class Issue(TypedDict):
    """One problem with a request, and the path of the field that has it."""

    code: str
    message: str
    path: list[str | int]


@extend_schema_field(str | list[Issue])  # type: ignore[arg-type]
class _Reason(serializers.Field):
    pass


@extend_schema_field(list[Issue])  # type: ignore[arg-type]
class _Issues(serializers.Field):
    pass


class ErrorDetailsSerializer(serializers.Serializer):
    issues = _Issues()


class ErrorSerializer(serializers.Serializer):
    """Why a request failed. If it is not valid, `error` and `details` list its issues."""

    message = serializers.CharField()
    code = serializers.ChoiceField(sorted({*_CODES.values(), "invalid_request", "invalid_query", "invalid_body"}))
    error = _Reason()
    details = ErrorDetailsSerializer(required=False)


class ConflictError(exceptions.APIException):
    status_code = 409


class TooLargeError(exceptions.APIException):
    status_code = 413


def handle(error: Exception, context: dict[str, Any]) -> Response:
    if isinstance(error, ValidationError | exceptions.ValidationError):
        issues = list(_issues(as_serializer_error(error), []))
        code = "invalid_query" if context["request"].method == "GET" else "invalid_body"
        return Response(error_body(400, describe(error), code) | {"error": issues, "details": {"issues": issues}}, 400)
    if isinstance(error, Http404):
        return Response(error_body(404, str(error)), 404)
    if isinstance(error, RequestDataTooBig):
        return Response(
            error_body(413, f"The body is larger than {settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20} MiB."), 413
        )
    if isinstance(error, OverLimitError):
        return Response(error_body(413, str(error)), 413)
    if getattr(error.__cause__, "sqlstate", None) == _PROGRAM_LIMIT_EXCEEDED:
        return Response(error_body(400, "A name or an id is too long to be stored. Send a shorter one."), 400)
    if isinstance(error, StorageError):
        return Response(error_body(503, str(error)), 503, headers={"Retry-After": "1"})
    if failure := diagnose(error):
        logger.warning("Answered %s: %s", failure.status, summary(error))
        return Response(error_body(failure.status, failure.message), failure.status, headers=failure.headers)
    if isinstance(error, exceptions.APIException):
        headers = {"WWW-Authenticate": challenge} if (challenge := getattr(error, "auth_header", None)) else None
        return Response(error_body(error.status_code, str(error.detail)), error.status_code, headers=headers)
    logger.error("Unexpected error in %s", context["request"].path, exc_info=error)
    return Response(error_body(500, "Something went wrong on the server. Its log has the cause."), 500)


def describe(error: ValidationError | exceptions.ValidationError) -> str:
    """Every problem on one line, each after the field that has it."""
    return " ".join(
        f"{'.'.join(map(str, issue['path']))}: {issue['message']}" if issue["path"] else issue["message"]
        for issue in _issues(as_serializer_error(error), [])
    )


def error_body(status: int, message: str, code: str = "invalid_request") -> dict[str, object]:
    return {"message": message, "code": _CODES.get(status, code), "error": _NOT_FOUND if status == 404 else message}


def _issues(detail: object, path: list[str | int]) -> Iterator[Issue]:
    if isinstance(detail, dict):
        for key, inner in detail.items():
            yield from _issues(inner, path if key in ("non_field_errors", "__all__") else [*path, key])
    elif isinstance(detail, list):
        for index, inner in enumerate(detail):
            yield from _issues(inner, path if isinstance(inner, str) else [*path, index])
    else:
        yield {"code": getattr(detail, "code", None) or "invalid", "message": str(detail), "path": path}

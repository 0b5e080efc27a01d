"""What a program is told when it asks for an address or a method that evalhub does not have."""

import re

from django.http import HttpRequest, HttpResponse, JsonResponse

from .errors import error_body
from .protobuf import PROTOBUF, rpc_status

_ORGANISATIONS = "Owners manage projects, members and keys under Settings."
# The parts of Langfuse's API that evalhub leaves out: their paths, their name and what to use instead.
# docs/coming-from.md lists them.
LEFT_OUT = (
    ("unstable/organizations/billable-units", "billing", "It has no charges."),
    ("integrations/blob-storage|organizations/audit-log-export", "blob exports", "Use `evalhub backup`, or this API."),
    ("organizations|projects", "organisations", _ORGANISATIONS),
    ("scim", "SCIM", _ORGANISATIONS),
    ("unstable/dashboard", "custom dashboards", "The overview has charts, and /api/public/v2/metrics has figures."),
    ("unstable/topic", "topic maps", "/api/v1/score-causes groups the failures of a score by theme."),
    ("skills", "agent skills", "Keep their texts as prompts, or their files in Git."),
    ("feedback", "feedback to Langfuse's makers", "Send users' feedback on a trace to /api/public/scores."),
)
_LANGSMITH = re.compile(
    "(?:/api(?:/v1)?|/v1)?(?:/platform)?"
    "/(?:runs|feedback|feedback-configs|info|sessions|datasets|examples|annotation-queues|commits|repos|settings)(?:/|$)"
)
_OTLP = re.compile("/v1/(?:traces|logs)$|/otel$")
_BEHIND_A_PREFIX = re.compile(".+(/api/(?:public|langsmith)/.*)")


def refuse_address(request: HttpRequest) -> HttpResponse:
    message = f"There is no endpoint at {request.path}. {_advice(request.path)}"
    return _left_out(request) or _answer(request, 404, message)


def refuse_method(request: HttpRequest, allowed: str) -> HttpResponse:
    message = f"{request.path} does not take {request.method}. It takes {allowed}. /api/docs describes each endpoint."
    return _left_out(request) or _answer(request, 405, message, {"Allow": allowed})


def _left_out(request: HttpRequest) -> HttpResponse | None:
    for paths, name, instead in LEFT_OUT:
        if re.match(f"/api/public/(?:{paths})", request.path):
            return _answer(request, 404, f"evalhub leaves out this part of Langfuse's API: {name}. {instead}")
    return None


def _advice(path: str) -> str:
    if path.startswith("/api/") and path.endswith("/"):
        return "No address of the API ends in a slash. /api/docs lists them."
    if found := _BEHIND_A_PREFIX.fullmatch(path):
        return f"Take {path[: found.start(1)]} out of the client's base URL, so that it asks for {found[1]}."
    if _LANGSMITH.match(path):
        return (
            "LangSmith's API is under /api/langsmith. Set LANGSMITH_ENDPOINT to this server's address with that path."
        )
    if path.startswith("/api/langsmith"):
        return "The manual's langsmith.md lists the parts of LangSmith's API that evalhub has."
    if path in ("/v1/metrics", "/api/public/otel/v1/metrics"):
        return "evalhub takes OpenTelemetry's traces and logs, and no metrics. Set OTEL_METRICS_EXPORTER=none."
    if path == "/" or _OTLP.search(path):
        return "OpenTelemetry exporters send spans to /api/public/otel/v1/traces."
    return (
        "Langfuse's API is under /api/public, LangSmith's under /api/langsmith and evalhub's own under /api/v1. "
        "/api/docs lists the endpoints."
    )


def _answer(request: HttpRequest, status: int, message: str, headers: dict[str, str] | None = None) -> HttpResponse:
    if request.content_type == PROTOBUF:
        return HttpResponse(rpc_status(status, message).SerializeToString(), PROTOBUF, status, headers=headers)
    return JsonResponse(error_body(status, message), status=status, headers=headers)

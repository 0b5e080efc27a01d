from typing import Any

from django.urls import include, path, re_path

from .base import not_served
from .datasets import DatasetViewSet
from .examples import ExampleViewSet
from .feedback import FeedbackViewSet
from .files import FileViewSet
from .links import open_link, to_the_pages
from .projects import InfoViewSet, TracingProjectViewSet
from .runs import RunViewSet, V2RunViewSet
from .sending import SpanViewSet
from .uploads import UploadViewSet

_OF_LIST: dict[str, Any] = {"get": "list", "post": "create"}
_OF_ONE: dict[str, Any] = {"get": "retrieve", "patch": "partial_update", "delete": "destroy"}
_EXAMPLES = "platform/datasets/<uuid:id>/examples"

ENDPOINTS = [
    path("info", InfoViewSet.as_view({"get": "retrieve"})),
    path("settings", TracingProjectViewSet.as_view({"get": "workspace"})),
    path("runs", RunViewSet.as_view({"post": "create"})),
    path("runs/multipart", RunViewSet.as_view({"post": "multipart"})),
    path("runs/batch", RunViewSet.as_view({"post": "batch"})),
    path("runs/query", RunViewSet.as_view({"post": "search"})),
    path("runs/stats", RunViewSet.as_view({"post": "stats"})),
    path("runs/<uuid:id>", RunViewSet.as_view({"get": "retrieve", "patch": "partial_update"})),
    path("v2/runs/query", V2RunViewSet.as_view({"post": "search"})),
    path("v2/runs/<uuid:id>", V2RunViewSet.as_view({"get": "retrieve"})),
    path("v2/runs/<uuid:id>/url", V2RunViewSet.as_view({"get": "address"})),
    path("otel/v1/traces", SpanViewSet.as_view({"post": "create"})),
    path("feedback", FeedbackViewSet.as_view(_OF_LIST)),
    path("feedback/<uuid:id>", FeedbackViewSet.as_view(_OF_ONE)),
    path("media/<str:id>", FileViewSet.as_view({"get": "retrieve"})),
    path("sessions", TracingProjectViewSet.as_view(_OF_LIST)),
    path("sessions/<uuid:id>", TracingProjectViewSet.as_view(_OF_ONE)),
    path("datasets", DatasetViewSet.as_view(_OF_LIST)),
    path("datasets/upload", UploadViewSet.as_view({"post": "create"})),
    path("datasets/<uuid:id>", DatasetViewSet.as_view(_OF_ONE)),
    path("datasets/<uuid:id>/versions", DatasetViewSet.as_view({"get": "versions"})),
    path("datasets/<uuid:id>/versions/diff", DatasetViewSet.as_view({"get": "diff"})),
    path("datasets/<uuid:id>/version", DatasetViewSet.as_view({"get": "version"})),
    path("datasets/<uuid:id>/tags", DatasetViewSet.as_view({"put": "tag"})),
    path("datasets/<uuid:id>/splits", ExampleViewSet.as_view({"get": "splits", "put": "change_split"})),
    path("datasets/<uuid:id>/runs", TracingProjectViewSet.as_view({"post": "results"})),
    path("examples", ExampleViewSet.as_view(_OF_LIST | {"delete": "destroy_many"})),
    path("examples/bulk", ExampleViewSet.as_view({"post": "create_many", "patch": "update_many"})),
    path("examples/<uuid:id>", ExampleViewSet.as_view(_OF_ONE)),
    path(_EXAMPLES, ExampleViewSet.as_view({"post": "upload", "patch": "upload_changes"})),
    path(f"{_EXAMPLES}/metadata", ExampleViewSet.as_view({"patch": "change_splits"})),
]
_PRINTED = (
    *("datasets/<uuid:dataset>", "datasets/<uuid:dataset>/compare", "datasets/<uuid:dataset>/e/<uuid:example>"),
    *("projects/p/<uuid:session>", "projects/p/<str:session>/r/<uuid:run>"),
)

urlpatterns = [
    # The Python SDK prints addresses on this server only if its endpoint ends in /api or /api/v1.
    re_path("^api/langsmith/(?:api/)?(?:v1/)?", include(ENDPOINTS)),
    path("api/langsmith/o/<path:rest>", to_the_pages),
    re_path("^api/langsmith/", not_served),
    re_path("^(?:langsmith/)?", include([path(f"o/<uuid:workspace>/{route}", open_link) for route in _PRINTED])),
]

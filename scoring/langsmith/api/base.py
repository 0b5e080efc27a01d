"""What LangSmith's endpoints share. The SDKs specify them, so the OpenAPI schema leaves them out."""

from collections.abc import Iterable
from contextvars import copy_context
from itertools import islice
from typing import Annotated, Any, TypeVar, get_origin
from uuid import UUID

import msgspec
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.response import Response

from evalhub.api.errors import error_body
from evalhub.api.viewsets import BaseViewSet, ProjectViewSet
from evalhub.datasets.models import Dataset
from evalhub.lib.text import clean
from evalhub.projects.authentication import SecretKeyAuthentication

from ..attachments import Attachments
from ..ids import Kind
from ..models import TracingProject
from ..reading import Strict, read
from ..tracing_projects import find_tracing_project
from .bodies import read_json, request_body

T = TypeVar("T")
S = TypeVar("S", bound=Strict)
MAX_PAGE = 1000


@csrf_exempt
def not_served(request: HttpRequest) -> JsonResponse:
    message = (
        f"evalhub does not serve {request.method} {request.path}. Of LangSmith's API it has runs, projects, feedback, "
        "datasets and examples. Its docs/langsmith.md lists the calls."
    )
    return JsonResponse(error_body(404, message) | {"error": message}, status=404)


class One(Strict):
    """The SDKs send a limit also when they ask for one row by its id."""

    limit: Annotated[int, msgspec.Meta(ge=1)] = 1


class Page(Strict):
    """The SDKs stop at a page that is shorter than they asked for, so a limit is kept or refused."""

    offset: Annotated[int, msgspec.Meta(ge=0, le=10**9)] = 0
    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_PAGE)] = 100

    def of(self, rows: Iterable[T]) -> list[T]:
        end = self.offset + self.limit
        return list(rows[self.offset : end] if isinstance(rows, QuerySet) else islice(rows, self.offset, end))


class LangSmithViewSet(ProjectViewSet):
    schema = None
    authentication_classes = (SecretKeyAuthentication,)
    # The actions that call `parameters`. The others take none.
    with_parameters: tuple[str, ...] = ("list",)

    def check_parameters(self) -> None:
        if self.action not in self.with_parameters:
            self.parameters(Strict)

    def parameters(self, shape: type[S]) -> S:
        lists = {field.encode_name for field in msgspec.structs.fields(shape) if get_origin(field.type) is list}
        given: dict[str, Any] = {}
        for name, values in self.request.query_params.lists():
            if name not in lists and len(values) > 1:
                raise ValidationError(f"The parameter {clean(name)[:60]} takes one value.")
            given[clean(name)] = [clean(value) for value in values] if name in lists else clean(values[0])
        return read(shape, given, is_text=True)

    def sent(self, shape: type[T]) -> T:
        return read(shape, self.json())

    def json(self) -> Any:
        return read_json(request_body(self.request))

    def dispatch(self, request: HttpRequest, *args: str, **kwargs: Any) -> HttpResponseBase:
        """The ids in these addresses are UUIDs, which need no cleaning."""
        return copy_context().run(BaseViewSet.dispatch, self, request, *args, **kwargs)

    def handle_exception(self, exc: Exception) -> Response:
        """Elsewhere a 404 names the error class of Langfuse's SDK."""
        response = super().handle_exception(exc)
        if response.status_code == 404:
            response.data["error"] = response.data["message"]
        return response

    @property
    def attachments(self) -> Attachments:
        return Attachments(self.project, self.request)

    def dataset(self, id: UUID) -> Dataset:
        if dataset := self.project.datasets.filter(pk=Kind.DATASET.number(id)).first():
            return dataset
        # By these words the SDKs tell a missing dataset from a missing endpoint.
        raise NotFound(f"Dataset not found: this project has none with the id {id}.")

    def tracing_project(self, id: UUID) -> TracingProject:
        return find_tracing_project(self.project, id)

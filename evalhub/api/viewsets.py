"""The base viewsets. What a handler `describe`s is what it reads, what it answers and what the schema says of it."""

from collections.abc import Callable, Iterable
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, cast

from django.db import DEFAULT_DB_ALIAS
from django.db.models import Manager, Model, QuerySet
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.metadata import SimpleMetadata
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.pagination import BasePagination
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer, Field, ListField, Serializer, empty
from rest_framework.viewsets import GenericViewSet

from evalhub.db import Given, Prepared
from evalhub.lib.ids import parse_id
from evalhub.lib.text import clean
from evalhub.projects import audit
from evalhub.projects.models import ApiKey, Project
from evalhub.traces.models import Observation

from .pagination import Paged, Unpaged
from .serializers import MessageSerializer

M = TypeVar("M", bound=Model)
F = TypeVar("F", bound=Callable[..., object])
SerializerClass = type[BaseSerializer]


@dataclass(frozen=True, kw_only=True)
class describe:
    """A decorator that declares what a handler reads and answers."""

    query: SerializerClass | None = None
    body: SerializerClass | None = None
    # By default the view's `serializer_class`, and for a DELETE a message.
    answer: SerializerClass | None = None
    # Of several, the first is the usual one. A 204 has no answer.
    status: int | tuple[int, ...] = 200
    # Whether the answer is a list of them, in the shape of the view's `pagination_class`.
    many: bool = False

    @property
    def statuses(self) -> tuple[int, ...]:
        return (self.status,) if isinstance(self.status, int) else self.status

    def __call__(self, handler: F) -> F:
        vars(handler)["operation"] = self
        return handler


class AnyAccept(DefaultContentNegotiation):
    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        """Each endpoint has one form of answer, whatever an exporter or a scraper says that it accepts."""
        renderer, *_ = renderers
        return renderer, renderer.media_type


class _PlainMetadata(SimpleMetadata):
    def determine_actions(self, request: Request, view: object) -> dict[str, object]:
        """OPTIONS lists no fields, since the schema has them."""
        return {}


class BaseViewSet(GenericViewSet):
    content_negotiation_class = AnyAccept
    metadata_class: Any = _PlainMetadata
    pagination_class: type[BasePagination] | None = Unpaged
    # The query of `list`. Each field's source is a lookup, unless the view has a `filter_queryset` of its own.
    query_class: SerializerClass | None = None

    def initial(self, request: Request, *args: str, **kwargs: str) -> None:
        super().initial(request, *args, **kwargs)
        if request.query_params and self.action not in (None, "metadata"):
            self.check_parameters()

    def check_parameters(self) -> None:
        """Refuse a query parameter that the action does not declare, and a second value where it reads only one."""
        fields: dict[str, Field] = {}
        for query in self.query_classes:
            fields.update(cast(Serializer, query(context=self.get_serializer_context())).fields)
        valid = f"The valid ones are {', '.join(sorted(fields))}." if fields else "This endpoint takes none."
        for name, values in self.request.query_params.lists():
            if name not in fields:
                raise ValidationError({name: f"There is no such query parameter. {valid}"}, "unknown")
            if len(set(values)) > 1 and not isinstance(fields[name], ListField):
                raise ValidationError({name: "This parameter takes one value, and was given several."})
            # An empty parameter reads as none, and a deletion must not widen because a variable was unset.
            if "" in values and self.request.method == "DELETE":
                raise ValidationError({name: "This parameter may not be blank."})

    @property
    def query_classes(self) -> list[SerializerClass]:
        """The serializers that read the action's query parameters."""
        paging = self.paginator.query_class() if self.operation.many and isinstance(self.paginator, Paged) else None
        return [query for query in (self.operation.query, paging) if query]

    @cached_property
    def operation(self) -> describe:
        stated = getattr(getattr(self, self.action), "operation", describe())
        usual_answer = MessageSerializer if self.action.startswith("destroy") else self.serializer_class
        stated = replace(stated, answer=stated.answer or usual_answer)
        return replace(stated, query=stated.query or self.query_class, many=True) if self.action == "list" else stated

    @cached_property
    def query(self) -> dict[str, Any]:
        """The validated query parameters, by their sources."""
        return self.read(self.operation.query, self.request.query_params) if self.operation.query else {}

    @cached_property
    def body(self) -> dict[str, Any]:
        """The validated body, by its fields' sources. A PATCH has only what was sent."""
        assert self.operation.body, "Name the body's serializer in @describe."
        return self.read(self.operation.body, self.request.data, partial=self.request.method == "PATCH")

    def read(self, serializer: SerializerClass, data: object, *, partial: bool = False) -> dict[str, Any]:
        bound = serializer(data=data, context=self.get_serializer_context())
        # Django REST framework's own `partial` would also let nested objects lack their required keys and defaults.
        for field in cast(Serializer, bound).fields.values() if partial else ():
            field.required, field.default = False, empty
        bound.is_valid(raise_exception=True)
        return bound.validated_data

    def fill(self, row: M) -> M:
        """Put the body on the row and run the model's `clean`. The row is not saved."""
        for name, value in self.body.items():
            setattr(row, name, value)
        row.clean()
        return row

    def answer(self, instance: object, status: int | None = None, **options: object) -> Response:
        return Response(self.get_serializer(instance, **options).data, status or self.operation.statuses[0])

    def answer_page(self, rows: Iterable[object], **options: object) -> Response:
        page = self.paginate_queryset(cast(QuerySet[Model], rows))
        return self.get_paginated_response(self.get_serializer(page, many=True, **options).data)

    def get_serializer_class(self) -> SerializerClass:
        assert self.operation.answer, "Name the answer's serializer in @describe or in serializer_class."
        return self.operation.answer

    def filter_queryset(self, queryset: QuerySet[Any, Any]) -> QuerySet[Any, Any]:
        return queryset.filter(**self.query)


class OpenViewSet(BaseViewSet):
    """Endpoints that need no key, and show nothing of any project."""

    authentication_classes = ()
    permission_classes = ()


def _observations(**conditions: Given) -> QuerySet[Observation, dict[str, Any]]:
    fields = [field.attname for field in Observation._meta.concrete_fields]
    return Observation.objects.filter(project_id=Given("project"), **conditions).values(*fields)[:2]


_spans = Prepared(lambda: _observations(span_id=Given("span")))
_spans_in_trace = Prepared(lambda: _observations(span_id=Given("span"), trace_id=Given("trace")))


class ProjectViewSet(BaseViewSet):
    """Endpoints of the project that the request's key belongs to."""

    # The actions that a key scoped to ingestion may use.
    ingestion_actions: tuple[str, ...] = ()
    # Those that an application's key may use besides.
    application_actions: tuple[str, ...] = ()
    # "path" where an id or a name may hold slashes.
    lookup_value_converter = "str"
    # What a 404 calls the row, where the model's verbose name is not the API's word.
    noun = ""

    @property
    def project(self) -> Project:
        return cast(ApiKey, self.request.auth).project

    @property
    def is_ingestion(self) -> bool:
        return self.action in self.ingestion_actions

    def dispatch(self, request: HttpRequest, *args: str, **kwargs: str) -> HttpResponseBase:
        in_path = {name: clean(value) for name, value in kwargs.items()}
        # In a context of its own, so that the key is the audit log's actor for this request alone.
        return copy_context().run(super().dispatch, request, *args, **in_path)

    def initial(self, request: Request, *args: str, **kwargs: str) -> None:
        super().initial(request, *args, **kwargs)
        audit.actor.set(f"the key “{request.auth}”")

    def get_serializer_context(self) -> dict[str, object]:
        return {**super().get_serializer_context(), "project": self.project}

    def get_queryset(self) -> QuerySet[Any]:
        return super().get_queryset().filter(project=self.project)

    def get_object(self) -> Any:
        given = self.kwargs[self.lookup_url_kwarg or self.lookup_field]
        return self.find(self.get_queryset(), given, self.lookup_field, self.noun)

    def find(self, rows: Manager[M] | QuerySet[M], given: str, field: str = "pk", noun: str = "") -> M:
        """The project's row with this id or name. Raises NotFound."""
        row = rows.filter(project=self.project, **{field: parse_id(given) if field == "pk" else given}).first()
        if row is None:
            raise NotFound(f"This project has no {noun or rows.model._meta.verbose_name} {given!r}.")
        return row

    def find_observation(self, span_id: str, trace_id: str = "") -> Observation:
        """Span ids are only unique within a trace, though two that are the same are very rare."""
        rows = (_spans_in_trace if trace_id else _spans)(project=self.project.pk, span=span_id, trace=trace_id)
        found = [Observation.from_db(DEFAULT_DB_ALIAS, list(row), list(row.values())) for row in rows]
        if not found:
            raise NotFound(f"This project has no observation {span_id!r}.")
        if len(found) > 1:
            raise ValidationError({"traceId": f"Several traces have an observation {span_id!r}. Say which one."})
        return found[0]

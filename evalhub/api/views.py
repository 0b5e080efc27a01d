from typing import Any, TypeVar, cast

from django.db.models import Manager, Model, QuerySet
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.serializers import Serializer
from rest_framework.views import APIView

from evalhub.ids import parse_id
from evalhub.projects.models import ApiKey, Project
from evalhub.text import clean
from evalhub.traces.models import Observation

M = TypeVar("M", bound=Model)


class ProjectView(APIView):
    """An endpoint of the project that the request's key belongs to."""

    # The methods that a key scoped to ingestion may use.
    ingestion_methods: tuple[str, ...] = ()

    @property
    def project(self) -> Project:
        return cast(ApiKey, self.request.auth).project

    def read(self, serializer: type[Serializer], data: Any, *, partial: bool = False) -> dict[str, Any]:
        """The validated body or query."""
        bound = serializer(data=data, partial=partial, context={"project": self.project})
        bound.is_valid(raise_exception=True)
        return bound.validated_data

    def find(self, rows: Manager[M] | QuerySet[M], pk: str) -> M:
        row = rows.filter(project=self.project, pk=parse_id(pk)).first()
        if row is None:
            raise NotFound(f"This project has no {rows.model._meta.verbose_name} {pk!r}.")
        return row

    def find_observation(self, span_id: str, trace_id: str = "") -> Observation:
        """Span ids are only unique within a trace, though two that are the same are very rare."""
        same = self.project.observations.filter(span_id=clean(span_id))
        found = list((same.filter(trace_id=trace_id) if trace_id else same)[:2])
        if not found:
            raise NotFound(f"This project has no observation {span_id!r}.")
        if len(found) > 1:
            raise ValidationError({"traceId": f"Several traces have an observation {span_id!r}. Say which one."})
        return found[0]

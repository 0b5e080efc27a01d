"""`/api/v1/executions`."""

from typing import Any

from django.db.models import Prefetch, QuerySet, prefetch_related_objects
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Choice, ProjectRow
from evalhub.api.pagination import CursorPages
from evalhub.api.routers import Router
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evaluators.contract.results import Status
from evaluators.models import Evaluator
from scoring.models import Batch, Execution, JudgeCall

from .finding import of_batch, of_evaluator, with_status
from .serializers import ExecutionSerializer, ExecutionWithCallsSerializer


class ExecutionQuery(Serializer):
    evaluatorId = ProjectRow(Evaluator.objects.all(), source="evaluator", required=False)
    batchId = ProjectRow(Batch.objects.all(), source="batch", required=False)
    observationId = serializers.CharField(source="span_id", required=False)
    traceId = serializers.CharField(required=False)
    status = Choice([status.value for status in Status], source="shown_status", required=False)


class _LongPages(CursorPages):
    max_limit = 1000


class ExecutionViewSet(mixins.ListModelMixin, ProjectViewSet):
    queryset = Execution.objects.select_related("version").defer("version__source").prefetch_related("observation")
    serializer_class = ExecutionSerializer
    pagination_class = _LongPages
    query_class = ExecutionQuery

    def filter_queryset(self, executions: Any) -> QuerySet[Execution, Any]:
        lookups = dict(self.query)
        if ids := {key: lookups.pop(key) for key in ("span_id", "trace_id") if key in lookups}:
            lookups["observation__in"] = list(self.project.observations.filter(**ids).values_list("pk", flat=True))
        batch = lookups.pop("batch", None)
        executions = of_batch(executions, batch.pk) if batch else executions.with_shown_status()
        if evaluator := lookups.pop("evaluator", None):
            executions = of_evaluator(executions, evaluator.pk)
        if (status := lookups.pop("shown_status", None)) is None:
            return executions.filter(**lookups)
        return with_status(executions.filter(**lookups), status, self.project, batch and batch.pk)

    @describe(answer=ExecutionWithCallsSerializer)
    def retrieve(self, request: Request, pk: str) -> Response:
        execution = self.get_object()
        prefetch_related_objects([execution], Prefetch("calls", JudgeCall.objects.order_by("pk")))
        return self.answer(execution)


router = Router()
router.register("api/v1/executions", ExecutionViewSet)
urlpatterns = router.urls

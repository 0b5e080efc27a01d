"""`/api/v1/experiments`, their comparison, and the evaluators of a dataset."""

from typing import cast

from django.urls import path
from django.utils import timezone
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.pagination import CursorPages
from evalhub.api.routers import Router
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.datasets.models import Dataset
from evalhub.traces.models import Arrival
from scoring.executions.assignments import load_assignments
from scoring.executions.serializers import Assignments

from ..comparison import Comparison
from ..limits import Kind, Limit
from ..models import Experiment
from ..results import Results
from ..services import set_dataset_assignments
from ..verdicts import decide
from . import pairwise
from .serializers import ComparisonSerializer, ExperimentResultsSerializer, VerdictSerializer


class ExperimentResultsQuery(Serializer):
    datasetName = serializers.CharField(required=False)
    name = serializers.CharField(required=False)


class _LimitField(serializers.CharField):
    def __init__(self, kind: Kind) -> None:
        super().__init__()
        self.kind = kind

    def run_validation(self, data: object = serializers.empty) -> Limit:
        try:
            return Limit.parse(self.kind, super().run_validation(data))
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


class VerdictQuery(Serializer):
    candidate = serializers.CharField()

    def get_fields(self) -> dict[str, serializers.Field]:
        return super().get_fields() | {
            kind.value: serializers.ListField(child=_LimitField(kind=kind), default=list, help_text="SCORE=VALUE")
            for kind in Kind
        }


class ComparisonQuery(VerdictQuery):
    baseline = serializers.CharField()


class _Pages(CursorPages):
    meta_schema = {
        "required": ["limit", "itemsArriving"],
        "properties": cast(dict, CursorPages.meta_schema["properties"]) | {"itemsArriving": {"type": "boolean"}},
    }


class ExperimentResultsViewSet(ProjectViewSet):
    queryset = Experiment.objects.select_related("dataset")
    serializer_class = ExperimentResultsSerializer
    pagination_class = _Pages
    query_class = ExperimentResultsQuery

    def list(self, request: Request) -> Response:
        # This is asked first, so that every item that it does not find has been linked before the runs are read.
        arrived = Arrival.objects.filter(project=self.project, due_at__lte=timezone.now())
        is_behind = arrived.filter(observation__is_item_root=True).exists()
        if "dataset_name" in self.query:
            self.query["dataset"] = self.find(Dataset.objects, self.query.pop("dataset_name"), "name")
        page = self.paginate_queryset(self.get_queryset().filter(**self.query)) or []
        response = self.get_paginated_response([self.get_serializer(Results(run)).data for run in page])
        response.data["meta"]["itemsArriving"] = is_behind
        return response

    @action(["get"], detail=False)
    @describe(query=ComparisonQuery, answer=ComparisonSerializer)
    def compare(self, request: Request) -> Response:
        return self._decide(Comparison(self._run("baseline"), self._run("candidate")))

    @action(["get"], detail=False)
    @describe(query=VerdictQuery, answer=VerdictSerializer)
    def verdict(self, request: Request) -> Response:
        """The verdict on a run by its thresholds alone. With a baseline, `compare` gives it."""
        if "baseline" in request.query_params:
            raise serializers.ValidationError(
                {"baseline": "Ask /api/v1/experiments/compare for a verdict against one."}
            )
        return self._decide(self._run("candidate"))

    def _run(self, side: str) -> Results:
        return Results(self.find(self.get_queryset(), self.query[side], "public_id"))

    def _decide(self, subject: Results | Comparison) -> Response:
        return self.answer(decide(subject, [limit for kind in Kind for limit in self.query[kind]]))


class DatasetEvaluatorsSerializer(Serializer):
    evaluatorAssignments = Assignments()


class DatasetEvaluatorsViewSet(ProjectViewSet):
    serializer_class = DatasetEvaluatorsSerializer

    def retrieve(self, request: Request, name: str) -> Response:
        dataset = self.find(Dataset.objects, name, "name")
        return self.answer({"assignments": load_assignments(dataset.stored_assignments)})

    @describe(body=DatasetEvaluatorsSerializer)
    def update(self, request: Request, name: str) -> Response:
        set_dataset_assignments(self.find(Dataset.objects, name, "name"), self.body["assignments"])
        return self.retrieve(request, name)


router = Router()
router.register("api/v1/experiments", ExperimentResultsViewSet)
_of_dataset = DatasetEvaluatorsViewSet.as_view({"get": "retrieve", "put": "update"})
urlpatterns = [*router.urls, *pairwise.router.urls, path("api/v1/datasets/<path:name>/evaluators", _of_dataset)]

"""`/api/v1/experiments`, their comparison, and the evaluators of a dataset."""

from typing import cast

from django.urls import path
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.pagination import CursorPages
from evalhub.api.routers import Router
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.datasets.models import Dataset
from scoring.executions.assignments import load_assignments
from scoring.executions.serializers import Assignments

from ..arrivals import arriving_items
from ..comparison import Comparison
from ..finding import find_runs
from ..limits import Kind, Limit, lower_scores
from ..models import Experiment, ExperimentQuerySet
from ..results import Results, overviews
from ..services import set_dataset_assignments
from ..verdicts import decide
from . import pairwise
from .serializers import ComparisonSerializer, ExperimentResultsSerializer, FoundRunsSerializer, VerdictSerializer


class ExperimentResultsQuery(Serializer):
    datasetName = serializers.CharField(required=False)
    name = serializers.CharField(required=False)


class FindQuery(Serializer):
    candidate = serializers.CharField(help_text="The run's name.")
    baseline = serializers.CharField(required=False, help_text="The baseline's name.")
    datasetName = serializers.CharField(required=False)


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
    lowerIsBetter = serializers.ListField(child=serializers.CharField(), default=list, help_text="A score's name.")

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

    def _is_behind(self) -> bool:
        return arriving_items(self.project.pk).exists()

    def _runs(self) -> ExperimentQuerySet:
        runs = cast(ExperimentQuerySet, self.get_queryset())
        name = self.query.pop("dataset_name", None)
        return runs if name is None else runs.filter(dataset=self.find(Dataset.objects, name, "name"))

    @action(["get"], detail=False, url_path="find")
    @describe(query=FindQuery, answer=FoundRunsSerializer)
    def by_name(self, request: Request) -> Response:
        """The runs that these names mean, without their figures."""
        is_behind = self._is_behind()
        found = find_runs(self._runs(), self.query["candidate"], self.query.get("baseline"))
        return self.answer(vars(found) | {"items_arriving": is_behind})

    def list(self, request: Request) -> Response:
        is_behind = self._is_behind()
        page = self.paginate_queryset(self._runs().filter(**self.query)) or []
        response = self.get_paginated_response(self.get_serializer(overviews(page), many=True).data)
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
        return self._decide(self._run("candidate"))

    def _run(self, side: str) -> Results:
        lower = lower_scores(self._limits, self.query["lower_is_better"])
        return Results(self.find(self.get_queryset(), self.query[side], "public_id"), lower)

    @property
    def _limits(self) -> tuple[Limit, ...]:
        return tuple(limit for kind in Kind for limit in self.query[kind])

    def _decide(self, subject: Results | Comparison) -> Response:
        return self.answer(decide(subject, self._limits))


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

"""`/dataset-run-items`, `/datasets/{name}/runs`, `/experiments` and `/experiment-items`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import Any, cast

from django.db.models import (
    Count,
    Exists,
    F,
    Max,
    Min,
    OuterRef,
    Prefetch,
    Q,
    QuerySet,
    TextField,
    Value,
    prefetch_related_objects,
)
from django.db.models.functions import Cast, Coalesce
from drf_spectacular.utils import extend_schema_field
from rest_framework import mixins, serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Choice, CommaSeparated, Id, OptionalText, Time, check_id
from evalhub.api.filtering import FilterParameter, combined
from evalhub.api.pagination import CursorPages, NumberedPages
from evalhub.api.routers import Router
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.datasets.models import Dataset, Item
from evalhub.db.keyset import Keyset
from evalhub.lib.ids import parse_id
from evalhub.lib.text import decode
from evalhub.masking.masks import mask_of
from evalhub.traces.filters.columns import Options, by_name
from evalhub.traces.ids import stored_id
from scoring.scores.models import OF_EXPERIMENT, Score
from scoring.scores.serializers import ScoreV3Serializer

from ..intake import link_run_item, pinned_moment
from ..models import Experiment, RunItem
from ..services import delete_experiment

# The sum keeps the database from going through the results of all runs in the order of their ids.
_OLDEST_FIRST = F("pk") + 0


class RunItemSerializer(Serializer):
    id = Id()
    datasetRunId = serializers.CharField(source="experiment.public_id")
    datasetRunName = serializers.CharField(source="experiment.name")
    datasetItemId = serializers.CharField(source="item_id")
    traceId = serializers.CharField()
    observationId = OptionalText(source="span_id")
    createdAt = Time(source="queued_at")
    updatedAt = Time(source="queued_at")


class RunItemBody(Serializer):
    runName = serializers.CharField(max_length=1000)
    runDescription = OptionalText()
    metadata = serializers.JSONField(default=None, allow_null=True)
    datasetItemId = serializers.CharField(trim_whitespace=False)
    traceId = OptionalText(validators=[check_id])
    observationId = OptionalText(validators=[check_id])
    datasetVersion = Time(default=None, allow_null=True)
    createdAt = Time(default=None, allow_null=True)


class RunItemQuery(Serializer):
    datasetId = serializers.CharField()
    runName = serializers.CharField()


class RunItemViewSet(mixins.ListModelMixin, ProjectViewSet):
    queryset = RunItem.objects.select_related("experiment").order_by(_OLDEST_FIRST)
    serializer_class = RunItemSerializer
    pagination_class = NumberedPages
    query_class = RunItemQuery

    def filter_queryset(self, items: QuerySet[RunItem, Any]) -> QuerySet[RunItem, Any]:
        runs = self.project.experiments.filter(dataset=parse_id(self.query["dataset_id"]), name=self.query["run_name"])
        return items.filter(experiment__in=list(runs.values_list("pk", flat=True)))

    @describe(body=RunItemBody)
    def create(self, request: Request) -> Response:
        body = self.body
        items = Item.objects.current().select_related("dataset")
        item = self.find(items, body["dataset_item_id"], "item_id", "dataset item")
        trace_id, span_id = stored_id(body["trace_id"]), stored_id(body["observation_id"])
        if not trace_id and not span_id:
            raise serializers.ValidationError("Send traceId or observationId.")
        mask = mask_of(self.project.pk)
        description, metadata = mask.text(body["run_description"]), mask.data(body["metadata"])
        run = Experiment(name=body["run_name"], description=description, metadata=metadata)
        trace_id = trace_id or self.find_observation(span_id).trace_id
        run_item = link_run_item(item, run, trace_id, span_id, body["dataset_version"])
        if body["created_at"]:
            run_item.queued_at = body["created_at"]
            run_item.save(update_fields=["queued_at"])
        return self.answer(run_item)


class DatasetRunSerializer(Serializer):
    id = serializers.CharField(source="public_id")
    name = serializers.CharField()
    description = OptionalText()
    metadata = serializers.JSONField(allow_null=True)
    datasetId = Id(allow_null=True)
    datasetName = serializers.CharField(source="dataset.name", allow_null=True)
    createdAt = Time()
    updatedAt = Time()


class DatasetRunWithItemsSerializer(DatasetRunSerializer):
    datasetRunItems = RunItemSerializer(source="items", many=True)


class DatasetRunViewSet(ProjectViewSet):
    serializer_class = DatasetRunSerializer
    pagination_class = NumberedPages
    lookup_url_kwarg = "run"
    lookup_value_converter = "path"

    def list(self, request: Request, name: str) -> Response:
        return self.answer_page(self.find(Dataset.objects, name, "name").experiments.order_by("-pk"))

    @describe(answer=DatasetRunWithItemsSerializer)
    def retrieve(self, request: Request, name: str, run: str) -> Response:
        experiment = self._run(name, run)
        prefetch_related_objects([experiment], Prefetch("items", RunItem.objects.order_by(_OLDEST_FIRST)))
        return self.answer(experiment)

    def destroy(self, request: Request, name: str, run: str) -> Response:
        delete_experiment(self._run(name, run))
        return self.answer({"message": "Deleted the run. Its traces are kept."})

    def _run(self, name: str, run: str) -> Experiment:
        if experiment := self.find(Dataset.objects, name, "name").experiments.filter(name=run).last():
            return experiment
        raise NotFound(f"The dataset {name!r} has no run {run!r}.")


class _WithScores(Serializer):
    scores = serializers.SerializerMethodField()

    @property
    def page(self) -> Sequence[Any]:
        return cast(Sequence[Any], self.parent.instance)

    def scores_by(self, column: str, condition: Q, **lookups: object) -> dict[str, list[Score]]:
        found = defaultdict(list)
        for score in sorted(self.project.scores.current().filter(condition, **lookups), key=attrgetter("pk")):
            found[getattr(score, column)].append(score)
        return found

    def shown_scores(self, scores: Iterable[Score]) -> object:
        return self._score_list.to_representation(list(islice(scores, self.context["view"].query["score_limit"])))

    @cached_property
    def _score_list(self) -> serializers.BaseSerializer:
        return ScoreV3Serializer(many=True, groups=["details", "subject"], context=self.context)


class _Metadata(serializers.JSONField):
    """The clients take only an object, so any other value goes under the key "metadata", as in Langfuse."""

    def to_representation(self, value: Any) -> Any:
        return value if isinstance(value, dict) else {"metadata": value}


class ExperimentSerializer(_WithScores, DatasetRunSerializer):
    """The times and the count are those of its results within the period that was asked for."""

    metadata = _Metadata(allow_null=True)
    startTime = Time()
    endTime = Time()
    itemCount = serializers.IntegerField()

    class Meta:
        groups = {"core": (), "metadata": ("metadata",), "scores": ("scores",)}

    @extend_schema_field(ScoreV3Serializer(many=True))
    def get_scores(self, experiment: Experiment) -> object:
        return self.shown_scores(self._scores_by_run[experiment.public_id])

    @cached_property
    def _scores_by_run(self) -> dict[str, list[Score]]:
        return self.scores_by("experiment_id", OF_EXPERIMENT, experiment_id__in=[run.public_id for run in self.page])


class _StoredText(serializers.JSONField):
    """Text that is answered as the JSON that it holds, if it holds any."""

    def to_representation(self, text: Any) -> Any:
        return decode(text)


class ExperimentItemSerializer(_WithScores):
    id = serializers.CharField(source="observation.span_id")
    traceId = serializers.CharField(source="observation.trace_id")
    startTime = Time(source="observation.start_time")
    endTime = Time(source="observation.ended_at", allow_null=True)
    level = serializers.CharField(source="observation.level")
    environment = serializers.CharField(source="observation.environment")
    experimentId = serializers.CharField(source="experiment.public_id")
    experimentName = serializers.CharField(source="experiment.name")
    experimentItemId = serializers.CharField(source="item_id")
    experimentDatasetId = Id(source="experiment.dataset_id", allow_null=True)
    experimentItemVersion = serializers.SerializerMethodField()
    input = _StoredText(source="observation.content.input", allow_null=True)
    output = _StoredText(source="observation.content.output", allow_null=True)
    expectedOutput = _StoredText(source="observation.content.expected_output", allow_null=True)
    metadata = serializers.JSONField(source="observation.content.metadata")
    experimentItemMetadata = _Metadata(source="observation.content.item_metadata", allow_null=True)
    experimentMetadata = _Metadata(source="experiment.metadata", allow_null=True)
    experimentDescription = OptionalText(source="experiment.description")

    class Meta:
        groups = {
            "core": (),
            "dataset": ("experimentDatasetId", "experimentItemVersion"),
            "io": ("input", "output", "expectedOutput"),
            "metadata": ("metadata",),
            "itemMetadata": ("experimentItemMetadata",),
            "experimentMetadata": ("experimentMetadata", "experimentDescription"),
            "scores": ("scores",),
        }

    def get_experimentItemVersion(self, item: RunItem) -> datetime | None:
        """The version of the dataset that the run asked for. It is null for a run on the items as they were then."""
        if item.linked_version is not None and item.source:
            return item.source.updated_at
        return pinned_moment(item.observation) if item.observation else None

    @extend_schema_field(ScoreV3Serializer(many=True))
    def get_scores(self, item: RunItem) -> object:
        return self.shown_scores(
            one for one in self._scores_by_trace[item.trace_id] if one.span_id in ("", item.span_id)
        )

    @cached_property
    def _scores_by_trace(self) -> dict[str, list[Score]]:
        # As an exclusion, so that the database does not look up every pair of a trace and a span.
        on_other_span = Q(span_id__gt="") & ~Q(span_id__in=[item.span_id for item in self.page])
        return self.scores_by("trace_id", ~on_other_span, trace_id__in=[item.trace_id for item in self.page])


def _columns(**fields: str) -> FilterParameter:
    return FilterParameter(by_name(*(Options(name, name, field) for name, field in fields.items())))


def _as_text(key: str) -> Coalesce:
    return Coalesce(Cast(key, TextField()), Value(""), output_field=TextField())


class _Query(Serializer):
    scoreLimit = serializers.IntegerField(min_value=1, max_value=1000, default=50)
    fromStartTime = Time(source="start__gte", required=False)
    toStartTime = Time(source="start__lt", required=False)
    datasetId = CommaSeparated(source="dataset_text__in")


class ExperimentQuery(_Query):
    fields_ = CommaSeparated(child=Choice(list(ExperimentSerializer.Meta.groups)))
    id = CommaSeparated(source="public_id__in")
    name = CommaSeparated(source="name__in")
    filter = _columns(id="public_id", name="name", datasetId="dataset_text")


class ExperimentItemQuery(_Query):
    fields_ = CommaSeparated(child=Choice(list(ExperimentItemSerializer.Meta.groups)))
    experimentId = CommaSeparated(source="run_id__in")
    experimentName = CommaSeparated(source="run_name__in")
    experimentItemId = CommaSeparated(source="item_id__in")
    filter = _columns(
        experimentId="run_id", experimentName="run_name", experimentItemId="item_id", datasetId="dataset_text"
    )


class _GroupedList(ProjectViewSet):
    @property
    def period(self) -> Q:
        return Q(**{key: moment for key, moment in self.query.items() if key.startswith("start__")})

    @property
    def matching(self) -> QuerySet[Any]:
        """The rows that match all but the period."""
        lookups = {key: value for key, value in self.query.items() if value and key.endswith(("__in", "filter"))}
        return self.get_queryset().filter(combined(lookups))


class _LastUpdatedFirst(CursorPages):
    keyset = Keyset("-updated_at")


class ExperimentViewSet(_GroupedList):
    queryset = Experiment.objects.select_related("dataset").alias(
        dataset_text=_as_text("dataset_id"), start=F("created_at")
    )
    serializer_class = ExperimentSerializer
    pagination_class = _LastUpdatedFirst
    query_class = ExperimentQuery

    def list(self, request: Request) -> Response:
        results = RunItem.objects.annotate(start=Coalesce("observation__start_time", "queued_at")).filter(self.period)
        is_empty = ~Exists(RunItem.objects.filter(experiment=OuterRef("pk")))
        runs = self.matching
        if since := self.query.get("start__gte"):
            # This spares reading the results of runs that ended long before. The day allows for a sender's clock.
            runs = runs.alias(quiet_from=F("updated_at") + timedelta(days=1)).filter(quiet_from__gte=since)
        runs = runs.filter(Q(Exists(results.filter(experiment=OuterRef("pk")))) | Q(is_empty, self.period))
        page = self.paginate_queryset(runs) or []
        totals = results.filter(experiment__in=page).values("experiment")
        end = Max(Coalesce("observation__end_time", "queued_at"))
        found = {
            row.pop("experiment"): row
            for row in totals.annotate(start_time=Min("start"), end_time=end, item_count=Count("*"))
        }
        for run in page:
            vars(run).update(
                found.get(run.pk, {"start_time": run.created_at, "end_time": run.updated_at, "item_count": 0})
            )
        return self.get_paginated_response(
            self.get_serializer(page, many=True, groups=self.query.get("fields", ())).data
        )


class _NewestFirst(CursorPages):
    keyset = Keyset("-start")


class ExperimentItemViewSet(_GroupedList):
    queryset = (
        RunItem.objects.filter(observation__isnull=False)
        .prefetch_related("experiment", "observation__content", "source")
        .alias(run_id=F("experiment__public_id"), run_name=F("experiment__name"))
        .alias(dataset_text=_as_text("experiment__dataset_id"))
        .annotate(start=F("started_at"))
    )
    serializer_class = ExperimentItemSerializer
    pagination_class = _NewestFirst
    query_class = ExperimentItemQuery

    def list(self, request: Request) -> Response:
        return self.answer_page(self.matching.filter(self.period), groups=self.query.get("fields") or ["dataset"])


router = Router()
router.register("api/public/dataset-run-items", RunItemViewSet)
router.register("api/public/datasets/<path:name>/runs", DatasetRunViewSet)
router.register("api/public/experiments", ExperimentViewSet)
router.register("api/public/experiment-items", ExperimentItemViewSet)
urlpatterns = router.urls

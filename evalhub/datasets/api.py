"""`/v2/datasets` and `/dataset-items`."""

import uuid
from dataclasses import replace
from typing import Any, Literal

from django.db.models import QuerySet
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.errors import ConflictError
from evalhub.api.fields import Choice, OptionalText, Time, check_id
from evalhub.api.pagination import NumberedPages
from evalhub.api.routers import Router
from evalhub.api.serializers import ModelSerializer, Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.db import write_transaction
from evalhub.media.items import MediaReferences

from . import services
from .import_api import DatasetImportViewSet
from .models import HAS_TWO_IDS, MAX_ID_LENGTH, Dataset, Item
from .writing import DATASETS, Entry


def _given(body: dict[str, Any]) -> dict[str, Any]:
    """The Python SDK sends null for every option that was left out."""
    return {key: value for key, value in body.items() if value is not None}


class DatasetSerializer(ModelSerializer):
    class Meta:
        model = Dataset
        fields = (
            *("id", "projectId", "name", "description", "metadata"),
            *("inputSchema", "expectedOutputSchema", "createdAt", "updatedAt"),
        )
        null_if_blank = ("description",)


class DatasetBody(ModelSerializer):
    class Meta:
        model = Dataset
        fields = ("name", "description", "metadata", "inputSchema", "expectedOutputSchema")
        extra_kwargs = {"description": {"allow_null": True, "allow_blank": True}}


class DatasetViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    queryset = Dataset.objects.order_by("-pk")
    serializer_class = DatasetSerializer
    pagination_class = NumberedPages
    lookup_field = "name"
    lookup_value_converter = "path"

    @describe(body=DatasetBody)
    def create(self, request: Request) -> Response:
        """Creates the dataset, or updates the one of that name."""
        while True:
            dataset = services.named_or_new(self.project, self.body["name"])
            vars(dataset).update(_given(self.body))
            dataset.clean()
            with write_transaction(self.project.pk, DATASETS):
                # Otherwise another request has just made it, and it is to be updated.
                if dataset.pk or not self.project.datasets.filter(name=dataset.name).exists():
                    return self.answer(services.store_dataset(dataset))


class DatasetItemSerializer(ModelSerializer):
    id = serializers.CharField(source="item_id")
    status = serializers.SerializerMethodField()
    datasetName = serializers.CharField(source="dataset.name")
    mediaReferences = MediaReferences()

    class Meta:
        model = Item
        fields = (
            *("id", "status", "datasetId", "datasetName", "input", "expectedOutput", "metadata"),
            *("sourceTraceId", "sourceObservationId", "mediaReferences", "createdAt", "updatedAt"),
        )
        sources = {"sourceObservationId": "source_span_id"}
        null_if_blank = ("sourceTraceId", "sourceObservationId")

    def get_status(self, item: Item) -> Literal["ACTIVE", "ARCHIVED"]:
        return "ARCHIVED" if item.is_archived else "ACTIVE"


class DatasetItemBody(ModelSerializer):
    datasetName = serializers.CharField()
    id = OptionalText(max_length=MAX_ID_LENGTH)
    status = Choice(["ACTIVE", "ARCHIVED"], required=False, allow_null=True)

    class Meta:
        model = Item
        _sources = ("sourceTraceId", "sourceObservationId")
        fields = ("datasetName", "id", "input", "expectedOutput", "metadata", *_sources, "status")
        sources = DatasetItemSerializer.Meta.sources
        extra_kwargs = {name: {"allow_null": True, "validators": [check_id]} for name in _sources}


class DatasetItemQuery(Serializer):
    datasetName = serializers.CharField(required=False)
    sourceTraceId = serializers.CharField(required=False)
    sourceObservationId = serializers.CharField(source="source_span_id", required=False)
    version = Time(required=False)


class DatasetItemViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    """Lists have the newest item first, as in Langfuse."""

    queryset = Item.objects.current().select_related("dataset")
    serializer_class = DatasetItemSerializer
    pagination_class = NumberedPages
    query_class = DatasetItemQuery
    lookup_field = "item_id"
    lookup_value_converter = "path"
    noun = "dataset item"

    def filter_queryset(self, items: QuerySet[Item, Any]) -> QuerySet[Item, Any]:
        name, moment = self.query.pop("dataset_name", ""), self.query.pop("version", None)
        if name:
            dataset = self.find(Dataset.objects, name, "name")
            version = dataset.version_at(moment) if moment else None
            return dataset.active_items(version).filter(**self.query).order_by("-position")
        if moment:
            raise serializers.ValidationError({"version": "A version needs datasetName."})
        return items.filter(is_archived=False, **self.query).order_by("-pk")

    @describe(body=DatasetItemBody)
    def create(self, request: Request) -> Response:
        """Creates the item, or changes the given fields of the one with that id."""
        body = _given(self.body)
        dataset = self.find(Dataset.objects, body.pop("dataset_name"), "name")
        item_id = body.pop("id") or str(uuid.uuid4())
        if status := body.pop("status", None):
            body["is_archived"] = status == "ARCHIVED"
        same = self.project.dataset_items.filter(item_id=item_id)
        while True:
            if other := same.exclude(dataset=dataset).first():
                raise ConflictError(f"The id {item_id!r} belongs to an item of the dataset “{other.dataset}”.")
            before = same.current().first() or dataset.items.current().filter(HAS_TWO_IDS, key=item_id).first()
            item_id = before.item_id if before else item_id
            entry = replace(Entry.of(before) if before else Entry(item_id), **body)
            writer = services.check_items(dataset, [entry], f"{'Changed' if before else 'Added'} the item {item_id}")
            if services.write_unless_changed(writer, item_id, before.pk if before else None):
                return self.answer(self.find(self.get_queryset(), item_id, "item_id", self.noun))

    def destroy(self, request: Request, item_id: str) -> Response:
        item = self.get_object()
        services.delete_items(item.dataset, Item.objects.filter(pk=item.pk))
        return self.answer({"message": "Deleted the item. Earlier versions and experiments keep it."})


router = Router()
router.register("api/public/v2/datasets", DatasetViewSet)
router.register("api/public/dataset-items", DatasetItemViewSet)
router.register("api/v1/dataset-imports", DatasetImportViewSet)
urlpatterns = router.urls

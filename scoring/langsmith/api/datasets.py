"""`/datasets`, with their versions, tags and splits."""

from typing import Literal, cast
from uuid import UUID

from django.db.models import Count, F, Max, Q, QuerySet
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.errors import ConflictError
from evalhub.datasets.models import Change, Dataset, Item
from evalhub.datasets.services import delete_dataset, save_dataset
from evalhub.datasets.writing import DATASETS
from evalhub.db import write_transaction
from evalhub.traces.filters.expressions import search

from ..examples import LATEST, example_id, version_as_of
from ..filter_language import json_object
from ..ids import Kind
from ..reading import Json, Strict, as_object, contains
from ..tracing_projects import Name
from .base import LangSmithViewSet, One, Page

# The key of a dataset's metadata that holds its type, unless that is the usual one.
_DATA_TYPE = "ls_data_type"
_DataType = Literal["kv", "llm", "chat"]


class DatasetBody(Strict):
    name: str | None = None
    description: str | None = None
    data_type: _DataType | None = None
    inputs_schema_definition: Json | None = None
    outputs_schema_definition: Json | None = None
    metadata: Json | None = None
    extra: Json = {}


class DatasetQuery(Page):
    id: list[UUID] = []
    name: str | None = None
    name_contains: str = ""
    data_type: _DataType | None = None
    metadata: str = "{}"


class AsOf(Strict):
    as_of: str = ""


class VersionQuery(AsOf):
    tag: str = ""


class VersionsQuery(Page):
    search: str = ""


class DiffQuery(Strict):
    from_version: str
    to_version: str


class TagBody(Strict):
    as_of: str
    tag: Name


def _metadata(dataset: Dataset) -> Json:
    return as_object("metadata", dataset.metadata) or {}


def as_dataset(dataset: Dataset) -> Json:
    metadata = dict(_metadata(dataset))
    return {
        "id": Kind.DATASET.uuid(dataset.pk),
        "tenant_id": Kind.WORKSPACE.uuid(dataset.project_id),
        "name": dataset.name,
        "description": dataset.description or None,
        "data_type": metadata.pop(_DATA_TYPE, "kv"),
        "metadata": metadata,
        "inputs_schema_definition": dataset.input_schema,
        "outputs_schema_definition": dataset.expected_output_schema,
        "example_count": dataset.active_items().count(),
        **dataset.experiments.aggregate(session_count=Count("pk"), last_session_start_time=Max("created_at")),
        "created_at": dataset.created_at,
        "modified_at": dataset.updated_at,
    }


def _as_versions(dataset: Dataset, changes: QuerySet[Change]) -> list[Json]:
    tags = [(LATEST, dataset.version), *dataset.version_tags.order_by("name").values_list("name", "version")]
    return [
        {"as_of": created_at, "tags": [name for name, version in tags if version == number]}
        for number, created_at in changes.order_by("-number").values_list("number", "created_at")
    ]


class DatasetViewSet(LangSmithViewSet):
    with_parameters = ("list", "retrieve", "versions", "version", "diff")

    def list(self, request: Request) -> Response:
        query, rows = self.parameters(DatasetQuery), self.project.datasets.order_by("-pk")
        if query.id:
            rows = rows.filter(pk__in=map(Kind.DATASET.number, query.id))
        if query.name is not None:
            rows = rows.filter(name=query.name)
        if query.name_contains:
            rows = rows.filter(search(F("name"), query.name_contains))
        wanted = json_object(query.metadata) | ({_DATA_TYPE: query.data_type} if query.data_type else {})
        found = (row for row in rows.iterator() if contains({_DATA_TYPE: "kv"} | _metadata(row), wanted))
        return Response([as_dataset(row) for row in query.of(found)])

    def create(self, request: Request) -> Response:
        return Response(as_dataset(self.save(Dataset(project=self.project), self.sent(DatasetBody))))

    def partial_update(self, request: Request, id: UUID) -> Response:
        return Response(as_dataset(self.save(self.dataset(id), self.sent(DatasetBody))))

    def save(self, dataset: Dataset, body: DatasetBody) -> Dataset:
        if self.project.datasets.filter(name=body.name).exclude(pk=dataset.pk).exists():
            raise ConflictError(f"A dataset named “{body.name}” already exists.")
        metadata = as_object("metadata", body.extra.get("metadata", body.metadata))
        if (data_type := body.data_type or _metadata(dataset).get(_DATA_TYPE, "kv")) != "kv":
            metadata = (_metadata(dataset) if metadata is None else metadata) | {_DATA_TYPE: data_type}
        given = {"name": body.name, "description": body.description, "metadata": metadata}
        given |= {"input_schema": body.inputs_schema_definition}
        given |= {"expected_output_schema": body.outputs_schema_definition}
        vars(dataset).update({field: value for field, value in given.items() if value is not None})
        return save_dataset(dataset)

    def retrieve(self, request: Request, id: UUID) -> Response:
        self.parameters(One)
        return Response(as_dataset(self.dataset(id)))

    def destroy(self, request: Request, id: UUID) -> Response:
        delete_dataset(self.dataset(id))
        return Response({"message": "Deleted the dataset. Its experiments stay."})

    def versions(self, request: Request, id: UUID) -> Response:
        dataset, query = self.dataset(id), self.parameters(VersionsQuery)
        versions, text = _as_versions(dataset, dataset.changes.all()), query.search.lower()
        return Response(query.of(one for one in versions if not text or any(text in t.lower() for t in one["tags"])))

    def version(self, request: Request, id: UUID) -> Response:
        dataset, query = self.dataset(id), self.parameters(VersionQuery)
        return Response(_version(dataset, query.tag or query.as_of)[1])

    def tag(self, request: Request, id: UUID) -> Response:
        dataset, body = self.dataset(id), self.sent(TagBody)
        if body.tag == LATEST:
            raise ValidationError(f"The tag “{LATEST}” always names the newest version.")
        with write_transaction(self.project.pk, DATASETS):
            dataset.version_tags.update_or_create(name=body.tag, defaults={"version": _version(dataset, body.as_of)[0]})
        return Response(_version(dataset, body.tag)[1])

    def diff(self, request: Request, id: UUID) -> Response:
        dataset, query = self.dataset(id), self.parameters(DiffQuery)
        old, new = (version_as_of(dataset, as_of) for as_of in (query.from_version, query.to_version))
        before, after = _only_in(dataset, old, new), _only_in(dataset, new, old)
        return Response(
            {
                "examples_added": [id for id in after if id not in before],
                "examples_removed": [id for id in before if id not in after],
                "examples_modified": [id for id in after if before.get(id, after[id]) != after[id]],
            }
        )


def _version(dataset: Dataset, as_of: str) -> tuple[int, Json]:
    number = version_as_of(dataset, as_of)
    if not (versions := _as_versions(dataset, dataset.changes.filter(number=number))):
        raise NotFound(f"The dataset “{dataset}” had no version at that time.")
    return number, versions[0]


def _only_in(dataset: Dataset, version: int, other: int) -> dict[str, str]:
    """By the example's id, the fingerprint of each row that the one version has and the other has not."""
    items = dataset.active_items(version).filter(Q(added_in__gt=other) | Q(removed_in__lte=other)).order_by("position")
    rows = items.values_list("item_id", "dataset_id", "position", "fingerprint", named=True)
    return {example_id(cast(Item, row)): row.fingerprint for row in rows}

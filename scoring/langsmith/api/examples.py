"""`/examples`, and the multipart endpoints of a dataset's examples."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal
from uuid import UUID

from django.db.models import TextField
from django.db.models.functions import Cast
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.datasets.models import Dataset, Item, ItemQuerySet
from evalhub.db import among
from evalhub.media.services import Files

from .. import examples
from ..examples import SPLIT, Example
from ..filter_language import json_object, parse
from ..ids import Kind
from ..reading import Json, Strict, contains, read
from .base import LangSmithViewSet, Page
from .bodies import request_parts
from .datasets import AsOf

# Many examples have the same metadata, so the answer is kept for this many different ones.
_REMEMBERED = 1000
_Field = Literal[
    "id", "dataset_id", "inputs", "outputs", "metadata", "source_run_id", "attachment_urls", "created_at", "modified_at"
]


class ExampleQuery(Page):
    dataset: UUID | None = None
    id: list[UUID] = []
    as_of: str = ""
    splits: list[str] = []
    metadata: str = ""
    filter: str = ""
    # Inputs and outputs are always in the answer, and never behind an address.
    inline_s3_urls: bool = True
    select: list[_Field] = []
    exclude_default_fields: bool = False


class ExampleIds(Strict):
    example_ids: list[UUID]


class SplitOperation(Strict):
    key: Literal["dataset_split"]
    operation: Literal["array_add", "array_remove"]
    values: list[str]


class SplitOperations(ExampleIds):
    operations: list[SplitOperation]


class SplitChange(Strict):
    """As older SDKs send it."""

    split_name: str
    examples: list[UUID]
    remove: bool = False


class ExampleViewSet(LangSmithViewSet):
    with_parameters = ("list", "retrieve", "destroy_many", "splits")

    def retrieve(self, request: Request, id: UUID) -> Response:
        [dataset] = self._datasets_of([id])
        version = examples.version_as_of(dataset, self.parameters(AsOf).as_of)
        if not (item := examples.items_of(self.project, [id]).at(version).filter(is_archived=False).first()):
            raise NotFound(f"The dataset “{dataset}” has no example {id} in that version.")
        return Response(examples.as_examples([item], self.attachments)[0])

    def create(self, request: Request) -> Response:
        return Response(self._add([self.sent(Example)])[0])

    def create_many(self, request: Request) -> Response:
        return Response(self._add([read(Example, one) for one in self.sent(list[Json])]))

    def partial_update(self, request: Request, id: UUID) -> Response:
        return self._change_in_place([read(Example, self.sent(Json) | {"id": str(id)})])

    def update_many(self, request: Request) -> Response:
        return self._change_in_place([read(Example, one) for one in self.sent(list[Json])])

    def destroy(self, request: Request, id: UUID) -> Response:
        return self._delete([id])

    def destroy_many(self, request: Request) -> Response:
        return self._delete(self.parameters(ExampleIds).example_ids)

    def upload(self, request: Request, id: UUID) -> Response:
        dataset = self.dataset(id)
        examples.add_examples(dataset, sent := self._parts())
        return _written(dataset, sent)

    def upload_changes(self, request: Request, id: UUID) -> Response:
        dataset = self.dataset(id)
        _change(dataset, sent := self._parts())
        return _written(dataset, sent)

    def splits(self, request: Request, id: UUID) -> Response:
        dataset = self.dataset(id)
        items = dataset.active_items(examples.version_as_of(dataset, self.parameters(AsOf).as_of))
        every = items.values_list("metadata", flat=True).distinct().iterator()
        return Response(sorted({name for metadata in every for name in examples.splits_of(metadata)}))

    def change_splits(self, request: Request, id: UUID) -> Response:
        dataset, body = self.dataset(id), self.sent(SplitOperations)
        for one in body.operations:
            _move(dataset, body.example_ids, one.values, remove=one.operation == "array_remove")
        return Response({"example_ids": body.example_ids, "count": len(body.example_ids)})

    def change_split(self, request: Request, id: UUID) -> Response:
        body = self.sent(SplitChange)
        _move(self.dataset(id), body.examples, [body.split_name], remove=body.remove)
        return Response(body.examples)

    def _parts(self) -> list[Example]:
        """A part is named by its example's id, and then by the field or the attachment that it holds."""
        fields: dict[str, Json] = defaultdict(dict)
        media: dict[str, dict[str, str]] = defaultdict(dict)
        files = Files(self.project)
        for part in request_parts(self.request):
            match part.name.split(".", 2):
                case [id]:
                    fields[id] |= read(Json, part.json())
                case [id, "inputs" | "outputs" | "attachments_operations" as field]:
                    fields[id][field] = part.json()
                case [id, "attachment", name]:
                    fields.setdefault(id, {})
                    media[id][name] = files.add(part.data, part.content_type, item_key=id[:36])
                case _:
                    raise ValidationError(f"An example has no part “{part.name[:100]}”.")
        files.keep()
        return [read(Example, own | {"id": id, "media": media[id]}) for id, own in fields.items()]

    def _add(self, sent: Sequence[Example]) -> list[Json]:
        if len(ids := {example.dataset_id for example in sent}) != 1 or not (dataset_id := ids.pop()):
            raise ValidationError("All examples of a request need the same dataset_id.")
        examples.add_examples(dataset := self.dataset(dataset_id), sent)
        items = examples.current_items(dataset, (example.id for example in sent))
        return examples.as_examples([items[str(example.id)] for example in sent], self.attachments)

    def _change_in_place(self, sent: Sequence[Example]) -> Response:
        for dataset, ids in self._datasets_of([example.id for example in sent]).items():
            _change(dataset, [example for example in sent if example.id in ids])
        return Response({"message": f"{len(sent)} examples updated"})

    def _delete(self, ids: Collection[UUID]) -> Response:
        for dataset, own in self._datasets_of(ids).items():
            examples.edit_examples(dataset, own, "Deleted", lambda _, entry: replace(entry, is_deleted=True))
        return Response({"message": "Deleted. Earlier versions and experiments keep their examples."})

    def _datasets_of(self, ids: Collection[UUID]) -> dict[Dataset, set[UUID]]:
        found: dict[Dataset, set[UUID]] = defaultdict(set)
        for item in examples.items_of(self.project, ids).select_related("dataset").defer("input", "expected_output"):
            found[item.dataset].add(UUID(examples.example_id(item)))
        if missing := set(ids).difference(*found.values()):
            raise NotFound(f"This project has no example {min(missing)}.")
        return found

    def _asked_for(self, query: ExampleQuery) -> ItemQuerySet:
        if query.dataset:
            dataset = self.dataset(query.dataset)
            items = dataset.active_items(examples.version_as_of(dataset, query.as_of))
        elif query.id and not query.as_of:
            items = self.project.dataset_items.current().filter(is_archived=False)
        else:
            raise ValidationError("Name a dataset, or else the ids of examples without as_of.")
        if query.id:
            items = items.filter(pk__in=examples.items_of(self.project, query.id).values("pk"))
        return items.order_by("dataset", "position")

    def list(self, request: Request) -> Response:
        query = self.parameters(ExampleQuery)
        items = self._asked_for(query)
        page = query.of(
            _matching(items, query)
            if query.splits or query.metadata or query.filter
            else items.values_list("pk", flat=True)
        )
        rows = Item.objects.filter(among("pk", page)).order_by("dataset", "position")
        found = examples.as_examples([*rows], self.attachments)
        if query.exclude_default_fields:
            return Response([{name: one[name] for name in ("id", "dataset_id", *query.select)} for one in found])
        # The Python SDK downloads each attachment whose address it is given.
        return Response(
            [one if "attachment_urls" in query.select else one | {"attachment_urls": None} for one in found]
        )


def _matching(items: ItemQuerySet, query: ExampleQuery) -> Iterable[int]:
    wanted = json_object(query.metadata or "{}")
    test = examples.example_filter(parse(query.filter)) if query.filter else bool

    @lru_cache(maxsize=_REMEMBERED)
    def matches(stored: str | None) -> bool:
        metadata = examples.shown_metadata(stored and json.loads(stored))
        is_in_split = not query.splits or bool({*query.splits} & {*metadata[SPLIT]})
        return is_in_split and contains(metadata, wanted) and test(metadata)

    return (pk for pk, stored in items.values_list("pk", Cast("metadata", TextField())).iterator() if matches(stored))


def _change(dataset: Dataset, sent: Sequence[Example]) -> None:
    by_id = {str(example.id): example for example in sent}
    if any(
        one.created_at or one.source_run_id or one.dataset_id not in (None, UUID(Kind.DATASET.uuid(dataset.pk)))
        for one in sent
    ):
        raise ValidationError("An example keeps its dataset, its source run and the time when it was created.")
    ids = [example.id for example in sent]
    examples.edit_examples(dataset, ids, "Changed", lambda id, entry: examples.as_entry(by_id[id], entry))


def _move(dataset: Dataset, ids: Collection[UUID], splits: Sequence[str], *, remove: bool) -> None:
    verb = "Changed the splits of"
    examples.edit_examples(dataset, ids, verb, lambda _, entry: examples.with_split(entry, splits, remove=remove))


def _written(dataset: Dataset, sent: Sequence[Example]) -> Response:
    as_of = dataset.changes.filter(number=dataset.version).values_list("created_at", flat=True).first()
    return Response({"count": len(sent), "example_ids": [example.id for example in sent], "as_of": as_of})

"""Datasets and their items, from records in Langfuse's shapes."""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from django.utils import timezone

from evalhub.datasets.models import Dataset, Item
from evalhub.datasets.services import save_dataset
from evalhub.datasets.writing import DATASETS, Entry
from evalhub.db import update_rows, write_transaction
from evalhub.lib.ids import parse_id
from evalhub.lib.text import dump_json, parse_json
from scoring.langsmith.examples import write_examples

from .copying import Change, Kind, date_of, first_number, owner_among, states_by_number
from .remote import Json
from .traces import copy_files

_SETTINGS = {
    "name": "name",
    "description": "description",
    "metadata": "metadata",
    "input_schema": "inputSchema",
    "expected_output_schema": "expectedOutputSchema",
}
_COPIED = "Copied from the source:"


class Datasets(Kind):
    """One of the same name that is here already keeps its settings, and gets the source's items besides its own."""

    name = "datasets"
    volatile = ("updatedAt",)

    def find(self, record: Json) -> str:
        return first_number(self.project.datasets.filter(name=record["name"]))

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        return states_by_number(self.project.datasets.all(), local_ids, *_SETTINGS)

    def write_one(self, change: Change) -> str:
        record, stored = change.record, self.project.datasets.filter(pk=parse_id(change.local_id)).first()
        dataset = stored or Dataset(project=self.project, created_at=date_of(record, "createdAt"))
        vars(dataset).update({field: record.get(name) for field, name in _SETTINGS.items()})
        dataset.description = dataset.description or ""
        return str(save_dataset(dataset).pk)


class Items(Kind):
    """The records of one call are all of one dataset."""

    name = "dataset items"
    step = 500
    volatile = ("mediaReferences", "datasetName", "updatedAt", "attachment_urls")

    def owner(self, record: Json) -> str:
        return owner_among(self.project, record.get("sourceTraceId"), record.get("sourceObservationId"))

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        """Each edit makes a new row."""
        return dict(self.project.dataset_items.filter(item_id__in=local_ids).current().values_list("item_id", "pk"))

    def entry(self, change: Change) -> Entry:
        record = change.record
        return Entry(
            change.local_id,
            record.get("input"),
            record.get("expectedOutput"),
            record.get("metadata"),
            is_archived=record.get("status") == "ARCHIVED",
            source_trace_id=str(record.get("sourceTraceId") or ""),
            source_span_id=str(record.get("sourceObservationId") or ""),
        )

    def write(self, changes: Sequence[Change]) -> None:
        number = self.copier.local_number(Datasets, changes[0].record["datasetId"])
        if (dataset := self.project.datasets.filter(pk=number).first()) is None:
            raise ValueError("Its dataset is not here.")
        dates = {change.local_id: _dates(change.record) for change in changes}
        copy_files(self.copier, changes)
        entries, items = list(map(self.entry, changes)), self.project.dataset_items.filter(item_id__in=dates)
        if other := items.exclude(dataset=dataset).first():
            raise ValueError(f"Its id belongs to an item of the dataset “{other.dataset}”.")

        def plan() -> list[Entry]:
            stored = {item.item_id: Entry.of(item).as_json() for item in items.current()}
            return [entry for entry in entries if stored.get(entry.key) != entry.as_json()]

        version_before = dataset.version
        write_examples(dataset, _COPIED, plan)
        with write_transaction(self.project.pk, DATASETS):
            update_rows(Item, [{"id": pk} | dates[id] for pk, id in items.current().values_list("pk", "item_id")])
            if dataset.version != version_before:
                _date_newest_version(dataset, max(own["updated_at"] for own in dates.values()))


def _dates(record: Json) -> dict[str, datetime]:
    return {"created_at": date_of(record, "createdAt"), "updated_at": date_of(record, "updatedAt", "createdAt")}


def _date_newest_version(dataset: Dataset, moment: datetime) -> None:
    """The SDKs ask for a version by its time at the source. A dataset that was also changed here keeps its times."""
    newest = dataset.changes.order_by("-number")
    if not newest.exclude(summary__startswith=_COPIED).exists():
        earlier = newest.values_list("created_at", flat=True)[1:2]
        newest.filter(number=dataset.version).update(created_at=max([min(moment, timezone.now()), *earlier]))


def oldest_first(records: Iterable[Any], field: str, *, is_newest_first: bool) -> Iterator[Any]:
    """Items take their places in the order in which they are written. Meanwhile they wait in a file."""
    with tempfile.TemporaryFile() as file:
        places = []
        for record in records:
            created = record.get(field) if isinstance(record, dict) else None
            places.append((str(created), file.tell()))
            file.write(dump_json(record).encode() + b"\n")
        for _, offset in sorted(places[::-1] if is_newest_first else places, key=lambda place: place[0].rstrip("Z")):
            file.seek(offset)
            yield parse_json(file.readline().decode())

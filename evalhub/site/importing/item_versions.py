"""Copies a dataset's items as each experiment saw them, and then as they are now."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.utils import timezone

from evalhub.datasets.models import Item

from .datasets import Datasets, Items
from .experiments import Experiments
from .models import short_key
from .remote import Json
from .running import Import


@dataclass
class ItemVersions:
    job: Import
    kind: type[Items]
    # The dataset's id at the source.
    dataset_id: str
    # Its items, the oldest first, as they were at a time or as they are now.
    items_at: Callable[[datetime | None], Iterable[Any]]

    def copy(self, kind: type[Experiments], experiments: list[Json]) -> None:
        """An experiment takes the version that its dataset has when it is written, so each follows its items."""
        for moment, group in sorted(self._new_by_moment(kind, experiments).items()):
            with self.job.noting_failures(self.kind):
                listed: set[str] = set()
                self.job.copy(self.kind, self._listing(moment, listed))
                # A source lists none for a time before it kept versions. Such an experiment gets the current ones.
                if listed:
                    self._archive_others(listed, moment)
                    self.job.copy(kind, group)
        current: set[str] = set()
        # A resumed import that has met another experiment has replaced the current items, and must read them again.
        part = self.dataset_id, len(experiments)
        records = self._listing(None, current)
        self.job.read_whole(self.kind, records, part, then=lambda: self._archive_others(current, timezone.now()))

    def _new_by_moment(self, kind: type[Experiments], experiments: list[Json]) -> dict[datetime, list[Json]]:
        known, groups = set(self.job.copies(kind).values_list("key", flat=True)), defaultdict(list)
        for record in experiments:
            if short_key(str(record["id"])) not in known:
                # Copying such a record reports what is wrong with it.
                with suppress(ValueError, TypeError, AttributeError):
                    groups[kind.moment_of_items(record)].append(record)
        return groups

    def _listing(self, moment: datetime | None, keys: set[str]) -> Iterator[Any]:
        for record in self.items_at(moment):
            if isinstance(record, dict):
                keys.add(short_key(str(record.get("id"))))
            yield record

    def _archive_others(self, listed: set[str], moment: datetime) -> None:
        """The source lists neither archived nor deleted items. New experiments must not run on them here either."""
        dataset = self.job.local_number(Datasets, self.dataset_id)
        active = Item.objects.filter(dataset=dataset, is_archived=False).current()
        copies = self.job.copies(Items).filter(local_id__in=active.values("item_id")).exclude(state="")
        keys = {id: key for key, id in copies.values_list("key", "local_id") if key not in listed}
        shared = {"datasetId": self.dataset_id, "status": "ARCHIVED", "updatedAt": moment.isoformat()}
        others = (item for item in (active.stream() if keys else ()) if item.item_id in keys)
        self.job.copy(Items, (_as_record(item) | shared | {"id": keys[item.item_id]} for item in others))


def _as_record(item: Item) -> Json:
    return {
        "input": item.input,
        "expectedOutput": item.expected_output,
        "metadata": item.metadata,
        "sourceTraceId": item.source_trace_id,
        "sourceObservationId": item.source_span_id,
        "createdAt": item.created_at.isoformat(),
    }

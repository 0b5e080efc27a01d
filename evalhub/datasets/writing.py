"""Makes a dataset's next version. A large change is staged in short steps, then published whole or not at all."""

import math
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import count, islice, repeat
from operator import attrgetter
from typing import Any

import msgspec
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from evalhub.db import among, insert_rows, write_transaction
from evalhub.db.keyset import Keyset
from evalhub.masking.masks import dataset_mask_of
from evalhub.media.references import START, references_in
from evalhub.media.services import keep_for_items

from .files.limits import MAX_FILES_PER_ITEM, MAX_ITEM_SIZE
from .models import CONTENT, HAS_TWO_IDS, MAX_ID_LENGTH, ROWS_PER_STEP, SIZE_PER_STEP, Dataset, Item, fingerprint
from .schemas import Guard

DATASETS = "datasets"
# What an entry says of an item, besides its key.
KEPT = (*CONTENT, "is_archived", "source_trace_id", "source_span_id")
# A writer renews it with each step. It is how long a dataset stays closed after its writer was killed.
_LEASE = timedelta(seconds=10)
_ENTRIES_PER_MASK = 200
_IDENTITY = ("item_id", "key", "position", "created_at")
_kept = attrgetter(*KEPT)


class BusyError(ValidationError):
    def __init__(self, dataset: Dataset) -> None:
        left = dataset.writing_until - timezone.now() if dataset.writing_until else _LEASE
        super().__init__(
            f"An import or a large change of “{dataset}” is running. Try again when it has ended, or, if the server "
            f"was stopped during it, in {max(math.ceil(left.total_seconds()), 2)} seconds."
        )


class StaleError(ValidationError):
    def __init__(self, dataset: Dataset) -> None:
        super().__init__(f"Someone changed “{dataset}” at the same time, so nothing was saved. Try again.")


class ItemError(ValueError):
    def __init__(self, index: int, key: str, field: str, reason: str) -> None:
        super().__init__(reason)
        self.index, self.key, self.field = index, key, field


@dataclass(slots=True)
class Entry:
    """What an item is to be."""

    key: str
    input: Any = None
    expected_output: Any = None
    metadata: Any = None
    is_archived: bool = False
    source_trace_id: str = ""
    source_span_id: str = ""
    is_deleted: bool = False
    # The id that files are to have for the item from now on. Its id in the API stays.
    new_key: str = ""

    @classmethod
    def of(cls, item: Item) -> "Entry":
        return cls(item.key, *_kept(item))

    def as_json(self) -> bytes:
        """Entries are compared as this, since in Python true equals 1."""
        return msgspec.json.encode((self.is_deleted, *_kept(self)))


def _in_steps(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """As many at a time as one transaction may write. Raises ItemError for one that is too large."""
    step, size = list[Entry](), 0
    for index, entry in enumerate(entries):
        text = entry.as_json()
        if len(text) > MAX_ITEM_SIZE and len(text.decode()) > MAX_ITEM_SIZE:
            raise ItemError(index, entry.key, "input", f"the item is larger than {MAX_ITEM_SIZE >> 20} MiB")
        if text.count(START.encode()) > MAX_FILES_PER_ITEM:
            raise ItemError(index, entry.key, "input", f"the item refers to more than {MAX_FILES_PER_ITEM:,} files")
        if not 0 < len(entry.key) <= MAX_ID_LENGTH:
            raise ItemError(index, entry.key, "key", f"an id has 1 to {MAX_ID_LENGTH} characters")
        step.append(entry)
        if (size := size + len(text)) > SIZE_PER_STEP or len(step) >= ROWS_PER_STEP:
            yield step
            step, size = [], 0
    if step:
        yield step


def masker(dataset: Dataset) -> Callable[[Entry], Entry]:
    """What masks entries as the project asks. A mask remembers what it has seen, so a new one is taken now and then."""
    if not dataset_mask_of(dataset.project_id):
        return lambda entry: entry
    masks = (mask for _ in count() for mask in repeat(dataset_mask_of(dataset.project_id), _ENTRIES_PER_MASK))

    def masked(entry: Entry) -> Entry:
        mask = next(masks)
        return replace(entry, **{name: mask.data(getattr(entry, name)) for name in CONTENT})

    return masked


def checked(dataset: Dataset, entries: Iterable[Entry]) -> Iterator[Entry]:
    """This masks and applies the dataset's schemas, so take the entries outside a transaction. Raises ItemError."""
    guard, done = Guard(dataset), 0
    for step in _in_steps(map(masker(dataset), entries)):
        if objection := guard.objection(step):
            raise ItemError(done + objection.place, step[objection.place].key, objection.field, objection.reason)
        done += len(step)
        yield from step


def wait_out_dead_writer(dataset: Dataset) -> None:
    """Return once nobody holds the dataset, or raise BusyError as soon as its writer shows a sign of life."""
    dataset.refresh_from_db(fields=["version", "writer", "writing_until"])
    first = dataset.writing_until
    while dataset.writing_until and dataset.writing_until > timezone.now():
        if dataset.writing_until != first:
            raise BusyError(dataset)
        time.sleep(0.1)
        dataset.refresh_from_db(fields=["version", "writer", "writing_until"])


class Writer:
    """Iterating stages the entries, and yields how many are done. Then it publishes them.

    No two entries may have one key. With `based_on`, it raises StaleError unless the dataset still has that version.
    The caller has then compared the entries with that version, and gives only those that differ.
    """

    def __init__(
        self,
        dataset: Dataset,
        entries: Iterable[Entry],
        summary: str,
        author: User | None = None,
        based_on: int | None = None,
    ) -> None:
        self.dataset, self.summary, self.author = dataset, summary, author
        self.created = self.updated = self._changed = 0
        self._entries, self._based_on, self._token = entries, based_on, secrets.token_hex(8)

    def run(self) -> "Writer":
        for _ in self:
            pass
        return self

    def __iter__(self) -> Iterator[int]:
        steps = _in_steps(self._entries)
        first = deque(islice(steps, 2))
        # Clearing away what an earlier writer left can take many transactions.
        if len(first) <= 1 and not self.dataset.writer:
            with write_transaction(self.dataset.project_id, DATASETS):
                self._begin()
                self._stage(first[0] if first else [])
                self._publish()
            return
        try:
            self._begin()
            while step := first.popleft() if first else next(steps, None):
                with write_transaction(self.dataset.project_id, DATASETS):
                    self._hold()
                    self._stage(step)
                yield self.created + self.updated
                _give_way()
            with write_transaction(self.dataset.project_id, DATASETS):
                self._hold()
                self._publish()
        finally:
            # The next writer clears away what was staged.
            self._own().update(writing_until=None)

    def _own(self) -> QuerySet[Dataset]:
        return Dataset.objects.filter(pk=self.dataset.pk, writer=self._token)

    def _hold(self) -> None:
        if not self._own().update(writing_until=timezone.now() + _LEASE):
            raise BusyError(self.dataset)

    def _begin(self) -> None:
        dataset = self.dataset
        with write_transaction(dataset.project_id, DATASETS):
            dataset.refresh_from_db(fields=["version", "writer", "writing_until"])
            if dataset.writing_until and dataset.writing_until > timezone.now():
                raise BusyError(dataset)
            if self._based_on not in (None, dataset.version):
                raise StaleError(dataset)
            Dataset.objects.filter(pk=dataset.pk).update(writer=self._token, writing_until=timezone.now() + _LEASE)
        left = dataset.items.filter(Q(added_in__gt=dataset.version) | Q(removed_in__gt=dataset.version))
        pages = Keyset("position").pages(left.values("pk", "position"), ROWS_PER_STEP)
        for page in pages if dataset.writer else ():
            rows = Item.objects.filter(among("pk", (row["pk"] for row in page)))
            with write_transaction(dataset.project_id, DATASETS):
                self._hold()
                rows.filter(added_in__gt=dataset.version).only("pk").delete()
                rows.update(removed_in=None)
            _give_way()
        self._position = dataset.items.aggregate(last=Max("position"))["last"] or 0

    def _stage(self, entries: Sequence[Entry]) -> None:
        dataset, now = self.dataset, timezone.now()
        keys = [entry.key for entry in entries]
        same = Item.objects.filter(project_id=dataset.project_id, item_id__in=keys)
        own, taken = {}, set()
        for pk, item_id, dataset_id, removed_in in same.values_list("pk", "item_id", "dataset_id", "removed_in"):
            if dataset_id != dataset.pk:
                taken.add(item_id)
            elif removed_in is None:
                own[item_id] = pk
        own.update(dataset.items.filter(HAS_TWO_IDS, key__in=keys, removed_in=None).values_list("key", "pk"))
        found = Item.objects.filter(among("pk", own.values()))
        stored = {pk: identity for pk, *identity in found.values_list("pk", *_IDENTITY)}
        compared = found.values_list("pk", *KEPT).iterator(20) if self._based_on is None else ()
        # What is replaced may be far larger than what replaces it, so each item is let go at once.
        contents = {pk: hash(Entry("", *values).as_json()) for pk, *values in compared}
        rows, replaced = [], []
        for entry in entries:
            if before := own.get(entry.key):
                self.updated += 1
                item_id, key, position, created_at = stored[before]
                if contents and contents[before] == hash(entry.as_json()):
                    continue
                key = entry.new_key or key
                replaced.append(before)
            else:
                self.created, self._position = self.created + 1, self._position + 1
                item_id = fingerprint(dataset.pk, entry.key) if entry.key in taken else entry.key
                key, position, created_at = entry.key, self._position, now
            if not entry.is_deleted:
                identity = {"item_id": item_id, "key": key, "position": position, "created_at": created_at}
                digest = {"fingerprint": fingerprint(entry.input, entry.expected_output, entry.metadata)}
                rows.append(identity | digest | dict(zip(KEPT, _kept(entry), strict=True)))
        Item.objects.filter(among("pk", replaced)).update(removed_in=dataset.version + 1)
        shared = {"project_id": dataset.project_id, "dataset_id": dataset.pk, "added_in": dataset.version + 1}
        ids = insert_rows(Item, rows, shared=shared | {"updated_at": now})
        keep_for_items(dataset.project_id, list(_file_uses(ids, rows)))
        self._changed += len(rows) + len(replaced)

    def _publish(self) -> None:
        """A write that changes nothing makes no version."""
        dataset = self.dataset
        if self._changed:
            dataset.version, dataset.updated_at = dataset.version + 1, timezone.now()
            dataset.changes.create(number=dataset.version, summary=self.summary, author=self.author)
        dataset.writer = ""
        self._own().update(version=dataset.version, updated_at=dataset.updated_at, writer="", writing_until=None)


def _file_uses(ids: list[int], rows: list[dict[str, Any]]) -> Iterator[tuple[int, str, str]]:
    for pk, row in zip(ids, rows, strict=True):
        content = msgspec.json.encode([row[name] for name in CONTENT]).decode()
        for media_id in {reference.media_id for reference in references_in(content)}:
            yield pk, row["key"], media_id


def _give_way() -> None:
    """SQLite's waiting writers only look now and then whether it is their turn."""
    time.sleep(0.01)

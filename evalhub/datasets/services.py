from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.template.defaultfilters import pluralize
from django.utils import timezone

from evalhub.db import delete_in_steps, write_transaction
from evalhub.db.keyset import Keyset
from evalhub.lib.text import decode
from evalhub.masking.masks import dataset_mask_of
from evalhub.media.models import ItemUse
from evalhub.media.sweeping import check_soon
from evalhub.projects.models import Project
from evalhub.traces.models import Observation

from .models import ROWS_PER_STEP, Dataset, Item, ItemQuerySet, fingerprint
from .writing import DATASETS, Entry, ItemError, Writer, checked

MAX_FROM_OBSERVATIONS = 10_000
_OBSERVATIONS_PER_QUERY = 20
_SETTINGS = ("name", "description", "metadata", "input_schema", "expected_output_schema", "updated_at")


def save_dataset(dataset: Dataset) -> Dataset:
    dataset.clean()
    return store_dataset(dataset)


def store_dataset(dataset: Dataset) -> Dataset:
    """Save a dataset whose `clean` has passed."""
    mask = dataset_mask_of(dataset.project_id)
    dataset.description, dataset.metadata = mask.text(dataset.description), mask.data(dataset.metadata)
    dataset.updated_at = timezone.now()
    with write_transaction(dataset.project_id, DATASETS):
        if dataset.project.datasets.filter(name=dataset.name).exclude(pk=dataset.pk).exists():
            raise ValidationError(f"There is a dataset named “{dataset}” already.")
        dataset.save(update_fields=_SETTINGS if dataset.pk else None)
    return dataset


def named_or_new(project: Project, name: str) -> Dataset:
    """A new one is not saved yet."""
    return project.datasets.filter(name=name).first() or Dataset(project=project, name=name)


@contextmanager
def _naming_the_item(*, is_one: bool = False) -> Iterator[None]:
    try:
        yield
    except ItemError as error:
        raise ValidationError(f"{'Not saved' if is_one else f'In the item {error.key[:60]}'}: {error}.") from None


def check_items(
    dataset: Dataset, entries: Sequence[Entry], summary: str, author: User | None = None, based_on: int | None = None
) -> Writer:
    """The writer of the entries, or a ValidationError. This applies the schemas, so call it outside a transaction."""
    if len({entry.key for entry in entries}) < len(entries):
        raise ValidationError("Not saved: two of the items have the same id.")
    with _naming_the_item(is_one=len(entries) == 1):
        entries = list(checked(dataset, entries))
    if dataset.writer:
        # This clears away what an import left that did not end, which is too much for the caller's transaction.
        Writer(dataset, [], "").run()
    return Writer(dataset, entries, summary, author, based_on)


def write_items(dataset: Dataset, entries: Sequence[Entry], summary: str, author: User | None = None) -> Writer:
    return check_items(dataset, entries, summary, author).run()


def write_unless_changed(writer: Writer, item_id: str, current_row: int | None) -> bool:
    """Write one item, unless someone has saved or deleted it since its row, or the lack of one, was read."""
    project_id = writer.dataset.project_id
    current = Item.objects.filter(project=project_id, item_id=item_id).current()
    with write_transaction(project_id, DATASETS):
        if is_unchanged := current.values_list("pk", flat=True).first() == current_row:
            writer.run()
    return is_unchanged


def delete_items(dataset: Dataset, items: ItemQuerySet, author: User | None = None) -> int:
    """The items are those of the version that the dataset was loaded with."""
    count = items.count()
    summary = f"Deleted the item {items[0]}" if count == 1 else f"Deleted {count:,} items"
    rows = chain.from_iterable(Keyset("position").pages(items.values("pk", "position", "key"), ROWS_PER_STEP))
    return Writer(dataset, (Entry(row["key"], is_deleted=True) for row in rows), summary, author).run().updated


def edit_items(dataset: Dataset, items: ItemQuerySet, edit: Callable[[Entry], Entry], verb: str, author: User) -> int:
    """Edit all or none, and return how many changed. They are of the version that the dataset was loaded with."""

    def edited() -> Iterator[Entry]:
        count = 0
        for item in items.stream():
            if (entry := edit(Entry.of(item))).as_json() != Entry.of(item).as_json():
                count += 1
                yield entry
        writer.summary = f"{verb} {count:,} item{pluralize(count)}"

    writer = Writer(dataset, checked(dataset, edited()), "", author, based_on=dataset.version)
    with _naming_the_item():
        return writer.run().updated


def set_archived(dataset: Dataset, items: ItemQuerySet, archived: bool, author: User) -> int:
    verb = "Archived" if archived else "Restored"
    return edit_items(dataset, items, lambda entry: replace(entry, is_archived=archived), verb, author)


def entry_from(observation: Observation, *, with_output: bool) -> Entry:
    """The id follows from the span, so that adding it twice makes one item."""
    content = observation.content
    return Entry(
        f"span-{observation.span_id}-{fingerprint(observation.trace_id)[:6]}",
        decode(content.input),
        decode(content.output) if with_output else None,
        content.metadata or None,
        source_trace_id=observation.trace_id,
        source_span_id=observation.span_id,
    )


def item_from(dataset: Dataset, observation: Observation) -> Item | None:
    made = Item.objects.filter(project=dataset.project_id, source_trace_id=observation.trace_id).from_traces()
    return made.filter(dataset=dataset, source_span_id=observation.span_id).current().first()


def set_expected_output(
    dataset: Dataset, observation: Observation, value: Any, summary: str, author: User | None = None
) -> bool:
    """Add the observation, or change only the expected output of its item. Return whether the item is new."""
    item = item_from(dataset, observation)
    entry = Entry.of(item) if item else entry_from(observation, with_output=False)
    write_items(dataset, [replace(entry, expected_output=value)], summary, author)
    return item is None


def add_observations(dataset: Dataset, observations: QuerySet[Observation], author: User, *, with_output: bool) -> int:
    """Those that are in the dataset already are left as they are, since someone may have corrected them."""
    chosen = observations.order_by("start_time", "pk").values_list("pk", "trace_id", "span_id")
    if len(rows := chosen[: MAX_FROM_OBSERVATIONS + 1]) > MAX_FROM_OBSERVATIONS:
        raise ValidationError(f"Add at most {MAX_FROM_OBSERVATIONS:,} observations at a time.")
    there = set(dataset.items.current().exclude(source_span_id="").values_list("source_trace_id", "source_span_id"))
    ids = [pk for pk, trace_id, span_id in rows if (trace_id, span_id) not in there]

    def entries() -> Iterator[Entry]:
        for start in range(0, len(ids), _OBSERVATIONS_PER_QUERY):
            some = Observation.objects.filter(pk__in=ids[start : start + _OBSERVATIONS_PER_QUERY])
            for observation in some.select_related("content").order_by("start_time", "pk"):
                yield entry_from(observation, with_output=with_output)

    summary = f"Added {len(ids):,} observation{pluralize(len(ids))}"
    with _naming_the_item():
        return Writer(dataset, checked(dataset, entries()), summary, author).run().created


def delete_dataset(dataset: Dataset) -> None:
    """Its experiments stay, with what their spans hold."""
    files = set(ItemUse.objects.filter(item__dataset=dataset).values_list("media_id", flat=True))
    delete_in_steps(dataset.items.all())
    dataset.delete()
    check_soon(dataset.project_id, files)

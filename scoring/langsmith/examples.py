"""LangSmith's datasets and examples as datasets and items. As there, an example's splits are in its metadata."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

import msgspec
from django.core.exceptions import ValidationError
from django.template.defaultfilters import pluralize
from rest_framework.exceptions import NotFound

from evalhub.api.errors import ConflictError
from evalhub.datasets.models import ROWS_PER_STEP, Change, Dataset, Item, ItemQuerySet
from evalhub.datasets.services import check_items
from evalhub.datasets.writing import DATASETS, BusyError, Entry, StaleError
from evalhub.db import update_rows, write_transaction
from evalhub.lib.text import decode
from evalhub.media.attached import PREFIX, attachments_in, without_attachments
from evalhub.projects.models import Project

from .attachments import Attachments
from .filter_language import Call, json_object, refusal
from .ids import Kind, is_uuid, run_uuid, spellings, within
from .reading import Json, Strict, as_object, contains, read_time

SPLIT, BASE_SPLIT, LATEST = "dataset_split", "base", "latest"
# The SDK uploads the batches of a large list at the same time, and a dataset has one writer at a time.
_PATIENCE_SECONDS = 30


class AttachmentOperations(Strict):
    rename: dict[str, str] = {}
    retain: list[str] = []


class Example(Strict):
    """A new example, or the fields that are to change."""

    id: UUID = msgspec.field(default_factory=uuid4)
    dataset_id: UUID | None = None
    inputs: Json | None = None
    outputs: Json | None = None
    metadata: Json | None = None
    split: str | list[str] | None = None
    created_at: datetime | None = None
    source_run_id: UUID | None = None
    use_source_run_io: bool = False
    use_source_run_attachments: list[str] = []
    attachments_operations: AttachmentOperations | None = None
    # The references to its stored attachments, by name.
    media: dict[str, str] = {}


def as_entry(example: Example, before: Entry | None = None) -> Entry:
    """New metadata takes the place of the old, but for the splits and the attachments."""
    entry = replace(before) if before else Entry(str(example.id))
    if example.inputs is not None:
        entry.input = example.inputs
    if example.outputs is not None:
        entry.expected_output = example.outputs
    was = as_object("metadata", entry.metadata) or {}
    files = {key.removeprefix(PREFIX): was[key] for key in attachments_in(was)}
    if operations := example.attachments_operations:
        names = {name: name for name in operations.retain} | operations.rename
        if unknown := names.keys() - files.keys():
            raise ValidationError(f"The example {example.id} has no attachment “{min(unknown)[:60]}”.")
        files = {new: files[old] for old, new in names.items()}
    metadata = without_attachments(was)
    if example.metadata is not None:
        metadata = ({SPLIT: was[SPLIT]} if SPLIT in was else {}) | example.metadata
    if example.split:
        metadata[SPLIT] = [example.split] if isinstance(example.split, str) else example.split
    metadata |= {PREFIX + name: reference for name, reference in (files | example.media).items()}
    return entry if metadata == was else replace(entry, metadata=metadata)


def splits_of(metadata: Any) -> list[str]:
    given = metadata.get(SPLIT) if isinstance(metadata, dict) else None
    return [name for name in (given if isinstance(given, list) else [given]) if isinstance(name, str)] or [BASE_SPLIT]


def shown_metadata(metadata: Any) -> Json:
    return without_attachments(as_object("metadata", metadata) or {}) | {SPLIT: splits_of(metadata)}


def _example_id(item_id: str, dataset_id: int, position: int) -> str:
    """An item keeps its position through all its versions."""
    return item_id if is_uuid(item_id) else Kind.EXAMPLE.uuid(position, dataset_id)


def example_id(item: Item) -> str:
    return _example_id(item.item_id, item.dataset_id, item.position)


def example_ids(project: Project, item_ids: Collection[str]) -> dict[str, str]:
    rows = project.dataset_items.filter(item_id__in=item_ids).values_list("item_id", "dataset_id", "position")
    return {row[0]: _example_id(*row) for row in rows}


def items_of(project: Project, ids: Collection[UUID]) -> ItemQuerySet:
    """All versions of these examples."""
    item_ids = [str(id) for id in ids]
    places = {(within(id), position) for id in ids if (position := Kind.EXAMPLE.number(id))}
    for dataset_id in {dataset_id for dataset_id, _ in places if dataset_id < 2**31}:
        positions = [position for own, position in places if own == dataset_id and position < 2**31]
        placed = project.dataset_items.filter(dataset_id=dataset_id, position__in=positions)
        item_ids += [id for id in placed.values_list("item_id", flat=True) if not is_uuid(id)]
    return project.dataset_items.filter(item_id__in=item_ids)


def as_examples(items: Sequence[Item], attachments: Attachments) -> list[Json]:
    """An example was modified when its version was published, so `as_of` that time finds it as it is."""
    changes = Change.objects.filter(
        dataset_id__in={item.dataset_id for item in items}, number__in={item.added_in for item in items}
    )
    published = {
        (dataset, number): at for dataset, number, at in changes.values_list("dataset", "number", "created_at")
    }
    return [
        {
            "id": example_id(item),
            "dataset_id": Kind.DATASET.uuid(item.dataset_id),
            "inputs": as_object("input", item.input) or {},
            "outputs": as_object("output", item.expected_output),
            "metadata": shown_metadata(item.metadata),
            "source_run_id": run_uuid(source) if (source := item.source_span_id or item.source_trace_id) else None,
            "attachment_urls": attachments.links(item.metadata),
            "created_at": item.created_at,
            "modified_at": published.get((item.dataset_id, item.added_in), item.updated_at),
        }
        for item in items
    ]


def version_as_of(dataset: Dataset, as_of: str) -> int:
    """The version that a tag names, or that was the newest at a time."""
    if as_of in ("", LATEST):
        return dataset.version
    if tag := dataset.version_tags.filter(name=as_of).first():
        return tag.version
    with suppress(ValueError, OverflowError):
        moment = read_time(as_of)
        # A JavaScript date has lost the microseconds of the time that it was read from.
        return dataset.version_at(moment + timedelta(microseconds=0 if moment.microsecond % 1000 else 999))
    raise NotFound(f"The dataset “{dataset}” has no tag “{as_of[:60]}”, and that is no time either.")


def example_filter(call: Call) -> Callable[[Json], bool]:
    """A test of an example's metadata. Raises ValidationError."""
    if call.name in ("and", "or", "not"):
        tests, join = [example_filter(one) for one in call.operands], all if call.name == "and" else any
        return lambda metadata: join(test(metadata) for test in tests) != (call.name == "not")
    match call.name, call.arguments:
        case "has", ["metadata", text]:
            part = json_object(text)
            return lambda metadata: contains(metadata, part)
        case "exists", ["metadata", str(key)]:
            return lambda metadata: key in metadata
    raise refusal("examples take has(metadata, …) and exists(metadata, …), within and(), or() and not()")


def write_examples(dataset: Dataset, verb: str, plan: Callable[[], list[Entry]]) -> None:
    """Write the entries as one version. If someone else changes the dataset meanwhile, they are planned again."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        dataset.refresh_from_db(fields=["version", "writer", "writing_until"])
        entries = plan()
        summary = f"{verb} {len(entries):,} item{pluralize(len(entries))}"
        try:
            check_items(dataset, entries, summary, based_on=dataset.version).run()
        except (BusyError, StaleError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
        else:
            return


def current_items(dataset: Dataset, ids: Iterable[UUID]) -> dict[str, Item]:
    """By their examples' ids. Raises NotFound unless the dataset has them all."""
    wanted = set(ids)
    items = items_of(dataset.project, wanted).at(dataset.version).filter(is_archived=False)
    found = {example_id(item): item for item in items if item.dataset_id == dataset.pk}
    if missing := {str(id) for id in wanted} - found.keys():
        raise NotFound(f"The dataset “{dataset}” has no example {min(missing)}.")
    return found


def add_examples(dataset: Dataset, examples: Sequence[Example]) -> None:
    """Sending the same examples again changes nothing."""
    entries = {str(example.id): _new_entry(dataset.project, example) for example in examples}
    if len(entries) < len(examples):
        raise ConflictError("Two of the examples have the same id.")

    def plan() -> list[Entry]:
        new = dict(entries)
        ids, stored = list(entries), dataset.project.dataset_items.published()
        steps = (ids[start : start + ROWS_PER_STEP] for start in range(0, len(ids), ROWS_PER_STEP))
        for item in (item for step in steps for item in stored.filter(item_id__in=step)):
            if item.dataset_id != dataset.pk:
                raise ConflictError(f"The example {item.item_id} already exists, in the dataset “{item.dataset}”.")
            if not item.is_removed and new.pop(item.item_id).as_json() != Entry.of(item).as_json():
                raise ConflictError(f"The example {item.item_id} already exists. Update it instead.")
        return list(new.values())

    write_examples(dataset, "Added", plan)
    dates = [(str(example.id), example.created_at) for example in examples if example.created_at]
    for start in range(0, len(dates), ROWS_PER_STEP):
        step = dict(dates[start : start + ROWS_PER_STEP])
        rows = dataset.project.dataset_items.filter(item_id__in=step).values_list("pk", "item_id")
        with write_transaction(dataset.project_id, DATASETS):
            update_rows(Item, [{"id": pk, "created_at": step[item_id]} for pk, item_id in rows])


def _new_entry(project: Project, example: Example) -> Entry:
    entry = Entry(str(example.id), source_span_id=str(example.source_run_id or ""))
    runs = project.observations.filter(span_id__in=spellings(filter(None, [example.source_run_id])))
    if example.source_run_id and (run := runs.select_related("content").first()):
        entry.source_trace_id, entry.source_span_id = run.trace_id, run.span_id
        if example.use_source_run_io:
            entry.input, entry.expected_output = decode(run.content.input), decode(run.content.output)
        keys = [PREFIX + name for name in example.use_source_run_attachments]
        if not run.content.metadata.keys() >= set(keys):
            raise ValidationError(f"The run {example.source_run_id} lacks one of the attachments that were named.")
        entry.metadata = {key: run.content.metadata[key] for key in keys} or None
    elif example.use_source_run_io or example.use_source_run_attachments:
        raise NotFound(f"This project has no run {example.source_run_id}.")
    return as_entry(example, entry)


def edit_examples(dataset: Dataset, ids: Collection[UUID], verb: str, edit: Callable[[str, Entry], Entry]) -> None:
    """Edit all or none. `edit` gets an example's id and its entry."""

    def plan() -> list[Entry]:
        before = {id: Entry.of(item) for id, item in current_items(dataset, ids).items()}
        return [new for id, entry in before.items() if (new := edit(id, entry)).as_json() != entry.as_json()]

    write_examples(dataset, verb, plan)


def with_split(entry: Entry, names: Sequence[str], *, remove: bool) -> Entry:
    were = splits_of(entry.metadata)
    splits = [name for name in were if name not in names] if remove else list(dict.fromkeys([*were, *names]))
    return as_entry(Example(split=splits or [BASE_SPLIT]), entry) if splits != were else entry

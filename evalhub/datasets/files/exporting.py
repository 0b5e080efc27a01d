"""A dataset's items as CSV or JSONL, which an import reads back as the same items."""

from collections.abc import Iterator

import msgspec

from evalhub.lib.spreadsheets import as_cell, csv_lines
from evalhub.lib.text import decode, dump_json
from evalhub.media.reading import as_sent
from evalhub.media.references import INLINE_MARK

from ..models import Item, ItemQuerySet
from .limits import MAX_ITEM_SIZE

_ROOM_FOR_IDS = 1000
_COLUMNS = ("id", "input", "expected_output", "metadata", "item_status", "source_trace_id", "source_observation_id")


def export_jsonl(items: ItemQuerySet) -> Iterator[str]:
    for page in items.pages():
        yield from (dump_json(_record(item)) + "\n" for item in page)


def export_csv(items: ItemQuerySet) -> Iterator[str]:
    yield csv_lines([[*_COLUMNS, "json_cells"]], is_start=True)
    for page in items.pages():
        yield from (csv_lines([_cells(_record(item))]) for item in page)


def _record(item: Item) -> dict[str, object]:
    rare = ("ARCHIVED" if item.is_archived else "", item.source_trace_id, item.source_span_id)
    content = [item.input, item.expected_output, item.metadata]
    if INLINE_MARK.encode() in (stored := msgspec.json.encode(content)):
        # A file that would make the item too large to be imported stays a reference.
        content = as_sent(item.project_id, content, MAX_ITEM_SIZE - len(stored) - _ROOM_FOR_IDS)
    values = (item.key, *content, *(text or None for text in rare))
    return {name: value for name, value in zip(_COLUMNS, values, strict=True) if value is not None or name == "input"}


def _cells(record: dict[str, object]) -> list[object]:
    """What would not come back as it is, or would run as a formula, is written as JSON and listed as such."""
    listed = [name for name, value in record.items() if not isinstance(value, list | dict) and not _is_plain(value)]
    written = record | {name: dump_json(record[name]) for name in listed if type(record[name]) not in (int, float)}
    return [*(written.get(name) for name in _COLUMNS), " ".join(listed)]


def _is_plain(value: object) -> bool:
    if not isinstance(value, str) or not value or as_cell(value) != value:
        return False
    return not value.lstrip().startswith(("{", "[")) or decode(value) is value


FORMATS = {"csv": export_csv, "jsonl": export_jsonl}

"""Which fields have postings, and how a block's postings are made from its rows.

A change to these fields needs a migration that empties the summaries.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, TypeVar

from django.db import connection
from django.db.models import F, TextField
from django.db.models.expressions import Combinable
from django.db.models.functions import Cast

from ..filters.columns import LIST_COLUMNS, Number
from .bitmaps import pack
from .models import Posting
from .stale import rows_in

Kind = Posting.Kind
Key = TypeVar("Key", bound=Hashable)
Row = dict[str, Any]

METADATA = "metadata_index"
# Every row has a start time, and one posting for each block holds them all.
START = "start_time"
# A list of tags or of tools counts as one text, its JSON.
TEXTS = (
    *("name", "type", "level", "environment", "version", "release", "model", "prompt_name", "status_message"),
    *("trace_name", "user_id", "session_id", "tags", "tool_names", "parent_span_id"),
    *("experiment_id", "dataset_id", "item_id"),
)
# Times and flags count as numbers.
NUMBERS: dict[str, Combinable] = {
    **{name: F(name) for name in (START, "latency_ms", "is_root", "is_item_root", "is_open", "is_stand_in")},
    **{name: one.actual("") for name, one in LIST_COLUMNS.items() if isinstance(one, Number) and one.field != START},
}
# A block lists this many texts of a field, and this many keys of metadata.
_MAX_TEXTS, _MAX_KEYS, _MAX_LENGTH = 600, 40, 200
_HASHES = 64
# Where a block's sorted numbers are cut into ranges. The outer ones are narrow, since filters look for extremes.
_CUTS = (0, 1 / 128, 1 / 8, 2 / 8, 3 / 8, 4 / 8, 5 / 8, 6 / 8, 7 / 8, 127 / 128, 1)


def field_of_key(key: str) -> str:
    return f"{METADATA}.{key}"


def hash_of(text: str) -> str:
    return str(zlib.crc32(text.encode(errors="replace")) % _HASHES)


def as_float(value: float | datetime | str) -> float:
    """SQLite itself gives a time without its zone, or as text."""
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    return float(value)


def postings_of(project_id: int, block: int) -> list[Row]:
    texts = [Cast(name, TextField()) for name in (*TEXTS, METADATA)]
    query = rows_in(project_id, [block]).values_list("pk", *texts, *NUMBERS.values()).query
    with connection.cursor() as cursor:
        # The ORM would take longer to convert the values than the database to read them.
        cursor.execute(*query.sql_with_params())
        if not (rows := cursor.fetchall()):
            return []
    ids, *others = zip(*rows, strict=True)
    columns = dict(zip([*TEXTS, METADATA, *NUMBERS], others, strict=True))
    return [
        *(posting for name in TEXTS for posting in _of_texts(name, _grouped(columns[name], ids))),
        *(posting for name in NUMBERS for posting in _of_numbers(name, _grouped(columns[name], ids))),
        *_of_metadata(_grouped(columns[METADATA], ids)),
    ]


def _grouped(values: Sequence[Key], ids: Sequence[int]) -> dict[Key, list[int]]:
    if values.count(values[0]) == len(values):
        return {values[0]: list(ids)}
    groups = defaultdict(list)
    for value, id in zip(values, ids, strict=True):
        groups[value].append(id)
    return groups


def _posting(
    field: str, kind: int, ids: Iterable[int], value: str = "", low: float | None = None, high: float | None = None
) -> Row:
    return {"field": field, "kind": int(kind), "value": value, "low": low, "high": high, "bits": pack(ids)}


def _of_texts(field: str, groups: dict[str, list[int]]) -> Iterator[Row]:
    hashed: dict[str, list[int]] = defaultdict(list)
    for text, ids in groups.items():
        if not text or (len(groups) <= _MAX_TEXTS and len(text) <= _MAX_LENGTH):
            yield _posting(field, Kind.LISTED, ids, text)
        else:
            hashed[hash_of(text)] += ids
    yield from (_posting(field, Kind.HASHED, ids, hash) for hash, ids in hashed.items())
    if hashed:
        yield _posting(field, Kind.UNLISTED, (id for ids in hashed.values() for id in ids))


def _of_numbers(field: str, groups: dict[Any, list[int]]) -> Iterator[Row]:
    numbers = sorted(groups.keys() - {None})
    cuts = [0, len(numbers)] if field == START else sorted({round(cut * len(numbers)) for cut in _CUTS})
    for start, stop in pairwise(cuts):
        ids = [id for number in numbers[start:stop] for id in groups[number]]
        yield _posting(field, Kind.RANGE, ids, "", as_float(numbers[start]), as_float(numbers[stop - 1]))


def _of_metadata(groups: dict[str, list[int]]) -> Iterator[Row]:
    by_key: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, ids in groups.items():
        for key, text in json.loads(index).items():
            by_key[key][text] += ids
    holders = {key: [id for ids in texts.values() for id in ids] for key, texts in by_key.items()}
    commonest = sorted((key for key in holders if len(key) <= _MAX_LENGTH), key=lambda key: -len(holders[key]))
    for key in commonest[:_MAX_KEYS]:
        yield _posting(field_of_key(key), Kind.PRESENT, holders.pop(key))
        yield from _of_texts(field_of_key(key), by_key[key])
    if holders:
        yield _posting(METADATA, Kind.UNLISTED, (id for ids in holders.values() for id in ids))

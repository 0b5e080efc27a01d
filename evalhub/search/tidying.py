"""FTS5 only marks what is deleted, and keeps its grams until all parts of the index have been merged into one."""

import time
from collections.abc import Callable
from typing import Any

from django.db import connection, transaction

from . import triggers
from .indexing import newest_id
from .models import Backlog, Occurrence, Passage

# In characters. An index of this much is made anew in about half a second.
_SMALL_INDEX = 1_000_000
_PAGES_PER_MERGE = 200
_PAUSE_SECONDS = 0.02
# In SQLite 3.40, each whole merge adds two levels to the index, and one with more than 2,000 can no longer be read.
_MOST_LEVELS = 1900
_EMPTY = "INSERT INTO search_grams (search_grams) VALUES ('delete-all')"


def clear_deleted(may_go_on: Callable[[], bool], **_: object) -> None:
    """A database may be compacted before it is upgraded, when it has no index yet."""
    if Passage._meta.db_table not in connection.introspection.table_names():
        return
    with connection.cursor() as cursor:
        if _is_small(cursor):
            _make_anew(cursor)
        elif _levels(cursor) >= _MOST_LEVELS:
            _start_over(cursor)
        else:
            _merge(cursor, may_go_on)


def _is_small(cursor: Any) -> bool:
    first = "SELECT length(text) + 100 AS size FROM search_passage LIMIT %s"
    return cursor.execute(f"SELECT total(size) FROM ({first})", [_SMALL_INDEX // 100]).fetchone()[0] < _SMALL_INDEX


def _levels(cursor: Any) -> int:
    """FTS5's structure record has the id 10. After four bytes comes this number, with seven bits in each byte."""
    first, second = cursor.execute("SELECT substr(block, 5, 2) FROM search_grams_data WHERE id = 10").fetchone()[0]
    return first if first < 128 else (first - 128) * 128 + second


@transaction.atomic
def _make_anew(cursor: Any) -> None:
    """The merge of a small index may keep the marks."""
    cursor.execute(_EMPTY)
    cursor.execute(
        "INSERT INTO search_grams (rowid, grams) "
        "SELECT id, grams_of_passage(project_id, text) FROM search_passage ORDER BY id"
    )


@transaction.atomic
def _start_over(cursor: Any) -> None:
    """Empty the index, and leave it to a worker to fill it again."""
    with triggers.suspended():
        cursor.execute(_EMPTY)
        for model in (Backlog, Occurrence, Passage):
            cursor.execute(f"DELETE FROM {model._meta.db_table}")
    Backlog.objects.create(last_id=newest_id())


def _merge(cursor: Any, may_go_on: Callable[[], bool]) -> None:
    """A negative number of pages begins a merge of everything, and a positive one goes on with it."""
    pages = -_PAGES_PER_MERGE
    while may_go_on():
        with transaction.atomic():
            before = connection.connection.total_changes
            cursor.execute("INSERT INTO search_grams (search_grams, rank) VALUES ('merge', %s)", [pages])
            if connection.connection.total_changes - before < 2:
                return
        pages = _PAGES_PER_MERGE
        time.sleep(_PAUSE_SECONDS)

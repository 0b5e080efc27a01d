"""Database triggers that mark the summaries which no longer hold. No way of writing can get past them.

SQLite alters a table by replacing it, so they are removed before any migration runs and installed afterwards. A
migration that changes observations must therefore empty the tables of summaries, which are then made anew.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db import connections, transaction

from . import bitmaps
from .models import Filling, Mark

_OBSERVATIONS, _TRACES, _MARKS = "traces_observation", "traces_trace", "traces_mark"
_ROWS = {"insert": "new", "update": "new", "delete": "old"}
_TRIGGERS = {f"summarize_{table}_{event}": (table, event) for table in (_OBSERVATIONS, _TRACES) for event in _ROWS}
_INSTALLED = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type = 'trigger'",
    "postgresql": "SELECT tgname FROM pg_trigger WHERE pg_table_is_visible(tgrelid)",
}
_MARK_BLOCK = f"INSERT INTO {_MARKS} (project_id, block)"
_MARK_TRACE = f"INSERT INTO {_MARKS} (project_id, trace_id)"
_WITHOUT_SESSION = "SELECT project_id, trace_id, '' FROM new_rows"
_MARK_GROUPS = f"INSERT INTO {_MARKS} (project_id, trace_id, session_id)"
# A block's mark stands for the groups that its rows have, so a group that a row leaves needs one of its own.
_HAS_LEFT = "old.trace_id <> new.trace_id OR old.session_id NOT IN ('', new.session_id)"


def remove(using: str, plan: Sequence[object] = (), **_: Any) -> None:
    connection = connections[using]
    drop = "DROP TRIGGER IF EXISTS {}" if connection.vendor == "sqlite" else "DROP FUNCTION IF EXISTS {} CASCADE"
    with connection.cursor() as cursor:
        for name in _TRIGGERS if plan else ():
            cursor.execute(drop.format(name))


def install(using: str, **_: Any) -> None:
    connection = connections[using]
    with connection.cursor() as cursor:
        cursor.execute(_INSTALLED[connection.vendor])
        missing = _TRIGGERS.keys() - {name for (name,) in cursor.fetchall()}
        if not missing or _MARKS not in connection.introspection.table_names(cursor):
            return
        create = _for_sqlite if connection.vendor == "sqlite" else _for_postgresql
        with transaction.atomic(using):
            for name in missing:
                cursor.execute(create(name, *_TRIGGERS[name]))
            if not (Mark.objects.using(using).exists() or Filling.objects.using(using).exists()):
                cursor.execute(_mark_blocks(_OBSERVATIONS))


def _mark_blocks(rows: str) -> str:
    return f"{_MARK_BLOCK} SELECT DISTINCT project_id, id / {bitmaps.BLOCK_SIZE} FROM {rows} ORDER BY 2"


def _for_sqlite(name: str, table: str, event: str) -> str:
    """It runs for each row, so a block keeps one mark. A change renews that, in case a worker has read the old one."""
    row, start = _ROWS[event], f"CREATE TRIGGER {name} AFTER {event} ON {table}"
    if table == _TRACES:
        return f"{start} BEGIN {_MARK_TRACE} VALUES ({row}.project_id, {row}.trace_id); END"
    block = f"{row}.id / {bitmaps.BLOCK_SIZE}"
    same = f"FROM {_MARKS} WHERE project_id = {row}.project_id AND block = {block}"
    mark = f"{_MARK_BLOCK} VALUES ({row}.project_id, {block})"
    if event == "insert":
        # A new row is in the newest block, which no worker reads.
        return f"{start} WHEN NOT EXISTS (SELECT 1 {same}) BEGIN {mark}; END"
    has_left = _HAS_LEFT if event == "update" else "true"
    left = f"{_MARK_GROUPS} SELECT old.project_id, old.trace_id, old.session_id WHERE {has_left}"
    return f"{start} BEGIN DELETE {same}; {mark}; {left}; END"


def _for_postgresql(name: str, table: str, event: str) -> str:
    """It runs for each statement, and always adds its marks: a worker may take a waiting one before this commits."""
    rows = ["old", "new"] if event == "update" else [_ROWS[event]]
    tables = " ".join(f"{row} TABLE AS {row}_rows" for row in rows)
    return (
        f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        f"{'; '.join(_statements(table, event))}; RETURN NULL; END $$; "
        f"CREATE TRIGGER {name} AFTER {event} ON {table} REFERENCING {tables} "
        f"FOR EACH STATEMENT EXECUTE FUNCTION {name}()"
    )


def _statements(table: str, event: str) -> Iterator[str]:
    rows, groups = f"{_ROWS[event]}_rows", "SELECT DISTINCT project_id, trace_id, session_id FROM"
    yield f"{_MARK_TRACE} SELECT project_id, trace_id FROM {rows}" if table == _TRACES else _mark_blocks(rows)
    if table == _OBSERVATIONS and event == "delete":
        yield f"{_MARK_GROUPS} {groups} old_rows"
    elif table == _OBSERVATIONS and event == "update":
        # The plan is kept, and a join that suits one row would take minutes for a million.
        yield f"{_MARK_GROUPS} {groups} old_rows EXCEPT {groups} new_rows EXCEPT {_WITHOUT_SESSION}"

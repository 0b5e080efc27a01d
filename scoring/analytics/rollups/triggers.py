"""Database triggers that mark the slots whose roll-ups no longer hold. No way of writing can get past them.

They are not in a migration, because SQLite alters a table by replacing it, which its triggers do not survive. So they
are removed before any migration runs and installed afterwards, and all roll-ups are then made anew in the background.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db import connections, transaction

from .slots import SLOT_SQL

_SCORES, _OBSERVATIONS, _MARKS = "scoring_score", "traces_observation", "analytics_staleslot"
_ROWS = {"insert": ["new"], "update": ["old", "new"], "delete": ["old"]}
_TRIGGERS = {f"mark_{table}_{event}": (table, event) for table in (_SCORES, _OBSERVATIONS) for event in _ROWS}
_INSTALLED = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type = 'trigger'",
    "postgresql": "SELECT tgname FROM pg_trigger WHERE pg_table_is_visible(tgrelid)",
}
_MARK = f"INSERT INTO {_MARKS} (project_id, slot)"


def remove(using: str, plan: Sequence[object] = (), **_: Any) -> None:
    if plan:
        with connections[using].cursor() as cursor:
            for statement in _removals(connections[using].vendor):
                cursor.execute(statement)


def install(using: str, **_: Any) -> None:
    connection = connections[using]
    with connection.cursor() as cursor:
        cursor.execute(_INSTALLED[connection.vendor])
        if set(_TRIGGERS) <= {name for (name,) in cursor.fetchall()}:
            return
        if _MARKS not in connection.introspection.table_names(cursor):
            return
        create = _for_sqlite if connection.vendor == "sqlite" else _for_postgresql
        slot = SLOT_SQL[connection.vendor].format("score.timestamp")
        with transaction.atomic(using):
            for statement in (
                *_removals(connection.vendor),
                *(create(name, *when) for name, when in _TRIGGERS.items()),
                "DELETE FROM analytics_rollup",
                f"DELETE FROM {_MARKS}",
                f"{_MARK} SELECT DISTINCT project_id, {slot} FROM {_SCORES} AS score",
            ):
                cursor.execute(statement)


def _removals(vendor: str) -> list[str]:
    statement = "DROP TRIGGER IF EXISTS {}" if vendor == "sqlite" else "DROP FUNCTION IF EXISTS {} CASCADE"
    return [statement.format(name) for name in _TRIGGERS]


def _scores_of(row: str) -> Iterator[str]:
    """Queries for the times of the scores that may take a dimension from the observation."""
    scores = f"SELECT score.timestamp FROM {_SCORES} AS score WHERE score.project_id = {row}.project_id"
    yield f"{scores} AND score.trace_id = {row}.trace_id AND score.span_id IN ('', {row}.span_id)"
    yield f"{scores} AND score.session_id > '' AND score.session_id = {row}.session_id"


def _for_sqlite(name: str, table: str, event: str) -> str:
    """It runs for each row, so it adds no mark where one is waiting. Its WHEN alone is all that most rows cost."""
    conditions, statements = [], []
    for row in _ROWS[event]:
        for times in [f"SELECT {row}.timestamp AS timestamp"] if table == _SCORES else _scores_of(row):
            slot = SLOT_SQL["sqlite"].format(f"{row}.timestamp" if table == _SCORES else "times.timestamp")
            waiting = f"SELECT 1 FROM {_MARKS} WHERE project_id = {row}.project_id AND slot = {slot}"
            is_unmarked = f"NOT EXISTS ({waiting} AND claimed_at IS NULL)"
            conditions.append(is_unmarked if table == _SCORES else f"EXISTS ({times})")
            statements.append(f"{_MARK} SELECT {row}.project_id, {slot} FROM ({times}) AS times WHERE {is_unmarked};")
    when = " OR ".join(conditions)
    return f"CREATE TRIGGER {name} AFTER {event} ON {table} WHEN {when} BEGIN {' '.join(statements)} END"


def _for_postgresql(name: str, table: str, event: str) -> str:
    """It runs for each statement, and always adds its marks: a waiting one may be claimed before this commits."""
    changed = " UNION ALL ".join(f"SELECT * FROM {row}_rows" for row in _ROWS[event])
    rows, time = f"({changed}) AS changed", "changed.timestamp"
    if table == _OBSERVATIONS:
        # The plan is kept while the tables grow. OFFSET and the setting below hold it to a look-up for each row.
        rows, time = (
            f"{rows}, LATERAL ({' UNION ALL '.join(_scores_of('changed'))} OFFSET 0) AS times",
            "times.timestamp",
        )
    tables = " ".join(f"{row} TABLE AS {row}_rows" for row in _ROWS[event])
    return (
        f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$ BEGIN "
        f"{_MARK} SELECT DISTINCT changed.project_id, {SLOT_SQL['postgresql'].format(time)} FROM {rows}; "
        f"RETURN NULL; END $$; CREATE TRIGGER {name} AFTER {event} ON {table} REFERENCING {tables} "
        f"FOR EACH STATEMENT EXECUTE FUNCTION {name}()"
    )

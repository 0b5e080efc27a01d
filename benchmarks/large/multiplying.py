"""Copies a project's observations on PostgreSQL with SQL, with their executions, scores and search index.

Each round of copies has new ids, sessions and times. The texts repeat.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import psycopg

# The times of each table, and what else its copies change. `round` counts the copies from 1.
_TIMES = {
    "traces_observation": ("start_time", "end_time", "received_at"),
    "scoring_execution": ("queued_at", "finished_at"),
    "scoring_score": ("timestamp", "created_at", "updated_at"),
}
_NEW_ID = "CASE WHEN {0} = '' THEN '' ELSE left(md5({0} || round), length({0})) END"
_IDS = {name: _NEW_ID.format(name) for name in ("trace_id", "span_id", "parent_span_id", "session_id")}
_CHANGES = _IDS | {"release": "'2.' || round", "sampling_point": "random()"}
_TABLES = (*_TIMES, "traces_content", "rules_match", "rules_ruleexecution")
_SEARCH_TABLES = ("search_passage", "search_occurrence")
_BLOCK = 4096
_KEYS = ("id", "observation_id", "execution_id")

# An observation has two passages of ids: its own, and one that its trace shares. These are as the indexer makes them.
_OWN, _SHARED = "span_id", "concat_ws(E'\\n', trace_id, session_id, user_id)"
_DIGEST = "('x' || left(encode(sha256(convert_to(text, 'UTF8')), 'hex'), 16))::bit(64)::bigint"
_INDEX_COPIES = (
    f"""CREATE TEMP TABLE originals AS SELECT o.id, array_agg(passage_id) AS passages,
        min(o.id) OVER (PARTITION BY trace_id) AS first
    FROM traces_observation o JOIN search_occurrence ON observation_id = o.id JOIN search_passage p ON p.id = passage_id
    WHERE o.id < {{step}} AND text NOT IN ({_OWN}, {_SHARED}) GROUP BY o.id ORDER BY o.id""",
    f"""INSERT INTO search_passage (id, project_id, digest, text) SELECT 2 * id + n, project_id, {_DIGEST}, text
    FROM traces_observation, LATERAL (VALUES (0, {_OWN}), (1, {_SHARED})) AS ids(n, text)
    WHERE id > {{step}} AND (n = 0 OR id % {{step}} IN (SELECT first FROM originals))""",
    """INSERT INTO search_occurrence (observation_id, passage_id)
    SELECT id + shift, unnest(passages || ARRAY[2 * (first + shift) + 1, 2 * (id + shift)])
    FROM generate_series({step}::bigint, {step} * {rounds}, {step}) AS shift,
        LATERAL (SELECT * FROM originals WHERE shift > 0 OFFSET 0) AS originals""",
)


def multiply(url: str, times: int, period: timedelta) -> None:
    """The rows cover `period` up to now, and are indexed. Afterwards they cover `times` such periods."""
    with psycopg.connect(url, autocommit=True) as database:
        # This switches off triggers and the checks of foreign keys.
        database.execute("SET session_replication_role = replica; SET maintenance_work_mem = '2GB'; SET jit = off")
        database.execute("SET work_mem = '256MB'; SET synchronous_commit = off")
        step = _id_step(database)
        with _without_indexes(database, list(_TABLES)):
            for table in _TABLES:
                _copy(database, table, times - 1, step, f"interval '{period.total_seconds()} s'")
        _finish(database, list(_TABLES))
        _mark_stale(database)
        with _without_indexes(database, list(_SEARCH_TABLES)):
            for statement in _INDEX_COPIES:
                database.execute(statement.format(step=step, rounds=times - 1))
        database.execute("ALTER INDEX passage_grams ALTER COLUMN 1 SET STATISTICS 0")
        _finish(database, list(_SEARCH_TABLES))


def _id_step(database: psycopg.Connection) -> int:
    """By how much the ids of each round are higher. It is a whole number of the summaries' blocks."""
    highest = ", ".join(f"(SELECT max(id) FROM {table})" for table in ("search_passage", *_TIMES))
    return (database.execute(f"SELECT greatest({highest})").fetchall()[0][0] // _BLOCK + 1) * _BLOCK


def _finish(database: psycopg.Connection, tables: list[str]) -> None:
    for table in set(tables) - {"traces_content", "search_occurrence"}:
        database.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}")
    database.execute(f"VACUUM ANALYZE {', '.join(tables)}")


def _mark_stale(database: psycopg.Connection) -> None:
    """At its next start, evalhub installs the missing triggers, and has all summaries and roll-ups made anew."""
    database.execute("DROP FUNCTION mark_scoring_score_insert, summarize_traces_observation_insert CASCADE")
    summaries = ("mark", "filling", "posting", "tracesummary", "sessionsummary", "hoursum")
    database.execute(f"TRUNCATE {', '.join(f'traces_{name}' for name in summaries)}")


def _copy(database: psycopg.Connection, table: str, rounds: int, step: int, period: str) -> None:
    times = [f'"{name}"' for name in _TIMES.get(table, ())]
    if times:
        database.execute(f"UPDATE {table} SET {', '.join(f'{name} = {name} - {rounds} * {period}' for name in times)}")
    columns = [column.name for column in database.execute(f"SELECT * FROM {table} LIMIT 0").description or ()]
    changes = _CHANGES | {name: f"{name} + round * {step}" for name in _KEYS}
    changes |= {name.strip('"'): f"{name} + round * {period}" for name in times}
    values = ", ".join(changes.get(name, f'"{name}"') for name in columns)
    database.execute(f"CREATE TEMP TABLE original AS SELECT * FROM {table} ORDER BY 1")
    for number in range(1, rounds + 1):
        database.execute(f"INSERT INTO {table} SELECT {values} FROM original, (SELECT {number} AS round) AS rounds")
    database.execute("DROP TABLE original")


@contextmanager
def _without_indexes(database: psycopg.Connection, tables: list[str]) -> Iterator[None]:
    """It is faster to build them at the end. Those of the ids stay, since foreign keys need them."""
    indexes = database.execute(
        "SELECT indrelid::regclass::text, indexrelid::regclass::text, pg_get_indexdef(indexrelid), "
        "(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conindid = indexrelid AND contype IN ('p', 'u')) "
        "FROM pg_index WHERE indrelid::regclass::text = ANY(%s) AND NOT (indisprimary AND indnatts = 1)",
        [tables],
    ).fetchall()
    for table, name, _, constraint in indexes:
        database.execute(f"ALTER TABLE {table} DROP CONSTRAINT {name}" if constraint else f"DROP INDEX {name}")
    yield
    for table, name, definition, constraint in indexes:
        database.execute(f"ALTER TABLE {table} ADD CONSTRAINT {name} {constraint}" if constraint else definition)

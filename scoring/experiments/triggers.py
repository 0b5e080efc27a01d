"""Database triggers that mark a run when a row that it is read from changes, and delete its snapshot.

SQLite alters a table by replacing it, so they are removed before any migration runs and installed afterwards. All
snapshots are then taken anew.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db import connections, transaction

_MARKS, _SNAPSHOTS, _RUNS = "experiments_runchange", "experiments_snapshot", "experiments_experiment"
_MARK = f"INSERT INTO {_MARKS} (project_id, experiment_id) SELECT project_id, id FROM {_RUNS}"
_RESULTS = "SELECT experiment_id FROM experiments_runitem WHERE"
_IN_TRACE = _RESULTS + " project_id = {row}.project_id AND trace_id = "
_OWN = "SELECT {row}.experiment_id"
# By table, the query for the runs that a row bears on.
_RUNS_OF = {
    "experiments_runitem": _OWN,
    "experiments_replacedresult": _OWN,
    "scoring_score": _IN_TRACE + "{row}.trace_id",
    "traces_observation": _IN_TRACE + "{row}.trace_id",
    "scoring_execution": _RESULTS + " observation_id = {row}.observation_id UNION ALL "
    f'{_IN_TRACE}substr({{row}}."group", {len("trace:") + 1}) AND {{row}}."group" > \'\'',
}
_ROWS = {"insert": ["new"], "update": ["old", "new"], "delete": ["old"]}
_TRIGGERS = {f"mark_runs_{table}_{event}": (table, event) for table in _RUNS_OF for event in _ROWS}
_ON_MARK = "mark_runs_once"
_IS_INSTALLED = {
    "sqlite": "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name = %s",
    "postgresql": "SELECT 1 FROM pg_trigger WHERE pg_table_is_visible(tgrelid) AND tgname = %s",
}


def remove(using: str, plan: Sequence[object] = (), **_: Any) -> None:
    connection = connections[using]
    drop = "DROP TRIGGER IF EXISTS {}" if connection.vendor == "sqlite" else "DROP FUNCTION IF EXISTS {} CASCADE"
    with connection.cursor() as cursor:
        for name in (*_TRIGGERS, _ON_MARK) if plan else ():
            cursor.execute(drop.format(name))


def install(using: str, **_: Any) -> None:
    connection = connections[using]
    with connection.cursor() as cursor:
        cursor.execute(_IS_INSTALLED[connection.vendor], [next(iter(_TRIGGERS))])
        if cursor.fetchall() or _MARKS not in connection.introspection.table_names(cursor):
            return
        triggers = _for_sqlite() if connection.vendor == "sqlite" else _for_postgresql()
        with transaction.atomic(using):
            for statement in (*triggers, f"DELETE FROM {_SNAPSHOTS}", _MARK):
                cursor.execute(statement)


def _for_sqlite() -> Iterator[str]:
    """They run for each row, so a new mark takes the place of the run's last. Most rows cost only the WHEN."""
    for name, (table, event) in _TRIGGERS.items():
        runs = " UNION ALL ".join(_RUNS_OF[table].format(row=row) for row in _ROWS[event])
        when = " OR ".join(f"EXISTS ({one})" for one in runs.split(" UNION ALL "))
        yield f"CREATE TRIGGER {name} AFTER {event} ON {table} WHEN {when} BEGIN {_MARK} WHERE id IN ({runs}); END"
    yield (
        f"CREATE TRIGGER {_ON_MARK} AFTER INSERT ON {_MARKS} BEGIN "
        f"DELETE FROM {_MARKS} WHERE experiment_id = new.experiment_id AND id != new.id; "
        f"DELETE FROM {_SNAPSHOTS} WHERE experiment_id = new.experiment_id; END"
    )


def _for_postgresql() -> Iterator[str]:
    """They run for each statement, and wait for no lock. A snapshot that they pass over is marked all the same."""
    for name, (table, event) in _TRIGGERS.items():
        changed = " UNION ALL ".join(f"SELECT * FROM {row}_rows" for row in _ROWS[event])
        # The plan is kept while the tables grow. OFFSET and the setting hold it to a look-up for each row.
        runs = f"({changed}) AS changed, LATERAL ({_RUNS_OF[table].format(row='changed')} OFFSET 0) AS runs"
        tables = " ".join(f"{row} TABLE AS {row}_rows" for row in _ROWS[event])
        yield (
            f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$ "
            f"DECLARE ids bigint[] := ARRAY(SELECT DISTINCT runs.experiment_id FROM {runs}); "
            f"BEGIN IF ids != '{{}}' THEN {_MARK} WHERE id = ANY(ids); DELETE FROM {_SNAPSHOTS} WHERE id IN "
            f"(SELECT id FROM {_SNAPSHOTS} WHERE experiment_id = ANY(ids) FOR UPDATE SKIP LOCKED); END IF; "
            f"RETURN NULL; END $$; CREATE TRIGGER {name} AFTER {event} ON {table} REFERENCING {tables} "
            f"FOR EACH STATEMENT EXECUTE FUNCTION {name}()"
        )

"""Database triggers that note each change of an observation, and delete a passage that no observation has any more.

SQLite alters a table by replacing it, so they are removed before any migration runs and installed afterwards.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, transaction

from .passages import CONTENT_FIELDS, ID_FIELDS, LABEL_FIELDS

_NAMES = ("search_added", "search_relabelled", "search_rewritten", "search_released", "search_deleted")
_NOTE = "INSERT INTO search_change (project_id, observation_id) SELECT project_id, id FROM"
_UNUSED = "NOT EXISTS (SELECT 1 FROM search_occurrence WHERE passage_id = search_passage.id)"
_IS_INSTALLED = {
    "sqlite": "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name = 'search_added'",
    "postgresql": "SELECT 1 FROM pg_trigger WHERE pg_table_is_visible(tgrelid) AND tgname = 'search_added'",
}


def remove(using: str, plan: Sequence[object] = (), **_: Any) -> None:
    connection = connections[using]
    drop = "DROP TRIGGER IF EXISTS {}" if connection.vendor == "sqlite" else "DROP FUNCTION IF EXISTS {} CASCADE"
    with connection.cursor() as cursor:
        for name in _NAMES if plan else ():
            cursor.execute(drop.format(name))


def install(using: str, **_: Any) -> None:
    connection = connections[using]
    with connection.cursor() as cursor:
        cursor.execute(_IS_INSTALLED[connection.vendor])
        if cursor.fetchall() or "search_change" not in connection.introspection.table_names(cursor):
            return
        with transaction.atomic(using):
            for statement in _for_sqlite() if connection.vendor == "sqlite" else _for_postgresql():
                cursor.execute(statement)


@contextmanager
def suspended() -> Iterator[None]:
    """Use this within a transaction, so that no other writer gets past the triggers."""
    remove(DEFAULT_DB_ALIAS, plan=_NAMES)
    yield
    install(DEFAULT_DB_ALIAS)


def _updates(differs: str) -> Iterator[tuple[str, str, str]]:
    """Yield each trigger's name, event and action."""
    for name, table, key, fields in (
        ("search_relabelled", "traces_observation", "id", (*LABEL_FIELDS, *ID_FIELDS)),
        ("search_rewritten", "traces_content", "observation_id", CONTENT_FIELDS),
    ):
        columns = [f'"{field}"' for field in fields]
        changed = " OR ".join(f"old.{column} {differs} new.{column}" for column in columns)
        event = f"UPDATE OF {', '.join(columns)} ON {table} FOR EACH ROW WHEN ({changed})"
        yield name, event, f"{_NOTE} traces_observation WHERE id = new.{key}"


def _for_sqlite() -> Iterator[str]:
    for name, event, action in (
        (
            "search_added",
            "INSERT ON traces_observation",
            f"{_NOTE} (SELECT new.project_id AS project_id, new.id AS id)",
        ),
        *_updates("IS NOT"),
        (
            "search_released",
            "DELETE ON search_occurrence",
            f"DELETE FROM search_passage WHERE id = old.passage_id AND {_UNUSED}",
        ),
        (
            "search_deleted",
            "DELETE ON search_passage",
            "INSERT INTO search_grams (search_grams, rowid, grams) "
            "VALUES ('delete', old.id, grams_of_passage(old.project_id, old.text))",
        ),
    ):
        yield f"CREATE TRIGGER {name} AFTER {event} BEGIN {action}; END"


def _for_postgresql() -> Iterator[str]:
    """A function's plan is kept while the tables grow, so the settings hold it to a look-up for each row."""
    settings = "SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off"
    for name, event, action in (
        ("search_added", "INSERT ON traces_observation REFERENCING NEW TABLE AS added", f"{_NOTE} added"),
        *_updates("IS DISTINCT FROM"),
        (
            "search_released",
            "DELETE ON search_occurrence REFERENCING OLD TABLE AS released",
            f"DELETE FROM search_passage WHERE id = ANY(ARRAY(SELECT passage_id FROM released)) AND {_UNUSED}",
        ),
    ):
        yield (
            f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql {settings} AS $$ BEGIN {action}; RETURN NULL; "
            f"END $$; CREATE TRIGGER {name} AFTER {event} EXECUTE FUNCTION {name}()"
        )

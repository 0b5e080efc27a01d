"""SQLite that has all that evalhub needs, overwrites what is deleted, and can give free pages back."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from django.db import NotSupportedError, transaction
from django.db.backends.sqlite3 import base

from evalhub.db import time_limit
from evalhub.db.sqlite_lock import waiting_at_most

from .schema import DatabaseSchemaEditor

# The first with RETURNING.
_OLDEST = (3, 35)
_FEATURES = {
    "the JSON functions": "SELECT value FROM json_each('[]')",
    "FTS5 with the trigram tokenizer": "CREATE VIRTUAL TABLE probe USING fts5(text, tokenize = 'trigram')",
}
_ADVICE = "Use a Python with a newer SQLite, such as one from `uv python install`, or set DATABASE_URL to PostgreSQL."
# About a millisecond's worth. Each look at the clock needs the interpreter's lock.
_INSTRUCTIONS_BETWEEN_LOOKS = 50_000
_LONGEST_UPGRADE_SECONDS = 3600
# Django names the copy of a table new__<table>.
_WRITE = re.compile(r'\b(INTO|UPDATE|DELETE\s+FROM)\s+"?(?:new__)?(\w+)', re.IGNORECASE)
_REFERENCES = 'SELECT t.name, k."table" FROM sqlite_schema AS t, pragma_foreign_key_list(t.name) AS k'


class _Cursor(base.SQLiteCursorWrapper):
    def execute(self, query: str, params: Any = None) -> Any:
        """SQLite runs a query while its rows are fetched, so the handler stays until the next statement."""
        is_limited = time_limit.seconds_left() is not None and time_limit.is_read(query)
        if is_limited and time_limit.has_run_out():
            raise sqlite3.OperationalError("interrupted")
        handler = time_limit.has_run_out if is_limited else None
        self.connection.set_progress_handler(handler, _INSTRUCTIONS_BETWEEN_LOOKS)
        return super().execute(query, params)


class _Writes:
    """Notes the tables in which statements add or change rows, and those from which they delete."""

    def __init__(self) -> None:
        self.written: set[str] = set()
        self.deleted: set[str] = set()

    def __call__(self, execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        if not sql.startswith("CREATE"):
            for verb, table in _WRITE.findall(sql):
                (self.deleted if verb.upper().startswith("DELETE") else self.written).add(table)
        return execute(sql, *rest)


class DatabaseWrapper(base.DatabaseWrapper):
    SchemaEditorClass = DatabaseSchemaEditor
    _is_migrating = False

    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        if (path := Path(conn_params["database"])).is_file() and not path.stat().st_size:
            # This can be chosen only before the first page is written.
            with closing(sqlite3.connect(path)) as first:
                first.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection = super().get_new_connection(conn_params)
        connection.execute("PRAGMA secure_delete = ON").close()
        return connection

    def create_cursor(self, name: str | None = None) -> _Cursor:
        return self.connection.cursor(factory=_Cursor)

    def check_database_version_supported(self) -> None:
        found = f"This Python has SQLite {sqlite3.sqlite_version}"
        if sqlite3.sqlite_version_info < _OLDEST:
            raise NotSupportedError(f"{found}, and evalhub needs {'.'.join(map(str, _OLDEST))} or later. {_ADVICE}")
        with closing(sqlite3.connect(":memory:")) as scratch:
            for feature, statement in _FEATURES.items():
                try:
                    scratch.execute(statement)
                except sqlite3.OperationalError:
                    raise NotSupportedError(f"{found} without {feature}, which evalhub needs. {_ADVICE}") from None

    @contextmanager
    def migrating(self) -> Iterator[None]:
        """One transaction for a whole upgrade. Servers that start together take turns."""
        with (
            self.constraint_checks_disabled(),
            waiting_at_most(_LONGEST_UPGRADE_SECONDS),
            transaction.atomic(self.alias),
        ):
            self._is_migrating = True
            try:
                with self.execute_wrapper(writes := _Writes()):
                    yield
            finally:
                self._is_migrating = False
            with self.cursor() as cursor:
                keys = cursor.execute(_REFERENCES).fetchall()
            self.check_constraints({one for one, other in keys if one in writes.written or other in writes.deleted})

    def check_constraints(self, table_names: Any = None) -> None:
        """Django would read every table after each migration. An upgrade checks once, where it could break a key."""
        if not self._is_migrating:
            super().check_constraints(table_names)

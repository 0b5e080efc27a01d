"""PostgreSQL without any state that outlasts a transaction, so that a pooler may give each one another connection.

Django already prepares no statements, and PgBouncer itself keeps track of the time zone and the encoding.
"""

import logging
import math
import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import Any, Self

from django.db import NotSupportedError, transaction
from django.db.backends.postgresql import base, operations
from psycopg.errors import QueryCanceled
from psycopg.pq import TransactionStatus

from evalhub.db import time_limit

logger = logging.getLogger(__name__)

# PostgreSQL compiles a query that it expects to be slow. With subqueries, that took 2 s for a query of 0.1 s.
_NO_JIT = "SET LOCAL jit = off; "
_SETTINGS = re.compile(rf"^{_NO_JIT}(SET LOCAL statement_timeout = \w+; )?")
# Not the key of 0.1.0, whose lock a pooled connection may still hold.
_MIGRATION_LOCK = 7_310_589_520
_SPOOLED_IN_MEMORY = 4 * 2**20


class Cursor(base.Cursor):  # type: ignore[name-defined]
    """Sends the settings in one message with each query, which makes them one transaction."""

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        settings = self._settings_for(query) if isinstance(query, str) else []
        super().execute("".join([*settings, query]) if settings else query, params, **options)
        for _ in settings:
            self.nextset()
        return self

    def _settings_for(self, sql: str) -> list[str]:
        is_read = time_limit.is_read(sql)
        if not is_read and not sql.startswith(("INSERT", "UPDATE", "DELETE")):
            return []
        if is_read and (left := time_limit.seconds_left()) is not None:
            if left <= 0:
                raise QueryCanceled("The time for reading has run out.")
            return [_NO_JIT, f"SET LOCAL statement_timeout = {math.ceil(left * 1000)}; "]
        # Within a transaction, the limit of an earlier read would still hold.
        is_first = self.connection.pgconn.transaction_status == TransactionStatus.IDLE
        return [_NO_JIT] if is_first else [_NO_JIT, "SET LOCAL statement_timeout = DEFAULT; "]


class _SpoolingCursor:
    """Serves `iterator()`. It reads the whole result in one transaction, in chunks, and keeps those in a nameless file.

    Django's own would have the server keep the result, for a later transaction that may be on another connection.
    """

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._chunks: Iterator[list[Any]] | None = None
        self._spool = SpooledTemporaryFile(_SPOOLED_IN_MEMORY)  # noqa: SIM115 (`close` closes it)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def execute(self, sql: str, params: Any = None) -> None:
        """The query waits for the first fetch, which says how many rows fit in memory."""
        self._declaration = f"DECLARE spooled NO SCROLL CURSOR FOR {sql}", params

    def fetchmany(self, size: int) -> list[Any]:
        self._chunks = self._chunks or self._read(size)
        return next(self._chunks, [])

    def close(self) -> None:
        self._spool.close()
        self._cursor.close()

    def _read(self, size: int) -> Iterator[list[Any]]:
        count = 0
        with self._cursor.connection.transaction():
            self._cursor.execute(*self._declaration)
            while rows := self._cursor.execute(f"FETCH {size:d} FROM spooled").fetchall():
                pickle.dump(rows, self._spool)
                count += 1
            self._cursor.execute("CLOSE spooled")
        self._spool.seek(0)
        for _ in range(count):
            yield pickle.load(self._spool)


class DatabaseOperations(operations.DatabaseOperations):
    def last_executed_query(self, cursor: Any, sql: str, params: Any) -> str:
        return _SETTINGS.sub("", super().last_executed_query(cursor, sql, params) or sql)


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = DatabaseOperations

    def get_connection_params(self) -> dict[str, Any]:
        return super().get_connection_params() | {"cursor_factory": Cursor}

    def create_cursor(self, name: str | None = None) -> Any:
        cursor = super().create_cursor()
        return _SpoolingCursor(cursor) if name else cursor

    def check_database_version_supported(self) -> None:
        super().check_database_version_supported()
        if (encoding := self.connection.info.parameter_status("server_encoding")) != "UTF8":
            raise NotSupportedError(
                f"The database's encoding is {encoding}, which cannot hold every script. "
                "Create it with `createdb --encoding UTF8 --template template0`."
            )

    @contextmanager
    def migrating(self) -> Iterator[None]:
        """One transaction for a whole upgrade. Servers that start together take turns."""
        with transaction.atomic(self.alias), self.cursor() as cursor, self.execute_wrapper(self._check_before_altering):
            if not cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_MIGRATION_LOCK]).fetchone()[0]:
                logger.warning("Another server is bringing the database up to date. This one waits for it.")
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_MIGRATION_LOCK])
            yield

    def _check_before_altering(self, execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        """PostgreSQL alters no table while checks of its foreign keys wait for the commit."""
        if sql.lstrip().upper().startswith(("ALTER", "CREATE", "DROP", 'SET CONSTRAINTS "')):
            self.check_constraints()
        return execute(sql, *rest)

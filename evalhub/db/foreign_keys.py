"""Makes a write of millions of rows cheaper on PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db.backends.base.base import BaseDatabaseWrapper

_KEYS = (
    "SELECT conrelid::regclass::text, quote_ident(conname), pg_get_constraintdef(oid) FROM pg_constraint "
    "WHERE contype = 'f' AND conrelid = ANY(%s::regclass[])"
)


@contextmanager
def checking_keys_in_one_pass(connection: BaseDatabaseWrapper, *tables: str) -> Iterator[None]:
    """Drop the tables' foreign keys, and add them again at the end. Otherwise each row's are looked up alone.

    This needs a transaction, and locks the tables until its end. So it is for migrations and restores only.
    """
    if connection.vendor != "postgresql":
        yield
        return
    # No table can be altered while checks of earlier rows are waiting.
    connection.check_constraints()
    with connection.cursor() as cursor:
        keys = cursor.execute(_KEYS, [list(tables)]).fetchall()
        for table, name, _ in keys:
            cursor.execute(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
        yield
        for table, name, definition in keys:
            cursor.execute(f"ALTER TABLE {table} ADD CONSTRAINT {name} {definition}")

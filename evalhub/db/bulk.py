"""Reads and writes of many rows, which cost far less per row than the ORM's."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import msgspec
from django.db import connection, models

from .fields import JSONTextField

# SQLite gets many rows in statements of fixed sizes, so that each is compiled once and its cache stays small.
_STATEMENT_SIZES = (256, 32)
# From this many rows on, a value that all of them have is sent once.
_MANY_ROWS = 32

Row = TypeVar("Row", bound=NamedTuple)
# A row's values by the `attname` of their fields.
Values = Mapping[str, Any]


class _Column(NamedTuple):
    quoted: str
    # The type that PostgreSQL reads its values as.
    type: str | None
    # What turns a value into the one that the database takes, if they differ.
    adapt: Callable[[Any], str] | None
    # None where the database gives the value.
    default: Callable[[], Any] | None


class _Table(NamedTuple):
    quoted: str
    vendor: str
    key: str
    # By the `attname` of their fields.
    columns: dict[str, _Column]

    def listed(self, names: Iterable[str]) -> str:
        return ", ".join([self.columns[name].quoted for name in names])


def read_rows(rows: models.QuerySet[Any], row_type: type[Row]) -> list[Row]:
    """Read the columns that the named tuple's fields name."""
    return list(map(row_type._make, rows.values_list(*row_type._fields)))


def insert_rows(model: type[models.Model], rows: Sequence[Values], *, shared: Values | None = None) -> list[int]:
    """Insert rows that all have the same keys, and return the ids that the database gave them, in order.

    The other fields get their value in `shared`, or their default.
    """
    if not rows:
        return []
    table = _table(model)
    varying, constants = _columns(table, rows, _others(table, rows[0], shared or {}))
    if table.vendor == "postgresql" and table.key in varying:
        _copy(table, varying, constants)
        return varying[table.key]
    ids: list[int] = []
    with connection.cursor() as cursor:
        for sql, parameters in _inserts(table, varying, constants):
            if table.vendor == "sqlite":
                cursor.execute(sql, parameters)
                ids += range(cursor.lastrowid - cursor.rowcount + 1, cursor.lastrowid + 1)
            else:
                cursor.execute(f"{sql} RETURNING {table.listed([table.key])}", parameters)
                # Ids are drawn in the order of the rows, but may be returned in any.
                ids += sorted(row[0] for row in cursor.fetchall())
    return ids


def insert_missing_rows(model: type[models.Model], rows: Sequence[Values], *, shared: Values | None = None) -> int:
    """As `insert_rows`, but leave out those that a unique constraint refuses, and return how many were inserted."""
    if not rows:
        return 0
    table, count = _table(model), 0
    with connection.cursor() as cursor:
        for sql, parameters in _inserts(table, *_columns(table, rows, _others(table, rows[0], shared or {}))):
            # Without a WHERE, SQLite would take ON for a part of a join.
            cursor.execute(f"{sql} WHERE true ON CONFLICT DO NOTHING", parameters)
            count += cursor.rowcount
    return count


def update_rows(model: type[models.Model], rows: Sequence[Values], *, shared: Values | None = None) -> None:
    """Update rows that all have the same keys, the first of which is the primary key. All get `shared` too."""
    if not rows:
        return
    table = _table(model)
    varying, constants = _columns(table, rows, shared or {})
    key, *names = (table.columns[name].quoted for name in varying)
    assignments = ", ".join(
        [f"{name} = new.column{number}" for number, name in enumerate(names, 2)]
        + [f"{table.columns[name].quoted} = %s" for name in constants]
    )
    with connection.cursor() as cursor:
        for source, parameters in _as_tables(table, varying):
            cursor.execute(
                f"UPDATE {table.quoted} SET {assignments} FROM {source} WHERE {table.quoted}.{key} = new.column1",
                [*constants.values(), *parameters],
            )


def delete_in_steps(rows: models.QuerySet[Any], step: int = 500) -> None:
    """Delete the rows with a transaction for each step, so that other writers get their turn."""
    # A related manager reads its key from each row, which would take a query for each if it were not loaded.
    keys = [field.name for field in rows.model._meta.concrete_fields if field.is_relation]
    while ids := list(rows.order_by().values_list("pk", flat=True)[:step]):
        rows.filter(pk__in=ids).only("pk", *keys).delete()


@cache
def _table(model: type[models.Model]) -> _Table:
    columns = {
        field.attname: _Column(
            f'"{field.column}"',
            "bigint" if field.primary_key else field.db_type(connection),
            _adapter(field),
            None if field.auto_created else field.get_default,
        )
        for field in model._meta.concrete_fields
    }
    return _Table(f'"{model._meta.db_table}"', connection.vendor, model._meta.pk.attname, columns)


def _others(table: _Table, row: Values, shared: Values) -> Values:
    """Return the values of the fields that a new row leaves out."""
    return {
        name: shared[name] if name in shared else column.default()
        for name, column in table.columns.items()
        if name not in row and column.default
    }


def _columns(table: _Table, rows: Sequence[Values], shared: Values) -> tuple[dict[str, list[Any]], dict[str, Any]]:
    """Return the stored values of the first column and of those that vary, and the one value of each other column."""
    varying: dict[str, list[Any]] = {}
    constants, are_many = dict(shared), len(rows) >= _MANY_ROWS
    for name in rows[0]:
        adapt, values = table.columns[name].adapt, [row[name] for row in rows]
        # In JSON, values that Python takes for equal may differ, as 1 and true do.
        is_comparable = are_many and (adapt is not _json_text or values[0] in (None, [], {}))
        if varying and is_comparable and values.count(values[0]) == len(values):
            constants[name] = values[0]
        else:
            varying[name] = [None if value is None else adapt(value) for value in values] if adapt else values
    for name, value in constants.items():
        if value is not None and (adapt := table.columns[name].adapt):
            constants[name] = adapt(value)
    return varying, constants


def _inserts(table: _Table, varying: dict[str, list[Any]], constants: Values) -> Iterator[tuple[str, list[Any]]]:
    """Yield statements with their parameters."""
    start = f"INSERT INTO {table.quoted} ({table.listed([*varying, *constants])}) SELECT new.*{', %s' * len(constants)}"
    for source, parameters in _as_tables(table, varying):
        yield f"{start} FROM {source}", [*constants.values(), *parameters]


def _copy(table: _Table, varying: dict[str, list[Any]], constants: Values) -> None:
    """PostgreSQL's COPY is the faster way for long texts. It returns no ids, so it serves rows that have their own."""
    sql = f"COPY {table.quoted} ({table.listed([*varying, *constants])}) FROM STDIN"
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(sql) as copy:
        for row in zip(*varying.values(), strict=True):
            copy.write_row((*row, *constants.values()))


def _as_tables(table: _Table, varying: dict[str, list[Any]]) -> Iterator[tuple[str, list[Any]]]:
    """Yield SQL and parameters for tables named `new` that hold the values, in column1, column2 and so on."""
    rows = zip(*varying.values(), strict=True)
    if table.vendor == "postgresql":
        # One JSON text is far cheaper for psycopg than a parameter for each value.
        types = {f"column{number}": table.columns[name].type for number, name in enumerate(varying, 1)}
        records = msgspec.json.encode([dict(zip(types, row, strict=True)) for row in rows])
        columns = ", ".join(f"{name} {type}" for name, type in types.items())
        yield f"json_to_recordset(%s) AS new({columns})", [records.decode()]
        return
    values, start = list(chain.from_iterable(rows)), 0
    placeholders = f"({','.join(['%s'] * len(varying))})"
    while left := (len(values) - start) // len(varying):
        size = next((size for size in _STATEMENT_SIZES if size <= left), left)
        yield f"(VALUES {','.join([placeholders] * size)}) AS new", values[start : start + size * len(varying)]
        start += size * len(varying)


def _adapter(field: models.Field) -> Callable[[Any], str] | None:
    if isinstance(field, JSONTextField):
        return _json_text
    if isinstance(field, models.DateTimeField) and connection.vendor == "sqlite":
        return _sqlite_time
    if isinstance(field, models.BinaryField) and connection.vendor == "postgresql":
        return _bytea_text
    # Members of text choices are subclasses of str, which psycopg would store by name.
    return str if field.choices and isinstance(field, models.CharField) else None


def _json_text(value: Any) -> str:
    """Much faster than `dump_json` for a small value. They differ only in how they spell an exponent."""
    return msgspec.json.encode(value).decode()


def _bytea_text(value: bytes) -> str:
    return f"\\x{value.hex()}"


def _sqlite_time(moment: datetime) -> str:
    """Spell it as Django does, since SQLite compares times as text. msgspec is several times faster than `str`."""
    return msgspec.to_builtins(moment.astimezone(UTC)).replace("T", " ")[:-1]

"""The fixed statistics that SQLite's query planner is given, and conditions that are worded for the planners.

Without statistics, SQLite takes `project_id = ?` to leave ten rows, and reads a whole project rather than look up
500 spans. Measured ones would describe a database that has since grown a thousandfold.
"""

from collections.abc import Collection
from typing import Any

import msgspec
from django.core.exceptions import EmptyResultSet
from django.db import connections, models

_ROWS = 1_000_000
# How many values a column is taken to have. Any other is taken to be close to unique.
_VALUES = {
    **dict.fromkeys(["project_id", "superseded", "revision", "overrides_key"], 1),
    **dict.fromkeys(["is_root", "lane", "status", "is_fine", "counted_for"], 2),
    "trigger": 3,
    **dict.fromkeys(
        [
            "evaluator_id",
            "version_id",
            "rule_id",
            "batch_id",
            "gate_id",
            "queue_id",
            "connection_id",
            "dataset_id",
            "experiment_id",
            "name",
            "dimension",
            "config_id",
            "field",
            "kind",
        ],
        10,
    ),
}
_PARTIAL_SHARE = 100


def hidden(value: int | str) -> models.Func:
    """PostgreSQL plans for this as for an average value. It expects no rows for one newer than its statistics."""
    return models.Func(models.Value(value), template="(SELECT %(expressions)s)")


def of_project(project_id: int) -> models.Q:
    """Shown a new project's id, PostgreSQL takes the project for empty, and reads all of it."""
    return models.Q(project=hidden(project_id))


@models.TextField.register_lookup
class _AnyOf(models.Lookup):
    lookup_name = "any_of"
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        if not (texts := self.rhs[0].texts):
            raise EmptyResultSet
        column, parameters = self.process_lhs(compiler, connection)
        if connection.vendor == "sqlite":
            return f"{column} IN (SELECT value FROM json_each(%s))", [*parameters, msgspec.json.encode(texts).decode()]
        return f"{column} = ANY(%s::text[])", [*parameters, texts]


class _Texts:
    """The ORM would look into each item of a list."""

    def __init__(self, texts: Collection[str]) -> None:
        self.texts = sorted(texts)


def one_of(field: str, texts: Collection[str]) -> models.Q:
    """As `in`, for many texts. They go as one parameter."""
    return models.Q((f"{field}__any_of", [_Texts(texts)]))


def describe_tables(using: str, **kwargs: Any) -> None:
    connection = connections[using]
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE sqlite_schema")
        cursor.execute(
            "SELECT t.name, i.name, i.partial, (SELECT group_concat(name) FROM pragma_index_info(i.name)) "
            "FROM sqlite_schema AS t, pragma_index_list(t.name) AS i WHERE t.type = 'table'"
        )
        described = {
            (table, index, _statistics(columns.split(","), partial))
            for table, index, partial, columns in cursor.fetchall()
        }
        cursor.execute("SELECT tbl, idx, stat FROM sqlite_stat1")
        if set(cursor.fetchall()) != described:
            cursor.execute("DELETE FROM sqlite_stat1")
            cursor.executemany("INSERT INTO sqlite_stat1 VALUES (%s, %s, %s)", sorted(described))
            cursor.execute("ANALYZE sqlite_schema")


def _statistics(columns: list[str], partial: bool) -> str:
    """The rows in the index, then the rows that are left after each of its columns."""
    rows = [_ROWS // _PARTIAL_SHARE if partial else _ROWS]
    for column in columns:
        rows.append(max(1, rows[-1] // _VALUES.get(column, _ROWS // 2)))
    return " ".join(map(str, rows))

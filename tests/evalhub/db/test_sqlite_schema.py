"""A column that is added in place behaves as after a copy of its table, and an upgrade checks the keys."""

from datetime import UTC, datetime

import pytest
from django.db import IntegrityError, connections, models
from django.db.backends.sqlite3.schema import DatabaseSchemaEditor as Djangos
from django.db.migrations import AddField, AlterField, CreateModel, RemoveField
from django.db.migrations.state import ProjectState
from django.utils import timezone

from evalhub.db import JSONTextField
from evalhub.db.backends.sqlite3.base import DatabaseWrapper
from evalhub.db.backends.sqlite3.schema import DatabaseSchemaEditor as Ours

pytestmark = pytest.mark.without_database
IN_PLACE = [
    models.TextField(default=""),
    models.CharField(default="it's 100% 注文", max_length=20, db_index=True),
    models.BooleanField(default=True),
    models.PositiveIntegerField(default=0),
    models.FloatField(default=-1),
    models.DateTimeField(default=datetime(2020, 1, 2, tzinfo=UTC)),
    models.BinaryField(default=b"\0'"),
    JSONTextField(default=dict),
]


class Table:
    """It has one row, in a database of its own."""

    def __init__(self, editor):
        settings = connections["default"].settings_dict | {"NAME": ":memory:", "OPTIONS": {}}
        self.connection = connections["scratch"] = DatabaseWrapper(settings, "scratch")
        self.editor, self.state = editor, ProjectState()
        fields = [("id", models.AutoField(primary_key=True)), ("old", models.TextField(null=True))]
        self.apply(CreateModel("Thing", fields))
        self.read("INSERT INTO app_thing (old) VALUES ('first')")

    def apply(self, operation):
        """Return whether the table was copied."""
        before, self.state = self.state, self.state.clone()
        operation.state_forwards("app", self.state)
        root = "SELECT rootpage FROM sqlite_schema WHERE name = 'app_thing'"
        page = self.read(root)
        with self.editor(self.connection) as editor:
            operation.database_forwards("app", editor, before, self.state)
        return self.read(root) != page

    def read(self, sql):
        return self.connection.cursor().execute(sql).fetchall()

    def described(self):
        cursor = self.connection.cursor()
        return (
            self.read("SELECT name, type, \"notnull\", pk FROM pragma_table_info('app_thing')"),
            list(self.connection.introspection.get_constraints(cursor, "app_thing").items()),
            self.read("SELECT id, new, typeof(new) FROM app_thing"),
            self.read("SELECT id FROM app_thing WHERE new = (SELECT new FROM app_thing ORDER BY id DESC)"),
            self.read("PRAGMA integrity_check"),
        )


@pytest.fixture(autouse=True)
def scratch(django_db_blocker):
    with django_db_blocker.unblock():
        yield
    del connections["scratch"]


def history(editor, field):
    table = Table(editor)
    was_copied = table.apply(AddField("thing", "new", field.clone()))
    table.state.apps.get_model("app", "Thing").objects.using("scratch").create()
    with pytest.raises(IntegrityError, match="NOT NULL"):
        table.read("UPDATE app_thing SET new = NULL")
    seen = [table.described()]
    for later in (RemoveField("thing", "old"), AlterField("thing", "id", models.BigAutoField(primary_key=True))):
        table.apply(later)
        seen.append(table.described())
    return was_copied, seen


@pytest.mark.parametrize("field", IN_PLACE, ids=lambda field: type(field).__name__)
def test_a_column_with_a_constant_default_is_added_without_a_copy_and_behaves_the_same(field):
    was_copied, expected = history(Djangos, field)

    assert was_copied
    assert history(Ours, field) == (False, expected)


@pytest.mark.parametrize(
    "field",
    [
        models.DateTimeField(default=timezone.now),
        models.IntegerField(default=1, unique=True),
        models.IntegerField(default=1, null=True),
        models.ForeignKey("app.Thing", models.CASCADE, default=1),
    ],
)
def test_other_columns_are_added_as_django_does_it(field):
    table = Table(Ours)

    assert table.apply(AddField("thing", "new", field))
    assert table.read("SELECT * FROM app_thing")[0][-1] is not None


@pytest.mark.parametrize(
    "breaking",
    [
        "INSERT INTO child VALUES (2, 9)",
        "insert or replace into child VALUES (1, 9)",
        'UPDATE "child" SET thing = 9',
        'WITH gone AS (SELECT 1) DELETE FROM "app_thing" WHERE id IN gone',
    ],
)
def test_an_upgrade_that_breaks_a_foreign_key_is_undone(breaking):
    table = Table(Ours)
    table.read("CREATE TABLE child (id integer PRIMARY KEY, thing REFERENCES app_thing (id))")
    table.read("INSERT INTO child VALUES (1, 1)")

    with pytest.raises(IntegrityError, match="invalid foreign key"), table.connection.migrating():
        table.read(breaking)

    assert table.read("SELECT * FROM child JOIN app_thing ON thing = app_thing.id") == [(1, 1, 1, "first")]

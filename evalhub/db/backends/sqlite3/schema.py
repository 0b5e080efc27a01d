"""Adds a column without copying its table, which takes a quarter of a minute for a million rows.

Django copies the table because SQLite cannot drop a column's default afterwards. Here the default stays. The rows that
were there read it from the table's definition, and new rows never use it, since Django gives every column a value.
"""

from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.backends.sqlite3 import schema
from django.db.models import NOT_PROVIDED, Field, Model


class DatabaseSchemaEditor(schema.DatabaseSchemaEditor):
    def add_field(self, model: type[Model], field: Field) -> None:
        if self._can_add_in_place(field):
            BaseDatabaseSchemaEditor.add_field(self, model, field)
        else:
            super().add_field(model, field)

    def skip_default_on_alter(self, field: Field) -> bool:
        return True

    def _can_add_in_place(self, field: Field) -> bool:
        """A default such as the present time would give each database a definition of its own."""
        is_constant = field.has_default() and (not callable(field.default) or field.default in (dict, list))
        is_plain = not (field.null or field.unique or field.is_relation or field.db_default is not NOT_PROVIDED)
        return is_constant and is_plain and self.effective_default(field) is not None

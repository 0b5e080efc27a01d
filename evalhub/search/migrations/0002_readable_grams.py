import string

from django.db import migrations

_PUNCTUATION = string.punctuation.replace("'", "''").replace('"', '""')


def list_rows(apps, schema_editor):
    """Without the sizes of its rows, FTS5 refuses a query for all of them, which tools that dump a database send."""
    if schema_editor.connection.vendor == "sqlite":
        for statement in (
            "DROP TABLE search_grams",
            "CREATE VIRTUAL TABLE search_grams USING fts5(grams, content = '', detail = none, "
            f"""tokenize = "ascii tokenchars '{_PUNCTUATION}'")""",
            "INSERT INTO search_grams (rowid, grams) SELECT id, grams_of_passage(project_id, text) FROM search_passage",
        ):
            schema_editor.execute(statement, None)


class Migration(migrations.Migration):
    dependencies = [("search", "0001_initial")]
    operations = [migrations.RunPython(list_rows, migrations.RunPython.noop)]

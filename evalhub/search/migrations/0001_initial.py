import string

import django.db.models.deletion
from django.db import migrations, models

_PUNCTUATION = string.punctuation.replace("'", "''").replace('"', '""')
_CREATE = {
    "sqlite": [
        # Without a row id, the table is its own first index.
        "DROP TABLE search_occurrence",
        "CREATE TABLE search_occurrence (observation_id bigint NOT NULL, passage_id bigint NOT NULL, "
        "PRIMARY KEY (observation_id, passage_id)) WITHOUT ROWID",
        # Without the sizes of its rows, FTS5 would refuse a query for all of them, as tools send that dump a database.
        "CREATE VIRTUAL TABLE search_grams USING fts5(grams, content = '', detail = none, "
        f"""tokenize = "ascii tokenchars '{_PUNCTUATION}'")""",
    ],
    "postgresql": [
        # This gives what `grams.of_passage` gives.
        """CREATE FUNCTION search_grams(project bigint, passage text) RETURNS tsvector
        LANGUAGE plpgsql IMMUTABLE STRICT COST 10000 AS $$
        DECLARE
            marked text := replace(replace(replace(passage, '¶', '§'), ' ', '¶'), chr(10), '¶¶¶¶');
            letters text[] := string_to_array(marked || '¶¶¶¶', NULL);
            scope text := project::text || ':';
        BEGIN
            RETURN array_to_tsvector(ARRAY(
                SELECT CASE WHEN ascii(a) >= 11904 THEN scope || a || b WHEN c <> '¶' THEN scope || a || b || c
                    ELSE scope || a || b || c || d || e END
                FROM (
                    SELECT unnest(letters) AS a, unnest(letters[2:]) AS b, unnest(letters[3:]) AS c,
                        unnest(letters[4:]) AS d, unnest(letters[5:]) AS e
                ) AS five
                WHERE a <> '¶'
            ));
        END $$""",
        "CREATE INDEX passage_grams ON search_passage USING gin (search_grams(project_id, text))",
        "ALTER INDEX passage_grams ALTER COLUMN 1 SET STATISTICS 0",
        # With a scan, or with too little memory for an exact bitmap, the grams of each row would be worked out again.
        """CREATE FUNCTION search_passages(grams tsquery, needle text, most bigint) RETURNS SETOF bigint
        LANGUAGE sql STABLE SET enable_seqscan = off SET work_mem = '256MB' SET jit = off AS $$
            SELECT id FROM search_passage WHERE search_grams(project_id, text) @@ grams AND strpos(text, needle) > 0
            LIMIT most
        $$""",
    ],
}
_DROP = {
    "sqlite": ["DROP TABLE search_grams"],
    "postgresql": ["DROP FUNCTION search_passages, search_grams CASCADE"],
}


def create_index(apps, schema_editor):
    alias = schema_editor.connection.alias
    for statement in _CREATE[schema_editor.connection.vendor]:
        schema_editor.execute(statement, None)
    observations = apps.get_model("traces", "Observation").objects.using(alias)
    if last_id := observations.aggregate(last=models.Max("pk"))["last"]:
        apps.get_model("search", "Backlog").objects.using(alias).create(last_id=last_id)


def drop_index(apps, schema_editor):
    for statement in _DROP[schema_editor.connection.vendor]:
        schema_editor.execute(statement, None)


def _id():
    return "id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")


def _key(to, **options):
    return models.ForeignKey(to, django.db.models.deletion.CASCADE, db_index=False, related_name="+", **options)


class Migration(migrations.Migration):
    initial = True
    dependencies = [("projects", "0001_initial"), ("traces", "0005_trace_timestamp")]
    operations = [
        migrations.CreateModel("Backlog", [_id(), ("last_id", models.BigIntegerField())]),
        migrations.CreateModel(
            "Change",
            [
                _id(),
                ("project", _key("projects.project", db_constraint=False)),
                ("observation_id", models.BigIntegerField()),
            ],
            options={"indexes": [models.Index(fields=["project", "observation_id"], name="change_observation")]},
        ),
        migrations.CreateModel(
            "Passage",
            [
                _id(),
                ("project", _key("projects.project")),
                ("digest", models.BigIntegerField()),
                ("text", models.TextField()),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "digest"), name="one_row_per_passage")]
            },
        ),
        migrations.CreateModel(
            "Occurrence",
            [
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "observation_id", "passage_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("observation", _key("traces.observation", db_constraint=False)),
                ("passage_id", models.BigIntegerField()),
            ],
        ),
        migrations.RunPython(create_index, drop_index),
        migrations.AddIndex(
            "occurrence", models.Index(fields=["passage_id", "observation"], name="occurrence_passage")
        ),
    ]

import django.db.models.deletion
from django.db import migrations, models

import evalhub.db


class WidenId(migrations.AlterField):
    """SQLite never held these columns to a length, and would copy the table. PostgreSQL changes only its catalog."""

    def database_forwards(self, app_label, schema_editor, from_state, to_state):
        if schema_editor.connection.vendor == "postgresql":
            super().database_forwards(app_label, schema_editor, from_state, to_state)


class Migration(migrations.Migration):
    dependencies = [
        ("projects", "0005_application_scope"),
        ("traces", "0002_faster_compression"),
    ]

    operations = [
        migrations.AddField(
            model_name="observation",
            name="awaited_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="observation",
            name="input_cost",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="observation",
            name="is_imported",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="observation",
            name="is_open",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="observation",
            name="is_stand_in",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="observation",
            name="output_cost",
            field=models.FloatField(null=True),
        ),
        WidenId(
            model_name="observation",
            name="parent_span_id",
            field=models.TextField(default=""),
        ),
        WidenId(
            model_name="observation",
            name="span_id",
            field=models.TextField(),
        ),
        WidenId(
            model_name="observation",
            name="trace_id",
            field=models.TextField(),
        ),
        migrations.CreateModel(
            name="Assembly",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("span_id", models.TextField()),
                ("trace_id", models.TextField()),
                ("parent_span_id", models.TextField(default="")),
                ("version", models.IntegerField(default=1)),
                ("has_logs", models.BooleanField(default=False)),
                ("unclaimed_since", models.DateTimeField(null=True)),
                ("packed", models.BinaryField()),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="projects.project",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["project", "trace_id"], name="assembly_trace"),
                    models.Index(condition=models.Q(("has_logs", True)), fields=["project"], name="assembly_logs"),
                    models.Index(
                        condition=models.Q(("unclaimed_since__isnull", False)),
                        fields=["project", "unclaimed_since"],
                        name="assembly_unclaimed",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("project", "span_id", "trace_id"), name="one_assembly_per_span")
                ],
            },
        ),
        migrations.CreateModel(
            name="Trace",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("trace_id", models.TextField()),
                ("timestamp", models.DateTimeField(null=True)),
                ("labels", evalhub.db.JSONTextField(default=dict)),
                ("ranks", evalhub.db.JSONTextField(default=dict)),
                ("content", evalhub.db.JSONTextField(default=dict)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="projects.project",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "trace_id"), name="one_row_per_trace")],
            },
        ),
    ]

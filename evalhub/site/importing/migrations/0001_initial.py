import django.db.models.deletion
from django.db import migrations, models

import evalhub.db


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("projects", "0006_provided_roles"),
    ]

    operations = [
        migrations.CreateModel(
            name="Bookmark",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("source", models.CharField(max_length=16)),
                ("key", models.CharField(max_length=16)),
                ("position", evalhub.db.JSONTextField(default=dict)),
                ("is_done", models.BooleanField(default=False)),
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
                "constraints": [
                    models.UniqueConstraint(fields=("project", "source", "key"), name="one_bookmark_per_list")
                ],
            },
        ),
        migrations.CreateModel(
            name="Copy",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("source", models.CharField(max_length=16)),
                ("kind", models.CharField(max_length=20)),
                ("key", models.TextField()),
                ("local_id", models.TextField(default="")),
                ("digest", models.CharField(default="", max_length=16)),
                ("state", models.CharField(default="", max_length=16)),
                ("problem", models.TextField(default="")),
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
                "constraints": [
                    models.UniqueConstraint(fields=("project", "source", "kind", "key"), name="one_copy_per_record")
                ],
            },
        ),
    ]

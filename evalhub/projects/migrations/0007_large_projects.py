import django.db.models.deletion
from django.db import migrations, models

import evalhub.db


class Migration(migrations.Migration):
    dependencies = [
        ("projects", "0006_provided_roles"),
    ]

    operations = [
        migrations.CreateModel(
            name="TraceDeletion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("observation_ids", evalhub.db.JSONTextField()),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trace_deletions",
                        to="projects.project",
                    ),
                ),
            ],
        ),
    ]

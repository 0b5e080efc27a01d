import django.db.models.deletion
from django.db import migrations, models

import evalhub.db


class Migration(migrations.Migration):
    dependencies = [("evaluators", "0003_parameters"), ("scoring", "0007_derive_states")]

    operations = [
        migrations.CreateModel(
            name="StoredOverrides",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "evaluator",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="evaluators.evaluator",
                    ),
                ),
                ("key", models.CharField(max_length=16)),
                ("mapping", evalhub.db.JSONTextField(null=True)),
                ("parameters", evalhub.db.JSONTextField(null=True)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("evaluator", "key"), name="one_overrides_per_key")]
            },
        ),
        migrations.AddField("batchassignment", "parameters", evalhub.db.JSONTextField(null=True)),
        migrations.AddField("score", "variant", models.CharField(default="", max_length=80)),
        migrations.AddField("testrun", "parameters", evalhub.db.JSONTextField(default=dict)),
    ]

import django.db.models.deletion
from django.db import migrations, models

import evalhub.db
import evalhub.masking.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("projects", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Masking",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kinds", evalhub.db.JSONTextField(default=list)),
                ("patterns", evalhub.db.JSONTextField(default=list)),
                ("phone_regions", evalhub.db.JSONTextField(default=evalhub.masking.models.usual_regions)),
                ("covers_datasets", models.BooleanField(default=True)),
                ("secrets", models.TextField(editable=False)),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="masking", to="projects.project"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "masking",
            },
        ),
    ]

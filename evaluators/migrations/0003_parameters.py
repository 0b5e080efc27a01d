from django.db import migrations

import evalhub.db


class Migration(migrations.Migration):
    dependencies = [
        ("evaluators", "0002_unique_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="version",
            name="modules",
            field=evalhub.db.JSONTextField(default=dict),
        ),
        migrations.AddField(
            model_name="version",
            name="parameters",
            field=evalhub.db.JSONTextField(default=dict),
        ),
    ]

from django.db import migrations

import evalhub.db


class Migration(migrations.Migration):
    dependencies = [
        ("experiments", "0003_links_and_delays"),
    ]

    operations = [
        migrations.AddField(
            model_name="datasetassignment",
            name="parameters",
            field=evalhub.db.JSONTextField(null=True),
        ),
        migrations.AddField(
            model_name="experimentassignment",
            name="parameters",
            field=evalhub.db.JSONTextField(null=True),
        ),
    ]

from django.db import migrations, models

import evalhub.db


class Migration(migrations.Migration):
    dependencies = [
        ("datasets", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="dataset",
            name="column_choices",
            field=evalhub.db.JSONTextField(null=True),
        ),
        migrations.AddIndex(
            model_name="item",
            index=models.Index(
                condition=models.Q(("key", models.F("item_id")), _negated=True),
                fields=["dataset", "key"],
                name="item_key",
            ),
        ),
    ]

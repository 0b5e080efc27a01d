from django.db import migrations

import evalhub.db


class Migration(migrations.Migration):
    dependencies = [
        ("rules", "0003_field_validation"),
    ]

    operations = [
        migrations.AddField(
            model_name="ruleassignment",
            name="parameters",
            field=evalhub.db.JSONTextField(null=True),
        ),
    ]

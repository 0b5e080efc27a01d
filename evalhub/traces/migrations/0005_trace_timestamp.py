from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("traces", "0004_indexes_for_lists"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="trace",
            index=models.Index(
                condition=models.Q(("timestamp__isnull", False)),
                fields=["project", "trace_id", "timestamp"],
                name="trace_timestamp",
            ),
        ),
    ]

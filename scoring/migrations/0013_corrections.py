from django.db import migrations, models

TYPES = [(name, name.title()) for name in ("NUMERIC", "BOOLEAN", "CATEGORICAL", "TEXT", "CORRECTION")]


class Migration(migrations.Migration):
    dependencies = [("scoring", "0012_calls_without_evaluator")]

    operations = [
        # Choices are not in the database, and its table of scores may be too large to copy.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("score", "data_type", models.CharField("type", choices=TYPES, max_length=12))
            ]
        ),
    ]

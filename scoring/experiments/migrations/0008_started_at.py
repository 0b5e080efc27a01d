import django.utils.timezone
from django.db import migrations, models


def copy_start_times(apps, schema_editor):
    spans = apps.get_model("traces", "Observation").objects.filter(pk=models.OuterRef("observation_id"))
    results = apps.get_model("experiments", "RunItem").objects.using(schema_editor.connection.alias)
    results.exclude(observation=None).update(started_at=models.Subquery(spans.values("start_time")))
    if schema_editor.connection.vendor == "postgresql":
        # It makes no index on a table whose foreign keys are yet to be checked.
        schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [("experiments", "0007_snapshots")]

    operations = [
        migrations.AddField("runitem", "started_at", models.DateTimeField(default=django.utils.timezone.now)),
        migrations.RunPython(copy_start_times, migrations.RunPython.noop),
        migrations.AddIndex("runitem", models.Index(fields=["project", "started_at", "id"], name="run_item_time")),
    ]

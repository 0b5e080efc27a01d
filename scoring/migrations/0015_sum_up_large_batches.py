from django.db import migrations
from django.utils import timezone


def order(apps, schema_editor):
    batches = apps.get_model("scoring.Batch").objects.using(schema_editor.connection.alias)
    batches.filter(total__gt=5000).update(sum_up_at=timezone.now())


class Migration(migrations.Migration):
    dependencies = [("scoring", "0014_large_projects")]

    operations = [migrations.RunPython(order, migrations.RunPython.noop)]

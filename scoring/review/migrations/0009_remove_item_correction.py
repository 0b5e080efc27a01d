from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("review", "0008_corrections_as_scores")]

    operations = [migrations.RemoveField("queueitem", "correction")]

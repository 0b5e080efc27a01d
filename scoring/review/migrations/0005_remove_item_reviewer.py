from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("review", "0004_fill_reviews")]

    operations = [
        migrations.RemoveField(model_name="queueitem", name="held_until"),
        migrations.RemoveField(model_name="queueitem", name="reviewer"),
    ]

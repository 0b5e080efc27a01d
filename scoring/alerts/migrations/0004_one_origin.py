from django.db import migrations, models
from django.db.models import OuterRef, Subquery


def remember_firings(apps, schema_editor):
    """Disabling an alert used to forget that its channels had last heard of a firing."""
    events = apps.get_model("alerts", "Event").objects.filter(alert=OuterRef("pk")).order_by("-pk")
    alerts = apps.get_model("alerts", "Alert").objects.using(schema_editor.connection.alias)
    open_ones = alerts.alias(last=Subquery(events.values("kind")[:1])).filter(last="firing", firing_since=None)
    open_ones.filter(enabled=False).update(firing_since=Subquery(events.values("created_at")[:1]))


class Migration(migrations.Migration):
    dependencies = [("alerts", "0003_admin_forms")]

    operations = [
        migrations.AddField(
            model_name="alert",
            name="source",
            field=models.CharField(
                blank=True,
                choices=[("API", "API"), ("EVAL", "Evaluator"), ("ANNOTATION", "Person")],
                default="",
                max_length=10,
                verbose_name="given by",
            ),
        ),
        migrations.AddField(
            model_name="alert",
            name="variant",
            field=models.TextField(blank=True, default="", verbose_name="with the parameters"),
        ),
        migrations.RunPython(remember_firings, migrations.RunPython.noop),
    ]

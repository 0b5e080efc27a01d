from django.db import migrations
from django.db.models import F
from django.db.models.functions import Coalesce


def move_corrections(apps, schema_editor):
    alias = schema_editor.connection.alias
    items, Score = apps.get_model("review", "QueueItem").objects.using(alias), apps.get_model("scoring", "Score")
    items.update(created_at=F("queued_at"), changed_at=Coalesce("last_answered_at", "queued_at"))
    corrected = items.exclude(correction="").select_related("observation").order_by("pk")
    last = 0
    while page := list(corrected.filter(pk__gt=last)[:200]):
        last = page[-1].pk
        Score.objects.using(alias).bulk_create(
            Score(
                project_id=item.project_id,
                sent_id=f"correction-of-item-{item.pk}",
                name="output",
                data_type="CORRECTION",
                source="ANNOTATION",
                text=item.correction,
                trace_id=item.observation.trace_id,
                span_id=item.observation.span_id,
                environment=item.observation.environment,
                in_experiment=bool(item.observation.experiment_id),
                timestamp=item.observation.start_time,
                queue_id=str(item.queue_id),
                created_at=item.changed_at,
                updated_at=item.changed_at,
            )
            for item in page
        )


class Migration(migrations.Migration):
    dependencies = [("review", "0007_sent_items_and_comments"), ("scoring", "0013_corrections")]

    operations = [migrations.RunPython(move_corrections, migrations.RunPython.noop)]

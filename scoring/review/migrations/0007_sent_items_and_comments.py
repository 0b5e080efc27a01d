import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

now = django.utils.timezone.now
KINDS = [("observation", "Observation"), ("trace", "Trace"), ("session", "Session")]


class Migration(migrations.Migration):
    dependencies = [
        ("review", "0006_picks"),
        ("llm", "0007_included_prompts"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField("comment", "sent_author", models.CharField(default="", max_length=255)),
        migrations.AddField(
            "comment", "prompt", models.ForeignKey("llm.prompt", models.CASCADE, null=True, related_name="+")
        ),
        migrations.AddIndex("comment", models.Index(fields=["project", "span_id"], name="comment_span")),
        migrations.AddIndex("comment", models.Index(fields=["project", "id"], name="comment_order")),
        migrations.AddField(
            "queue",
            "assignees",
            models.ManyToManyField(settings.AUTH_USER_MODEL, blank=True, related_name="+", verbose_name="assigned to"),
        ),
        migrations.AddField(
            "queue", "created_at", models.DateTimeField(auto_now_add=True, default=now), preserve_default=False
        ),
        migrations.AddField("queue", "updated_at", models.DateTimeField(auto_now=True)),
        migrations.RemoveConstraint("queueitem", "once_per_queue"),
        migrations.AddField("queueitem", "kind", models.CharField(choices=KINDS, default="observation", max_length=12)),
        migrations.AddField("queueitem", "object_id", models.TextField(default="")),
        migrations.AddField("queueitem", "created_at", models.DateTimeField(default=now)),
        migrations.AddField("queueitem", "changed_at", models.DateTimeField(default=now)),
        migrations.AddField("queueitem", "closed_at", models.DateTimeField(null=True)),
        migrations.AlterField(
            "queueitem",
            "observation",
            models.ForeignKey("traces.observation", models.CASCADE, null=True, related_name="queue_items"),
        ),
        migrations.AddConstraint(
            "queueitem", models.UniqueConstraint(fields=("queue", "observation", "kind"), name="once_per_queue")
        ),
        migrations.AddConstraint(
            "queueitem",
            models.UniqueConstraint(
                fields=("queue", "object_id", "kind"), condition=models.Q(object_id__gt=""), name="sent_once_per_queue"
            ),
        ),
        migrations.AddIndex("queueitem", models.Index(fields=["queue", "id"], name="review_newest")),
    ]

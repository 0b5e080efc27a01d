from django.conf import settings
from django.db import migrations, models

import evalhub.db


class Migration(migrations.Migration):
    dependencies = [
        ("evaluators", "0005_earlier_texts"),
        ("projects", "0007_large_projects"),
        ("scoring", "0013_corrections"),
        ("traces", "0005_trace_timestamp"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="batch",
            name="results",
            field=evalhub.db.JSONTextField(null=True),
        ),
        migrations.AddField(
            model_name="batch",
            name="sum_up_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddIndex(
            model_name="batchitem",
            index=models.Index(
                condition=models.Q(("unrun_cause__gt", "")), fields=["batch", "execution"], name="item_unrun"
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(fields=["project", "trigger", "id"], name="execution_trigger"),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("is_live", True)), fields=["project", "id"], name="execution_live_log"
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(
                    ("error_message__gt", ""), ("skip_reason__gt", ""), ("logs__gt", ""), _connector="OR"
                ),
                fields=["project", "id"],
                name="execution_messages",
            ),
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(
                condition=models.Q(("experiment_id__gt", "")),
                fields=["project", "experiment_id"],
                name="score_experiment",
            ),
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(
                condition=models.Q(("execution__isnull", True), ("span_id__gt", "")),
                fields=["project", "span_id"],
                name="score_sent_to_span",
            ),
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(
                condition=models.Q(("config__isnull", False)), fields=["config", "timestamp"], name="score_config"
            ),
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(
                condition=models.Q(("superseded", True)), fields=["project", "timestamp"], name="score_superseded"
            ),
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(
                condition=models.Q(("author__isnull", False), ("queue_id__gt", ""), _connector="OR"),
                fields=["project", "timestamp"],
                name="score_reviewer",
            ),
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(
                condition=models.Q(("data_type", "CORRECTION")),
                fields=["project", "timestamp"],
                name="score_correction",
            ),
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(
                condition=models.Q(
                    ("comment__gt", ""),
                    models.Q(("text__gt", models.F("label")), models.Q(("data_type", "BOOLEAN"), _negated=True)),
                    _connector="OR",
                ),
                fields=["project", "timestamp"],
                name="score_words",
            ),
        ),
    ]

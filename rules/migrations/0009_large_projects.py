from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("rules", "0008_link_earlier_executions"),
        ("scoring", "0013_corrections"),
        ("traces", "0005_trace_timestamp"),
    ]

    operations = [
        migrations.AddField(
            model_name="rule",
            name="deleted_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="ruleexecution",
            name="counted_for",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddIndex(
            model_name="match",
            index=models.Index(condition=models.Q(("is_sampled", False)), fields=["rule"], name="match_sampled_out"),
        ),
        migrations.AddIndex(
            model_name="ruleexecution",
            index=models.Index(fields=["rule", "counted_for"], name="link_counted"),
        ),
    ]

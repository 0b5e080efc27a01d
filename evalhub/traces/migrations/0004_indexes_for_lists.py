from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("traces", "0003_pieces_and_traces"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="observation",
            name="observation_trace",
        ),
        migrations.RemoveIndex(
            model_name="observation",
            name="observation_session",
        ),
        migrations.AddIndex(
            model_name="observation",
            index=models.Index(fields=["project", "trace_id", "is_root", "start_time"], name="observation_trace"),
        ),
        migrations.AddIndex(
            model_name="observation",
            index=models.Index(fields=["project", "session_id", "start_time"], name="observation_session"),
        ),
        migrations.AddIndex(
            model_name="observation",
            index=models.Index(
                condition=models.Q(("is_stand_in__isnull", False)), fields=["project", "id"], name="stand_ins"
            ),
        ),
    ]

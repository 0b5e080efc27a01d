import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import evalhub.db


class Migration(migrations.Migration):
    dependencies = [
        ("review", "0002_admin_forms"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="queue",
            name="reviewers",
            field=models.IntegerField(
                default=1,
                help_text="Each answers without seeing what the others said, and the queue shows how far they agree.",
                validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(10)],
                verbose_name="reviewers per item",
            ),
        ),
        migrations.RemoveIndex(model_name="queueitem", name="review_order"),
        migrations.RenameField(model_name="queueitem", old_name="done_at", new_name="last_answered_at"),
        migrations.AddField(model_name="queueitem", name="answer_count", field=models.IntegerField(default=0)),
        migrations.AddIndex(
            model_name="queueitem",
            index=models.Index(fields=["queue", "answer_count", "queued_at"], name="review_order"),
        ),
        migrations.CreateModel(
            name="Review",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("held_until", models.DateTimeField(null=True)),
                ("answered_at", models.DateTimeField(null=True)),
                ("answers", evalhub.db.JSONTextField(default=dict)),
                (
                    "item",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="reviews",
                        to="review.queueitem",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="projects.project",
                    ),
                ),
                (
                    "reviewer",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
                "indexes": [models.Index(fields=["project", "held_until"], name="review_hold")],
                "constraints": [models.UniqueConstraint(fields=("item", "reviewer"), name="one_review_per_person")],
            },
        ),
    ]

import django.utils.timezone
from django.db import migrations, models
from django.db.models.functions import StrIndex


def fill(apps, schema_editor):
    prompts = apps.get_model("llm", "Prompt").objects.using(schema_editor.connection.alias)
    prompts.update(updated_at=models.F("created_at"))
    tag = StrIndex("content", models.Value("@@@langfusePrompt:", output_field=models.TextField()))
    prompts.alias(tag=tag).filter(tag__gt=0).update(has_includes=True)


class Migration(migrations.Migration):
    dependencies = [("llm", "0006_admin_forms")]

    operations = [
        migrations.AddField("prompt", "updated_at", models.DateTimeField(default=django.utils.timezone.now)),
        migrations.AddField("prompt", "has_includes", models.BooleanField(default=False)),
        migrations.AddIndex(
            "prompt",
            models.Index(fields=["project", "name"], condition=models.Q(has_includes=True), name="prompt_includes"),
        ),
        migrations.RunPython(fill, migrations.RunPython.noop),
    ]

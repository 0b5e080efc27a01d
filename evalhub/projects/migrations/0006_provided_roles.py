from django.db import migrations, models

ROLES = [(1, "Viewer"), (2, "Editor"), (3, "Owner")]


class Migration(migrations.Migration):
    dependencies = [("projects", "0005_application_scope")]

    operations = [
        migrations.AddField(
            model_name="membership",
            name=name,
            field=models.PositiveSmallIntegerField(choices=ROLES, editable=False, null=True),
        )
        for name in ("provided_role", "own_role")
    ]

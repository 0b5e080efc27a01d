import django.db.models.deletion
from django.db import migrations, models


def _key(field, to, **options):
    return field(on_delete=django.db.models.deletion.CASCADE, related_name="+", to=to, **options)


def _id():
    return models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")


class Migration(migrations.Migration):
    dependencies = [("experiments", "0006_pair_by_input")]

    operations = [
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                ("id", _id()),
                ("project", _key(models.ForeignKey, "projects.project", db_index=False)),
                ("experiment", _key(models.OneToOneField, "experiments.experiment", db_constraint=False)),
                ("head", models.BinaryField()),
                ("contents", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="RunChange",
            fields=[
                ("id", _id()),
                ("project", _key(models.ForeignKey, "projects.project", db_index=False, db_constraint=False)),
                ("experiment", _key(models.ForeignKey, "experiments.experiment", db_constraint=False)),
            ],
        ),
    ]

from django.db import migrations, models


def move_mappings(apps, schema_editor):
    def rows(model):
        return apps.get_model("scoring", model).objects.using(schema_editor.connection.alias)

    remapped = rows("Execution").exclude(mapping_key="")
    for evaluator_id, key, first in remapped.values_list("evaluator_id", "mapping_key").annotate(models.Min("pk")):
        rows("StoredOverrides").create(evaluator_id=evaluator_id, key=key, mapping=remapped.get(pk=first).mapping)
        executions = remapped.filter(evaluator_id=evaluator_id, mapping_key=key)
        rows("Score").filter(execution__in=executions).update(variant=f"mapping {key[:6]}")


class Migration(migrations.Migration):
    dependencies = [("scoring", "0008_parameters")]

    operations = [
        migrations.RunPython(move_mappings),
        migrations.RemoveField("execution", "mapping"),
        migrations.RenameField("gatecondition", "gate_mapping_key", "gate_overrides_key"),
        # The constraint follows its column. To drop and add it would copy the table twice on SQLite.
        migrations.SeparateDatabaseAndState(
            database_operations=[
                migrations.RunSQL("ALTER TABLE scoring_execution RENAME COLUMN mapping_key TO overrides_key")
            ],
            state_operations=[
                migrations.RemoveConstraint("execution", "one_execution"),
                migrations.RenameField("execution", "mapping_key", "overrides_key"),
                migrations.AddConstraint(
                    "execution",
                    models.UniqueConstraint(
                        fields=("observation", "version", "revision", "group", "overrides_key"), name="one_execution"
                    ),
                ),
            ],
        ),
    ]

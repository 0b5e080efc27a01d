from django.db import migrations
from django.db.models import F, OuterRef, Q, Subquery

from evalhub.db.foreign_keys import checking_keys_in_one_pass


def count(apps, schema_editor):
    def rows(label):
        return apps.get_model(label).objects.using(schema_editor.connection.alias)

    is_current = Q(group__gt="") | Q(revision=F("observation__revision"))
    own = rows("scoring.Execution").filter(is_current, pk=OuterRef("execution_id"))
    with checking_keys_in_one_pass(schema_editor.connection, "rules_ruleexecution"):
        rows("rules.RuleExecution").update(counted_for=Subquery(own.values("evaluator_id")))


class Migration(migrations.Migration):
    dependencies = [("rules", "0009_large_projects")]

    operations = [migrations.RunPython(count, migrations.RunPython.noop)]

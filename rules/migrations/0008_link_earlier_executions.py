"""Gives each rule the live executions on the targets that it took.

Where an evaluator ran on a target with several sets of values, the rule gets those with its present ones.
"""

from django.db import migrations
from django.db.models import Exists, OuterRef, Q, Value

from evalhub.db.foreign_keys import checking_keys_in_one_pass


def _present_key(stored, overrides):
    defaults = stored.evaluator.version.parameters
    values = {name: value for name, value in (stored.parameters or {}).items() if value != defaults.get(name)}
    known = overrides.filter(evaluator=stored.evaluator_id)
    by_values = [row for row in known.iterator() if (row.parameters or {}) == values]
    # A mapping that equals the judge's own is stored as none.
    for mapping in (stored.mapping, None):
        for row in by_values:
            if (row.mapping or None) == (mapping or None):
                return row.key
    return ""


def link(apps, schema_editor):
    with checking_keys_in_one_pass(schema_editor.connection, "rules_ruleexecution"):
        _add_links(apps, schema_editor)


def _add_links(apps, schema_editor):
    def rows(label):
        return apps.get_model(label).objects.using(schema_editor.connection.alias)

    for stored in rows("rules.RuleAssignment").select_related("rule", "evaluator__version"):
        key = _present_key(stored, rows("scoring.StoredOverrides"))
        taken = rows("rules.Match").filter(rule=stored.rule_id, is_sampled=True)
        live = rows("scoring.Execution").filter(is_live=True, evaluator=stored.evaluator_id)
        if stored.rule.target == "observation":
            on_targets = live.filter(observation__in=taken.values("observation"), group="")
        else:
            on_targets = live.filter(group__in=taken.values("group"), group__gt="")
        present = rows("scoring.Execution").filter(
            observation=OuterRef("observation"),
            version=OuterRef("version"),
            revision=OuterRef("revision"),
            group=OuterRef("group"),
            overrides_key=key,
            is_live=True,
        )
        own = on_targets.filter(Q(overrides_key=key) | ~Exists(present)).values_list("pk", Value(stored.rule_id))
        select, values = own.order_by("pk").query.get_compiler(connection=schema_editor.connection).as_sql()
        schema_editor.execute(f"INSERT INTO rules_ruleexecution (execution_id, rule_id) {select}", values)


class Migration(migrations.Migration):
    dependencies = [("rules", "0007_own_executions_and_stops")]

    operations = [migrations.RunPython(link, migrations.RunPython.noop)]

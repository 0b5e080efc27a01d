"""Works out the new columns of executions and batches from what was stored before."""

from typing import Any

from django.db import migrations
from django.db.models import Case, Exists, F, OuterRef, Q, Value, When

_SKIP_CAUSES = {
    "cancelled": Q(skip_reason="The batch was cancelled."),
    "blocked": Q(skip_reason__startswith="The evaluator is blocked: "),
    "stopped": Q(skip_reason__in=["The evaluator was deleted.", "The evaluator was deactivated before its turn."]),
    "outdated": Q(skip_reason="The span was sent again with other content before this ended."),
    "gate": Q(gate_state="closed"),
}


def derive(apps: Any, schema_editor: Any) -> None:
    executions, batches, items, scores = (
        apps.get_model("scoring", name).objects.using(schema_editor.connection.alias)
        for name in ("Execution", "Batch", "BatchItem", "Score")
    )
    executions.filter(due_at__isnull=False, trigger="batch").update(wanted_by="batches")
    # The trigger used to name the latest reason to run.
    requeued = executions.exclude(trigger__in=["rule", "batch", "experiment"])
    requeued.filter(Exists(items.filter(execution=OuterRef("pk"))), lane="batch").update(trigger="batch")
    requeued.filter(lane="batch").exclude(observation__experiment_id="").update(trigger="experiment")
    requeued.update(trigger="rule")
    # In one statement, since PostgreSQL checks every foreign key of a row that a transaction changes a second time.
    wanted_by = Case(When(lane="live", then=Value("rule")), default="wanted_by")
    executions.filter(Q(lane="live") | Q(trigger="rule")).update(is_live=True, wanted_by=wanted_by)

    for cause, condition in _SKIP_CAUSES.items():
        executions.filter(condition, status="SKIPPED").update(skip_cause=cause)
    has_scores = Exists(scores.filter(execution=OuterRef("pk"), superseded=False))
    executions.filter(has_scores, status="PENDING").update(status="COMPLETED", finished_at=F("queued_at"))
    later = executions.filter(
        Q(revision__gt=OuterRef("revision")) | Q(revision=OuterRef("revision"), version__gt=OuterRef("version")),
        **{name: OuterRef(name) for name in ("observation", "evaluator", "group", "mapping_key")},
        status="COMPLETED",
    )
    executions.filter(Exists(later), status__in=["ERROR", "SKIPPED"]).update(later_status="COMPLETED")

    batches.filter(status="CANCELLED").update(was_cancelled=True)
    batches.exclude(errors=0, skipped=0).update(is_stale=True)


class Migration(migrations.Migration):
    dependencies = [("scoring", "0006_state_machine")]
    operations = [migrations.RunPython(derive, migrations.RunPython.noop)]

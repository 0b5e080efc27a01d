"""The migration that works out the states of executions from what 0.1.0 stored."""

from importlib import import_module
from types import SimpleNamespace

from django.db import connection
from django.db.migrations.loader import MigrationLoader

from scoring.models import Execution
from tests.support.api import EVALUATORS, IS_OK
from tests.support.spans import span


def migrate(**as_stored):
    Execution.objects.update(is_live=False, later_status="", skip_cause="", **as_stored)
    apps = MigrationLoader(connection).project_state(("scoring", "0007_derive_states")).apps
    # A later migration has renamed this column.
    apps.get_model("scoring", "Execution")._meta.get_field("mapping_key").column = "overrides_key"
    import_module("scoring.migrations.0007_derive_states").derive(apps, SimpleNamespace(connection=connection))


def test_a_live_error_that_was_retried_is_live_again_and_resolved_by_a_later_version(api, work):
    evaluator = api.evaluator(IS_OK.replace("output ==", "output.lower() =="))
    api.rule(evaluator)
    api.ingest(span())
    work()
    api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"sourceCode": IS_OK})
    api.batch(evaluator)
    work()

    migrate(trigger="retry", lane="batch")

    stored = Execution.objects.order_by("pk")
    assert [(one.trigger, one.is_live, one.label) for one in stored] == [
        ("rule", True, "RESOLVED"),
        ("batch", False, "COMPLETED"),
    ]


def test_what_a_block_skipped_can_be_retried(api, work):
    api.ingest(span())
    batch = api.batch(api.evaluator("def evaluate(ctx):\n    return EvaluationResult(skipped='No.')"))
    work()

    migrate(skip_reason="The evaluator is blocked: No credit.")

    assert api.call("POST", f"/api/v1/batches/{batch}/retry")["pending"] == 1

"""`evaluate` traces its own evaluators to a project. Those runs are not the application's work."""

from django.db.models import Q

from evalhub.traces.filters import Filter

PROJECT, ENVIRONMENT = "evaluators", "langsmith-evaluators"


def asks_for_evaluator_runs(wanted: Filter) -> bool:
    return any(
        one.column.name == "environment" and ENVIRONMENT in (one.value if isinstance(one.value, list) else [one.value])
        for one in wanted.conditions
    )


def without_evaluator_runs(wanted: Filter) -> Q:
    """The filter's condition, which leaves these runs out unless the filter names their environment."""
    return wanted.q() if asks_for_evaluator_runs(wanted) else wanted.q() & ~Q(environment=ENVIRONMENT)

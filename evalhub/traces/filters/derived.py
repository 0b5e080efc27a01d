"""Numbers of an observation that have no column of their own, for filters and metrics."""

from django.db.models import Case, Expression, F, OuterRef, Q, Subquery, When
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce, NullIf

from ..models import Content
from .expressions import Later, Milliseconds, ValueAt, as_milliseconds, as_number


def _from_details(value: Expression, path: str = "") -> Expression:
    """Unlike a join, a subquery reads the content only of the rows that get as far as needing it."""
    return Later(lambda: Subquery(Content.objects.filter(pk=OuterRef(f"{path}pk")).values(value=value)))


def once_ended(field: str) -> Expression:
    return Case(When(is_open=None, then=field))


LATENCY_MS = once_ended("latency_ms")
FIRST_TOKEN_MS = _from_details(as_milliseconds(ValueAt("details", "completion_start"))) - Milliseconds("start_time")


def per_second(count: str, milliseconds: Combinable = LATENCY_MS) -> Combinable:
    return F(count) * 1000.0 / NullIf(milliseconds, 0.0)


def cost_of(side: str) -> Expression:
    """Observations that were stored before the sides had columns have only what their sender stated."""
    stated = _from_details(as_number(ValueAt(ValueAt("details", "costs"), side)))
    return Case(When(cost__isnull=False, then=Coalesce(f"{side}_cost", stated)))


def prompt_version(path: str = "") -> Expression:
    """`path` leads from the query's model to the observation."""
    version = _from_details(as_number(ValueAt("details", "prompt_version")), path)
    return Case(When(Q((f"{path}prompt_name__gt", "")), then=version))

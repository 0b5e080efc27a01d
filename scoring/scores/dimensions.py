"""What scores are split by. Figures, roll-ups and lists all read a score's model, release and so on from here.

A score on a trace or a session has the values of the observation that stands for it: its first root, or without
one its first span. Its model is the one that its generations used.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from django.db.models import Case, F, Max, Min, OuterRef, Q, QuerySet, Subquery, TextField, Value, When
from django.db.models.expressions import Combinable
from django.db.models.functions import Cast, Coalesce, Concat

from evalhub.traces.models import Observation
from evaluators.models import Evaluator

TAG, EVALUATOR_VERSION = "tag", "evaluatorVersion"
SEVERAL_MODELS = "(several)"


class Dimension(NamedTuple):
    label: str
    # It gives a text, which is empty if the score has no such value. That of tags is a list in JSON.
    expression: Callable[[], Combinable]


def of_observation(field: str) -> Combinable:
    """A field of the observation that a score is on, or that stands for its trace or session. Null if there is none."""
    return _by_target(field, lambda spans: spans.order_by("-is_root", "start_time", "span_id").values(field)[:1])


def _by_target(field: str, of_spans: Callable[[QuerySet[Observation]], QuerySet[Observation, object]]) -> Combinable:
    spans = Observation.objects.filter(project=OuterRef("project"))
    return Case(
        When(span_id__gt="", then=F(f"observation__{field}")),
        When(trace_id__gt="", then=Subquery(of_spans(spans.filter(trace_id=OuterRef("trace_id"))))),
        When(session_id__gt="", then=Subquery(of_spans(spans.in_sessions().filter(session_id=OuterRef("session_id"))))),
    )


def _text(value: Combinable) -> Combinable:
    return Coalesce(value, Value(""), output_field=TextField())


def _only_model(spans: QuerySet[Observation]) -> QuerySet[Observation, object]:
    calls = spans.filter(model__gt="").exclude(type=Observation.Type.EMBEDDING.value).values("project")
    only = Case(
        When(Q(lowest=Max("model")), then=Max("model")), default=Value(SEVERAL_MODELS), output_field=TextField()
    )
    return calls.alias(lowest=Min("model")).annotate(only=only).values("only")


def _evaluator_version() -> Combinable:
    """The evaluator's id and the version's number, as in `12:3`. The score of an inline check has no version."""
    evaluator, number = (Cast(field, TextField()) for field in ("evaluator_id", "execution__version__number"))
    return _text(
        Case(When(evaluator__isnull=False, then=Concat(evaluator, Value(":"), number, output_field=TextField())))
    )


DIMENSIONS = {
    "model": Dimension("Model", lambda: _text(_by_target("model", _only_model))),
    "name": Dimension("Observation name", lambda: _text(of_observation("name"))),
    "environment": Dimension("Environment", lambda: F("environment")),
    "release": Dimension("Release", lambda: _text(of_observation("release"))),
    "version": Dimension("Version", lambda: _text(of_observation("version"))),
    TAG: Dimension("Tag", lambda: Coalesce(of_observation("tags"), Value("[]"), output_field=TextField())),
    EVALUATOR_VERSION: Dimension("Evaluator version", _evaluator_version),
}


def brief(dimension: str, value: str) -> str:
    """A value in words, without the name of its evaluator."""
    if dimension != EVALUATOR_VERSION or not value:
        return value
    number = value.partition(":")[2]
    return f"v{number}" if number else "(inline checks)"


def wording(project_id: int, dimension: str, values: Iterable[str]) -> dict[str, str]:
    """The words that people read for each of the dimension's values."""
    if dimension != EVALUATOR_VERSION:
        return {value: value for value in values}
    names = {str(pk): name for pk, name in Evaluator.objects.filter(project_id=project_id).values_list("pk", "name")}
    return {value: f"{names.get(value.partition(':')[0], '')} {brief(dimension, value)}".strip() for value in values}

"""Adds the column for score values to those of lists and batches."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Lower

from evalhub.db.planner import hidden
from evalhub.projects.models import Project
from evalhub.traces.filters import Column, columns
from evalhub.traces.filters.columns import COMPARISONS, RECENT_ROWS, Text, any_of
from evalhub.traces.filters.expressions import NamedBy
from evalhub.traces.models import Observation
from evalhub.ui.display import plain
from evaluators.contract.values import MAX_NAME_LENGTH, DataType
from scoring.models import Score

from .models import ScoreQuerySet, full_name
from .selection import COLUMN, ScoreSelection

_FLAGS = {"true": 1, "false": 0, "1": 1, "0": 0}
_VALUE_FIELDS = ("project", "data_type", "number", "text")
_MAX_BRACKETS = 5
_ROUNDED_BELOW = 1e15


def stands_for_trace() -> Q:
    """The condition that a trace's own scores count for an observation: its root, or without one its first span."""
    same_trace = Observation.objects.filter(project=OuterRef("project"), trace_id=OuterRef("trace_id"))
    is_earlier = Q(start_time__lt=OuterRef("start_time")) | Q(
        start_time=OuterRef("start_time"), span_id__lt=OuterRef("span_id")
    )
    return Q(is_root=True) | Q(~Exists(same_trace.roots()), ~Exists(same_trace.filter(is_earlier)))


def _named(key: str, *, of_target: bool = False) -> Q:
    """The scores that a filter's key names. A variant follows its name in brackets, as lists show it.

    The bare name means the evaluator's defaults. Only a target that has no such score goes by its variants.
    `of_target` hides the name from the planner, which would otherwise read all scores of a new name for each target.
    """
    target = {field: OuterRef(field) for field in ("project", "trace_id", "span_id", "name")}
    is_main = Q(variant="") | ~Exists(Score.objects.current().filter(**target, variant=""))
    splits = [(key[: found.start()], key[found.end() : -1]) for found in re.finditer(r" \(", key) if key.endswith(")")]
    names = [(key, is_main), *((name, Q(variant=variant)) for name, variant in splits[:_MAX_BRACKETS])]
    return any_of([Q(variant, name=hidden(name) if of_target else name) for name, variant in names])


def _displays(text: str) -> Q:
    """The condition that lists show the score's value as this text. Booleans also go by 1 and 0, in any letter case."""
    # The index of names has the label and the type, and so rules out most rows.
    may_have_it = Q(label=text[:MAX_NAME_LENGTH]) | Q(data_type__in=[DataType.BOOLEAN.value, DataType.TEXT.value])
    found = Q(may_have_it, text=text) & ~Q(data_type=DataType.NUMERIC.value)
    if (flag := _FLAGS.get(text.strip().lower())) is not None:
        found |= Q(data_type=DataType.BOOLEAN.value, number=flag)
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            found |= Q(_rounds_to(number), data_type=DataType.NUMERIC.value)
    return found


def _rounds_to(number: float) -> Q:
    """Lists show four digits of a number, or its whole part, so 0.3333 finds a third."""
    if not 0 < abs(number) < _ROUNDED_BELOW or float(plain(number)) != number:
        return Q(number=number)
    shown, four_digits = Decimal(plain(number)), Context(prec=4)
    below, above = max(four_digits.next_minus(shown), shown - 1), min(four_digits.next_plus(shown), shown + 1)
    low, high = float((shown + below) / 2), float((shown + above) / 2)
    # What lies exactly between two shown numbers goes to the one that it is shown as.
    ties = [tie for tie in (low, high) if plain(tie) == plain(number)]
    return Q(number__gt=low, number__lt=high) | Q(number__in=ties)


@dataclass(frozen=True)
class Scores(Column):
    """A current score of the observation, or of the trace that it stands for. Booleans are 1 and 0."""

    types = ("numberObject", "categoryOptions", "stringObject")
    # If set, the scores of that project's experiments and never activated evaluators do not count.
    production_of: int | None = None

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        of_traces = Score.objects.filter(project=OuterRef("project"), trace_id=OuterRef("trace_id"))
        scores = self._matching(of_traces.filter(_named(key, of_target=True)), type, operator, value)
        of_trace = Q(Exists(scores.filter(span_id="")), stands_for_trace())

        def names(project_id: int) -> QuerySet[Score, tuple[str, str]]:
            own = self._matching(Score.objects.filter(_named(key), project=project_id), type, operator, value)
            return own.values_list("trace_id", "span_id")

        found = Q(NamedBy(Q(Exists(scores.filter(span_id=OuterRef("span_id")))) | of_trace, names))
        return ~found if operator == "is not set" else found

    def _matching(self, scores: ScoreQuerySet, type: str, operator: str, value: Any) -> ScoreQuerySet:
        """Those of the scores that have the value. For "is set" and "is not set", any value does."""
        scores = scores.current()
        scores = scores.of_production(self.production_of) if self.production_of else scores
        if type == "numberObject":
            scores = scores.filter(**{f"number__{COMPARISONS[operator].lookup_name}": value})
        elif type == "categoryOptions":
            among = any_of([_displays(text) for text in value])
            scores = scores.filter(among) if operator == "any of" else scores.exclude(among)
        elif operator == "=":
            scores = scores.filter(_displays(value))
        elif operator not in ("is set", "is not set"):
            is_flag = Q(data_type=DataType.BOOLEAN.value)
            as_flag = Text("", "", "flag").q("string", operator, value.lower(), "")
            as_text = Text("", "", "text").q("string", operator, value, "")
            scores = scores.alias(flag=Lower("text")).filter(is_flag & as_flag | ~is_flag & as_text)
        return scores

    def seen(self, project: Project, key: str) -> Iterable[str]:
        scores = project.scores.order_by("-timestamp")
        if key:
            return (plain(score.value) for score in scores.filter(_named(key)).only(*_VALUE_FIELDS)[:RECENT_ROWS])
        return (full_name(*pair) for pair in scores.values_list("name", "variant")[:RECENT_ROWS])


class Selected(Column):
    """The observations of a figure's scores. Links set it, and the filter builder only shows it."""

    types = ("selection",)

    def read(self, value: Any) -> ScoreSelection:
        return ScoreSelection.from_json(value)

    def q(self, type: str, operator: str, value: ScoreSelection, key: str) -> Q:
        return Q(pk__in=value.observation_ids())


LIST_COLUMNS = columns.LIST_COLUMNS
LIST_COLUMNS["scores"] = Scores("scores", "Score")
LIST_COLUMNS[COLUMN] = Selected(COLUMN, "Scored by")

"""The columns that lists and batches have beyond those of rules: time, and score values."""

from typing import Any

from django.db.models import Exists, OuterRef, Q

from evalhub.traces.filters import COLUMNS, Column
from evalhub.traces.filters.columns import COMPARISONS, TIME_COLUMNS, by_name

from .models import Score


class Scores(Column):
    """A current score of the observation. A trace's own scores count for its root. Booleans are 1 and 0."""

    types = ("numberObject", "categoryOptions")

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        scores = Score.objects.current().filter(project=OuterRef("project"), trace_id=OuterRef("trace_id"), name=key)
        if type == "numberObject":
            scores = scores.filter(**{f"number__{COMPARISONS[operator].lookup_name}": value})
        else:
            scores = scores.filter(text__in=value) if operator == "any of" else scores.exclude(text__in=value)
        return Q(Exists(scores.filter(span_id=OuterRef("span_id")))) | Q(
            Exists(scores.filter(span_id="")), is_root=True
        )


LIST_COLUMNS = COLUMNS | TIME_COLUMNS | by_name(Scores("scores", "Score"))

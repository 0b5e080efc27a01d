"""Sums scores up as LangSmith's `feedback_stats`."""

from collections import defaultdict

from django.db.models import Avg, Count

from evaluators.contract.values import DataType
from scoring.scores.models import ScoreQuerySet

from .reading import Json


def feedback_stats(scores: ScoreQuerySet) -> Json:
    """For each key, the count of its scores, the mean of its numbers, and the count of each label."""
    return stats_by(scores)[()]


def stats_by(scores: ScoreQuerySet, *by: str) -> dict[tuple[str, ...], Json]:
    counted = scores.current().filter(data_type__in=[DataType.NUMERIC, DataType.BOOLEAN, DataType.CATEGORICAL])
    found: dict[tuple[str, ...], Json] = defaultdict(dict)
    for *group, name, label, count, mean in counted.values_list(*by, "name", "label").annotate(
        Count("pk"), Avg("number")
    ):
        one = found[tuple(group)].setdefault(name, {"n": 0, "avg": None, "values": {}})
        one["n"] += count
        if label:
            one["values"][label] = count
        else:
            one["avg"] = mean
    return found

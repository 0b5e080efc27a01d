"""Sums scores that are alike. Roll-ups store these sums, and figures ask for them where there is no roll-up yet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from django.db.models import Count, F, Q, QuerySet, Sum, Value
from django.db.models.expressions import Combinable
from django.db.models.functions import Abs

from scoring.models import Score
from scoring.scores.dimensions import DIMENSIONS, TAG
from scoring.scores.models import SUM_SCALE

from ..statistics import mean_interval, rate_interval

# PostgreSQL refuses a product that is too large or too small for a float.
_SQUARABLE, _SCALABLE = 1e140, 1e-290


@dataclass
class Tally:
    n: int = 0
    # The scaled sum of the numbers, the sum of their squares, and how many were too large to be squared.
    total: float = 0
    squares: float = 0
    unsquared: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        sums = self.total + other.total, self.squares + other.squares
        return Tally(self.n + other.n, *sums, self.unsquared + other.unsquared)

    @property
    def mean(self) -> float | None:
        return self.total / self.n / SUM_SCALE if self.n else None

    def interval(self, is_rate: bool) -> tuple[float, float] | None:
        if (mean := self.mean) is None or (not is_rate and (self.n < 2 or self.unsquared)):
            return None
        if is_rate:
            return rate_interval(mean, self.n)
        return mean_interval(mean, (self.squares - self.n * mean**2) / (self.n - 1), self.n)


class Kind(NamedTuple):
    """What the scores of one sum have in common, besides their time and a dimension's value."""

    name: str
    source: str
    variant: str
    data_type: str
    evaluator_id: int | None
    in_experiment: bool
    label: str


class Cell(NamedTuple):
    # A slot or a bucket.
    place: int
    kind: Kind
    # Both are empty for the sum that is split by nothing.
    dimension: str
    value: str
    tally: Tally


def cells_of(scores: QuerySet[Score], place: Combinable, dimensions: Sequence[str]) -> Iterator[Cell]:
    """Each score is in one cell of each dimension, but in one for each of its tags. Several cells may be alike."""
    values = [DIMENSIONS[key].expression() if key else Value("") for key in dimensions]
    groups = scores.alias(size=Abs("number")).values_list(place, *values, *Kind._fields)
    for where, *row, n, total, squares, unsquared in groups.annotate(
        n=Count("*"),
        total=Sum(F("number") * SUM_SCALE, filter=Q(size__gt=_SCALABLE), default=0),
        squares=Sum(F("number") * F("number"), filter=Q(size__range=(1 / _SQUARABLE, _SQUARABLE)), default=0),
        unsquared=Count("number", filter=Q(size__gt=_SQUARABLE)),
    ):
        kind, tally = Kind._make(row[len(values) :]), Tally(n, total, squares, unsquared)
        for key, text in zip(dimensions, row, strict=False):
            for value in set(msgspec.json.decode(text)) or [""] if key == TAG else [text]:
                yield Cell(where, kind, key, value, tally)

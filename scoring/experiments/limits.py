"""The limits that a release can be held to. The command reads them too, so this needs no Django."""

import math
import re
from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

LOWER_IS_BETTER = "lowerIsBetter"
_TOLERANCE = 1e-12


class Kind(StrEnum):
    """Each is named as its query parameter is."""

    MIN = "min"
    MAX = "max"
    MAX_DROP = "maxDrop"
    MAX_REGRESSIONS = "maxRegressions"

    @property
    def wording(self) -> str:
        return _WORDINGS[self]


_WORDINGS = {
    Kind.MIN: "must be at least",
    Kind.MAX: "must be at most",
    Kind.MAX_DROP: "may get worse by at most",
    Kind.MAX_REGRESSIONS: "may regress on at most this many items:",
}


class Limit(NamedTuple):
    kind: Kind
    name: str
    value: float

    @classmethod
    def parse(cls, kind: Kind, text: str) -> "Limit":
        """Read SCORE=VALUE. Raises ValueError."""
        found = re.fullmatch(r"\s*(\S.*)=\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*", text[:1000])
        if not found or not math.isfinite(value := float(found[2])):
            raise ValueError("Write it as SCORE=VALUE, such as correct=0.9.")
        if kind is Kind.MAX_REGRESSIONS and (value < 0 or not value.is_integer()):
            raise ValueError("The number of regressions must be a whole number, 0 or more.")
        if kind is Kind.MAX_DROP and value < 0:
            raise ValueError("Write the largest drop without a sign, such as correct=0.02.")
        return cls(kind, found[1].strip(), value)

    @property
    def is_absolute(self) -> bool:
        """Whether it holds for a run by itself, without a baseline."""
        return self.kind in (Kind.MIN, Kind.MAX)

    def is_broken_by(self, figure: float) -> bool:
        excess = self.value - figure if self.kind is Kind.MIN else figure - self.value
        return excess > _TOLERANCE * max(abs(self.value), 1)

    @property
    def fits_a_rate(self) -> bool:
        """Whether it makes sense for a figure from 0 to 1."""
        if self.is_absolute:
            return 0 <= self.value <= 1
        return self.kind is Kind.MAX_REGRESSIONS or self.value < 1

    @property
    def text(self) -> str:
        return f"{self.name}={self.value:.15g}"


def lower_scores(limits: Collection[Limit], stated: Collection[str]) -> set[str]:
    """The scores that are better when lower: those that are said to be, and those with a maximum but no minimum."""
    capped, floored = ({limit.name for limit in limits if limit.kind is kind} for kind in (Kind.MAX, Kind.MIN))
    return capped - floored | set(stated)

"""The pass rate that labels on all of a judge's items would give, estimated from labels on some of them.

Queues pick items by the judge's verdict, so the labelled items are no fair sample of the whole. They are one of the
items with the same verdict, and the estimate weights each verdict by its share of all items.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scoring.analytics.statistics import rate_interval

MIN_LABELS = 5


class Stratum(NamedTuple):
    """The items that got one verdict: how many there are, how many have a label, and how many of those say "pass"."""

    verdict: bool
    n: int
    labelled: int
    passed: int

    @property
    def missing(self) -> int:
        """How many more labels it takes before they say anything about the rest."""
        return max(min(MIN_LABELS, self.n) - self.labelled, 0)

    @property
    def rate(self) -> float:
        return self.passed / self.labelled

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's interval, corrected for drawing without replacement."""
        if self.labelled >= self.n:
            return self.rate, self.rate
        return rate_interval(self.rate, self.labelled * (self.n - 1) / (self.n - self.labelled))


class Estimate(NamedTuple):
    rate: float
    low: float
    high: float

    @property
    def interval(self) -> tuple[float, float]:
        """The bounds of the 95 % interval."""
        return self.low, self.high


def estimate(strata: Sequence[Stratum]) -> Estimate | None:
    """None if a verdict has too few labels. The strata's margins add as independent errors do, on each side."""
    total, present = sum(stratum.n for stratum in strata), [stratum for stratum in strata if stratum.n]
    if not total or any(stratum.missing for stratum in strata):
        return None
    rate = sum(stratum.n * stratum.rate for stratum in present) / total
    below, above = (
        math.hypot(*(stratum.n * (stratum.interval[side] - stratum.rate) for stratum in present)) / total
        for side in (0, 1)
    )
    # The labelled items are known, whatever the others are.
    least = sum(stratum.passed for stratum in strata) / total
    most = least + sum(stratum.n - stratum.labelled for stratum in strata) / total
    return Estimate(rate, min(max(rate - below, least), rate), max(min(rate + above, most), rate))


def allocate(strata: Sequence[Stratum], labels: int) -> list[int]:
    """How many of this many further labels each stratum should get: each goes where it takes most off the variance."""
    more = [0] * len(strata)

    def gain(index: int) -> tuple[bool, float]:
        stratum = strata[index]
        count = stratum.labelled + more[index]
        # A few labels that all say the same do not show that the rest would.
        rate = (stratum.passed + 1) / (stratum.labelled + 2)
        return count < MIN_LABELS, stratum.n**2 * rate * (1 - rate) / max(count * (count + 1), 1)

    for _ in range(labels):
        if unfinished := [index for index, one in enumerate(strata) if one.labelled + more[index] < one.n]:
            more[max(unfinished, key=gain)] += 1
    return more

"""The pass rate that labels on all of a judge's items would give, estimated from labels on some of them.

Queues pick items by the judge's verdict, so the labelled items are no fair sample of the whole. They are one of the
items with the same verdict, and the estimate weights each verdict by its share of all items.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scoring.analytics.statistics import rate_interval

MIN_LABELS = 5
# A verdict may have too few labels if its unlabelled items are at most this share of all items.
_NEGLIGIBLE = 0.02


class Stratum(NamedTuple):
    """The items that got one verdict: how many there are, how many have a label, and how many of those say "pass"."""

    verdict: bool
    n: int
    labelled: int
    passed: int

    @property
    def unlabelled(self) -> int:
        return self.n - self.labelled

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
        return rate_interval(self.rate, self.labelled * (self.n - 1) / self.unlabelled)


class Estimate(NamedTuple):
    rate: float
    low: float
    high: float

    @property
    def interval(self) -> tuple[float, float]:
        """The bounds of the 95 % interval."""
        return self.low, self.high


def lacking(strata: Sequence[Stratum]) -> list[Stratum]:
    """Those whose want of labels stands in the way of an estimate."""
    total = sum(stratum.n for stratum in strata)
    return [stratum for stratum in strata if stratum.missing and stratum.unlabelled > total * _NEGLIGIBLE]


def estimate(strata: Sequence[Stratum]) -> Estimate | None:
    """None if the labels cannot support one. The strata's margins add as independent errors do, on each side."""
    total = sum(stratum.n for stratum in strata)
    if not total or lacking(strata):
        return None
    sampled, rare = [one for one in strata if one.n and not one.missing], [one for one in strata if one.missing]
    passing = sum(one.n * one.rate for one in sampled)
    below, above = (math.hypot(*(one.n * (one.interval[side] - one.rate) for one in sampled)) for side in (0, 1))
    # The unlabelled items of a rare verdict count as the judge said, and the interval allows for all being wrong.
    passing += sum(one.passed + one.unlabelled * one.verdict for one in rare)
    below += sum(one.unlabelled for one in rare if one.verdict)
    above += sum(one.unlabelled for one in rare if not one.verdict)
    return Estimate(passing / total, max(passing - below, 0) / total, min(passing + above, total) / total)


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

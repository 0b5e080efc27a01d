"""Scores as bits, and tests of whether a set of them fails more than chance explains. Nothing here needs Django."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

# The chance that a search among segments that make no difference reports any of them.
FALSE_ALARM = 0.02
MIN_SEGMENT = 5
# With fewer conversations than this, how alike their scores are cannot be estimated.
MIN_CLUSTERS = 30


class Key(NamedTuple):
    field: str
    value: str


class Counts(NamedTuple):
    """Failing and other scores as they were read, and how many scores each of those stands for."""

    failed: int
    passed: int
    weights: tuple[float, float]

    @property
    def read(self) -> int:
        return self.failed + self.passed

    @property
    def failures(self) -> float:
        return self.failed * self.weights[0]

    @property
    def n(self) -> float:
        return self.failures + self.passed * self.weights[1]

    @property
    def rate(self) -> float:
        return self.failures / self.n if self.n else 0.0

    @property
    def variance(self) -> float:
        """That of the rate, with a score of each kind added, as Agresti and Caffo do."""
        padded = Counts(self.failed + 1, self.passed + 1, self.weights)
        return (padded.rate * (1 - padded.rate)) ** 2 * (1 / padded.failed + 1 / padded.passed)


def bits(places: Iterable[int], size: int) -> int:
    digits = bytearray(b"0" * (size + 1))
    for place in places:
        digits[size - place] = ord("1")
    return int(digits, 2)


def places(mask: int) -> Iterator[int]:
    return (place for place, digit in enumerate(reversed(f"{mask:b}")) if digit == "1")


@dataclass
class Table:
    """A set of its scores is an integer, in which bit n stands for score n."""

    fails: Sequence[bool]
    # The scores of each segment. Where two are the same, the earlier one names them.
    members: dict[Key, list[int]]
    # What each score shares with others that may fail together with it: its session, its item or its trace.
    clusters: Sequence[Hashable]
    # Failing scores and the others are sampled apart, so that rare failures are all read.
    weights: tuple[float, float] = (1, 1)
    _masks: dict[Key, int] = field(default_factory=dict)

    @cached_property
    def everything(self) -> int:
        return (1 << len(self.fails)) - 1

    @cached_property
    def failing(self) -> int:
        return bits((place for place, fails in enumerate(self.fails) if fails), len(self.fails))

    def mask(self, key: Key) -> int:
        if key not in self._masks:
            self._masks[key] = bits(self.members.get(key, ()), len(self.fails))
        return self._masks[key]

    def count(self, mask: int) -> Counts:
        failed = (mask & self.failing).bit_count()
        return Counts(failed, mask.bit_count() - failed, self.weights)

    @cached_property
    def candidates(self) -> list[Key]:
        """A value that only a few scores or a single conversation has, such as an id, is no segment."""
        least = max(MIN_SEGMENT, len(self.fails) // 1000)
        needed = 3 if len(set(self.clusters)) >= MIN_CLUSTERS else 1
        return [
            key
            for key, own in self.members.items()
            if len(own) >= least and len({self.clusters[place] for place in own[:: 1 + len(own) // 500]}) >= needed
        ]

    def inflation(self, inside: int, outside: int = 0) -> float:
        """By how much the variance of a rate, or of two rates' difference, grows because clusters fail together."""
        if not self._likeness or not inside:
            return 1.0
        sums: dict[Hashable, float] = defaultdict(float)
        steps = (1 / inside.bit_count(), -1 / outside.bit_count() if outside else 0)
        for mask, step in zip((inside, outside), steps, strict=True):
            for place in places(mask):
                sums[self.clusters[place]] += step
        together = sum(total**2 for total in sums.values()) / sum(map(abs, steps))
        return max(1 + self._likeness * (together - 1), 1.0)

    @cached_property
    def _likeness(self) -> float:
        """The correlation of two scores of one cluster."""
        sizes, rate = Counter(self.clusters), sum(self.fails) / (len(self.fails) or 1)
        failed = Counter(cluster for cluster, fails in zip(self.clusters, self.fails, strict=True) if fails)
        if not (expected := sum(n * (n - 1) for n in sizes.values()) * rate * (1 - rate)):
            return 0.0
        products = sum((failed[one] - n * rate) ** 2 for one, n in sizes.items()) - len(self.fails) * rate * (1 - rate)
        return min(max(products / expected, 0.0), 1.0)


def searches(keys: Iterable[Key]) -> dict[str, int]:
    """What each field's p-values are multiplied by. Fields share the risk equally, and so do a field's values."""
    values = Counter(key.field for key in keys)
    return {name: count * len(values) for name, count in values.items()}


def fisher(inside: Counts, outside: Counts, inflation: float = 1.0) -> float:
    """The one-sided p-value of Fisher's exact test, that the first set fails more. Inflation shrinks the table."""
    a, d = (math.floor(count / inflation) for count in (inside.failed, outside.passed))
    b, c = (math.ceil(count / inflation) for count in (inside.passed, outside.failed))
    if a * d <= b * c:
        return 1.0
    margins = sum(math.lgamma(count + 1) for count in (a + b, c + d, a + c, b + d))
    first = margins - sum(math.lgamma(count + 1) for count in (a, b, c, d, a + b + c + d))
    term = total = 1.0
    while b and c and term > total * 1e-12:
        term *= b * c / ((a + 1) * (d + 1))
        a, b, c, d, total = a + 1, b - 1, c - 1, d + 1, total + term
    return min(math.exp(first) * total, 1.0)


def fit(*sets: Counts) -> float:
    """The log-likelihood if each set has a rate of its own."""
    return sum(count * math.log(count / one.read) for one in sets for count in (one.failed, one.passed) if count)


def gap(one: Counts, other: Counts) -> float:
    """By how many standard errors the first set fails more."""
    return (one.rate - other.rate) / math.sqrt(one.variance + other.variance)


def upper_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2

"""Whether paired differences are more than noise. An interval excludes zero exactly when its test is significant."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, lru_cache
from statistics import NormalDist
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Interval = tuple[float, float]

_EXACT_UP_TO = 13
_MIN_RESAMPLES, _MAX_RESAMPLES, _SIGNS_PER_TEST = 1999, 9999, 160_000_000
_TOLERANCE = 1e-9
_GRID = 2048
_HUGE = 1e300


class Test(Protocol):
    @property
    def p_value(self) -> float: ...

    def interval(self, alpha: float) -> Interval | None:
        """The mean differences that the test accepts at this level. None if it would accept any."""


def paired_test(before: Sequence[float], after: Sequence[float]) -> Test:
    """Each position is one item. The Python SDK sends an untyped boolean as 0 or 1, so the values choose the test."""
    both = np.array([before, after], dtype=float).clip(-_HUGE, _HUGE)
    differences = both[1] - both[0]
    if ((both == 0) | (both == 1)).all():
        return McNemar(int((differences > 0).sum()), int((differences < 0).sum()), len(differences))
    # Means of the same numbers in another order may differ in their last digits.
    differences[np.abs(differences) <= 1e-12 * np.abs(both).max(axis=0)] = 0
    return SignFlip(differences, float(np.ptp(both) or np.abs(both).max()))


class UnevenlyRepeated:
    """A test of runs that repeat their items a different number of times. `groups` has each item's values in both.

    Their differences are skewed even between equal systems, which misleads a test that flips signs. So the difference
    must also stand out from those that dealing each item's values out anew between the runs would give.
    """

    def __init__(self, test: Test, groups: Sequence[tuple[Collection[float], Collection[float]]]) -> None:
        sizes = np.array([[len(before), len(after)] for before, after in groups])
        values = np.array([value for both in groups for own in both for value in own]).clip(-_HUGE, _HUGE)
        self._test, self._scale = test, float(np.abs(values).max()) or 1.0
        values, counts = values / self._scale, sizes.sum(axis=1)
        side = np.arange(sizes.size).repeat(sizes.ravel())
        means, item = np.bincount(side, values).reshape(-1, 2) / sizes, side // 2
        variances = np.bincount(item, (values - (np.bincount(item, values) / counts)[item]) ** 2) / (counts - 1)
        self._mean = float((means[:, 1] - means[:, 0]).mean())
        self._error = math.sqrt(variances @ (1 / sizes).sum(axis=1)) / len(groups)
        self.p_value = max(test.p_value, math.erfc(abs(self._mean) / self._error / math.sqrt(2)) if self._error else 1)

    def interval(self, alpha: float) -> Interval | None:
        if not (own := self._test.interval(alpha)):
            return None
        margin = -NormalDist().inv_cdf(alpha / 2) * self._error
        return min(own[0], (self._mean - margin) * self._scale), max(own[1], (self._mean + margin) * self._scale)


def holm(p_values: Sequence[float], alpha: float) -> tuple[list[float], float]:
    """Return the adjusted p-values, and the level at which Holm's procedure stopped.

    The tests that it rejects are exactly those below that level, so intervals at that level agree with it.
    """
    count, ordered = len(p_values), sorted(p_values)
    rejected = next((rank for rank, p in enumerate(ordered) if p >= alpha / (count - rank)), count)
    adjusted, highest = {}, 0.0
    for rank, p in enumerate(ordered):
        adjusted[p] = highest = max(highest, min(p * (count - rank), 1.0))
    return [adjusted[p] for p in p_values], alpha / max(count - rejected, 1)


class McNemar:
    """The exact two-sided test, with the melded interval that Fay and Lumbard (2021) made to agree with it."""

    def __init__(self, up: int, down: int, pairs: int) -> None:
        self.up, self.down, self.pairs = up, down, pairs
        changed = up + down
        whole = math.lgamma(changed + 1) - changed * math.log(2)
        logs = (whole - math.lgamma(k + 1) - math.lgamma(changed - k + 1) for k in range(min(up, down) + 1))
        self.p_value = 1.0 if abs(up - down) <= 1 else min(2 * math.fsum(map(math.exp, logs)), 1.0)

    def interval(self, alpha: float) -> Interval:
        return self._lower_end(self.up, self.down, alpha), -self._lower_end(self.down, self.up, alpha)

    def _lower_end(self, up: int, down: int, alpha: float) -> float:
        """A quantile of (the share that changes) x (2 x the share of those that rises - 1), each at its worst."""
        is_positive, changed = up > down and self.p_value < alpha, up + down
        same = self.pairs - changed
        changing, weights = _beta(changed, same + 1) if is_positive else _beta(changed + 1, same)
        rising, masses = _beta(up, down + 1)
        below = masses.cumsum() - masses / 2
        low, high = (0.0, 1.0) if is_positive else (-1.0, 0.0)
        for _ in range(30):
            middle = (low + high) / 2
            chance = weights @ np.interp((1 + middle / changing) / 2, rising, below, left=0, right=1)
            low, high = (middle, high) if chance < alpha / 2 else (low, middle)
        return high if is_positive else low


def _beta(a: int, b: int) -> tuple[Numbers, Numbers]:
    """A beta distribution as points and their masses. Where `a` or `b` is 0, it is one point."""
    if not a or not b:
        return np.array([float(not b)]), np.ones(1)
    mean = a / (a + b)
    reach = 16 * math.sqrt(mean * (1 - mean) / (a + b + 1))
    points = np.linspace(max(mean - reach, 0), min(mean + reach, 1), 2 * _GRID + 1)[1::2]
    logs = (a - 1) * np.log(points) + (b - 1) * np.log1p(-points)
    masses = np.exp(logs - logs.max())
    return points, masses / masses.sum()


class SignFlip:
    """The paired permutation test: exact for a few pairs, else seeded. `spread` is the range of the scores.

    Resampling cannot reach the small p-values that many scores need, so Hoeffding's bound on the exact one caps it.
    """

    def __init__(self, differences: Numbers, spread: float) -> None:
        # Sorted, so that the order of the items cannot change the result. Zeros come last, where they cost nothing.
        ordered = differences[np.lexsort((differences, differences == 0))]
        self._scale, self._spread = float(np.abs(ordered).max()) or 1.0, spread
        self._values = ordered / self._scale
        self._sums = _subset_sums(self._values)

    @cached_property
    def p_value(self) -> float:
        values, sums = self._values, self._sums
        # Flipping a subset leaves the total at least as large exactly when the subset's sum is not positive.
        extreme = min((sums <= _TOLERANCE).sum(), (sums >= -_TOLERANCE).sum())
        bound = 2 * math.exp(-(values.sum() ** 2) / (2 * (values @ values))) if values.any() else 1.0
        return float(min(2 * (1 + extreme) / (len(sums) + 1), bound, 1.0))

    def interval(self, alpha: float) -> Interval | None:
        values, n = self._values, len(self._values)
        low, high = -math.inf, math.inf
        means = np.sort(self._sums / _subset_sizes(n))
        if rank := int((2 * np.arange(1, len(means) + 1) / (len(means) + 1) < alpha).sum()):
            low, high = means[rank - 1], means[-rank]
        if n > (limit := 2 * math.log(2 / alpha)):
            margin = math.sqrt(limit * values.var() / (n - limit))
            low, high = max(low, values.mean() - margin), min(high, values.mean() + margin)
        if math.isinf(low):
            return None
        low, high = float(low) * self._scale, float(high) * self._scale
        if self.p_value < alpha:
            return low, high
        # Where most items did not change, the sample may simply lack the few that change by a lot.
        unseen = self._spread * (1 - (alpha / 2) ** (1 / n)) if 2 * np.count_nonzero(values) < n else 0.0
        return min(low, -unseen), max(high, unseen)


def _subset_sums(values: Numbers) -> Numbers:
    """The sums of all subsets that are not empty, or of a random choice that depends only on their number."""
    n = len(values)
    if n <= _EXACT_UP_TO:
        return _members(n)[1:] @ values
    # Eight items at a time: one random byte picks one of their 256 subsets, whose sums are known.
    resamples = min(max(_SIGNS_PER_TEST // n, _MIN_RESAMPLES), _MAX_RESAMPLES)
    sums, members = np.zeros(resamples), _members(8)
    for start, picks in zip(range(0, np.count_nonzero(values), 8), _random_bytes(resamples), strict=False):
        part = values[start : start + 8]
        sums += (members[:, : len(part)] @ part).take(picks)
    return sums


@lru_cache(maxsize=32)
def _subset_sizes(n: int) -> Numbers:
    """Those of the subsets that `_subset_sums` chooses. An empty one counts as 1, since sums are divided by these."""
    return _subset_sums(np.ones(n)).clip(1)


def _members(n: int) -> Numbers:
    """A row for each subset of `n` items, with a 1 for each item in it."""
    return ((np.arange(2**n)[:, None] >> np.arange(n)) & 1).astype(float)


def _random_bytes(count: int) -> Iterator[NDArray[np.uint8]]:
    random = np.random.PCG64(0)
    while True:
        yield random.random_raw(count // 8 + 1).view(np.uint8)[:count]

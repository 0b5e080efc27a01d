"""Whether paired differences are more than noise."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_TAIL = 0.025
_Z = 1.959963984540054
_EXACT_UP_TO = 13
_MIN_RESAMPLES, _MAX_RESAMPLES, _SIGNS_PER_TEST = 1999, 9999, 20_000_000


class Test(NamedTuple):
    p_value: float
    # Of the mean difference, at 95 %. None if there are too few pairs to have one.
    interval: tuple[float, float] | None


def mcnemar(up: int, down: int, pairs: int) -> Test:
    """The exact two-sided test, with Bonett and Price's interval for a difference of paired proportions."""
    changed = up + down
    logs = [
        math.lgamma(changed + 1) - math.lgamma(k + 1) - math.lgamma(changed - k + 1) - changed * math.log(2)
        for k in range(min(up, down) + 1)
    ]
    rose, fell = (up + 1) / (pairs + 2), (down + 1) / (pairs + 2)
    margin = _Z * math.sqrt((rose + fell - (rose - fell) ** 2) / (pairs + 2))
    p_value = 1.0 if abs(up - down) <= 1 else min(2 * math.fsum(map(math.exp, logs)), 1.0)
    return Test(p_value, (max(rose - fell - margin, -1), min(rose - fell + margin, 1)))


def sign_flip(differences: list[float]) -> Test:
    """The paired permutation test: exact for a few pairs, else seeded. The interval is the shifts that it accepts."""
    # Sorted, so that the order of the items cannot change the result.
    values = np.sort(np.array(differences))
    scale = float(np.abs(values).max()) or 1.0
    sums, sizes = _subsets(values / scale)
    # Flipping a subset leaves the total at least as large exactly when the subset's sum is not positive.
    tolerance, count = 1e-9, len(sums) + 1
    p_value = min(2 * (1 + min((sums <= tolerance).sum(), (sums >= -tolerance).sum())) / count, 1.0)
    means, rank = np.sort(sums / sizes) * scale, math.ceil(count * _TAIL) - 1
    return Test(float(p_value), (float(means[rank - 1]), float(means[-rank])) if rank else None)


def _subsets(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The sum and the size of each subset that is not empty: all of them, or a random choice."""
    n = len(values)
    if n <= _EXACT_UP_TO:
        chosen = (np.arange(1, 2**n)[:, None] >> np.arange(n)) & 1
        return chosen @ values, chosen.sum(axis=1)
    # Eight items at a time: one random byte picks one of their 256 subsets, whose sums are known.
    bits = (np.arange(256)[:, None] >> np.arange(8)) & 1
    resamples = min(max(8 * _SIGNS_PER_TEST // n, _MIN_RESAMPLES), _MAX_RESAMPLES)
    random = np.random.default_rng(0)
    sums, sizes = np.zeros(resamples), np.zeros(resamples, dtype=np.int64)
    for start in range(0, n, 8):
        part = values[start : start + 8]
        picks, members = random.integers(256, size=resamples, dtype=np.uint8), bits[:, : len(part)]
        sums += (members @ part).take(picks)
        sizes += members.sum(axis=1).take(picks)
    return sums[sizes > 0], sizes[sizes > 0]

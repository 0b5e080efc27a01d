"""Simulated reviews of a biased judge, to count how often the true rate's interval holds the truth."""

from itertools import product
from typing import NamedTuple

import numpy as np

from scoring.review.estimation import Stratum, estimate

ITEMS = 2000
RATES = (0.3, 0.6, 0.85)
# The shares of the good items that a judge passes, and of the bad ones that it fails.
JUDGES = {"lenient": (0.95, 0.6), "harsh": (0.75, 0.9), "noisy": (0.85, 0.8)}
LABELS = (50, 100, 400)
PICKING = ("random", "verdict-driven")


class Setting(NamedTuple):
    picking: str
    labels: int
    rate: float
    judge: tuple[float, float]


SETTINGS = [Setting(*values) for values in product(PICKING, LABELS, RATES, JUDGES.values())]


def coverage(setting, trials):
    """The share of the intervals that hold the rate of all the items. Trials with too few labels give no interval."""
    chance, (picking, labels, rate, (passes_good, fails_bad)) = np.random.default_rng(18), setting
    shares = [rate * passes_good, (1 - rate) * (1 - fails_bad), rate * (1 - passes_good), (1 - rate) * fails_bad]
    counts = chance.multinomial(ITEMS, shares, trials)
    good, bad = counts[:, 0::2], counts[:, 1::2]
    sizes = good + bad
    if picking == "random":
        of_failed = chance.hypergeometric(sizes[:, 1], sizes[:, 0], labels)
    else:
        of_failed = np.minimum(round(labels * 0.7), sizes[:, 1])
    labelled = np.column_stack([labels - of_failed, of_failed])
    passed = chance.hypergeometric(good, bad, labelled)
    held = [
        found.low <= truth <= found.high
        for truth, *columns in zip(good.sum(1) / ITEMS, sizes.tolist(), labelled.tolist(), passed.tolist(), strict=True)
        if (found := estimate(list(map(Stratum, (True, False), *columns))))
    ]
    return sum(held) / len(held)

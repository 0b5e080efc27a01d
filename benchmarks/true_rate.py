"""How often the true rate's 95 % interval holds the truth, by seeded simulation."""

from collections.abc import Iterator
from itertools import groupby
from statistics import fmean

from tests.support.biased_judges import SETTINGS, Setting, coverage

from .steps import Figure

_TRIALS = 10_000


def true_rate() -> Iterator[Figure]:
    for (picking, labels), settings in groupby(SETTINGS, key=lambda setting: setting[:2]):
        shares = [100 * coverage(setting, _TRIALS) for setting in settings]
        for word, summarize in (("lowest", min), ("mean", fmean), ("highest", max)):
            yield Figure(f"Coverage with {labels} {picking} labels, {word}", summarize(shares), "%")
    nearly_perfect = Setting("random", 100, 0.6, (0.99, 0.99))
    yield Figure("Coverage for a judge that errs on 1 %", 100 * coverage(nearly_perfect, _TRIALS), "%")

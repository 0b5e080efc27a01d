"""Means with their uncertainty, and the agreement of two scorers."""

import math
import statistics
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypedDict

_Z = statistics.NormalDist().inv_cdf(0.975)
_T_OF_FEW = {1: 12.706205, 2: 4.302653, 3: 3.182446, 4: 2.776445}


def rate_interval(share: float, n: float) -> tuple[float, float]:
    """Wilson's interval at 95 %."""
    middle = (share + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    margin = _Z * math.sqrt(max(share * (1 - share), 0) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    return max(middle - margin, 0), min(middle + margin, 1)


def mean_interval(mean: float, variance: float, n: int) -> tuple[float, float]:
    """Student's interval at 95 %. Fisher's expansion gives its quantile, to 0.01 % from five degrees of freedom."""
    terms = [
        (_Z**3 + _Z) / 4,
        (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
        (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
        (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
    ]
    t = _T_OF_FEW.get(n - 1) or _Z + sum(term / (n - 1) ** power for power, term in enumerate(terms, 1))
    margin = t * math.sqrt(max(variance, 0) / n)
    return mean - margin, mean + margin


class LabelFigures(TypedDict):
    label: str
    n: int
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass
class LabelAgreement:
    """Pairs are the reference's label, then the candidate's. A figure that is not defined is None."""

    matrix: Counter[tuple[str, str]]

    @property
    def labels(self) -> list[str]:
        found = {label for pair in self.matrix for label in pair}
        return ["True", "False"] if found <= {"True", "False"} else sorted(found)

    @property
    def per_label(self) -> list[LabelFigures]:
        truths, guesses = self._totals(0), self._totals(1)
        return [
            {
                "label": label,
                "n": truths[label],
                "precision": _share(self.matrix[label, label], guesses[label]),
                "recall": _share(self.matrix[label, label], truths[label]),
                "f1": _share(2 * self.matrix[label, label], truths[label] + guesses[label]),
            }
            for label in self.labels
        ]

    def figures(self) -> dict[str, float | None]:
        """Precision, recall and F1 are those of True, or for other labels their mean over the labels."""
        rows = self.per_label
        keys: list[Literal["precision", "recall", "f1"]] = ["precision", "recall", "f1"]
        overall: dict[str, float | None] = {
            key: rows[0][key] if self.labels == ["True", "False"] else statistics.fmean(row[key] or 0 for row in rows)
            for key in keys
        }
        n, truths, guesses = self.matrix.total(), self._totals(0), self._totals(1)
        agreement = sum(self.matrix[label, label] for label in truths) / n
        by_chance = sum(truths[label] * guesses[label] for label in truths) / n**2
        kappa = (agreement - by_chance) / (1 - by_chance) if by_chance < 1 else None
        return {"agreement": agreement, "kappa": kappa} | overall

    def _totals(self, side: int) -> Counter[str]:
        totals: Counter[str] = Counter()
        for pair, count in self.matrix.items():
            totals[pair[side]] += count
        return totals


def number_agreement(reference: Sequence[float], candidate: Sequence[float]) -> dict[str, float | None]:
    error = sum(abs(a - b) / len(reference) for a, b in zip(reference, candidate, strict=True))
    pearson, spearman = _correlation(reference, candidate), _correlation(_ranks(reference), _ranks(candidate))
    return {"pearson": pearson, "spearman": spearman, "meanAbsoluteError": min(error, 1e308)}


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _correlation(*sides: Sequence[float]) -> float | None:
    # Rounding would make a correlation out of a side that is constant.
    if all(len(set(side)) > 1 for side in sides):
        scales = [max(map(abs, side)) for side in sides]
        with suppress(statistics.StatisticsError):
            one, other = ([value / scale for value in side] for side, scale in zip(sides, scales, strict=True))
            return max(min(statistics.correlation(one, other), 1), -1)
    return None


def _ranks(values: Sequence[float]) -> list[float]:
    """Ties share the mean of their ranks."""
    ordered = sorted(values)
    return [(bisect_left(ordered, value) + 1 + bisect_right(ordered, value)) / 2 for value in values]

"""Seeded pairs of invented runs, judged by the function that gives the page, the API and the gate their verdict.

Each item has its own chance of passing, 80 % on average, and each score is drawn independently of the others.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from evaluators.contract.values import DataType
from scoring.experiments.comparison import UNDETECTED, Comparison
from scoring.experiments.measures import Measure, Ruler
from scoring.experiments.models import Experiment, Judging
from scoring.experiments.results import Result, Results
from scoring.experiments.verdicts import FAILED, decide

_PASS_RATE = 0.8


class Rates(NamedTuple):
    # The share of rounds in which the gate failed, and in which any score read better or worse.
    failed: float
    any_difference: float


class _InventedRun(Results):
    """A whole, finished run that no database holds."""

    def __init__(self, pk: int, items: int) -> None:
        self.experiment = Experiment(pk=pk, name=str(pk), expected_items=items)
        self.all = [Result(n, str(n), "", n, "", "", False, None, is_scored=True) for n in range(items)]
        self.items = {one.item_id: [one] for one in self.all}
        vars(self).update(lower_is_better=set(), replaced=0, arriving=0, run_scores=[])

    def draw(self, random: np.random.Generator, chances: np.ndarray, repetitions: int) -> None:
        self.scores = {}
        for number, means in enumerate(random.binomial(repetitions, chances) / repetitions):
            measure = self.scores[str(number)] = Measure(str(number), DataType.BOOLEAN, Ruler(), {})
            measure.means = dict(zip(self.items, means.tolist(), strict=True))

    def rulers(self) -> dict[str, list[Ruler]]:
        return {}

    def measured_by(self, rulers: Mapping[str, Ruler]) -> Self:
        return self

    def judgings_with(self, other: Results) -> list[Judging]:
        return []


def simulate(scores: int, repetitions: int, items: int, drop: float, rounds: int) -> Rates:
    """The candidate's first score is lower by `drop`. Its others are as good as the baseline's."""
    random = np.random.default_rng([scores, repetitions, items, round(drop * 100)])
    baseline, candidate, counts = _InventedRun(1, items), _InventedRun(2, items), Counter[str]()
    for _ in range(rounds):
        chances = random.beta(2 * _PASS_RATE, 2 * (1 - _PASS_RATE), (scores, items))
        baseline.draw(random, chances, repetitions)
        chances[0] *= 1 - drop / _PASS_RATE
        candidate.draw(random, chances, repetitions)
        comparison = Comparison(baseline, candidate)
        counts[decide(comparison).outcome] += 1
        counts["any"] += any(one.verdict != UNDETECTED for one in comparison.differences)
    return Rates(counts[FAILED] / rounds, counts["any"] / rounds)

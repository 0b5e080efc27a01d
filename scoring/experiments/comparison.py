"""One run against another, item by item."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nsmallest
from typing import TYPE_CHECKING, NamedTuple

from evaluators.contract.values import DataType

from .measures import Measure, Ruler, mean_of
from .pairwise.outcomes import LOSS, WIN, Outcome
from .results import Result, Results

# The statistics are imported late, so that a server that compares nothing is spared numpy.
if TYPE_CHECKING:
    from .statistics import Test

ALPHA = 0.05
BETTER, WORSE, UNDETECTED, CANNOT_TELL = "better", "worse", "no detectable difference", "cannot tell"
_TOLERANCE = 1e-12
_EXAMPLES = 5


@dataclass
class Difference:
    """Means and counts are of the items that have the score in both runs, and were not edited in between."""

    name: str
    is_rate: bool = False
    lower_is_better: bool = False
    paired: int = 0
    baseline_mean: float | None = None
    candidate_mean: float | None = None
    improved: set[str] = field(default_factory=set)
    regressed: set[str] = field(default_factory=set)
    has_different_rulers: bool = False
    test: "Test | None" = None
    # `correct` sets these for the number of tests that were made together.
    level: float = ALPHA
    adjusted_p_value: float | None = None

    def pair(self, before: Mapping[str, float], after: Mapping[str, float], keys: Collection[str]) -> "Difference":
        """Fill it in from each item's mean in the two runs."""
        from .statistics import paired_test

        keys = [key for key in keys if key in before and key in after]
        if not keys:
            return self
        old, new = [before[key] for key in keys], [after[key] for key in keys]
        self.paired, self.baseline_mean, self.candidate_mean = len(keys), mean_of(old), mean_of(new)
        for key, a, b in zip(keys, old, new, strict=True):
            if a != b and abs(b - a) > _TOLERANCE * max(abs(a), abs(b)):
                (self.improved if (b > a) != self.lower_is_better else self.regressed).add(key)
        self.test = None if self.has_different_rulers else paired_test(old, new)
        return self

    @property
    def change(self) -> float | None:
        if self.candidate_mean is None or self.baseline_mean is None:
            return None
        return self.candidate_mean - self.baseline_mean

    @property
    def drop(self) -> float:
        """By how much it got worse, whichever direction that is."""
        return (self.change or 0) * (1 if self.lower_is_better else -1)

    @property
    def p_value(self) -> float | None:
        return self.test.p_value if self.test else None

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        return self.test.interval(self.level) if self.test else None

    @property
    def confidence(self) -> float:
        return 1 - self.level

    @property
    def confidence_percent(self) -> str:
        return f"{self.confidence * 100:.4g}"

    @property
    def verdict(self) -> str:
        if self.p_value is None:
            return CANNOT_TELL
        return UNDETECTED if self.p_value >= self.level else WORSE if self.drop > 0 else BETTER

    @property
    def has_too_few_pairs(self) -> bool:
        """Whether the test would find nothing even if every pair had regressed."""
        return 2 * 0.5**self.paired >= self.level

    @property
    def missed_drop(self) -> float | None:
        """Where nothing was detected, the largest worsening that the interval still allows."""
        if self.verdict != UNDETECTED or not self.interval:
            return None
        return abs(self.interval[1 if self.lower_is_better else 0])


def correct(differences: Sequence[Difference]) -> None:
    """Apply Holm's correction, so that together they raise a false alarm at most one time in twenty."""
    from .statistics import holm

    tested = [(one, one.test.p_value) for one in differences if one.test]
    adjusted, level = holm([p for _, p in tested], ALPHA)
    for (one, _), p in zip(tested, adjusted, strict=True):
        one.level, one.adjusted_p_value = level, p


class Judged(NamedTuple):
    outcome: Outcome
    difference: Difference


class ChangedItem(NamedTuple):
    score: str
    change: str
    item_id: str
    baseline_value: float
    candidate_value: float
    baseline_trace_id: str
    candidate_trace_id: str


class Comparison:
    def __init__(self, baseline: Results, candidate: Results) -> None:
        shared = _shared_rulers(baseline.rulers(), candidate.rulers())
        self.baseline, self.candidate = baseline.measured_by(shared), candidate.measured_by(shared)
        self.only_in_baseline = baseline.items.keys() - candidate.items.keys()
        self.only_in_candidate = candidate.items.keys() - baseline.items.keys()
        both = [key for key in baseline.items if key in candidate.items]
        self.edited = {key for key in both if _is_edited(baseline.items[key][0], candidate.items[key][0])}
        # The items that are the same in both runs.
        self.keys = [key for key in both if key not in self.edited]
        names = sorted(self.baseline.scores.keys() | self.candidate.scores.keys())
        self.scores = {name: found for name in names if (found := self.difference(name))}
        self.score_differences = list(self.scores.values())
        outcomes = [Outcome(judging, self.replies) for judging in baseline.judgings_with(candidate)]
        # A win is 1 for the candidate and 0 for the baseline, a loss the reverse, and a tie 0 for both.
        self.pairwise = [
            Judged(one, Difference(one.name, is_rate=True).pair(one.points(LOSS), one.points(WIN), self.keys))
            for one in outcomes
        ]
        self.differences = [*self.score_differences, *(difference for _, difference in self.pairwise)]
        correct(self.differences)

    @cached_property
    def replies(self) -> dict[str, tuple[int, int]]:
        """The ids of the two results of each item that a judge can compare: in each run, the first with an output."""
        firsts = ([_first_reply(run.items[key]) for key in self.keys] for run in (self.baseline, self.candidate))
        return {key: (a, b) for key, a, b in zip(self.keys, *firsts, strict=True) if a and b}

    @cached_property
    def relabelled(self) -> dict[str, set[str]]:
        """For each categorical score that both runs have, the items whose labels are not the same."""
        found = {}
        for name, after in self.candidate.scores.items():
            if (before := self.baseline.scores.get(name)) and not (before.is_number and after.is_number):
                both = (key for key in self.keys if key in before.values and key in after.values)
                found[name] = {key for key in both if {*before.values[key].values()} != {*after.values[key].values()}}
        return found

    @property
    def changed_items(self) -> list[ChangedItem]:
        """For each score, the few items that regressed the most. Those that improved the most follow them all."""
        return [
            item
            for has_regressed in (True, False)
            for difference in self.score_differences
            if (difference.regressed if has_regressed else difference.improved)
            for item in self._most_changed(difference, has_regressed)
        ]

    def _most_changed(self, difference: Difference, has_regressed: bool) -> Iterator[ChangedItem]:
        """Of an item's repetitions, the two that are furthest apart in the direction of the change stand for it."""
        name = difference.name
        before, after = self.baseline.scores[name], self.candidate.scores[name]
        change, keys = ("regressed", difference.regressed) if has_regressed else ("improved", difference.improved)
        for key in nsmallest(_EXAMPLES, keys, key=lambda key: (-abs(after.means[key] - before.means[key]), key)):
            old, new = before.means[key], after.means[key]
            first = _extreme(self.baseline.items[key], before.values[key], is_highest=old > new)
            second = _extreme(self.candidate.items[key], after.values[key], is_highest=new > old)
            yield ChangedItem(name, change, second.item_id, old, new, first.trace_id, second.trace_id)

    @cached_property
    def successors(self) -> dict[str, str]:
        """By the name of a judging that ended with gaps, that of a complete one that asked the same question."""
        outcomes = [one for one, _ in self.pairwise]
        complete = {one.judging.criteria: one.name for one in outcomes if one.judged == one.total}
        broken = (one for one in outcomes if one.judged < one.total and not one.pending)
        return {one.name: complete[one.judging.criteria] for one in broken if one.judging.criteria in complete}

    def difference(self, name: str, within: Collection[str] | None = None) -> Difference | None:
        """Of a score, the latency or the cost, not yet corrected. None for labels, and for an unknown name."""
        before, after = self.baseline.measure(name), self.candidate.measure(name)
        present: list[Measure] = [one for one in (before, after) if one]
        if not present or not all(one.is_number for one in present):
            return None
        is_rate = all(one.data_type == DataType.BOOLEAN for one in present)
        found = Difference(name, is_rate, present[0].name in self.candidate.lower_is_better)
        if not before or not after:
            return found
        found.has_different_rulers = before.ruler != after.ruler
        keys = self.keys if within is None else [key for key in self.keys if key in within]
        found.pair(before.means, after.means, keys)
        if found.test and (self.baseline.is_repeated or self.candidate.is_repeated):
            found.test = _allowing_for_repetitions(found.test, before, after, keys)
        return found


def _allowing_for_repetitions(test: "Test", before: Measure, after: Measure, keys: list[str]) -> "Test":
    from .statistics import UnevenlyRepeated

    both = (key for key in keys if key in before.values and key in after.values)
    groups = [(before.values[key].values(), after.values[key].values()) for key in both]
    return UnevenlyRepeated(test, groups) if any(len(a) != len(b) for a, b in groups) else test


def _extreme(results: list[Result], values: Mapping[int, float], *, is_highest: bool) -> Result:
    return (max if is_highest else min)((one for one in results if one.pk in values), key=lambda one: values[one.pk])


def _first_reply(results: list[Result]) -> int:
    return next((one.pk for one in results if one.observation_id and not one.is_failed), 0)


def _is_edited(a: Result, b: Result) -> bool:
    return bool(a.fingerprint and b.fingerprint and a.fingerprint != b.fingerprint)


def _shared_rulers(baseline: Mapping[str, list[Ruler]], candidate: Mapping[str, list[Ruler]]) -> dict[str, Ruler]:
    """Where a run was also scored with the other's evaluator and parameters, that is what they are compared by."""
    return {
        name: ruler
        for name, own in candidate.items()
        for ruler in reversed(own)
        if ruler in baseline.get(name, ()) and ruler.is_sibling_of(own[0])
    }

"""One figure for each of a run's results, all taken with one ruler: a score, the latency or the cost."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from statistics import fmean, mode
from typing import Any, NamedTuple

from evaluators.contract.values import DataType
from scoring.scores.summaries import Distribution, weighted_mean

from ..models import Score


class Ruler(NamedTuple):
    """What made a score. Scores of different rulers are never averaged or compared."""

    source: str = ""
    evaluator_id: int | None = None
    evaluator_name: str = ""
    overrides_key: str = ""
    variant: str = ""
    # Whether the evaluator saw the whole trace, and not the item's own observation.
    saw_trace: bool = False
    version_id: int | None = None

    def is_sibling_of(self, other: "Ruler") -> bool:
        """Whether the two differ at most in the evaluator's version and overrides."""
        return (self.source, self.evaluator_id, self.saw_trace) == (other.source, other.evaluator_id, other.saw_trace)

    @property
    def label(self) -> str:
        """Its description, without the version."""
        maker = self.evaluator_name or ("people" if self.source == Score.Source.ANNOTATION else "sent")
        return ", ".join(filter(None, [maker, self.variant, "whole trace" if self.saw_trace else ""]))


class Reliability(NamedTuple):
    """The share of items that pass in at least one of `k` repetitions, and in all of them."""

    k: int
    pass_at_k: float
    pass_all_k: float


@dataclass
class _ByItem(Distribution):
    """It counts results, but each item weighs the same in its mean, however often it was repeated."""

    item_means: Counter[float] = field(default_factory=Counter)

    @property
    def mean(self) -> float | None:
        return weighted_mean(self.item_means) if self.item_means else None

    @property
    def items(self) -> int:
        return self.item_means.total()


def mean_of(values: Collection[float]) -> float:
    if len(values) != 1:
        return weighted_mean(Counter(values))
    [only] = values
    return only


@dataclass
class Measure:
    name: str
    data_type: str
    ruler: Ruler
    # The value, a number or a label, by the item's key and then by the result's id.
    values: Mapping[str, Mapping[int, Any]]
    # Whether its evaluator scored some other results only in another version or with other parameters.
    is_mixed: bool = False

    @property
    def is_number(self) -> bool:
        return self.data_type != DataType.CATEGORICAL

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.values.values()))

    @cached_property
    def means(self) -> dict[str, float]:
        return {key: mean_of(own.values()) for key, own in self.values.items()} if self.is_number else {}

    @cached_property
    def is_binary(self) -> bool:
        return all(value in (0, 1) for own in self.values.values() for value in own.values())

    @cached_property
    def flaky(self) -> set[str]:
        """The items whose repetitions disagree on a pass or on a label. A number on a scale is expected to vary."""
        can_flip = self.is_binary or not self.is_number
        return {key for key, own in self.values.items() if can_flip and len(own) > 1 and len(set(own.values())) > 1}

    @cached_property
    def overall(self) -> Distribution:
        counts = Counter(chain.from_iterable(own.values() for own in self.values.values()))
        return _ByItem(self.name, self.data_type, counts, item_means=Counter(self.means.values()))

    def distribution(self, keys: Collection[str]) -> Distribution:
        part = replace(self, values={key: own for key, own in self.values.items() if key in keys})
        part.means = {key: self.means[key] for key in part.values} if self.is_number else {}
        return part.overall

    def failing(self, *, lower_is_better: bool) -> set[str]:
        """The items that fail in any repetition. Only a score of passes and failures has any."""
        return {key for key, own in self.values.items() if self.is_binary and int(lower_is_better) in own.values()}

    def reliability(self, *, lower_is_better: bool) -> Reliability | None:
        """`k` is the usual number of repetitions. An item with more counts by the chance that `k` of them pass."""
        if not self.values or not self.is_binary or (k := mode(sorted(map(len, self.values.values()))[::-1])) < 2:
            return None
        counts = [(len(own), sum(value != lower_is_better for value in own.values())) for own in self.values.values()]

        def all_drawn(n: int, alike: int) -> float:
            return math.comb(alike, min(k, n)) / math.comb(n, min(k, n))

        none_passes = fmean(all_drawn(n, n - passes) for n, passes in counts)
        return Reliability(k, 1 - none_passes, fmean(all_drawn(n, passes) for n, passes in counts))

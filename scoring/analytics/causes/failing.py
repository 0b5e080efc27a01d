"""What "failing" means for one score. The page shows it in words, and a person can choose otherwise."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalhub.lib.numbers import short_number
from evaluators.contract.values import DataType
from scoring.models import ScoreConfig
from scoring.scores.selection import ScoreSelection

_BAD_WORD = re.compile(
    "bad|error|fail(ed|ing|ure)?|hallucinated|harmful|in(accurate|complete|correct|valid)|irrelevant|negative|poor"
    "|refused|rejected|toxic|un(faithful|helpful|safe)|wrong",
    re.IGNORECASE,
)
_MAX_LABELS = 50


class Choice(NamedTuple):
    """What a person or an alert says about failing. The rest follows from the score's config and its values."""

    high_fails: bool | None = None
    cutoff: float | None = None
    labels: tuple[str, ...] = ()
    # Whether the labels are those that pass.
    labels_pass: bool = False


@dataclass(frozen=True)
class Failing:
    data_type: str
    reason: str = ""
    high_fails: bool = False
    # A number fails if it is beyond this, and not if it is equal.
    cutoff: float = 0.5
    labels: tuple[str, ...] = ()
    labels_pass: bool = False

    @property
    def is_by_label(self) -> bool:
        return self.data_type == DataType.CATEGORICAL

    def holds(self, number: float, label: str) -> bool:
        if self.is_by_label:
            return (label in self.labels) != self.labels_pass
        return number > self.cutoff if self.high_fails else number < self.cutoff

    def among(self, selection: ScoreSelection, *, fails: bool = True) -> ScoreSelection:
        """The selection's failing scores, or its others."""
        if self.is_by_label:
            return selection.where(**{"labels" if fails != self.labels_pass else "other_than": self.labels})
        if self.data_type == DataType.BOOLEAN:
            flag = float(self.high_fails == fails)
            return selection.where(at_least=flag, at_most=flag)
        beyond, within = ("above", "at_most") if self.high_fails else ("below", "at_least")
        return selection.where(**{beyond if fails else within: self.cutoff})

    def __str__(self) -> str:
        if self.is_by_label:
            labels = " or ".join(f"“{label}”" for label in self.labels)
            return f"any label but {labels}" if self.labels_pass else labels
        if self.data_type == DataType.BOOLEAN:
            return str(self.high_fails)
        return f"{'above' if self.high_fails else 'below'} {short_number(self.cutoff, 6)}"


def decide(selection: ScoreSelection, numbers: Sequence[float], labels: Counter[str], choice: Choice) -> Failing:
    """The numbers and the labels are those of the selection, or of a sample of it."""
    configs = ScoreConfig.objects.filter(project_id=selection.project_id, name=selection.name, is_archived=False)
    config = configs.filter(data_type=selection.data_type).first() or ScoreConfig()
    is_lower_better = selection.name in ScoreConfig.objects.lower_is_better(selection.project_id)
    high_fails = is_lower_better if choice.high_fails is None else choice.high_fails
    if selection.data_type == DataType.CATEGORICAL:
        return _of_labels(config, labels, choice, high_fails)
    if selection.data_type == DataType.BOOLEAN:
        return Failing(DataType.BOOLEAN, "lower is better" if high_fails and is_lower_better else "", high_fails)
    cutoff, reason = (choice.cutoff, "") if choice.cutoff is not None else _cutoff(config, numbers, high_fails)
    return Failing(DataType.NUMERIC, reason, high_fails, cutoff)


def _cutoff(config: ScoreConfig, numbers: Sequence[float], high_fails: bool) -> tuple[float, str]:
    """The middle of the scale, where there is a scale and its middle divides the scores. Otherwise a quartile."""
    sign = -1 if high_fails else 1
    worst_first = sorted(sign * number for number in numbers) or [0.0]
    n, middle = len(worst_first), None
    if config.min_value is not None and config.max_value is not None:
        middle = config.min_value / 2 + config.max_value / 2
    elif all(0 <= number <= 1 for number in numbers):
        middle = 0.5
    if middle is not None:
        worse = bisect_left(worst_first, sign * middle)
        if min(worse, n - worse) >= min(10, n / 20) or len(set(worst_first)) <= 1 + (0 < worse < n):
            return middle, "the worse half of its scale"
    # Equal scores stay together, and some fail unless all are equal.
    cuts = sorted(set(worst_first))
    cut = min(cuts[1:] or cuts, key=lambda number: abs(bisect_left(worst_first, number) - n / 4))
    return sign * cut + 0.0, "the cut that comes closest to its worst quarter"


def _of_labels(config: ScoreConfig, seen: Counter[str], choice: Choice, high_fails: bool) -> Failing:
    def failing(labels: Sequence[str], reason: str, *, labels_pass: bool = False) -> Failing:
        return Failing(DataType.CATEGORICAL, reason, labels=tuple(labels[:_MAX_LABELS]), labels_pass=labels_pass)

    if choice.labels:
        return failing(choice.labels, "", labels_pass=choice.labels_pass)
    if bad := sorted(label for label in {*seen, *config.labels} if _BAD_WORD.fullmatch(label)):
        return failing(bad, "going by the labels' words")
    if len(worth := {one["label"]: one["value"] * (-1 if high_fails else 1) for one in config.categories or []}) > 1:
        middle = min(worth.values()) / 2 + max(worth.values()) / 2
        return failing([label for label in worth if worth[label] < middle], "the worse half of its config's values")
    commonest = min(seen, key=lambda label: (-seen[label], label), default="")
    return failing([commonest], "which is the commonest", labels_pass=True)

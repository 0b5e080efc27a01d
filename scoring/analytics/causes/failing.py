"""What "failing" means for one score. The page shows it in words, and a person can choose otherwise."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from evalhub.lib.numbers import short_number
from evaluators.contract.values import DataType
from scoring.models import ScoreConfig
from scoring.scores.selection import ScoreSelection

from ..trends import spelled

_BAD_WORD = re.compile(
    "bad|error|fail(ed|ing|ure)?|hallucinated|harmful|in(accurate|complete|correct|valid)|irrelevant|negative|poor"
    "|abusive|impolite|offensive|refused|rejected|rude|toxic|un(faithful|helpful|safe)|wrong",
    re.IGNORECASE,
)
_MAX_LABELS = 50
SIDES = ("low", "high")


class Choice(NamedTuple):
    """What a person or an alert says about failing. The rest follows from the score's config and its values."""

    high_fails: bool | None = None
    cutoff: float | None = None
    labels: tuple[str, ...] = ()
    # Whether the labels are those that pass.
    labels_pass: bool = False

    def changed(self, side: str | None = None, cutoff: float | None = None, fails: Sequence[str] = ()) -> Self:
        """This choice, with what the page or the API was given. What was not given stays."""
        if fails:
            return self._replace(labels=tuple(fails), labels_pass=False)
        high_fails = side == "high" if side else self.high_fails
        return self._replace(high_fails=high_fails, cutoff=self.cutoff if cutoff is None else cutoff)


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


def misfits(
    selection: ScoreSelection, seen: Collection[str], side: str | None, cutoff: float | None, fails: Sequence[str]
) -> dict[str, str]:
    """Why each of these cannot be followed for the selection's score, of whose labels some were seen."""
    kind = selection.data_type
    if not kind:
        return {}
    uses = {
        "side": (side, kind in (DataType.BOOLEAN, DataType.NUMERIC), "a boolean or a number has a side"),
        "cutoff": (cutoff is not None, kind == DataType.NUMERIC, "a number has a cutoff"),
        "fails": (fails, kind == DataType.CATEGORICAL, "a categorical score has labels"),
    }
    found = {
        name: f"This score is {kind.lower()}, and only {needs}."
        for name, (given, fits, needs) in uses.items()
        if given and not fits
    }
    if fails and "fails" not in found:
        known = {*seen, *_config_of(selection).labels}
        ever = ScoreSelection(project_id=selection.project_id, name=selection.name, with_trials=True)
        for label in fails[:_MAX_LABELS]:
            if spelled(label, known) not in known and not ever.where(labels=(label,)).scores().exists():
                some = ", ".join(f"“{one[:40]}”" for one in sorted(known)[:10])
                found["fails"] = f"This score has no label “{label[:40]}”." + (f" It has {some}." if some else "")
        if len(fails) > _MAX_LABELS:
            found["fails"] = f"Name at most {_MAX_LABELS} labels."
    return found


def _config_of(selection: ScoreSelection) -> ScoreConfig:
    configs = ScoreConfig.objects.filter(project_id=selection.project_id, name=selection.name, is_archived=False)
    return configs.filter(data_type=selection.data_type).first() or ScoreConfig()


def decide(selection: ScoreSelection, numbers: Sequence[float], labels: Counter[str], choice: Choice) -> Failing:
    """The numbers and the labels are those of the selection, or of a sample of it."""
    config = _config_of(selection)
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
        known = {*seen, *config.labels}
        return failing([spelled(label, known) for label in choice.labels], "", labels_pass=choice.labels_pass)
    if bad := sorted(label for label in {*seen, *config.labels} if _BAD_WORD.fullmatch(label)):
        return failing(bad, "going by the labels' words")
    if len(worth := {one["label"]: one["value"] * (-1 if high_fails else 1) for one in config.categories or []}) > 1:
        middle = min(worth.values()) / 2 + max(worth.values()) / 2
        return failing([label for label in worth if worth[label] < middle], "the worse half of its config's values")
    commonest = min(seen, key=lambda label: (-seen[label], label), default="")
    return failing([commonest], "which is the commonest", labels_pass=True)

"""Which scores an alert watches: those of one source and variant, counted as the overview counts them."""

from collections import Counter
from datetime import timedelta
from functools import cached_property

from evaluators.contract.values import DataType
from scoring.models import Score
from scoring.scores.models import SOURCES_IN_ORDER, SUM_SCALE
from scoring.scores.selection import ScoreSelection

from ..analytics.causes.failing import Choice
from ..analytics.periods import Period
from ..analytics.rollups.cells import Cell
from ..analytics.rollups.reading import Sums
from ..analytics.trends import Origin, Trend, spelled
from .models import Alert

_LATELY = timedelta(days=7)
FLAGS = {"true": True, "1": True, "false": False, "0": False}


class Watch:
    def __init__(self, alert: Alert) -> None:
        self.alert, self.period = alert, Period.last(timedelta(seconds=alert.window_seconds))
        named = ScoreSelection(
            project_id=alert.project_id,
            name=alert.score,
            evaluator_id=alert.evaluator_id,
            with_trials=alert.with_trials,
        )
        # Looking back further than the window keeps a quiet hour from turning the alert to other scores.
        sums = Sums(
            alert.project_id, [self.period.start - _LATELY, self.period.start, self.period.end], named.with_trials
        )
        of_evaluator = {"evaluator_id": alert.evaluator_id} if alert.evaluator_id else {}
        cells = list(sums.cells("", 0, name=alert.score, **of_evaluator))
        self._window = [cell for cell in cells if cell.place]
        own = named.where(**self._origin(cells)._asdict())
        types = {cell.kind.data_type for cell in cells if _origin_of(cell) == (own.source, own.variant)}
        if len(types) != 1:
            scores = own.where(source=own.source or None, with_trials=True).scores()
            types = set(scores.order_by("-timestamp", "data_type").values_list("data_type", flat=True)[:1])
        self.data_type = min(types, default="")
        self.selection = own.where(data_type=self.data_type or None, start=self.period.start, end=self.period.end)
        self._labels = {cell.kind.label for cell in cells}

    def _origin(self, cells: list[Cell]) -> Origin:
        alert, sizes = self.alert, Counter[Origin]()
        for cell in cells:
            sizes[_origin_of(cell)] += cell.tally.n
        source = alert.source or min((one.source for one in sizes), key=SOURCES_IN_ORDER.index, default="")
        variants = [one for one in sizes if one.source == source and alert.variant in ("", one.variant)]
        return min(
            variants, key=lambda one: (bool(one.variant), -sizes[one], one), default=Origin(source, alert.variant)
        )

    @property
    def settled_source(self) -> str:
        """The source to store for good. People's labels may come before the scores that an alert was made for."""
        found = self.selection.source or ""
        return self.alert.source or ("" if found == Score.Source.ANNOTATION else found)

    @property
    def left_out(self) -> int:
        """The window's scores of the same name that have another source or variant."""
        return sum(cell.tally.n for cell in self._window if not self._is_own(cell))

    @property
    def mixed_defaults(self) -> str:
        """The trend's warning, if an edit of the evaluator's defaults lies within the window."""
        alert, own = self.alert, self.selection
        if own.source != Score.Source.EVAL:
            return ""
        trend = Trend(alert.project, alert.score, self.period, "", "", alert.with_trials, own.source, own.variant)
        return trend.mixed_defaults

    @property
    def flag(self) -> bool | None:
        """The value whose share is watched, if the score is boolean."""
        return FLAGS.get(self.alert.label.casefold() or "true") if self.data_type == DataType.BOOLEAN else None

    @cached_property
    def label(self) -> str:
        return spelled(self.alert.label, self._labels)

    @property
    def is_rate(self) -> bool:
        return self.data_type != DataType.NUMERIC if self.data_type else bool(self.alert.label)

    @property
    def problem(self) -> str:
        """Why the label does not fit the score, whose figure then means nothing."""
        if self.data_type == DataType.BOOLEAN and self.flag is None:
            return "This score is True or False. Name one of those as the label, or none for the pass rate."
        if self.data_type == DataType.NUMERIC and self.alert.label:
            return "This score is a number and has no labels. Leave the label empty to watch its mean."
        if self.data_type == DataType.CATEGORICAL and not self.alert.label:
            return "This score is no number. Name the label whose share is watched."
        return "This score is a text, which has no mean or share." if self.data_type == DataType.TEXT else ""

    @property
    def choice(self) -> Choice:
        """The failing scores are those that push the figure towards the threshold."""
        if self.data_type == DataType.CATEGORICAL:
            return Choice(labels=(self.label,), labels_pass=not self.alert.is_above)
        return Choice(self.alert.is_above != (self.flag is False), self.alert.threshold)

    def sums(self) -> tuple[int, float]:
        """The number of scores in the window, and the scaled sum whose mean is watched."""
        own = [cell for cell in self._window if self._is_own(cell) and cell.kind.data_type == self.data_type]
        n = sum(cell.tally.n for cell in own)
        if self.data_type == DataType.CATEGORICAL:
            return n, sum(cell.tally.n for cell in own if cell.kind.label == self.label) * SUM_SCALE
        total = sum(cell.tally.total for cell in own)
        return n, n * SUM_SCALE - total if self.flag is False else total

    def _is_own(self, cell: Cell) -> bool:
        return _origin_of(cell) == (self.selection.source, self.selection.variant)


def _origin_of(cell: Cell) -> Origin:
    return Origin(cell.kind.source, cell.kind.variant)


def watch_of(alert: Alert) -> Watch | None:
    """None for an alert that is not about a score."""
    return Watch(alert) if alert.score and alert.measure in (Alert.Measure.SCORE, Alert.Measure.NO_DATA) else None

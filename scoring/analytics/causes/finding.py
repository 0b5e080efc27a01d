"""Why a score is failing. The page, the API and alerts all ask a `Causes`, which works out only what is asked."""

import random
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from importlib.util import find_spec
from typing import NamedTuple

from django.db.models.functions import Left

from evalhub.db import among
from evalhub.traces.admin.selection import with_previews
from evalhub.traces.conversation import input_preview
from evalhub.traces.models import Observation
from evaluators.contract.values import DataType
from scoring.models import Score
from scoring.scores.dimensions import wording
from scoring.scores.parts import COMMENT_LENGTH
from scoring.scores.selection import ScoreSelection
from scoring.scores.summaries import headline_number, weighted_mean

from ..kinds import kinds_of
from ..periods import Period
from ..rollups.cells import Tally
from .comments import CommentGroup, group_comments
from .dips import Change, Side, find_changes, is_worse, worst_stretch
from .evidence import FALSE_ALARM, Counts, Key, bits, gap, places, upper_tail
from .failing import Choice, decide
from .reading import FIELDS, Glance, Row, Sample, in_segment, with_part
from .segments import Segment, find_segments

# Themes are sought among this many failing scores at most, and then looked for among this many others.
MAX_QUESTIONS, _MAX_PASSING = 600, 200
_EXAMPLES = 8


class Theme(NamedTuple):
    label: str
    selection: ScoreSelection
    # One for each score, the most typical first.
    observations: list[Observation]
    # The most typical questions that differ, each with an observation that has it.
    examples: dict[str, Observation]
    # Its share of the failing questions, and of the passing ones if there are any.
    share: float
    passing_share: float | None

    @property
    def questions(self) -> list[str]:
        return list(self.examples)


class Dip(NamedTuple):
    # The earlier period runs from the first moment to the second, and the worse one from there to the third.
    edges: tuple[datetime, datetime, datetime]
    before: Counts
    after: Counts
    changes: list[Change]


def can_find_themes() -> bool:
    return find_spec("sklearn") is not None


class Causes:
    """The selection is of one name, origin and type. With its period, a dip is looked for too."""

    def __init__(self, selection: ScoreSelection, choice: Choice, period: Period | None = None) -> None:
        # A text neither passes nor fails.
        is_judged = selection.data_type not in (None, DataType.TEXT)
        self.selection, self.period = selection if is_judged else selection.where(ids=()), period
        self.glance = Glance(self.selection)
        self.failing = decide(self.selection, self.glance.numbers, self.glance.labels, choice)

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.glance, self.failing)

    @property
    def failures(self) -> int:
        """Exactly how many fail."""
        if self.failing.data_type == DataType.NUMERIC:
            return self.failing.among(self.selection).scores().count()
        kinds = kinds_of(self.selection)
        if self.failing.is_by_label:
            return sum(tally.n for kind, tally in kinds.items() if self.failing.holds(0, kind.label))
        whole = sum(kinds.values(), Tally())
        true = round((whole.mean or 0) * whole.n)
        return true if self.failing.high_fails else whole.n - true

    @property
    def is_sampled(self) -> bool:
        return max(self.counts.weights) > 1

    @property
    def counts(self) -> Counts:
        return self.sample.counts

    @cached_property
    def segments(self) -> list[Segment]:
        return find_segments(self.sample.table)

    def means(self, segment: Segment) -> tuple[float, float]:
        """The score's mean in the segment and in the rest. That of labels is the share of the failing ones."""
        if self.failing.is_by_label:
            return segment.inside.rate, segment.rest.rate
        table = self.sample.table

        def mean(mask: int, counts: Counts) -> float:
            parts = (mask & table.failing, counts.rate), (mask & ~table.failing, 1 - counts.rate)
            numbers = ((Counter(self.sample.rows[at].number for at in places(own)), share) for own, share in parts)
            return sum(weighted_mean(own) * share for own, share in numbers if own)

        mask = table.mask(segment.key)
        return mean(mask, segment.inside), mean(table.everything & ~mask, segment.rest)

    def value_of(self, key: Key) -> str:
        return wording(self.selection.project_id, key.field, [key.value])[key.value]

    def title_of(self, key: Key) -> str:
        return f"{FIELDS.get(key.field, key.field)} “{self.value_of(key)}”"

    def failures_in(self, key: Key) -> ScoreSelection:
        return in_segment(self.sample.failing, key)

    @property
    def lead(self) -> str:
        """A sentence about the leading segment, if there is one."""
        for segment in self.segments:
            inside, rest = (headline_number(counts.rate, True) for counts in (segment.inside, segment.rest))
            return f"{self.title_of(segment.key)} explains the most: {inside} of it fails, and {rest} of the rest."
        return ""

    @cached_property
    def comments(self) -> list[CommentGroup]:
        failed = Score.objects.filter(among("pk", (row.pk for row in self.sample.failed)))
        return group_comments(failed.values_list(Left("comment", COMMENT_LENGTH), flat=True))

    def failures_with(self, group: CommentGroup) -> ScoreSelection:
        return with_part(self.sample.failing, comment=group.wording, other_comments=group.others)

    @cached_property
    def questions(self) -> list[tuple[int, Observation, str]]:
        """Failing scores' ids, each with its observation and what was asked there."""
        return _questions(self.sample.failed, MAX_QUESTIONS)

    def themes(self) -> Iterator[Theme]:
        if not can_find_themes() or not self.questions:
            return
        passing = _questions(self.sample.rows[len(self.sample.failed) :], _MAX_PASSING)
        from .themes import cluster

        for found in cluster(*([question for *_, question in asked] for asked in (self.questions, passing))):
            own = [self.questions[place] for place in found.places]
            examples: dict[str, Observation] = {}
            for _, span, question in own:
                if len(examples) < _EXAMPLES:
                    examples.setdefault(question, span)
            selection = self.selection.where(ids=tuple(sorted(pk for pk, *_ in own)))
            shares = len(own) / len(self.questions), found.others / len(passing) if passing else None
            yield Theme(found.label, selection, [span for _, span, _ in own], examples, *shares)

    @cached_property
    def dip(self) -> Dip | None:
        """Against the period before, as the score's card has it. Failing that, the worst stretch within the period."""
        if not (period := self.period) or not self.sample.failed:
            return None
        table = self.sample.table
        earlier = Sample(Glance(self.selection.where(start=period.previous_start, end=period.start)), self.failing)
        # The earlier period's segments are read only if the counts alone do not rule a dip out.
        if earlier.counts.read and upper_tail(gap(self.counts, earlier.counts)) <= FALSE_ALARM:
            before, after = Side(earlier.table, earlier.table.everything), Side(table, table.everything)
            if is_worse(before, after):
                return _dip((period.previous_start, period.start, period.end), before, after)
        members: list[list[int]] = [[] for _ in period.buckets]
        for place, row in enumerate(self.sample.rows):
            members[bisect_right(period.edges, row.timestamp) - 1].append(place)
        buckets = [bits(own, len(table.fails)) for own in members]
        if not (stretch := worst_stretch(table, buckets)):
            return None
        before, after = Side(table, sum(buckets[: stretch.start])), Side(table, sum(buckets[at] for at in stretch))
        start = next(edge for edge, bucket in zip(period.edges, buckets, strict=False) if bucket)
        return _dip((start, period.edges[stretch.start], period.edges[stretch.stop]), before, after)


def _questions(rows: list[Row], most: int) -> list[tuple[int, Observation, str]]:
    rows = [row for row in rows if row.observation_id]
    rows = sorted(random.Random(0).sample(rows, min(len(rows), most)))
    spans = {span.pk: span for span in with_previews([row.observation_id or 0 for row in rows])}
    asked = {pk: input_preview(span.input_excerpt) for pk, span in spans.items()}
    return [(row.pk, spans[pk], asked[pk]) for row in rows if asked.get(pk := row.observation_id or 0)]


def _dip(edges: tuple[datetime, datetime, datetime], before: Side, after: Side) -> Dip:
    return Dip(edges, before.counts, after.counts, find_changes(before, after))

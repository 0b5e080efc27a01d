"""Whether the way in which a queue got an item lets its label stand for the other items with the same verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import msgspec
from django.db.models import Q, QuerySet

from evalhub.db import among
from evalhub.search.finding import text_search
from evalhub.traces.filters import Entry, Filter
from evalhub.traces.models import Observation
from scoring.scores.dimensions import of_observation
from scoring.scores.filters import LIST_COLUMNS
from scoring.scores.models import full_name
from scoring.scores.selection import COLUMN, ScoreSelection

from ..models import Score
from .filling import conditions_of
from .models import Pick, Queue, QueueItem

# Of a verdict with more scores than their product, so many from each of so many stretches of time are checked.
_STRETCHES, _PER_STRETCH = 10, 50
# A trace's id and a span's. A trace itself has no span's.
_Target = tuple[str, str]


@dataclass
class Fairness:
    """A way of picking is fair if it could take any item of a verdict: of each, it matches all the scores or none."""

    judged: ScoreSelection
    # The scores of each verdict.
    verdicts: list[ScoreSelection]
    _known: dict[object, bool] = field(default_factory=dict)

    def unfair(self, labels: QuerySet[Score]) -> list[int]:
        """The ids of those labels that were given in a queue, on items that it got in no fair way."""
        project_id = self.judged.project_id
        queues = {str(queue.pk): queue for queue in Queue.objects.filter(project_id=project_id)}
        columns = ("pk", "queue_id", of_observation("id"), of_observation("sampling_point"))
        rows = list(labels.filter(queue_id__in=list(queues)).values_list(*columns))
        picks = Pick.objects.filter(project_id=project_id, queue__in={int(row[1]) for row in rows})
        labelled = {(queue_id, observation_id) for _, queue_id, observation_id, _ in rows}
        by_hand, fair = set[tuple[str, int]](), set[tuple[str, int]]()
        for pick in picks.iterator(20):
            own = {(str(pick.queue_id), pk) for pk in pick.observation_ids} & labelled
            by_hand |= own - {(str(pick.queue_id), pk) for pk in pick.already_queued}
            if own - fair and self._is_fair(self._matching(pick), pick.filter):
                fair |= own
        sent = self._sent(labels.filter(queue_id__in=list(queues)))
        return [
            pk
            for pk, queue_id, observation_id, point in rows
            if (item := (queue_id, observation_id)) not in fair
            and (pk in sent or item in by_hand or not self._fills_fairly(queues[queue_id], point))
        ]

    def _sent(self, labels: QuerySet[Score]) -> set[int]:
        """The ids of those on items that a program queued. Nothing says how it chose them."""
        items = QueueItem.objects.filter(queue__project_id=self.judged.project_id, object_id__gt="")
        sent = {(str(queue), target) for queue, target in items.values_list("queue", "object_id")}
        rows = labels.values_list("pk", "queue_id", "span_id", "trace_id", "session_id") if sent else ()
        return {pk for pk, queue, span, trace, session in rows if (queue, span or trace or session) in sent}

    def _fills_fairly(self, queue: Queue, sampling_point: float | None) -> bool:
        """An item in the queue's random share was taken whatever its scores."""
        ways = [queue.filter]
        if sampling_point is not None and sampling_point < queue.random_share:
            ways.append([entry for entry in queue.filter if entry["column"] != "scores"])
        for number, entries in enumerate(ways):
            if (key := (queue.pk, number)) not in self._known:
                plain = Queue(project_id=queue.project_id, filter=entries, with_trials=queue.with_trials)
                self._known[key] = not entries or self._is_fair(conditions_of(plain), entries)
            if self._known[key]:
                return True
        return False

    def _matching(self, pick: Pick) -> Q:
        """A selection's sample is chance. Its period is set aside too, as every label is older than some scores."""
        if pick.is_ticked:
            return Q(among("pk", pick.observation_ids))
        others = [entry for entry in pick.filter if entry["column"] != COLUMN]
        searched = text_search(pick.project_id, pick.search, Q(trace_id__in=self._trace_ids))
        matching = Filter.parse(others, LIST_COLUMNS).q() & searched
        for entry in pick.filter:
            if entry not in others:
                selection = ScoreSelection.from_json(entry["value"])
                whole = selection.where(start=None, end=None, part=msgspec.structs.replace(selection.part, share=1.0))
                scores = whole.scores().filter(trace_id__in=self._trace_ids)
                matching &= Q(among("pk", filter(None, scores.values_list(of_observation("id"), flat=True))))
        return matching

    def _is_fair(self, matching: Q, entries: list[Entry]) -> bool:
        found = self._targets(matching)
        shares = {len(own & found) / len(own) for probes in self._probes if (own := probes & self._stored)}
        # A condition on the judge's name also meets people's labels of that name, on items of the other verdict.
        name = full_name(self.judged.name or "", self.judged.variant or "")
        is_by_verdict = any(entry["column"] == "scores" and entry["key"] == name for entry in entries)
        return 1 in shares and (is_by_verdict or shares <= {0, 1})

    def _targets(self, matching: Q) -> set[_Target]:
        spans = Observation.objects.filter(matching, project_id=self.judged.project_id, trace_id__in=self._trace_ids)
        return {(trace_id, one) for trace_id, own in spans.values_list("trace_id", "span_id") for one in (own, "")}

    @cached_property
    def _stored(self) -> set[_Target]:
        return self._targets(Q())

    @cached_property
    def _trace_ids(self) -> list[str]:
        return sorted({trace_id for probes in self._probes for trace_id, _ in probes})

    @cached_property
    def _probes(self) -> list[set[_Target]]:
        return [set(_spread(verdict)) for verdict in self.verdicts]


def _spread(selection: ScoreSelection) -> Iterator[_Target]:
    scores, most = selection.scores().order_by("timestamp"), _STRETCHES * _PER_STRETCH
    oldest = list(scores.values_list("timestamp", "trace_id", "span_id")[: most + 1])
    if len(oldest) <= most:
        yield from (row[1:] for row in oldest)
        return
    first, last = oldest[0][0], scores.reverse().values_list("timestamp", flat=True)[0]
    for edges in pairwise(first + (last - first) * step / _STRETCHES for step in range(_STRETCHES + 1)):
        yield from scores.filter(timestamp__range=edges).values_list("trace_id", "span_id")[:_PER_STRETCH]

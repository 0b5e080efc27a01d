"""Tells repetitions from a run that is made again: by the process that sent each result."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial, reduce
from typing import NamedTuple

from django.db.models import Max, Min

from evalhub.datasets.models import fingerprint
from evalhub.db import among, insert_missing_rows, read_rows
from evalhub.traces.models import Observation

from ..models import Score
from .models import Experiment, ReplacedResult, RunItem

# No process starts as quickly as this, and one that is running gets from an item to the next in less.
_PAUSE = timedelta(seconds=0.25)
# How long after its link a span is still expected.
_LINK_PATIENCE = timedelta(seconds=30)
_RECENT_RESULTS = 200
NAMELESS = "?"


@dataclass
class _Stretch:
    """The time over which one sender's results ran."""

    start: datetime
    end: datetime

    @classmethod
    def of(cls, rows: Collection[Observation], scored: Mapping[str, datetime]) -> "_Stretch":
        ends = (max(row.end_time, scored.get(row.trace_id, row.end_time)) for row in rows)
        return cls(min(row.start_time for row in rows), max(ends))

    def touches(self, other: "_Stretch") -> bool:
        return self.start <= other.end + _PAUSE and other.start <= self.end + _PAUSE


def _process_of(row: Observation) -> str:
    """Node.js's SDK names its process by the host and the process id instead."""
    resource = row.content.details.get("resource", {})
    if instance := resource.get("service.instance.id"):
        return fingerprint(instance)
    return fingerprint(resource.get("host.name"), pid) if (pid := resource.get("process.pid")) else ""


class Senders:
    """The senders of spans that are new to a run."""

    def __init__(self, experiment: Experiment, rows: Collection[Observation]) -> None:
        times = (Min("observation__start_time"), Max("observation__end_time"))
        stored = experiment.items.exclude(observation=None).values_list("sender").annotate(*times).order_by()
        known = {sender: _Stretch(start, end) for sender, start, end in stored}
        # By the observation's id.
        self.names = {row.pk: _process_of(row) for row in rows}
        latest = max(rows, key=lambda row: row.start_time)
        began = min(row.start_time for row in rows if self.names[row.pk] == self.names[latest.pk])
        is_later = bool(known) and all(began > one.start for one in known.values())
        self.is_new_process = is_later and self.names[latest.pk] not in ("", *known)
        self.follows_pause = is_later and all(began > one.end + _PAUSE for one in known.values())
        # The SDKs give each run on local data an id of its own, so there a sender without a name replaces nothing.
        if experiment.dataset_id and (nameless := [row for row in rows if not self.names[row.pk]]):
            self._name_by_time(experiment, nameless, known)
        self.latest = self.names[latest.pk]

    def _name_by_time(self, experiment: Experiment, rows: list[Observation], known: dict[str, _Stretch]) -> None:
        """Spans are one sender's if they came in one request, or if one began while or just after another ran.

        The SDK's own evaluators run after an item's span has ended, so the item lasts until the date of their scores.
        """
        requests = defaultdict(list)
        for row in rows:
            requests[row.received_at].append(row)
        stretches = {name: stretch for name, stretch in known.items() if name.startswith(NAMELESS)}
        recent = dict(experiment.items.order_by("-pk").values_list("trace_id", "sender")[:_RECENT_RESULTS])
        sent = Score.objects.filter(project_id=experiment.project_id, source=Score.Source.API)
        times = sent.filter(trace_id__in=[*recent, *(row.trace_id for row in rows)]).values_list(
            "trace_id", "timestamp"
        )
        scored = dict(sorted(times, reverse=True))
        for trace_id, moment in scored.items():
            if stretch := stretches.get(recent.get(trace_id, "")):
                stretch.end = max(stretch.end, moment)
        arrived = [(_Stretch.of(one, scored), one) for one in requests.values()]
        for own, request in sorted(arrived, key=lambda pair: pair[0].start):
            touched = (name for name, other in stretches.items() if other.touches(own))
            name = next(touched, f"{NAMELESS}{request[0].pk}")
            other = stretches.get(name, own)
            stretches[name] = _Stretch(min(own.start, other.start), max(own.end, other.end))
            self.names |= {row.pk: name for row in request}


class _Stored(NamedTuple):
    pk: int
    item_id: str
    sender: str
    fingerprint: str
    observation_id: int | None
    observation__start_time: datetime
    is_linked: bool
    queued_at: datetime

    @property
    def began(self) -> datetime:
        """A link may name a span that is much older than the run."""
        return self.queued_at if self.is_linked else self.observation__start_time


class _Contest:
    """Which of two senders keeps an item. The one that began on it last does, and then keeps all that both ran."""

    def __init__(self, experiment: Experiment, contested: Mapping[str, list[_Stored]]) -> None:
        senders = {row.sender for rows in contested.values() for row in rows}
        self._replaced = experiment.replaced_results.filter(sender__in=senders)
        self._settled = experiment.items.exclude(item_id__in=contested)
        # A sender that was replaced stays so, however long it goes on sending.
        self._beaten = set(self._replaced.filter(item_id__in=contested).values_list("item_id", "sender"))
        self._winners: dict[frozenset[str], str] = {}

    def is_decided(self, rows: list[_Stored]) -> bool:
        return any((row.item_id, row.sender) in self._beaten for row in rows)

    def winner(self, one: list[_Stored], other: list[_Stored]) -> list[_Stored]:
        pair = frozenset((one[0].sender, other[0].sender))
        if pair not in self._winners:
            ranks = {own[0].sender: self._rank(own, rival) for own, rival in ((one, other), (other, one))}
            self._winners[pair] = max(ranks, key=ranks.__getitem__)
        return max(one, other, key=lambda own: (not self.is_decided(own), own[0].sender == self._winners[pair]))

    def _rank(self, own: list[_Stored], rival: list[_Stored]) -> tuple[bool, bool, datetime]:
        lost = self._replaced.filter(sender=rival[0].sender).values("item_id")
        has_won = self._settled.filter(sender=own[0].sender, item_id__in=lost).exists()
        return not self.is_decided(own), has_won, own[0].began


def replace_earlier(experiment: Experiment, item_ids: Collection[str]) -> set[int]:
    """Keep of each item the results of one sender. Return the observation ids of those that need no score."""
    by_item = defaultdict(list)
    for row in read_rows(experiment.items.filter(item_id__in=item_ids), _Stored):
        by_item[row.item_id].append(row)
    contested = {item_id: rows for item_id, rows in by_item.items() if len(rows) > 1}
    contest = _Contest(experiment, contested)
    outdated = partial(_outdated, contest=contest, is_of_dataset=bool(experiment.dataset_id))
    losers = [
        row for rows in sorted(contested.values(), key=contest.is_decided, reverse=True) for row in outdated(rows)
    ]
    # What a guess has replaced is still scored, so that the verdict can tell whether the guess matters.
    guessed = {row.observation_id for row in losers if row.sender.startswith(NAMELESS)}
    return set_aside(experiment, [row.pk for row in losers]) - guessed


def _outdated(rows: list[_Stored], contest: _Contest, is_of_dataset: bool) -> list[_Stored]:
    by_sender = defaultdict(list)
    for row in sorted((row for row in rows if row.observation_id), key=lambda row: (row.began, row.pk)):
        by_sender[row.sender].append(row)
    if not by_sender:
        return []
    kept = reduce(contest.winner, by_sender.values())
    if is_of_dataset:
        # One process may have run an item before and after an edit.
        kept = [row for row in kept if row.fingerprint == kept[-1].fingerprint]
    ids, overdue = {row.pk for row in kept}, kept[0].queued_at - _LINK_PATIENCE
    return [
        row for row in rows if row.pk not in ids and (row.observation_id or (row.is_linked and row.queued_at < overdue))
    ]


def set_aside(experiment: Experiment, run_item_ids: Collection[int]) -> set[int]:
    """Take results out of the run and count them as replaced. Their traces stay. Return their observations' ids."""
    if not run_item_ids:
        return set()
    gone = RunItem.objects.filter(among("pk", run_item_ids))
    rows = list(gone.exclude(observation=None).values("observation_id", "item_id", "sender"))
    insert_missing_rows(ReplacedResult, rows, shared={"experiment_id": experiment.pk})
    gone.delete()
    return {row["observation_id"] for row in rows}

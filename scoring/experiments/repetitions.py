"""Tells repetitions from a run that is made again: by the process that sent each result."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Max, Min

from evalhub.datasets.models import fingerprint
from evalhub.db import among, insert_missing_rows, read_rows
from evalhub.traces.models import Observation

from .models import Experiment, ReplacedResult, RunItem

# No process starts as quickly as this, and one that is running gets from an item to the next in less.
_PAUSE = timedelta(seconds=0.25)
# How long after its link a span is still expected.
_LINK_PATIENCE = timedelta(seconds=30)
_NAMELESS = "?"


@dataclass
class _Stretch:
    """The time over which one sender's results ran."""

    start: datetime
    end: datetime

    @classmethod
    def of(cls, rows: Collection[Observation]) -> "_Stretch":
        return cls(min(row.start_time for row in rows), max(row.end_time for row in rows))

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
        if experiment.dataset_id:
            self._name_by_time([row for row in rows if not self.names[row.pk]], known)
        self.latest = self.names[latest.pk]

    def _name_by_time(self, rows: Iterable[Observation], known: dict[str, _Stretch]) -> None:
        """Spans are one sender's if they came in one request, or if one began while or just after another ran."""
        requests = defaultdict(list)
        for row in rows:
            requests[row.received_at].append(row)
        stretches = {name: stretch for name, stretch in known.items() if name.startswith(_NAMELESS)}
        for own, request in sorted(((_Stretch.of(one), one) for one in requests.values()), key=lambda p: p[0].start):
            touched = (name for name, other in stretches.items() if other.touches(own))
            name = next(touched, f"{_NAMELESS}{request[0].pk}")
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


def replace_earlier(experiment: Experiment, item_ids: Collection[str]) -> set[int]:
    """Keep of each item the results of the sender that began on it last. Return the others' observation ids."""
    by_item = defaultdict(list)
    for row in read_rows(experiment.items.filter(item_id__in=item_ids), _Stored):
        by_item[row.item_id].append(row)
    contested = {item_id: rows for item_id, rows in by_item.items() if len(rows) > 1}
    senders = {row.sender for rows in contested.values() for row in rows}
    # A sender that was replaced stays so, however long it goes on sending.
    earlier = experiment.replaced_results.filter(item_id__in=contested, sender__in=senders)
    beaten = set(earlier.values_list("item_id", "sender"))
    losers = [row.pk for rows in contested.values() for row in _outdated(rows, beaten, bool(experiment.dataset_id))]
    return set_aside(experiment, losers)


def _outdated(rows: list[_Stored], beaten: set[tuple[str, str]], is_of_dataset: bool) -> list[_Stored]:
    by_sender = defaultdict(list)
    for row in sorted((row for row in rows if row.observation_id), key=lambda row: (row.began, row.pk)):
        by_sender[row.sender].append(row)
    if not by_sender:
        return []
    kept = max(by_sender.values(), key=lambda own: ((own[0].item_id, own[0].sender) not in beaten, own[0].began))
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

"""What making a run again has left behind: items of an earlier process, and results that a guess replaced."""

from datetime import timedelta
from functools import cached_property

from django.db.models import Max, Min

from evalhub.traces.models import Observation

from .repetitions import NAMELESS
from .results import Result, Results

# A sender that has been silent for longer than this is not the same process beyond doubt.
_LONGEST_PAUSE = timedelta(hours=1)
_OF_SPAN = [f"observation__{name}" for name in ("trace_id", "span_id", "level", "latency_ms", "start_time", "end_time")]


class Rerun:
    """Of a run in which some results were replaced."""

    def __init__(self, run: Results) -> None:
        self.run, self._replaced = run, run.experiment.replaced_results.all()
        kept = run.experiment.items.exclude(observation=None)
        self._senders = dict(kept.values_list("pk", "sender"))
        times = kept.values_list("sender").annotate(Min("observation__start_time"), Max("observation__end_time"))
        self._times = {sender: (start, end) for sender, start, end in times.order_by()}
        self._run_again = set(self._replaced.values_list("item_id", flat=True).distinct())

    def _sender(self, key: str) -> str | None:
        return self._senders.get(self.run.items[key][0].pk)

    @cached_property
    def earlier(self) -> set[str]:
        """The items whose results are left from before the run was last made. The shards of one job are not."""
        replacing = {self._senders.get(one.pk) for one in self.run.all if one.item_id in self._run_again}
        if len(self._times) < 2 or not (starts := [times[0] for one, times in self._times.items() if one in replacing]):
            return set()
        beaten = set(self._replaced.values_list("sender", flat=True).distinct())
        latest = max(self._times, key=lambda sender: (sender not in beaten, self._times[sender][0]))
        last_replaced = self._replaced.aggregate(end=Max("observation__end_time"))["end"]
        old = {sender for sender, (start, end) in self._times.items() if start < last_replaced or end < min(starts)}
        return {key for key in self.run.items if (sender := self._sender(key)) != latest and sender in old}

    @property
    def replaced_items(self) -> int:
        """How many items the latest processes ran again."""
        return sum(own[0].item_id in self._run_again for key, own in self.run.items.items() if key not in self.earlier)

    @cached_property
    def guessed(self) -> list[Result]:
        """The replaced results that would be repetitions if a nameless sender had only paused."""
        nameless = {one.item_id: one for one in self.run.all if self._senders.get(one.pk, "").startswith(NAMELESS)}
        if not nameless:
            return []
        since = min(start for sender, (start, _) in self._times.items() if sender.startswith(NAMELESS))
        rows = self._replaced.filter(sender__startswith=NAMELESS).order_by("-observation__end_time")
        found = []
        for item_id, pk, trace_id, span_id, level, latency, start, end in rows.values_list(
            "item_id", "observation_id", *_OF_SPAN
        ).iterator():
            if end < since - _LONGEST_PAUSE:
                break
            since = min(since, start)
            if kept := nameless.get(item_id):
                is_failed = level == Observation.Level.ERROR
                found.append(Result(-pk, item_id, kept.fingerprint, pk, trace_id, span_id, is_failed, latency))
        return found

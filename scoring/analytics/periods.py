"""A stretch of time that ends now, in buckets whose inner edges are whole hours or days where the viewer is."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count, pairwise, takewhile

from django.utils import timezone

from evalhub.ui.forms import PERIODS

_DAY = timedelta(days=1)
# For periods up to each length, the length of a bucket and how one is labelled.
_SHAPES = {
    timedelta(hours=2): (timedelta(minutes=5), "%H:%M"),
    2 * _DAY: (timedelta(hours=1), "%H:%M"),
    31 * _DAY: (_DAY, "%b %-d"),
    timedelta.max: (7 * _DAY, "%b %-d"),
}


@dataclass(frozen=True)
class Period:
    # The edges are in UTC. The first and the last bucket are usually shorter than the others.
    edges: list[datetime]
    labels: list[str]

    @classmethod
    def named(cls, key: str) -> "Period":
        return cls.last(PERIODS[key][1])

    @classmethod
    def last(cls, length: timedelta) -> "Period":
        """What "the last 7 days" means, for figures and alerts alike: the 168 hours up to and including this moment."""
        step, pattern = next(shape for longest, shape in _SHAPES.items() if length <= longest)
        now = timezone.localtime()
        if step >= _DAY:
            # Adding days to a local time keeps to midnight when the clocks change.
            coming = now.replace(hour=0, minute=0, second=0, microsecond=0, fold=0) + _DAY
        else:
            minute = now.minute - now.minute % (step // timedelta(minutes=1))
            coming = now.replace(minute=minute, second=0, microsecond=0).astimezone(UTC) + step
        start = now.astimezone(UTC) - length
        inner = takewhile(lambda edge: edge > start, ((coming - step * back).astimezone(UTC) for back in count(1)))
        edges = [start, *sorted(inner), start + length + timedelta.resolution]
        return cls(edges, [timezone.localtime(edge).strftime(pattern) for edge in edges[:-1]])

    @property
    def start(self) -> datetime:
        return self.edges[0]

    @property
    def end(self) -> datetime:
        """The first moment that is not in the period."""
        return self.edges[-1]

    @property
    def previous_start(self) -> datetime:
        """The start of the equally long period before."""
        return self.start - (self.end - self.start)

    @property
    def buckets(self) -> list[tuple[datetime, datetime]]:
        return list(pairwise(self.edges))

    def place_of(self, moment: datetime) -> float:
        """The moment's place on a chart's axis, where the middle of bucket n is n."""
        index = bisect_right(self.edges, moment) - 1
        start, end = self.buckets[index]
        return index - 0.5 + (moment - start) / (end - start)

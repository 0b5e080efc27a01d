"""Explains a rise of failures between two periods: by the mix of traffic, or by the rate within a segment."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import Literal, NamedTuple

from .evidence import FALSE_ALARM, MIN_SEGMENT, Counts, Key, Table, fisher, fit, gap, searches, upper_tail

_MAX_CHANGES = 3
# A change that explains less than this share of the rise is not worth a line.
_LEAST = 0.1


class Side(NamedTuple):
    """The scores of one period."""

    table: Table
    mask: int

    @property
    def counts(self) -> Counts:
        return self.table.count(self.mask)

    def inside(self, key: Key) -> "Side":
        return Side(self.table, self.mask & self.table.mask(key))

    def outside(self, key: Key) -> "Side":
        return Side(self.table, self.mask & ~self.table.mask(key))


class Change(NamedTuple):
    key: Key
    kind: Literal["mix", "rate"]
    # By how much it raised the failure rate of the whole.
    effect: float
    before: Counts
    after: Counts
    share_before: float
    share_after: float


def is_worse(before: Side, after: Side, searched: int = 1) -> bool:
    if min(before.counts.read, after.counts.read) < MIN_SEGMENT:
        return False
    if before.table is after.table:
        p_value = fisher(after.counts, before.counts, after.table.inflation(after.mask, before.mask))
    else:
        p_value = upper_tail(gap(after.counts, before.counts) / math.sqrt(_inflation(before, after)))
    return p_value * searched <= FALSE_ALARM


def worst_stretch(table: Table, buckets: Sequence[int]) -> range | None:
    """The buckets that fail clearly more than all those before them, if there are any.

    An empty bucket is no edge of a stretch, since it would only repeat another stretch.
    """
    filled = [place for place, bucket in enumerate(buckets) if bucket]
    up_to = [sum(buckets[:end]) for end in range(len(buckets) + 1)]

    def sides(stretch: range) -> tuple[Side, Side]:
        return Side(table, up_to[stretch.start]), Side(table, up_to[stretch.stop] - up_to[stretch.start])

    stretches = [range(first, last + 1) for first, last in combinations_with_replacement(filled[1:], 2)]
    likelihoods = {}
    for stretch in stretches:
        before, after = sides(stretch)
        inside, rest = after.counts, table.count(table.everything - after.mask)
        # The good days before a dip stand out from the rest just as much as the dip does.
        if inside.rate > max(before.counts.rate, rest.rate) and min(before.counts.read, inside.read) >= MIN_SEGMENT:
            likelihoods[stretch] = fit(inside, rest)
    ranked = sorted(likelihoods, key=likelihoods.__getitem__, reverse=True)[:10]
    return next((one for one in ranked if is_worse(*sides(one), len(stretches))), None)


def find_changes(before: Side, after: Side) -> list[Change]:
    """As with segments, the scores of each change are set aside before the next is sought."""
    keys, whole = after.table.candidates, (before, after)
    factors, rise = searches(keys), after.counts.rate - before.counts.rate
    changes: list[Change] = []
    while len(changes) < _MAX_CHANGES and (not changes or is_worse(before, after)):
        left = after.counts.n / whole[1].counts.n
        leads = [
            lead
            for key in keys
            for lead in _leads(key, before, after)
            if lead.effect * left >= rise * _LEAST and upper_tail(lead.z) * 2 * factors[lead.key.field] <= FALSE_ALARM
        ]
        for lead in sorted(leads, key=lambda lead: -lead.fit):
            inflation = _inflation(after.inside(lead.key), after.outside(lead.key))
            if upper_tail(lead.z / math.sqrt(inflation)) * 2 * factors[lead.key.field] <= FALSE_ALARM:
                break
        else:
            break
        then, now = (side.inside(lead.key).counts for side in whole)
        shares = then.n / whole[0].counts.n, now.n / whole[1].counts.n
        changes.append(Change(lead.key, lead.kind, lead.effect * left, then, now, *shares))
        before, after = before.outside(lead.key), after.outside(lead.key)
    return sorted(changes, key=lambda change: -change.effect)


class _Lead(NamedTuple):
    key: Key
    kind: Literal["mix", "rate"]
    effect: float
    z: float
    # How much of the later period's failing the segment accounts for, as a gain in log-likelihood.
    fit: float


def _leads(key: Key, before: Side, after: Side) -> Iterator[_Lead]:
    """The rise has three parts: the rest's own rise, this segment's growth, and its rise beyond the rest's."""
    was, rest_was, now, rest = (
        part.counts for side in (before, after) for part in (side.inside(key), side.outside(key))
    )
    if not now.read or not rest.read or not rest_was.read:
        return
    share_was, share = was.n / before.counts.n, now.n / after.counts.n
    gain, is_new = fit(now, rest) - fit(after.counts), was.read < MIN_SEGMENT
    usual, others = (now, rest) if is_new else (was, rest_was)
    growth = (share - share_was) / math.sqrt(_share_variance(was, rest_was) + _share_variance(now, rest))
    yield _Lead(key, "mix", (share - share_was) * (usual.rate - others.rate), min(growth, gap(now, rest)), gain)
    if not is_new:
        beyond = now.rate - was.rate - max(rest.rate - rest_was.rate, 0)
        spread = math.sqrt(sum(one.variance for one in (was, rest_was, now, rest)))
        yield _Lead(key, "rate", share * beyond, beyond / spread, gain)


def _share_variance(inside: Counts, outside: Counts) -> float:
    n = inside.n + outside.n
    share, (heavy, light) = inside.n / n, inside.weights
    within, without = ((one.failed + 0.5) * heavy**2 + (one.passed + 0.5) * light**2 for one in (inside, outside))
    return ((1 - share) ** 2 * within + share**2 * without) / n**2


def _inflation(one: Side, other: Side) -> float:
    if one.table is other.table:
        return one.table.inflation(one.mask, other.mask)
    return max(side.table.inflation(side.mask) for side in (one, other))

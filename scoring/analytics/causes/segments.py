"""Finds the segments that fail more than the rest, each cause under one name."""

from typing import NamedTuple

from .evidence import FALSE_ALARM, Counts, Key, Table, fisher, fit, searches

_MAX_SEGMENTS = 8
_MAX_ALIASES = 5
# Two segments are one cause if this share of the scores in either is in both.
_SAME = 0.9


class Segment(NamedTuple):
    key: Key
    inside: Counts
    rest: Counts
    # Already multiplied for the size of the search.
    p_value: float
    aliases: list[Key]
    # The segments that were found before it. The p-value compares it with the rest among the scores outside those.
    without: list[Key]
    tested: tuple[Counts, Counts]

    @property
    def explained(self) -> float:
        """The failures that would go if it failed as rarely as the rest."""
        return self.inside.n * (self.inside.rate - self.rest.rate)


def find_segments(table: Table) -> list[Segment]:
    """Take the segment that fits the failures best, set its scores aside, and search the others again.

    Another name for it, a part of it, or a segment that merely contains it then has nothing left to explain, whereas
    an independent cause has.
    """
    keys = [key for key in table.candidates if table.mask(key) != table.everything]
    factors, left = searches(keys), table.everything
    keys = [key for key in keys if _rate_gap(table, key) > 0]
    found: list[Segment] = []
    while len(found) < _MAX_SEGMENTS and (best := _best(table, keys, left, factors)):
        key, p_value = best
        mask = table.mask(key)
        aliases = [other for other in keys if other != key and _overlap(mask, table.mask(other)) >= _SAME]
        rest = table.count(table.everything & ~mask)
        without, tested = [one.key for one in found], (table.count(left & mask), table.count(left & ~mask))
        found.append(Segment(key, table.count(mask), rest, p_value, aliases[:_MAX_ALIASES], without, tested))
        keys, left = [other for other in keys if other not in aliases], left & ~mask
    return sorted(_without_umbrellas(table, found, factors), key=lambda segment: -segment.explained)


def _rate_gap(table: Table, key: Key) -> float:
    return table.count(table.mask(key)).rate - table.count(table.everything & ~table.mask(key)).rate


def _overlap(one: int, other: int) -> float:
    return (one & other).bit_count() / (one | other).bit_count()


def _p_value(table: Table, key: Key, left: int, factors: dict[str, int]) -> float:
    sets = left & table.mask(key), left & ~table.mask(key)
    inside, outside = map(table.count, sets)
    if (p_value := fisher(inside, outside) * factors[key.field]) > FALSE_ALARM:
        return p_value
    return fisher(inside, outside, table.inflation(*sets)) * factors[key.field]


def _best(table: Table, keys: list[Key], left: int, factors: dict[str, int]) -> tuple[Key, float] | None:
    def likelihood(key: Key) -> float:
        return fit(table.count(left & table.mask(key)), table.count(left & ~table.mask(key)))

    tested = ((key, _p_value(table, key, left, factors)) for key in sorted(keys, key=likelihood, reverse=True))
    return next(((key, p_value) for key, p_value in tested if p_value <= FALSE_ALARM), None)


def _without_umbrellas(table: Table, found: list[Segment], factors: dict[str, int]) -> list[Segment]:
    """A segment that was taken early may only have overlapped several causes that were found after it."""
    kept = list(found)
    for segment in found:
        left, mask = table.everything, table.mask(segment.key)
        for other in kept:
            # One that contains it is a milder cause of its own.
            if mask & ~table.mask(other.key):
                left &= ~table.mask(other.key)
        if _p_value(table, segment.key, left, factors) / factors[segment.key.field] > FALSE_ALARM:
            kept.remove(segment)
    return kept

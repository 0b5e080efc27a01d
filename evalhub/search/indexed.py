"""Searches what the index describes, in whichever of two ways is faster. Both give the same answer.

Listing the matches takes longer the more there are. Testing row after row takes longer the fewer there are.
"""

import math
from itertools import islice
from typing import NamedTuple

from django.db import connection
from django.db.models import BooleanField, Q

from evalhub.db import among
from evalhub.traces.filters.expressions import ByVendor
from evalhub.traces.models import Observation
from evalhub.traces.summaries.bitmaps import BLOCK_SIZE, Ids, listed
from evalhub.traces.summaries.sifting import Sieve
from evalhub.traces.summaries.stale import looked_up, marked_blocks

from . import grams
from .indexing import newest_id

# Listing so few matches is tried before anything else.
_FEW = 2000
# So many are listed for a reader of the newest, and so many for any other.
_LISTED, _MOST = 8000, 300_000
# So many are read from the index, where a filter leaves out most of them.
_READ = 1_000_000
# Testing so many rows takes no longer than listing a common text.
_TESTED = 3000
# Whether a text is common is judged by every so many of the newest observations.
_NEWEST, _EVERY = 30_000, 59
# From this share of matches on, testing rows soon finds the newest.
_COMMON = 0.02
# These fill the first pages.
_ENOUGH = 300


class Found(NamedTuple):
    listed: list[int]
    # What finds the others, if there are any.
    test: Q | None = None


class _HasText(ByVendor):
    """Whether an observation below some id has a passage with the text. Neither planner can make a join of this."""

    output_field = BooleanField()
    by_vendor = {
        vendor: "({0} < CAST(%s AS bigint) AND (SELECT 1 FROM search_occurrence AS own WHERE own.observation_id = {0} "
        f"AND {position}((SELECT text FROM search_passage WHERE id = own.passage_id), %s) > 0 LIMIT 1) IS NOT NULL)"
        for vendor, position in (("sqlite", "instr"), ("postgresql", "strpos"))
    }


def search(project_id: int, needle: str, within: Q, *, newest_first: bool) -> Found:
    if (few := grams.few_holders(project_id, needle, _FEW)) is not None:
        return Found(few)
    beyond_all = newest_id() + 1
    test, possible = _test(needle, beyond_all), _possible(project_id, within)
    if (share := _share(project_id, needle, beyond_all)) >= _COMMON:
        if share * beyond_all > (_READ if newest_first else _MOST):
            return Found([], test)
        if newest_first and not (possible and _is_rare_within(project_id, within, test, possible)):
            return Found([], test)
    read = grams.holders(project_id, needle, _READ + 1)
    ids = read if possible is None else [pk for pk in read if possible.get(pk // BLOCK_SIZE, 0) >> pk % BLOCK_SIZE & 1]
    is_cut = newest_first and len(ids) > _LISTED and (not within or _has_enough(project_id, within, ids[:_LISTED]))
    # The older ones are tested only by a reader who gets that far.
    if len(shown := ids[: _LISTED if is_cut else _MOST]) < len(ids):
        return Found(shown, _test(needle, shown[-1]))
    return Found(ids, _test(needle, read[-1]) if len(read) > _READ else None)


def _test(needle: str, below: int) -> Q:
    return Q(_HasText("pk", str(below), needle))


def _possible(project_id: int, within: Q) -> Ids | None:
    """The ids that the summaries do not rule out for a filter. None without a filter or summaries."""
    if not within or (stale := marked_blocks(project_id)) is None:
        return None
    sieve = Sieve(project_id, stale)
    _, possible = sieve.judge(Observation.objects.filter(within).query.where)
    return possible + sieve.stale


def _share(project_id: int, needle: str, beyond_all: int) -> float:
    """About how many of the newest observations match. In a smaller project, the share is lower in proportion."""
    newest = "SELECT id FROM traces_observation WHERE project_id = %s ORDER BY start_time DESC LIMIT %s"
    matches = _HasText.by_vendor[connection.vendor].format("newest.id")
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT count(*) FROM ({newest}) AS newest WHERE CASE WHEN id %% {_EVERY} = 0 THEN {matches} END",
            [project_id, _NEWEST, beyond_all, needle],
        )
        return cursor.fetchone()[0] * _EVERY / _NEWEST


def _is_rare_within(project_id: int, within: Q, test: Q, possible: Ids) -> bool:
    """Whether a filter has many rows, and hardly any with a common text, as the roots have no system prompt."""
    newest_first = (pk for part in sorted(possible.items(), reverse=True) for pk in listed(*part))
    # The newest block may be nearly empty.
    if len(ids := list(islice(newest_first, _TESTED + BLOCK_SIZE))) < _TESTED + BLOCK_SIZE:
        return False
    rows = looked_up(project_id, Observation.objects.filter(within, among("pk", ids)))
    tried = list(rows.values_list("pk", flat=True)[:_TESTED])
    least = math.ceil(len(tried) * _COMMON / 4)
    matching = looked_up(project_id, Observation.objects.filter(among("pk", tried), test))
    return len(tried) >= _ENOUGH and matching[:least].count() < least


def _has_enough(project_id: int, within: Q, ids: list[int]) -> bool:
    return looked_up(project_id, Observation.objects.filter(within, among("pk", ids)))[:_ENOUGH].count() == _ENOUGH

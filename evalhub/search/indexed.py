"""Searches what the index describes, in whichever of two ways is faster. Both give the same answer.

Listing the matches takes longer the more there are. Testing row after row takes longer the fewer there are.
"""

from typing import NamedTuple

from django.db import connection
from django.db.models import BooleanField, Q

from evalhub.db import among
from evalhub.traces.filters.expressions import ByVendor
from evalhub.traces.models import Observation

from . import grams
from .indexing import newest_id

# Listing so few matches is tried before anything else.
_FEW = 2000
# So many are listed for a reader of the newest, and so many for any other.
_LISTED, _MOST = 8000, 300_000
# A filter may leave out all matches, as the roots do with a system prompt, and then each of its rows would be tested.
# So with a filter, even a common text is listed if it has no more matches than this.
_LISTED_WITHIN = 80_000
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
    affordable = _MOST if not newest_first else _LISTED_WITHIN if within else 0
    beyond_all = newest_id() + 1
    if (share := _share(project_id, needle, beyond_all)) >= _COMMON and share * beyond_all >= affordable:
        return Found([], Q(_HasText("pk", str(beyond_all), needle)))
    ids = grams.holders(project_id, needle, _MOST + 1)
    is_cut = newest_first and len(ids) > _LISTED and (not within or _are_enough(project_id, within, ids[:_LISTED]))
    listed = ids[: _LISTED if is_cut else _MOST]
    # The older ones are tested only by a reader who gets that far.
    return Found(listed, Q(_HasText("pk", str(listed[-1]), needle)) if len(listed) < len(ids) else None)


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


def _are_enough(project_id: int, within: Q, ids: list[int]) -> bool:
    return Observation.objects.filter(within, among("pk", ids), project=project_id)[:_ENOUGH].count() == _ENOUGH

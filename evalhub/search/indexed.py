"""Searches what the index describes, in whichever of two ways is faster. Both give the same answer.

Listing the matches takes longer the more there are. Testing row after row takes longer the fewer there are.
"""

from typing import NamedTuple

from django.db import connection
from django.db.models import BooleanField, Q

from evalhub.db import among
from evalhub.traces.filters.expressions import ByVendor
from evalhub.traces.models import Observation
from evalhub.traces.summaries.matches import Matches

from . import grams
from .indexing import newest_id

# So few matches are always listed, and more than so many never are.
_FEW, _MOST = 10_000, 300_000
# Whether a text is common is judged by every so many of the newest observations, and by the newest within a filter.
_NEWEST, _EVERY, _FILTERED = 30_000, 59, 2000
# From this share of matches on, testing is faster than listing for the newest of them.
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
    share, test = _share(project_id, needle, beyond_all), Q(_HasText("pk", str(beyond_all), needle))
    if share * beyond_all > _MOST and share >= _COMMON:
        return Found([], test)
    if newest_first and share >= _COMMON and (not within or _is_soon_found(project_id, within, test)):
        return Found([], test)
    ids = grams.holders(project_id, needle, _MOST + 1)
    has_enough = newest_first and len(ids) > _FEW and _count(project_id, within & among("pk", ids[:_FEW])) >= _ENOUGH
    listed = ids[: _FEW if has_enough else _MOST]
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


def _is_soon_found(project_id: int, within: Q, test: Q) -> bool:
    """A common text may be rare within a filter, as a system prompt is among the roots."""
    newest = Matches(Observation.objects.filter(within, project=project_id)).keys(0, _FILTERED)
    return len(newest) < _FILTERED or _count(project_id, among("pk", newest) & test) >= _COMMON * _FILTERED


def _count(project_id: int, condition: Q) -> int:
    return Observation.objects.filter(condition, project=project_id)[:_ENOUGH].count()

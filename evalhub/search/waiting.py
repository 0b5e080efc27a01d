"""Searches the observations that wait for the index, by reading them as the indexer will."""

import unicodedata
from collections.abc import Collection
from typing import NamedTuple

from django.db.models import Func, Q, QuerySet, TextField, Value
from django.db.models.functions import Coalesce

from evalhub.db import among
from evalhub.lib.limits import OverLimitError
from evalhub.traces.filters.columns import any_of
from evalhub.traces.filters.expressions import search
from evalhub.traces.models import Observation

from .indexing import beyond_size
from .models import Backlog, Change
from .passages import CONTENT_FIELDS, ID_FIELDS, LABEL_FIELDS, read_passages

# This many observations, and this many characters, are read at a time. A page reads no more than twice that.
_READ, _READ_SIZE = 1000, 3_000_000
# No search looks at more than this.
_MOST, _MOST_SIZE = 20_000, 100_000_000
# These fill the first pages.
_ENOUGH = 150
_INDEXED_IDS = ("span_id", "trace_id", "session_id")


class Read(NamedTuple):
    # What the index says of these does not hold.
    waiting: list[int]
    found: set[int]
    is_partial: bool = False


def search_all(project_id: int, needle: str, within: Q) -> Read:
    """Raises OverLimitError rather than leave any out."""
    waiting = _waiting(project_id, within)
    if len(waiting) > _MOST or any(beyond_size(waiting, _MOST_SIZE)):
        raise OverLimitError(
            "So many observations still wait for the search index that this search would be incomplete. "
            "Try again when a worker has indexed them, or choose a shorter period."
        )
    found: set[int] = set()
    left = waiting
    while left:
        read = _fitting(left) or {left[0]}
        found |= _holders(read, needle)
        left = [pk for pk in left if pk not in read]
    return Read(waiting, found)


def search_some(project_id: int, text: str, needle: str, within: Q) -> Read:
    """The newest are read. Of the others, it finds those with exactly this id, and reads the likely ones among few."""
    waiting = _waiting(project_id, Q())
    read = _fitting(waiting)
    found = _holders(read, needle)
    if not (unread := set(waiting) - read):
        return Read(waiting, found)
    rows = Observation.objects.filter(project=project_id).values_list("pk", flat=True)
    for field in _INDEXED_IDS:
        found.update(rows.filter(**{field: text})[:_MOST])
    if len(waiting) <= _MOST and len(found) < _ENOUGH:
        likely = sorted(rows.filter(among("pk", unread), within, _as_stored(text)), reverse=True)
        found |= _holders(_fitting(likely) or likely[:1], needle)
    return Read(waiting, found, is_partial=True)


def _waiting(project_id: int, within: Q) -> list[int]:
    """The newest of the observations that the index does not describe, newest first."""
    rows = Observation.objects.filter(within, project=project_id)
    ids: set[int] = set()
    for last_id in Backlog.objects.values_list("last_id", flat=True):
        ids.update(_newest(rows.filter(pk__lte=last_id).values_list("pk", flat=True), "-pk"))
    changed = Change.objects.filter(project=project_id).values_list("observation_id", flat=True)
    if (newest := _newest(changed.distinct(), "-observation_id")) and within:
        is_changed = among("pk", newest) if len(newest) <= _MOST else Q(pk__in=changed)
        newest = _newest(rows.filter(is_changed).values_list("pk", flat=True), "-pk")
    return sorted(ids.union(newest), reverse=True)[: _MOST + 1]


def _newest(ids: "QuerySet[Observation, int] | QuerySet[Change, int]", order: str) -> list[int]:
    return list(ids.order_by(order)[: _MOST + 1])


def _fitting(ids: list[int]) -> set[int]:
    return set(ids[:_READ]).difference(beyond_size(ids[:_READ], _READ_SIZE))


def _holders(ids: Collection[int], needle: str) -> set[int]:
    return {pk for pk, passages in read_passages(ids).items() if any(needle in one for one in passages)}


def _as_stored(text: str) -> Q:
    """Compare with the stored JSON, in the usual spellings of the text."""
    forms = {text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)}
    spellings = {form.replace(*swap) for form in forms for swap in (("'", "\u2019"), ("\u2019", "'"))} | forms
    content = [Coalesce(f"content__{field}", Value(""), output_field=TextField()) for field in CONTENT_FIELDS]
    # Concat would nest its parts more deeply than SQLite can parse.
    stored = Func(*ID_FIELDS, *LABEL_FIELDS, *content, function="", arg_joiner=" || '\n' || ", output_field=TextField())
    return any_of([search(stored, spelling) for spelling in sorted(spellings)])

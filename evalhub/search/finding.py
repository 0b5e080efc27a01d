"""The one search of observations: through the index, and directly in those that it does not describe yet."""

import unicodedata
from typing import NamedTuple

from django.db import connection
from django.db.models import BooleanField, F, Func, Q, TextField
from django.db.models.expressions import Combinable

from evalhub.db import among
from evalhub.lib.text import clean
from evalhub.traces.filters.columns import any_of
from evalhub.traces.filters.expressions import ByVendor, search
from evalhub.traces.filters.grammar import MAX_TEXT_LENGTH
from evalhub.traces.models import Observation

from . import grams
from .folding import fold
from .indexing import beyond_size
from .models import Backlog, Change
from .passages import CONTENT_FIELDS, ID_FIELDS, LABEL_FIELDS, read_passages

# Of the observations that wait for the index, a search reads this many as the worker would, and lists this many by id.
_READ, _READ_SIZE, _LISTED = 1000, 3_000_000, 20_000
# Whether a text is common is judged by every so many of the newest observations.
_NEWEST, _EVERY = 30_000, 59
# From this share of matches on, testing each row is faster than listing them all: for one page, and for anything else.
_COMMON_FOR_A_PAGE, _COMMON = 0.02, 0.2
_SHORTEST_ID = 16


class Search(NamedTuple):
    condition: Q
    # Each row is tested in turn, so the first matches come fast, and counting all of them takes long.
    is_common: bool = False
    # So much waits for the index that some of it is searched as it is stored, which is slower and less exact.
    is_behind: bool = False


class _HasText(ByVendor):
    """Whether an observation has a passage with the text. Neither planner can make a join of this."""

    output_field = BooleanField()
    by_vendor = {
        vendor: "((SELECT 1 FROM search_occurrence AS own WHERE own.observation_id = {} "
        f"AND {position}((SELECT text FROM search_passage WHERE id = own.passage_id), %s) > 0 LIMIT 1) IS NOT NULL)"
        for vendor, position in (("sqlite", "instr"), ("postgresql", "strpos"))
    }


def text_search(project_id: int, text: str) -> Q:
    """The condition that an observation of the project has the text in what was said, its metadata, names or ids."""
    return find(project_id, text).condition


def find(project_id: int, text: str, *, for_a_page: bool = False) -> Search:
    """`for_a_page` says that only the newest matches will be read. It changes the speed, and never the answer."""
    if not (text := clean(text).strip()[:MAX_TEXT_LENGTH]):
        return Search(Q())
    if not (needle := fold(text)[:MAX_TEXT_LENGTH]):
        return Search(Q(pk__in=[]))
    # An observation moves from the backlog to the changes to the index. Reading them in that order misses none.
    waiting = _waiting(project_id)
    read = set(waiting[:_READ]).difference(beyond_size(waiting[:_READ], _READ_SIZE))
    found = {pk for pk, passages in read_passages(read).items() if any(needle in one for one in passages)}
    unread = set(waiting) - read
    is_common = _share(project_id, needle) >= (_COMMON_FOR_A_PAGE if for_a_page else _COMMON)
    if is_common:
        condition = among("pk", found) | (Q(_HasText("pk", needle)) & ~among("pk", waiting))
    else:
        found |= grams.holders(project_id, needle).difference(waiting)
        condition = among("pk", found)
    if unread and (with_id := _with_id(project_id, text)):
        condition = condition | among("pk", with_id) if is_common else among("pk", found | with_id)
    elif len(waiting) > _LISTED:
        condition |= (among("pk", unread) | Q(pk__lt=waiting[-1])) & _as_stored(text)
    elif unread:
        condition |= among("pk", unread) & _as_stored(text)
        # This lets the database look the rows up by their ids.
        condition &= Q() if is_common else among("pk", found | unread)
    return Search(condition, is_common, bool(unread))


def _waiting(project_id: int) -> list[int]:
    """The newest of the observations that the index does not describe, newest first."""
    ids: set[int] = set()
    for last_id in Backlog.objects.values_list("last_id", flat=True):
        older = Observation.objects.filter(project=project_id, pk__lte=last_id)
        ids.update(older.order_by("-pk").values_list("pk", flat=True)[: _LISTED + 1])
    changes = Change.objects.filter(project=project_id).order_by("-observation_id")
    ids.update(changes.values_list("observation_id", flat=True).distinct()[: _LISTED + 1])
    return sorted(ids, reverse=True)[: _LISTED + 1]


def _share(project_id: int, needle: str) -> float:
    """About how many of the newest observations match. In a smaller project, the share is lower in proportion."""
    newest = "SELECT id FROM traces_observation WHERE project_id = %s ORDER BY start_time DESC LIMIT %s"
    matches = _HasText.by_vendor[connection.vendor].format("newest.id")
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT count(*) FROM ({newest}) AS newest WHERE CASE WHEN id %% {_EVERY} = 0 THEN {matches} END",
            [project_id, _NEWEST, needle],
        )
        return cursor.fetchone()[0] * _EVERY / _NEWEST


def _with_id(project_id: int, text: str) -> set[int]:
    """The observations that have exactly this id, if it is too long to be a word as well."""
    rows = Observation.objects.filter(project=project_id).values_list("pk", flat=True)
    fields = ID_FIELDS if len(text) >= _SHORTEST_ID and not text.isalpha() else ()
    return next(filter(None, (set(rows.filter(**{field: text})) for field in fields)), set())


def _as_stored(text: str) -> Q:
    """Compare with the stored JSON, in the usual spellings of the text."""
    forms = {text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)}
    spellings = {form.replace(*swap) for form in forms for swap in (("'", "\u2019"), ("\u2019", "'"))} | forms
    # Concat would nest its parts more deeply than SQLite can parse.
    short = Func(*ID_FIELDS, *LABEL_FIELDS, function="", arg_joiner=" || '\n' || ", output_field=TextField())
    texts: list[Combinable] = [short, *(F(f"content__{field}") for field in CONTENT_FIELDS)]
    return any_of([search(stored, spelling) for spelling in sorted(spellings) for stored in texts])

"""The one search of observations: through the index, and directly in those that it does not describe yet."""

from typing import NamedTuple

from django.db.models import Q

from evalhub.db import among
from evalhub.lib.text import clean
from evalhub.traces.filters.grammar import MAX_TEXT_LENGTH

from . import indexed, waiting
from .folding import fold

_ALL = Q()


class Search(NamedTuple):
    condition: Q
    # Rows are tested in turn, so the first matches come fast, and counting all of them takes long.
    is_common: bool = False
    # So much waits for the index that some of it was not searched. Only a page accepts that, and it says so.
    is_behind: bool = False


def text_search(project_id: int, text: str, within: Q = _ALL) -> Q:
    """The condition that an observation of the project has the text in what was said, its metadata, names or ids.

    It is fastest when the matches are read newest first. `within` and the error are those of `find`.
    """
    return _search(project_id, text, within, newest_first=True, may_be_behind=False).condition


def find(project_id: int, text: str, within: Q = _ALL, *, for_a_page: bool = False) -> Search:
    """`within` is the caller's other conditions, which it must still apply. `for_a_page` says that the newest
    matches will be shown, with a notice if the search `is_behind`.

    Any other search is complete, or raises OverLimitError because too much waits for the index.
    """
    return _search(project_id, text, within, newest_first=for_a_page, may_be_behind=for_a_page)


def _search(project_id: int, text: str, within: Q, *, newest_first: bool, may_be_behind: bool) -> Search:
    if not (text := clean(text).strip()[:MAX_TEXT_LENGTH]):
        return Search(Q())
    if not (needle := fold(text)[:MAX_TEXT_LENGTH]):
        return Search(Q(pk__in=[]))
    # An observation moves from the backlog to the changes to the index. Reading them in that order misses none.
    if may_be_behind:
        read = waiting.search_some(project_id, text, needle, within)
    else:
        read = waiting.search_all(project_id, needle, within)
    listed, test = indexed.search(project_id, needle, within, newest_first=newest_first)
    found = sorted(read.found | set(listed).difference(read.waiting))
    if test is None:
        return Search(among("pk", found), is_behind=read.is_partial)
    condition = among("pk", found) | (test & ~among("pk", read.waiting))
    return Search(condition, is_common=True, is_behind=read.is_partial)

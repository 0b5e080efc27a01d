"""A confirmed action acts on the rows that its question was about, or asks again."""

from typing import TypeVar

from django.contrib import messages
from django.db.models import Count, Max, Model, QuerySet, Sum
from django.http import HttpRequest

from evalhub.lib.ids import parse_id

from .submissions import posted_fields

M = TypeVar("M", bound=Model)

_SHOWN = "_shown_rows"
# Django's own page for deleting sends the second.
_AGREEMENTS = ("confirmed", "post")


def as_shown(request: HttpRequest, rows: QuerySet[M]) -> QuerySet[M]:
    """Without the rows that were made after the question, so that a busy list does not ask for ever.

    If others have come or gone, this takes the agreement out of the request, and returns the rows as they are now.
    """
    if mark := request.POST.get(_SHOWN):
        earlier = rows.filter(pk__lte=parse_id(mark.split(" ")[0]))
        if _mark(earlier) == mark:
            rows = earlier
        else:
            posted = request.POST.copy()
            for name in _AGREEMENTS:
                posted.pop(name, None)
            request.POST = posted  # type: ignore[assignment]
            vars(request)["must_ask_again"] = True
            messages.warning(request, "The chosen rows have changed since you were asked, so nothing was done yet.")
    vars(request)["shown_rows"] = rows
    return rows


def must_ask_again(request: HttpRequest) -> bool:
    """For an action whose question is a form of its own."""
    return "must_ask_again" in vars(request)


def shown_fields(request: HttpRequest) -> list[tuple[str, str]]:
    """The hidden field by which `as_shown` knows the rows again."""
    return [(_SHOWN, _mark(vars(request)["shown_rows"]))] if "shown_rows" in vars(request) else []


def fields_to_confirm(request: HttpRequest) -> list[tuple[str, str]]:
    """What a question has to hold in order to send this form again, for the same rows."""
    return [field for field in posted_fields(request) if field[0] != _SHOWN] + shown_fields(request)


def _mark(rows: QuerySet[M]) -> str:
    return "{last} {count} {total}".format(**rows.aggregate(last=Max("pk"), count=Count("pk"), total=Sum("pk")))

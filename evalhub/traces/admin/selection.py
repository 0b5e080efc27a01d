"""Which observations a list shows. All of it is in the URL, so that it can be shared and handed to other pages."""

from typing import Any

from django import forms
from django.db.models import Case, F, Q, QuerySet, TextField, When
from django.db.models.functions import Concat, Left, Length, Right
from django.db.models.lookups import GreaterThan
from django.http import QueryDict

from evalhub.lib.ids import parse_id
from evalhub.lib.text import dump_json
from evalhub.projects.models import Project
from evalhub.search.finding import Search, find
from evalhub.ui.forms import PERIOD_CHOICES, FilterField, Form, period_entries

from ..filters import COLUMNS, Entry, Filter, entry
from ..filters.columns import ALIASES, LIST_COLUMNS
from ..filters.grammar import MAX_TEXT_LENGTH
from ..models import Observation
from ..summaries.matches import Matches

ROOTS_ONLY = entry("isRootObservation", "boolean", "=", True)
_EXCERPT_LENGTH = 30_000
_EXCERPT_START_LENGTH = 1000


class SelectionForm(Form):
    q = forms.CharField(
        required=False,
        max_length=MAX_TEXT_LENGTH,
        widget=forms.SearchInput({"placeholder": "Search text, names and ids", "aria-label": "Search"}),
    )
    period = forms.ChoiceField(
        choices=[("", "All time"), *PERIOD_CHOICES], required=False, widget=forms.Select({"aria-label": "Time range"})
    )
    roots = forms.BooleanField(required=False)
    # How `observations` last searched.
    search = Search(Q())

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The field is made here, because other apps add their columns after this module has loaded.
        self.fields["filter"] = FilterField(LIST_COLUMNS)

    @property
    def entries(self) -> list[Entry]:
        """The conditions, without the period and the search."""
        self.is_valid()
        return self.cleaned_data.get("filter", []) + ([ROOTS_ONLY] if self.cleaned_data.get("roots") else [])

    @property
    def wording(self) -> str:
        return str(Filter.parse(self.entries, LIST_COLUMNS))

    def observations(self, project: Project, *, for_a_page: bool = False) -> QuerySet[Observation]:
        """A wrong URL selects nothing, and the form's errors explain why."""
        if not self.is_valid():
            return project.observations.none()
        condition = Filter.parse(self.entries + period_entries(self.cleaned_data["period"]), LIST_COLUMNS).q()
        self.search = find(project.pk, self.cleaned_data["q"], condition, for_a_page=for_a_page)
        return project.observations.filter(condition, self.search.condition)

    def as_parameters(self) -> dict[str, str]:
        """The query of a page that starts from this selection. An error stays, as dropping it would select more."""
        values = {name: self.data.get(name, "") for name in self.fields}
        if self.is_valid():
            values |= {"filter": dump_json(self.entries) if self.entries else "", "roots": ""}
        return {key: value for key, value in values.items() if value}


def split_for_rule(entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """The entries that a rule can have, and those that only a list can."""
    usable = [item for item in entries if ALIASES.get(item["column"], item["column"]) in COLUMNS]
    return usable, [item for item in entries if item not in usable]


def with_previews(ids: list[int]) -> list[Observation]:
    """The observations in this order, each with an excerpt of its input and of its output."""
    excerpts = {f"{side}_excerpt": _excerpt(f"content__{side}") for side in ("input", "output")}
    found = Observation.objects.defer("metadata_index").annotate(**excerpts).in_bulk(ids)
    return [found[pk] for pk in ids if pk in found]


def _excerpt(column: str) -> Case:
    """A long text's start and end. The end of a chat has its last message."""
    ends = Concat(Left(column, _EXCERPT_START_LENGTH), Right(column, _EXCERPT_LENGTH), output_field=TextField())
    return Case(When(GreaterThan(Length(column), _EXCERPT_LENGTH), then=ends), default=F(column))


def newest(observations: QuerySet[Observation], count: int) -> list[int]:
    return Matches(observations.order_by("-start_time", "-pk")).keys(0, count)


def chosen_observations(project: Project, parameters: QueryDict) -> QuerySet[Observation]:
    """What a list's action handed over: the ticked rows, or all that match."""
    if "ids" in parameters:
        return project.observations.filter(pk__in=map(parse_id, str(parameters["ids"]).split(",")))
    return SelectionForm(parameters).observations(project)

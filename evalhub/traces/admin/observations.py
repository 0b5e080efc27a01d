"""The list of observations. Other apps add their columns, actions and buttons to it."""

from typing import Any, NamedTuple, cast
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpResponse, HttpResponseBadRequest, JsonResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.html import format_html
from unfold.views import ChangeList

from evalhub.lib.text import clean
from evalhub.projects.middleware import ProjectRequest
from evalhub.ui import display
from evalhub.ui.admin import Context, ProjectAdmin, Question
from evalhub.ui.counting import COUNTED_AHEAD, BoundedPaginator
from evalhub.ui.model_forms import ProjectModelForm
from evalhub.ui.pages import page

from .. import services
from ..conversation import input_preview, output_preview
from ..filters.columns import LIST_COLUMNS
from ..models import Observation
from ..signals import showing
from ..summaries.matches import Matches, narrowed
from ..surveys import Survey
from .download import Export
from .selection import SelectionForm, with_previews

_REFUSAL = "Nothing was done, because the filter has an error. Correct it first."


class HandOver(NamedTuple):
    """A button above the list. It opens a page with the selection, once that has proved valid."""

    label: str
    icon: str
    url: str


class _Paginator(BoundedPaginator):
    def __init__(self, rows: QuerySet[Observation], per_page: int, *, bound: int | None) -> None:
        super().__init__(rows, per_page, bound=bound)
        self.matches = Matches(rows)

    def count_up_to(self, limit: int | None) -> int:
        return self.matches.count(limit)


class _List(ChangeList):
    result_list: Any
    can_show_all: bool

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._links: dict[str, str] = {}
        super().__init__(*args, **kwargs)

    def get_query_string(self, *args: Any, **kwargs: Any) -> str:
        """Unfold makes the links of the table's head anew for each row."""
        if (key := repr((args, kwargs))) not in self._links:
            self._links[key] = super().get_query_string(*args, **kwargs)
        return self._links[key]

    def get_filters_params(self, params: object = None) -> dict[str, list[str]]:
        """The selection is the only filter here, so that what is listed is what a rule or a batch would get."""
        return {}

    def get_results(self, request: ProjectRequest) -> None:
        super().get_results(request)
        paginator = cast(_Paginator, self.paginator)
        self.can_show_all &= not paginator.has_more
        is_whole = (self.show_all and self.can_show_all) or not self.multi_page
        start = 0 if is_whole else (self.page_num - 1) * self.list_per_page
        stop = int(paginator.count) if is_whole else min(start + self.list_per_page, paginator.count)
        self.result_list = with_previews(paginator.matches.keys(start, stop))
        showing.send(Observation, project=request.project, rows=self.result_list)


class _Selection(NamedTuple):
    form: SelectionForm
    rows: QuerySet[Observation]


def _selection(request: ProjectRequest) -> _Selection:
    """The admin asks for its rows several times in one request, and the search runs once."""
    if "selection" not in vars(request):
        form = SelectionForm(request.GET)
        for_a_page = request.POST.get("select_across") != "1"
        vars(request)["selection"] = _Selection(form, form.observations(request.project, for_a_page=for_a_page))
    return vars(request)["selection"]


def _suggestions(request: ProjectRequest) -> JsonResponse:
    column = LIST_COLUMNS.get(request.GET.get("column", ""))
    key = clean(request.GET.get("key", ""))
    return JsonResponse({"values": column.suggestions(request.project, key) if column else []})


def _export(request: ProjectRequest, extension: str) -> HttpResponseBase:
    form = SelectionForm(request.GET)
    if not form.is_valid():
        return HttpResponseBadRequest(form.errors.as_text(), content_type="text/plain; charset=utf-8")
    observations = cast(ObservationAdmin, admin.site.get_model_admin(Observation))
    return observations.export(request, form.observations(request.project), extension)


@admin.register(Observation)
class ObservationAdmin(ProjectAdmin[Observation, ProjectModelForm]):
    # An observation's page is its trace's, and only whole traces are deleted.
    views = ()
    change_list_template = "traces/list.html"
    empty_template = "traces/empty.html"
    list_display: tuple[str, ...] = ("time", "observation", "input", "output", "latency", "tokens")
    list_display_links = None
    ordering = ("-start_time", "-pk")
    actions: tuple[str, ...] = ("export_csv", "export_jsonl", "delete_traces")
    pages = (page("values/", _suggestions, "filter_values"), page("export.<extension>", _export, "export_observations"))
    export_class = Export

    def get_hand_overs(self) -> list[HandOver]:
        """The buttons that editors get. The last is the primary one."""
        return []

    def get_changelist(self, request: ProjectRequest, **kwargs: object) -> type[ChangeList]:
        return _List

    def get_queryset(self, request: ProjectRequest) -> QuerySet[Observation]:
        return _selection(request).rows.all()

    def get_paginator(
        self, request: ProjectRequest, queryset: QuerySet[Observation], per_page: int
    ) -> BoundedPaginator:
        """A search for a common text tests row after row, as some filters do, so they count only two pages ahead."""
        paginator = _Paginator(queryset, per_page, bound=super().get_paginator(request, queryset, per_page).bound)
        if paginator.bound and (_selection(request).form.search.is_common or paginator.matches.is_slow):
            paginator.bound += 2 * per_page - COUNTED_AHEAD
        return paginator

    def changelist_view(self, request: ProjectRequest, extra_context: Context | None = None) -> HttpResponse:
        form, hand_overs = SelectionForm(request.GET), self.get_hand_overs()
        exports = [HandOver(e.upper(), "", reverse("admin:export_observations", args=[e])) for e in ("csv", "jsonl")]
        pressed = next((one for one in exports + hand_overs if one.label == request.GET.get("then")), None)
        if not form.is_valid() and (pressed or request.method == "POST"):
            messages.error(request, _REFUSAL)
            return redirect(f"{request.path}?{urlencode(form.as_parameters())}")
        if pressed:
            return redirect(f"{pressed.url}?{urlencode(form.as_parameters())}")
        context = {"selection": form, "exports": exports, "hand_overs": hand_overs, **(extra_context or {})}
        context["is_index_behind"] = _selection(request).form.search.is_behind
        return super().changelist_view(request, context | ({"title": "Traces"} if form["roots"].data else {}))

    def hand_over(self, request: ProjectRequest, rows: QuerySet[Observation], url_name: str) -> HttpResponse:
        """Open a page with an action's rows, which it reads with `chosen_observations`."""
        if request.POST.get("select_across") == "1":
            return redirect(reverse(url_name, query=SelectionForm(request.GET).as_parameters()))
        if not (ids := list(rows.values_list("pk", flat=True))):
            raise ValidationError("The ticked observations are no longer in this list.")
        return redirect(reverse(url_name, query={"ids": ",".join(map(str, ids))}))

    time = display.time_column("start_time", "Time")

    @admin.display(description="Name", ordering="name")
    def observation(self, row: Observation) -> str:
        level = display.badge(row.level) if row.level in ("WARNING", "ERROR") else ""
        name = display.link(row.get_absolute_url(), display.clipped(str(row), "narrow"))
        return format_html('<span class="row">{}{}{}</span>', display.badge(row.type), name, level)

    def input(self, row: Observation) -> str:
        return display.clipped(input_preview(row.input_excerpt))

    def output(self, row: Observation) -> str:
        return display.clipped(output_preview(row.output_excerpt))

    @admin.display(ordering="latency_ms")
    def latency(self, row: Observation) -> str:
        return "not ended" if row.is_open else display.duration(row.latency_ms)

    def tokens(self, row: Observation) -> str:
        if row.total_tokens is None:
            return ""
        return format_html('<span title="{}">{}</span>', display.money(row.cost), f"{row.total_tokens:,}")

    def export(self, request: ProjectRequest, rows: QuerySet[Observation], extension: str) -> HttpResponseBase:
        return self.export_class(request.project, narrowed(rows)).response(extension)

    @admin.action(description="Delete their traces", permissions=["change"])
    def delete_traces(self, request: ProjectRequest, rows: QuerySet[Observation]) -> HttpResponse | None:
        survey = Survey(rows, "trace_id")
        traces = f"{'' if survey.is_exact else 'about '}{survey.count():,} trace{pluralize(survey.count())}"
        consequence = "All their observations go, with their scores and executions. This cannot be undone."
        if asking := self.ask(request, Question(f"Delete {traces}?", consequence, "Delete")):
            return asking
        if services.delete_traces_soon(request.project, rows):
            self.message_user(request, "The traces are being deleted in the background.")
            return None
        count = services.delete_traces(request.project, rows)
        self.message_user(request, f"Deleted {count:,} trace{pluralize(count)}, with their scores and executions.")
        return None

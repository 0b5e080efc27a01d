"""The list of scores, and its export."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, QueryDict
from django.http.response import HttpResponseBase
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.text import smart_split, unescape_string_literal
from rest_framework.renderers import JSONRenderer

from evalhub.db.keyset import Keyset
from evalhub.lib.ids import parse_id
from evalhub.lib.spreadsheets import csv_lines
from evalhub.lib.text import clean
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Project, Role
from evalhub.traces.models import Observation
from evalhub.ui import display
from evalhub.ui.admin import Context, ProjectAdmin, Question
from evalhub.ui.extending import panel
from evalhub.ui.pages import download
from scoring.analytics.listing import Listing, Lookups
from scoring.executions.list_filters import EvaluatorFilter, RowFilter, ScoreNameFilter
from scoring.models import Score

from ..models import ScoreQuerySet, full_name
from ..searching import narrow_search
from ..selection import PARAMETER, ScoreSelection
from ..sent import delete_sent_scores
from ..serializers import ScoreV2Serializer

# A variant always has an equals sign or a space, so none is spelled like this.
_DEFAULTS = "defaults"
_MAX_VARIANTS = 50
_BY_CHOICE = {field: f"{field}__exact" for field in ("source", "data_type")}


def _pages(project: Project, scores: QuerySet[Score]) -> Iterator[Iterable[dict[str, object]]]:
    """The scores in the shape of `/v2/scores`. Each page is a query of its own, so no transaction stays open."""
    for page in Keyset("-timestamp").pages(scores.prefetch_related(None), 1000):
        yield ScoreV2Serializer(page, many=True, context={"project": project}).data


def _csv(project: Project, scores: QuerySet[Score]) -> Iterator[str]:
    yield csv_lines([list(ScoreV2Serializer.Meta.fields)], is_start=True)
    for rows in _pages(project, scores):
        yield csv_lines([[v.isoformat() if hasattr(v, "isoformat") else v for v in row.values()] for row in rows])


def _jsonl(project: Project, scores: QuerySet[Score]) -> Iterator[str]:
    for rows in _pages(project, scores):
        yield "".join(JSONRenderer().render(row).decode() + "\n" for row in rows)


class HistoryFilter(admin.SimpleListFilter):
    title = parameter_name = "history"

    def lookups(self, request: HttpRequest, model_admin: object) -> list[tuple[str, str]]:
        return [("superseded", "Superseded")]

    def choices(self, changelist: Any) -> Any:
        default, *others = super().choices(changelist)
        return [default | {"display": "Current"}, *others]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Score]) -> QuerySet[Score]:
        if PARAMETER in request.GET and not self.value():
            return queryset
        return queryset.filter(superseded=self.value() == "superseded")


class VariantFilter(RowFilter):
    title = parameter_name = "variant"

    def lookups(self, request: Any, model_admin: object) -> list[tuple[str, str]]:
        recent = request.project.scores.order_by("-timestamp").values_list("variant", flat=True)[:5000]
        return [(variant or _DEFAULTS, variant or "The defaults") for variant in sorted(set(recent))[:_MAX_VARIANTS]]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Score]) -> QuerySet[Score]:
        chosen = clean(self.value() or "")
        return queryset.filter(variant="" if chosen == _DEFAULTS else chosen) if chosen else queryset


class SelectionFilter(RowFilter):
    """A figure's link sets it, and the list's queryset has applied it already."""

    title, parameter_name = "figure", PARAMETER

    def lookups(self, request: HttpRequest, model_admin: object) -> list[tuple[str, str]]:
        return [(text, "The chosen one") for text in request.GET.getlist(PARAMETER)[-1:]]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Score]) -> QuerySet[Score]:
        return queryset


def _kind(parameters: QueryDict) -> Lookups:
    """What the list's filters ask of those fields that roll-ups have too."""
    given = {key: [clean(value) for value in values] for key, values in parameters.lists() if all(values)}
    lookups: Lookups = {f"{field}__in": given[key] for field, key in _BY_CHOICE.items() if key in given}
    if variants := given.get(VariantFilter.parameter_name):
        lookups["variant__in"] = ["" if variant == _DEFAULTS else variant for variant in variants]
    if evaluators := given.get(EvaluatorFilter.parameter_name):
        lookups["evaluator_id__in"] = list(map(parse_id, evaluators))
    if lookups and (names := given.get(ScoreNameFilter.parameter_name)):
        lookups["name__in"] = names
    return lookups


def _selection(request: ProjectRequest) -> ScoreSelection | None:
    """Raises ValueError."""
    return ScoreSelection.from_text(request.GET[PARAMETER], request.project.pk) if PARAMETER in request.GET else None


def _ways_on(request: ProjectRequest, selection: ScoreSelection) -> list[tuple[str, str]]:
    pages = {"Their observations": "admin:traces_observation_changelist", "Their sessions": "admin:sessions"}
    if request.role >= Role.EDITOR:
        pages |= {"Add to a dataset": "admin:collect_items", "Add to a review queue": "admin:collect_for_review"}
    return [(label, selection.observations_url(page)) for label, page in pages.items()]


@admin.register(Score)
class ScoreAdmin(ProjectAdmin):
    views = ()
    actions = ("export_csv", "export_jsonl", "delete_sent")
    empty_template = "scoring/no_scores.html"
    list_before_template = "scoring/scores_above.html"
    list_display = ("time", "shown_name", "shown_value", "why", "subject", "origin")
    list_display_links = None
    list_filter = (
        ScoreNameFilter,
        VariantFilter,
        EvaluatorFilter,
        "source",
        "data_type",
        HistoryFilter,
        SelectionFilter,
    )
    search_fields = (
        "name",
        "variant",
        "comment",
        "text",
        "^trace_id",
        "^span_id",
        "session_id",
        "=experiment_id",
        "=sent_id",
    )
    search_help_text = "Name, label, comment or id"
    ordering = ("-timestamp", "-pk")
    sortable_by = ("time", "shown_value")

    def get_queryset(self, request: ProjectRequest) -> QuerySet[Score]:
        selection = _selection(request)
        scores = selection.scores() if selection else super().get_queryset(request)
        if not selection and not request.GET.get(HistoryFilter.parameter_name) and (kind := _kind(request.GET)):
            scores = Listing(request.project.pk, scores.filter(superseded=False, **kind), kind).narrowed()
        return scores.prefetch_related("evaluator", "author")

    def get_search_results(self, request: ProjectRequest, queryset: QuerySet[Score], term: str) -> Any:
        found, has_repeats = super().get_search_results(request, queryset, term)
        word = max(smart_split(term), key=len, default="")
        word = unescape_string_literal(word) if word.startswith(('"', "'")) and word[0] == word[-1] else word
        return narrow_search(request.project, found, word) if word else found, has_repeats

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """The join to observations has three columns, so no one value can be looked up in it."""
        if lookup.partition("__")[0] == "observation":
            raise IncorrectLookupParameters(lookup)
        return super().lookup_allowed(lookup, value, request)

    def changelist_view(self, request: ProjectRequest, extra_context: Context | None = None) -> HttpResponse:
        try:
            selection = _selection(request)
        except ValueError as error:
            return HttpResponseBadRequest(
                f"This link's selection is wrong: {error}.", content_type="text/plain; charset=utf-8"
            )
        context = {"selection": selection, "selection_links": _ways_on(request, selection)} if selection else {}
        return super().changelist_view(request, context | (extra_context or {}))

    def export(self, request: ProjectRequest, rows: QuerySet[Score], extension: str) -> HttpResponseBase:
        return download("scores", extension, {"csv": _csv, "jsonl": _jsonl}, request.project, rows)

    @admin.action(description="Delete", permissions=["change"])
    def delete_sent(self, request: ProjectRequest, scores: ScoreQuerySet) -> HttpResponseBase | None:
        """Django's own action would load every row and list it."""
        kept = "An evaluator's scores belong to their executions, and are kept."
        if not (count := scores.sent().count()):
            raise ValidationError(f"Nothing to delete. {kept}")
        these = f"{count:,} score{pluralize(count)}"
        if asking := self.ask(request, Question(f"Delete {these}?", f"This cannot be undone. {kept}", "Delete")):
            return asking
        delete_sent_scores(request.project, scores)
        self.message_user(request, f"Deleted {these}.")
        return None

    time = display.time_column("timestamp", "Time")

    @admin.display(description="Name")
    def shown_name(self, score: Score) -> str:
        return display.clipped(full_name(score.name, score.variant))

    @admin.display(description="Value", ordering="number")
    def shown_value(self, score: Score) -> str:
        return display.clipped(display.plain(score.value), "narrow")

    @admin.display(description="Comment")
    def why(self, score: Score) -> str:
        return display.clipped(score.comment)

    @admin.display(description="Of")
    def subject(self, score: Score) -> str:
        if score.session_id:
            url = reverse("admin:sessions", query={"id": score.session_id})
            return display.link(url, f"session {score.session_id[:30]}")
        if score.experiment_id:
            url = reverse("admin:experiment_results", query={"baseline": score.experiment_id})
            return display.link(url, "experiment")
        label = f"observation {score.span_id[:8]}" if score.span_id else f"trace {score.trace_id[:8]}"
        return display.trace_link(score.trace_id, score.span_id, label) or label

    @admin.display(description="From")
    def origin(self, score: Score) -> str:
        if score.execution_id:
            return display.link(reverse("admin:scoring_execution_change", args=[score.execution_id]), score.evaluator)
        return str(score.evaluator or score.author or score.get_source_display())


@panel("output")
def _corrections(request: ProjectRequest, chosen: Observation) -> str:
    corrections = request.project.scores.corrections().filter(
        trace_id=chosen.trace_id, span_id__in=["", chosen.span_id]
    )
    return render_to_string("scoring/corrections.html", {"corrections": corrections.select_related("author")})

"""The list of evaluators and their editor. Scoring and rules add their figures, panels and buttons to it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.template.response import TemplateResponse
from django.urls import URLPattern, reverse
from django.utils.html import format_html

from evalhub.projects.middleware import ProjectRequest
from evalhub.prompts.templating import VARIABLE
from evalhub.traces.admin.selection import SelectionForm
from evalhub.traces.filters import Entry
from evalhub.ui import display
from evalhub.ui.admin import Button, Context, ProjectAdmin
from evalhub.ui.pages import editor_action, page, redirect_back, show
from evalhub.work.calls import CallError

from .. import services
from ..budgets import unpriced_model
from ..drafts import Draft
from ..editor import assistance
from ..editor.forms import EvaluatorForm, initial_from, model_choices
from ..gallery import templates
from ..judges.sources import SOURCE_LABELS
from ..models import Evaluator
from ..modules.library import outdated_modules
from ..overriding import LostOverridesError
from ..sandbox import EntryPoint, Language
from ..sandbox.program import header
from . import versions


class Home(NamedTuple):
    """The rule or the dataset from whose page a new evaluator was started. Saving attaches it there."""

    noun: str
    url: str
    sample_filter: list[Entry]
    attach: Callable[[Evaluator], None]
    # What the test panel's form starts with.
    sample: Mapping[str, object] = {}


def naming(noun: str, rows: Iterable[object]) -> str:
    """Name the rows after their noun, for saying what a deletion touches."""
    names = [f"“{row}”" for row in rows]
    return f"the {noun}{pluralize(len(names))} {', '.join(names)}"


def taken_off(rows: Sequence[object], places: str, gated: Iterable[Evaluator]) -> str:
    """Say which rules or datasets lose the rows, and which evaluators go with them for want of a gate."""
    others, gates = dict.fromkeys(gated), pluralize(len(rows), "it gates,they gate")
    rest = f", along with {naming('evaluator', others)}, which {gates}" if others else ""
    return f" {they_are(rows)} taken off {places}{rest}."


def they_are(rows: Sequence[object]) -> str:
    return pluralize(len(rows), "It is,They are")


@admin.register(Evaluator)
class EvaluatorAdmin(ProjectAdmin[Evaluator, EvaluatorForm]):
    form = EvaluatorForm
    empty_template = "evaluators/empty.html"
    list_display = ("evaluator", "shown_state", "kind")
    list_display_links = None
    list_filter = ("state",)
    search_fields = ("name", "description")
    actions: Sequence[str] = ("activate", "deactivate", "clone")
    pages: Sequence[URLPattern] = (
        *(editor_action(f"{view.__name__}/", view, f"editor_{view.__name__}") for view in assistance.VIEWS),
        page("<pk>/versions/", versions.versions, "evaluator_versions"),
        editor_action("<pk>/versions/<number>/restore/", versions.restore, "restore_version"),
    )

    def get_urls(self) -> list[URLPattern]:
        return [
            editor_action("<pk>/state/", self.state_view, "set_evaluator_state"),
            editor_action("<pk>/clone/", self.clone_view, "clone_evaluator"),
            *super().get_urls(),
        ]

    def get_queryset(self, request: ProjectRequest) -> QuerySet[Evaluator]:
        return super().get_queryset(request).existing()  # type: ignore[attr-defined]

    @admin.display(ordering="name")
    def evaluator(self, evaluator: Evaluator) -> str:
        name = display.link(evaluator.get_absolute_url(), display.clipped(evaluator.name))
        summary = evaluator.description.partition("\n")[0]
        return format_html('{}<span class="muted">{}</span>', name, display.clipped(summary))

    @admin.display(description="State", ordering="state")
    def shown_state(self, evaluator: Evaluator) -> str:
        return display.badge(evaluator.state)

    def kind(self, evaluator: Evaluator) -> str:
        return f"{evaluator.current.get_language_display()}, v{evaluator.current.number}"

    # The gallery and the editor

    def get_home(self, request: ProjectRequest) -> Home | None:
        return None

    def starting_draft(self, request: ProjectRequest, evaluator: Evaluator | None) -> Draft:
        """Return what the editor opens with: the saved evaluator, or the template that the address names."""
        if evaluator:
            return Draft.of(evaluator)
        template = templates().get(request.GET.get("template", ""))
        draft = template and template.definitions.get(request.GET.get("language", Language.PYTHON))
        if not template or not draft:
            raise Http404("The gallery has no such template.")
        home, selection = self.get_home(request), SelectionForm(request.GET)
        entries = home.sample_filter if home else selection.entries if selection.is_valid() else []
        return replace(replace(draft, name="", description="") if template.is_blank else draft, sample_filter=entries)

    def add_view(
        self, request: ProjectRequest, form_url: str = "", extra_context: Context | None = None
    ) -> HttpResponse:
        if "template" in request.GET or not self.has_add_permission(request):
            return super().add_view(request, form_url, extra_context)
        gallery = templates().values()
        return show(request, "evaluators/gallery.html", "New evaluator", self.trail(request), templates=gallery)

    def get_changeform_initial_data(self, request: ProjectRequest) -> dict[str, object]:
        return initial_from(self.starting_draft(request, None))

    def form_context(self, request: ProjectRequest, obj: Evaluator | None, form: EvaluatorForm) -> dict[str, Any]:
        program = self.starting_draft(request, obj).program
        context = {"evaluator": obj, "home": None if obj else self.get_home(request), "is_judge": program.is_paid}
        if choice := program.model_choice:
            return context | {
                "sources": SOURCE_LABELS,
                "variable_pattern": VARIABLE.pattern,
                "models": model_choices(request.project, *choice),
                "unpriced_model": obj and obj.daily_budget is not None and unpriced_model(program),
            }
        return (
            context
            | assistance.code_editor_context(request.project)
            | {
                "outdated_modules": obj and outdated_modules(program),
                "headers": {
                    language: {point: header(language, point) for point in EntryPoint} for language in Language
                },
                "starters": {key: blank.program.source for key, blank in templates()["blank"].definitions.items()},
                "entry_point": EntryPoint.of(form["source"].value() or ""),
            }
        )

    def render_change_form(self, request: ProjectRequest, context: Context, **options: object) -> HttpResponse:
        response = cast(TemplateResponse, super().render_change_form(request, context, **options))
        response.template_name = f"evaluators/{'judge_editor' if context['is_judge'] else 'editor'}.html"
        return response

    def get_buttons(self, request: ProjectRequest, obj: Evaluator) -> list[Button]:
        return [
            *super().get_buttons(request, obj),
            Button("Clone", reverse("admin:clone_evaluator", args=[obj.pk]), post=True),
            Button("Delete", reverse("admin:evaluators_evaluator_delete", args=[obj.pk])),
        ]

    def save_model(self, request: ProjectRequest, obj: Evaluator, form: EvaluatorForm, change: bool) -> None:
        options = {"author": request.user, "note": form.cleaned_data["note"]}
        if change:
            try:
                despite = "despite_overrides" in request.POST
                saved = services.update_evaluator(obj, form.draft, allow_lost_overrides=despite, **options)
            except LostOverridesError as error:
                raise ValidationError(str(error)) from None
        else:
            saved = services.create_evaluator(request.project.pk, form.draft, **options)
        as_what = f" as version {saved.current.number}"
        text = f"Saved “{saved}”{as_what if saved.version_id != obj.version_id else ', with no new version'}."
        if home := None if change else self.get_home(request):
            home.attach(saved)
            text += f" It is attached to this {home.noun}."
        obj.pk = saved.pk
        messages.success(request, text)

    def response_add(self, request: ProjectRequest, obj: Evaluator, post_url_continue: object = None) -> HttpResponse:
        return redirect(home.url) if (home := self.get_home(request)) else self.response_change(request, obj)

    def response_change(self, request: ProjectRequest, obj: Evaluator) -> HttpResponse:
        return redirect(f"{obj.get_absolute_url()}?saved=1")

    # Activating, cloning and deleting

    def set_active(self, request: ProjectRequest, evaluators: QuerySet[Evaluator], active: bool) -> int:
        for evaluator in evaluators.filter(state=Evaluator.State.INACTIVE if active else Evaluator.State.ACTIVE):
            self.log_change(request, evaluator, "Activated." if active else "Deactivated.")
        return services.set_active(evaluators, active)

    @admin.action(description="Activate", permissions=["change"])
    def activate(self, request: ProjectRequest, evaluators: QuerySet[Evaluator]) -> None:
        count = self.set_active(request, evaluators, True)
        rest = " Unblock a blocked one on its page." if evaluators.filter(state=Evaluator.State.BLOCKED) else ""
        self.message_user(request, f"Activated {count} evaluator{pluralize(count)}.{rest}")

    @admin.action(description="Deactivate", permissions=["change"])
    def deactivate(self, request: ProjectRequest, evaluators: QuerySet[Evaluator]) -> None:
        count = self.set_active(request, evaluators, False)
        self.message_user(request, f"Deactivated {count} evaluator{pluralize(count)}.")

    def state_view(self, request: ProjectRequest, pk: str) -> HttpResponse:
        """Activate or deactivate one evaluator. A blocked one gets its earlier state back if its model answers."""
        evaluator, active = self.get_object(request, pk), "activate" in request.POST
        if evaluator.is_blocked:
            active = evaluator.was_active
            try:
                services.unblock(evaluator, active=active)
            except CallError as error:
                messages.error(request, f"“{evaluator}” stays blocked. {error}")
                return redirect(evaluator)
            self.log_change(request, evaluator, "Unblocked.")
        self.set_active(request, Evaluator.objects.filter(pk=evaluator.pk), active)
        if active:
            state = "active. It scores live traffic while it is on an enabled rule."
        else:
            state = "inactive. Rules do not run it; batches and tests still can."
        messages.success(request, f"“{evaluator}” is {state}")
        return redirect_back(request, evaluator)

    @admin.action(description="Clone", permissions=["add"])
    def clone(self, request: ProjectRequest, evaluators: QuerySet[Evaluator]) -> None:
        for evaluator in evaluators:
            self._clone(request, evaluator)

    def clone_view(self, request: ProjectRequest, pk: str) -> HttpResponse:
        evaluator = self.get_object(request, pk)
        return redirect(self._clone(request, evaluator) or evaluator)

    def _clone(self, request: ProjectRequest, evaluator: Evaluator) -> Evaluator | None:
        try:
            copy = services.clone_evaluator(evaluator, request.user)
        except ValidationError as error:
            messages.error(request, f"Not cloned. {' '.join(error.messages)}")
            return None
        self.log_addition(request, copy, f"Cloned from {evaluator.current}.")
        messages.success(request, f"“{copy}” is the copy. It is inactive and on no rule.")
        return copy

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Evaluator]) -> str:
        return "Scores that were already given are kept."

    def delete_model(self, request: ProjectRequest, obj: Evaluator) -> None:
        services.delete_evaluator(obj)

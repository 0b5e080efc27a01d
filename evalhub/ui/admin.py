"""The ModelAdmin that every app builds on: the rows of the request's project, for those with a role in it."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.utils import flatten_fieldsets, get_fields_from_path, unquote
from django.contrib.admin.views.main import ALL_VAR, PAGE_VAR
from django.contrib.admin.widgets import RelatedFieldWidgetWrapper
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import Field, Model, QuerySet
from django.http import Http404, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.urls import URLPattern, reverse
from django.utils.text import capfirst
from unfold import admin as unfold
from unfold.forms import AdminForm
from unfold.views import ChangeList

from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role

from .counting import COUNTED_AHEAD, BoundedPaginator
from .model_forms import ProjectModelForm
from .pages import list_of, set_crumbs, show
from .searching import Mentions
from .shown_rows import as_shown, fields_to_confirm

M = TypeVar("M", bound=Model)
F = TypeVar("F", bound=ProjectModelForm)
Context = dict[str, object]


class Button(NamedTuple):
    """A link at the top of a row's page, or with `post` a button that posts to the address."""

    label: str
    url: str
    post: bool = False
    role: Role = Role.EDITOR


@dataclass(frozen=True)
class Question:
    title: str
    consequence: str
    verb: str


def ask(request: ProjectRequest, question: Question, trail: Sequence[tuple[object, str]]) -> HttpResponse | None:
    """A page that says what will happen and sends the same form again, or None once the person has agreed."""
    if "confirmed" in request.POST:
        return None
    context = {"consequence": question.consequence, "verb": question.verb, "repeat": fields_to_confirm(request)}
    return show(request, "confirm.html", question.title, trail, **context)


def ask_if_stale(request: ProjectRequest, name: str, stored: str, back: str) -> HttpResponse | None:
    """Ask before a form of one text overwrites someone else's. The form sends what it showed as `opened_with`."""
    opened_with, sent = (request.POST.get(key, stored).replace("\r\n", "\n") for key in ("opened_with", name))
    if stored in (opened_with, sent):
        return None
    both = f"Theirs: {stored or '(empty)'}. Yours: {sent or '(empty)'}."
    question = Question(f"Someone else changed the {name} while you were editing", both, "Keep mine")
    return ask(request, question, [("Back", back)])


def _refuse(request: ProjectRequest, error: ValidationError, back: str) -> HttpResponse:
    messages.error(request, " ".join(error.messages))
    return redirect(back)


class _ProjectRelatedFilter(admin.RelatedFieldListFilter):
    def field_choices(self, field: Field, request: Any, model_admin: object) -> Any:
        return field.get_choices(include_blank=False, limit_choices_to={"project": request.project})


class ProjectAdmin(unfold.ModelAdmin, Generic[M, F]):
    """The admin of the model `M`, which is edited with the form `F`. Roles take the place of Django's permissions."""

    view_role = Role.VIEWER
    change_role = Role.EDITOR
    # Which of Django's pages the model has besides its list.
    views: Sequence[str] = ("add", "change", "delete", "history")
    # Further pages. One that has the name of one of Django's replaces it.
    pages: Sequence[URLPattern] = ()
    # What the list shows while the project has none of these rows.
    empty_template = ""
    # What stands beside the form, such as a live preview.
    side_template = ""
    delete_verb = "Delete"
    # Whether saving leads to the row's own page, and not to the list.
    returns_to_row = False

    form: type[ProjectModelForm] = ProjectModelForm
    change_form_template = "admin/project_change_form.html"
    delete_confirmation_template = delete_selected_confirmation_template = "admin/project_delete.html"
    object_history_template = "admin/project_history.html"
    compressed_fields = False
    view_on_site = False
    list_fullwidth = True
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    ordering: Sequence[str] = ("-pk",)

    def confirm_save(self, request: ProjectRequest, obj: M, form: F, change: bool) -> Question | None:
        """What to ask before a valid form is saved."""
        return None

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[M]) -> str:
        """What deleting the rows will do, in words. Raise ValidationError to refuse."""
        return "This cannot be undone."

    def get_buttons(self, request: ProjectRequest, obj: M) -> list[Button]:
        if "history" not in self.views:
            return []
        return [Button("History", reverse(f"admin:{self._url_name('history')}", args=[obj.pk]), role=self.view_role)]

    def form_context(self, request: ProjectRequest, obj: Any, form: F) -> dict[str, Any]:
        """More for the templates of the add and change pages. `obj` is None on the first."""
        return {}

    def export(self, request: ProjectRequest, rows: QuerySet[M], extension: str) -> HttpResponseBase:
        """The file, for an admin that lists the actions `export_csv` and `export_jsonl`."""
        raise NotImplementedError

    @admin.action(description="Export as CSV", permissions=["view"])
    def export_csv(self, request: ProjectRequest, rows: QuerySet[M]) -> HttpResponseBase:
        return self.export(request, rows, "csv")

    @admin.action(description="Export as JSONL", permissions=["view"])
    def export_jsonl(self, request: ProjectRequest, rows: QuerySet[M]) -> HttpResponseBase:
        return self.export(request, rows, "jsonl")

    def trail(self, request: ProjectRequest) -> list[tuple[str, str]]:
        return [list_of(self.model)]

    def ask(self, request: ProjectRequest, question: Question) -> HttpResponse | None:
        return ask(request, question, self.trail(request))

    def has_module_permission(self, request: ProjectRequest) -> bool:
        return False

    def has_view_permission(self, request: ProjectRequest, obj: M | None = None) -> bool:
        return request.role >= self.view_role

    def has_change_permission(self, request: ProjectRequest, obj: M | None = None) -> bool:
        return request.role >= self.change_role

    def has_add_permission(self, request: ProjectRequest) -> bool:
        has_page = "add" in self.views or any(page.name == self._url_name("add") for page in self.pages)
        return has_page and request.role >= self.change_role

    def has_delete_permission(self, request: ProjectRequest, obj: M | None = None) -> bool:
        return "delete" in self.views and request.role >= self.change_role

    def _url_name(self, view: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{view}"

    def get_urls(self) -> list[URLPattern]:
        absent = {self._url_name(view) for view in ("add", "change", "delete", "history") if view not in self.views}
        absent |= {None, *(page.name for page in self.pages)}  # type: ignore[arg-type]
        return [*self.pages, *(url for url in super().get_urls() if url.name not in absent)]

    def get_queryset(self, request: ProjectRequest) -> QuerySet[M]:
        return super().get_queryset(request).filter(project=request.project)

    def get_object(self, request: ProjectRequest, object_id: str, from_field: str | None = None) -> M:
        if (row := super().get_object(request, object_id, from_field)) is None:
            raise Http404(f"This project has no such {self.opts.verbose_name}.")
        return row

    def get_list_filter(self, request: ProjectRequest) -> list[object]:
        """Django's filter on a relation would offer the rows of every project."""

        def is_relation(entry: object) -> bool:
            field = get_fields_from_path(self.model, entry)[-1] if isinstance(entry, str) else None
            return hasattr(getattr(field, "related_model", None), "project")

        return [(one, _ProjectRelatedFilter) if is_relation(one) else one for one in super().get_list_filter(request)]

    def get_search_fields(self, request: ProjectRequest) -> list[str]:
        names = super().get_search_fields(request)
        return [name if name[0] in "=^" else f"{name}__{Mentions.lookup_name}" for name in names]

    def get_changelist_instance(self, request: ProjectRequest) -> ChangeList:
        """Unfold renders an empty list without the page's context."""
        changelist = super().get_changelist_instance(request)
        changelist.request = request
        return changelist

    def get_paginator(self, request: ProjectRequest, queryset: QuerySet[M], per_page: int) -> BoundedPaginator:
        number = request.GET.get(PAGE_VAR, "")
        passed = (int(number) - 1) * per_page if re.fullmatch(r"[1-9]\d{0,8}", number) else 0
        return BoundedPaginator(queryset, per_page, bound=None if ALL_VAR in request.GET else passed + COUNTED_AHEAD)

    def changelist_view(self, request: ProjectRequest, extra_context: Context | None = None) -> HttpResponse:
        context = {"title": capfirst(self.opts.verbose_name_plural)} | (extra_context or {})
        set_crumbs(request, context["title"])
        return super().changelist_view(request, context)

    def response_action(self, request: ProjectRequest, queryset: QuerySet[M]) -> HttpResponseBase:
        """An action refuses by raising ValidationError."""
        set_crumbs(request, "Confirm", self.trail(request))
        if not forms.BooleanField().to_python(request.POST.get("select_across")):
            queryset = queryset.filter(pk__in=request.POST.getlist(ACTION_CHECKBOX_NAME))
        try:
            return super().response_action(request, as_shown(request, queryset)) or redirect(request.get_full_path())
        except ValidationError as error:
            return _refuse(request, error, request.get_full_path())

    def formfield_for_dbfield(self, db_field: Field, request: ProjectRequest, **kwargs: object) -> forms.Field | None:
        """A choice of rows comes without Django's pop-up links."""
        field = super().formfield_for_dbfield(db_field, request, **kwargs)
        if field and isinstance(field.widget, RelatedFieldWidgetWrapper):
            field.widget = field.widget.widget
        return field

    def get_form(self, request: ProjectRequest, obj: M | None = None, change: bool = False, **kwargs: Any) -> type[F]:
        """With `change`, Django would take a viewer's fields away. A viewer sees the same controls, disabled."""
        form = super().get_form(request, obj, **kwargs)
        # Django makes the class anew for each call.
        form.project, form.request = request.project, request
        return form

    def changeform_view(
        self,
        request: ProjectRequest,
        object_id: str | None = None,
        form_url: str = "",
        extra_context: Context | None = None,
    ) -> HttpResponse:
        """Django would validate a POST inside its write transaction, where no sandbox or model call may run.

        So a POST is handled here, without inlines, and Django's view only ever shows the page.
        """
        if request.method == "POST":
            obj = self.get_object(request, unquote(object_id)) if object_id else None
            if not (self.has_change_permission(request, obj) if obj else self.has_add_permission(request)):
                raise PermissionDenied
            fields = flatten_fieldsets(self.get_fieldsets(request, obj))
            form = self.get_form(request, obj, fields=fields)(request.POST, request.FILES, instance=obj)
            if form.is_valid() and (response := self._save(request, form, change=obj is not None)):
                return response
            extra_context = (extra_context or {}) | {"form": form, "errors": form.errors}
            request = copy.copy(request)
            request.method = "GET"
        try:
            return super().changeform_view(request, object_id, form_url, extra_context)
        except ValidationError as error:
            # This is how `get_changeform_initial_data` refuses a link.
            return _refuse(request, error, list_of(self.model)[1])

    def _save(self, request: ProjectRequest, form: F, *, change: bool) -> HttpResponse | None:
        """Django's steps for a valid form. If one raises ValidationError, the form gets it and nothing is saved."""
        pk = form.instance.pk
        try:
            obj = self.save_form(request, form, change)
            if (question := self.confirm_save(request, obj, form, change)) and (asking := self.ask(request, question)):
                return asking
            with transaction.atomic():
                form.lock()
                self.save_model(request, obj, form, change)
                self.save_related(request, form, [], change)
                log = self.log_change if change else self.log_addition
                log(request, obj, self.construct_change_message(request, form, [], not change))
        except ValidationError as error:
            form.instance.pk, form.instance._state.adding = pk, not change
            for name, problems in error.update_error_dict({}).items():
                form.add_error(name if name in form.fields else None, problems)
            return None
        return self.response_change(request, obj) if change else self.response_add(request, obj)

    def render_change_form(self, request: ProjectRequest, context: dict[str, Any], **options: Any) -> HttpResponse:
        obj, form = options.get("obj"), context.setdefault("form", context["adminform"].form)
        title = str(obj) if obj else f"New {self.opts.verbose_name}"
        readonly = self.get_readonly_fields(request, obj)
        buttons = self.get_buttons(request, obj) if obj else []
        context |= {
            "title": title,
            "subtitle": None,
            "adminform": AdminForm(form, context["adminform"].fieldsets, {}, readonly, model_admin=self),
            "is_read_only": obj is not None and not self.has_change_permission(request, obj),
            "buttons": [button for button in buttons if request.role >= button.role],
        }
        context |= self.form_context(request, obj, form)
        set_crumbs(request, context["title"], self.trail(request))
        return super().render_change_form(request, context, **options)

    def response_post_save_add(self, request: ProjectRequest, obj: Any) -> HttpResponse:
        return redirect(obj) if self.returns_to_row else super().response_post_save_add(request, obj)

    def response_post_save_change(self, request: ProjectRequest, obj: Any) -> HttpResponse:
        return redirect(obj) if self.returns_to_row else super().response_post_save_change(request, obj)

    def history_view(
        self, request: ProjectRequest, object_id: str, extra_context: Context | None = None
    ) -> HttpResponse:
        row = self.get_object(request, object_id)
        its_page = reverse(f"admin:{self._url_name('change')}", args=[row.pk])
        set_crumbs(request, "History", [*self.trail(request), (row, its_page)])
        return super().history_view(request, object_id, extra_context)

    def delete_view(
        self, request: ProjectRequest, object_id: str, extra_context: Context | None = None
    ) -> HttpResponse:
        """Django would delete in one write transaction, and a large deletion has to go in steps."""
        row = self.get_object(request, unquote(object_id))
        if not self.has_delete_permission(request, row):
            raise PermissionDenied
        name, pk = str(row), row.pk
        title = f"{self.delete_verb} the {self.opts.verbose_name} “{name}”?"
        set_crumbs(request, title, self.trail(request))
        try:
            if not request.POST:
                return super().delete_view(request, object_id, {"title": title, "verb": self.delete_verb})
            self.deletion_consequence(request, [row])
            self.delete_model(request, row)
        except ValidationError as error:
            return _refuse(request, error, list_of(self.model)[1])
        return self.response_delete(request, name, pk)

    def get_deleted_objects(self, objs: Sequence[M], request: ProjectRequest) -> tuple[object, ...]:
        """Django would load every related row in order to list it, and there may be millions."""
        return [self.deletion_consequence(request, list(objs))], {}, set(), []

    def delete_queryset(self, request: ProjectRequest, queryset: QuerySet[M]) -> None:
        for row in queryset:
            self.delete_model(request, row)

    def log_change(self, request: ProjectRequest, obj: M, message: object) -> object:
        """A save that changed nothing is not history."""
        return super().log_change(request, obj, message) if message else None

    def log_deletions(self, request: ProjectRequest, queryset: QuerySet[M]) -> None:
        """A deleted row has no history page. Its service writes to the project's audit log."""

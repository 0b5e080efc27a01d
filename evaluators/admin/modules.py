"""The list of shared modules and their editor."""

from collections.abc import Sequence
from typing import Any, cast

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string
from django.template.response import TemplateResponse
from django.urls import reverse
from unfold.views import ChangeList

from evalhub.projects.middleware import ProjectRequest
from evalhub.ui import display
from evalhub.ui.admin import Button, Context, ProjectAdmin
from evalhub.ui.pages import list_of, show

from ..editor.assistance import code_editor_context
from ..editor.forms import diff
from ..models import EarlierText, Evaluator, Module
from ..modules import services
from ..modules.forms import ModuleForm


@admin.register(Module)
class ModuleAdmin(ProjectAdmin[Module, ModuleForm]):
    form = ModuleForm
    empty_template = "evaluators/no_modules.html"
    list_display = ("module", "used_by", "changed")
    list_display_links = None
    list_filter = ("language",)
    search_fields = ("name", "source")
    ordering = ("name", "language")
    returns_to_row = True

    def get_changelist_instance(self, request: ProjectRequest) -> ChangeList:
        changelist, usage = super().get_changelist_instance(request), services.Usage(request.project.pk)
        for module in changelist.result_list:
            module.dependents = usage.of(module)
        return changelist

    @admin.display(ordering="name")
    def module(self, module: Module) -> str:
        return display.link(module.get_absolute_url(), str(module))

    def used_by(self, module: Module) -> str:
        return render_to_string("evaluators/used_by.html", vars(module)["dependents"]._asdict())

    @admin.display(ordering="updated_at")
    def changed(self, module: Module) -> str:
        return display.when(module.updated_at)

    def get_buttons(self, request: ProjectRequest, obj: Module) -> list[Button]:
        delete = Button("Delete", reverse("admin:evaluators_module_delete", args=[obj.pk]))
        return [*super().get_buttons(request, obj), delete]

    def form_context(self, request: ProjectRequest, obj: Module | None, form: ModuleForm) -> dict[str, Any]:
        evaluators, modules = services.dependents_of(obj) if obj else services.Dependents([], [])
        problems = dict(form.plan.problems) if form.awaits_decision else {}
        rows = [(one, problems.get(one), obj and one.current.modules[obj.name] != obj.source) for one in evaluators]
        rows.sort(key=lambda row: not row[1])
        return code_editor_context(request.project) | {
            "module": obj,
            "evaluators": rows,
            "modules": [(one, problems.get(one)) for one in modules],
        }

    def render_change_form(self, request: ProjectRequest, context: Context, **options: object) -> HttpResponse:
        response = cast(TemplateResponse, super().render_change_form(request, context, **options))
        response.template_name = "evaluators/module_editor.html"
        return response

    def history_view(
        self, request: ProjectRequest, object_id: str, extra_context: Context | None = None
    ) -> HttpResponse:
        """Each text with what it changed. Restoring one sends it to the editor, which checks it like any edit."""
        module = self.get_object(request, object_id)
        earlier = module.earlier_texts.select_related("author").order_by("-pk")
        page = Paginator(earlier, 20).get_page(request.GET.get("page"))
        texts: list[Module | EarlierText] = [*([] if page.has_previous() else [module]), *page]
        before = [*texts[1:], next(iter(earlier[page.end_index() :][:1]), None)]
        rows = [(one, diff(old.source if old else "", one.source)) for one, old in zip(texts, before, strict=True)]
        trail = [list_of(Module), (module, module.get_absolute_url())]
        return show(request, "evaluators/module_history.html", "History", trail, module=module, page=page, rows=rows)

    def save_model(self, request: ProjectRequest, obj: Module, form: ModuleForm, change: bool) -> None:
        moved = services.save_module(form.plan, force=form.decision == "force", author=request.user)
        for evaluator in moved:
            admin.site.get_model_admin(Evaluator).log_change(request, evaluator, f"{evaluator.current.note}.")
        if moved:
            messages.success(request, f"{len(moved)} evaluator{pluralize(len(moved), ' has,s have')} a new version.")
        if left := [f"“{one}”" for one, _ in form.plan.problems]:
            messages.warning(request, f"Left behind, to be mended and saved: {', '.join(left)}.")

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Module]) -> str:
        for module in rows:
            services.refuse_if_used(module, "deleted")
        return "Earlier versions of evaluators keep their own copy of it."

    def delete_model(self, request: ProjectRequest, obj: Module) -> None:
        services.delete_module(obj)

"""Adds to a module's editor what its unsaved text would do to the traffic of each evaluator that uses it."""

from dataclasses import replace

from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.html import format_html_join

from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.extending import extends, panel
from evalhub.ui.pages import editor_action, find
from evaluators.admin.modules import ModuleAdmin
from evaluators.drafts import Draft
from evaluators.models import Evaluator, Module
from evaluators.modules.library import pinned

from .impact import preview_impact
from .places import find_place, places_of


def module_impact(request: ProjectRequest) -> HttpResponse:
    module = find(request, Module.objects, request.GET.get("module"))
    evaluator = find(request, Evaluator.objects.existing(), request.GET.get("evaluator"))
    if (place := find_place(evaluator, request.GET.get("place", ""))) is None:
        raise Http404("The evaluator no longer runs there.")
    module.source = request.POST.get("source", "").replace("\r\n", "\n")
    draft = replace(Draft.of(evaluator), program=pinned(evaluator.current.program, [module]))
    context = {"impact": preview_impact(draft, evaluator, place), "place": place, "evaluator": evaluator}
    return render(request, "previews/module_impact.html", context)


@extends(Module)
class ModulePreviews(ModuleAdmin):
    pages = (editor_action("impact/", module_impact, "module_impact"),)


@panel("module-impact")
def impact_on_each_place(request: ProjectRequest, module: Module, evaluator: Evaluator) -> str:
    """Each preview loads by itself, since there may be many and each takes seconds."""
    query = {"module": module.pk, "evaluator": evaluator.pk}
    return format_html_join(
        "",
        '<p class="muted" hx-post="{}" hx-trigger="load" hx-swap="outerHTML">{}: previewing the impact…</p>',
        ((reverse("admin:module_impact", query=query | {"place": one.key}), one.label) for one in places_of(evaluator)),
    )

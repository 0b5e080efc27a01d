"""Adds rules to the evaluators' pages: which rules run one, attaching it, and what deleting it does to them."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from django.contrib import admin, messages
from django.db.models import F, QuerySet
from django.dispatch import receiver
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html_join

from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.ui import display
from evalhub.ui.admin import Button
from evalhub.ui.extending import extends, panel
from evalhub.ui.pages import editor_action, find
from evaluators.admin.evaluators import EvaluatorAdmin, Home, naming, taken_off
from evaluators.editor.forms import EvaluatorForm
from evaluators.models import Evaluator
from evaluators.overriding import override_removed
from evaluators.services import evaluator_deleting, set_active
from scoring.executions.assignments import gated_by, without_evaluators
from scoring.executions.overrides import Overrides
from scoring.previews.admin import starting_from
from scoring.previews.places import Place, finds_places

from ..figures import count_missed
from ..models import Rule, RuleAssignment
from ..services import attach, detach_from_rules


def attach_to_rule(request: ProjectRequest, pk: str) -> HttpResponse:
    evaluator = find(request, Evaluator.objects.existing(), pk)
    rule = find(request, Rule.objects, request.POST.get("rule"))
    attach(rule, evaluator)
    if "activate" in request.POST:
        set_active(Evaluator.objects.filter(pk=evaluator.pk), True)
    messages.success(request, f"Attached “{evaluator}” to this rule.")
    return redirect(rule)


def dismiss_missed(request: ProjectRequest, pk: str) -> HttpResponse:
    evaluator = find(request, Evaluator.objects.existing(), pk)
    Evaluator.objects.filter(pk=evaluator.pk).update(missed_since=None)
    return redirect(evaluator)


def _rule(request: ProjectRequest) -> Rule | None:
    return find(request, Rule.objects, request.GET["rule"]) if "rule" in request.GET else None


@extends(Evaluator)
class EvaluatorRules(EvaluatorAdmin):
    pages = (
        editor_action("<pk>/attach/", attach_to_rule, "attach_evaluator"),
        editor_action("<pk>/dismiss/", dismiss_missed, "dismiss_missed"),
    )

    def get_list_display(self, request: ProjectRequest) -> list[str]:
        return [*super().get_list_display(request), "on_rules"]

    def get_queryset(self, request: ProjectRequest) -> QuerySet[Evaluator]:
        return super().get_queryset(request).prefetch_related("rules")

    @admin.display(description="Rules")
    def on_rules(self, evaluator: Evaluator) -> str:
        links = (display.link(r.get_absolute_url(), display.clipped(r.name, "narrow")) for r in evaluator.rules.all())
        return format_html_join("", "{}", ([link] for link in links))

    def get_buttons(self, request: ProjectRequest, obj: Evaluator) -> list[Button]:
        return [Button("Put on a new rule", starting_from("rules_rule_add", obj)), *super().get_buttons(request, obj)]

    def get_home(self, request: ProjectRequest) -> Home | None:
        if not (rule := _rule(request)):
            return super().get_home(request)
        return Home("rule", rule.get_absolute_url(), rule.filter, partial(attach, rule))

    def form_context(self, request: ProjectRequest, obj: Evaluator | None, form: EvaluatorForm) -> dict[str, Any]:
        context = super().form_context(request, obj, form)
        if rule := None if obj else _rule(request):
            context["sample_form"].initial["scope"] = rule.stored_target
        return context

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Evaluator]) -> str:
        text, ids = super().deletion_consequence(request, rows), [row.pk for row in rows]
        if rules := Rule.objects.filter(evaluators__in=ids).distinct():
            gated = [one for rule in rules for one in gated_by(rule.assignments, ids)]
            text += taken_off(rows, naming("rule", rules), gated)
        if emptied := [rule for rule in rules if rule.enabled and not without_evaluators(rule.assignments, ids)]:
            text += f" That leaves no evaluator on {naming('rule', emptied)}, which will be disabled."
        return text


@receiver(evaluator_deleting)
def take_off_rules(evaluator: Evaluator, **_: object) -> None:
    detach_from_rules(evaluator)


@receiver(override_removed, sender=Rule)
def note_edit(place: Rule, **_: object) -> None:
    Rule.objects.filter(pk=place.pk).update(revision=F("revision") + 1, updated_at=timezone.now())


@finds_places
def rules_as_places(evaluator: Evaluator) -> Iterable[Place]:
    assigned = RuleAssignment.objects.filter(evaluator=evaluator).select_related("rule")
    for stored in assigned.order_by("-rule__enabled", "rule_id"):
        rule, overrides = stored.rule, Overrides(stored.mapping, stored.parameters)
        conditions, sampling = (evaluator.sample_filter, 1.0) if rule.is_check else (rule.filter, rule.sampling)
        yield Place(f"rule-{rule.pk}", f"Rule “{rule}”", conditions, rule.stored_target, overrides, sampling)


@panel("evaluator-summary")
def its_rules(request: ProjectRequest, evaluator: Evaluator) -> str:
    return render_to_string("rules/of_evaluator.html", {"rules": evaluator.rules.all()})


@panel("evaluator-attach")
def attaching(request: ProjectRequest, evaluator: Evaluator) -> str:
    context = {"evaluator": evaluator, "new_rule_url": starting_from("rules_rule_add", evaluator)}
    other_rules = request.project.rules.exclude(evaluators=evaluator)
    return render_to_string("rules/attach_evaluator.html", context | {"other_rules": other_rules}, request)


@panel("evaluator-notices")
def missed_traffic(request: ProjectRequest, evaluator: Evaluator) -> str:
    """Offer a backfill of each rule for what arrived while the evaluator was blocked, until nothing is left of that."""
    if not evaluator.missed_since or evaluator.is_blocked or request.role < Role.EDITOR:
        return ""
    offers = [
        (rule, size, reverse("admin:scoring_batch_add", query={"rule": rule.pk, "missed": evaluator.pk}))
        for rule, size in count_missed(evaluator)
    ]
    is_running = request.project.batches.filter(missed_by=evaluator, finished_at=None).exists()
    if not offers and not is_running:
        Evaluator.objects.filter(pk=evaluator.pk, state_changed_at=evaluator.state_changed_at).update(missed_since=None)
    context = {"evaluator": evaluator, "offers": offers, "is_running": is_running}
    return render_to_string("rules/missed_traffic.html", context) if offers else ""

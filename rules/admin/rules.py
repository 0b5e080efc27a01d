"""The list of rules, and a rule's page."""

from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string
from django.urls import reverse

from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.ui import display
from evalhub.ui.admin import Button, ProjectAdmin
from evalhub.ui.pages import editor_action, page
from evalhub.ui.records import on_one_row
from evaluators.models import Evaluator
from evaluators.services import set_active
from scoring.batches.forms import RANGE_FIELDS
from scoring.batches.services import measure_batch, store_batch
from scoring.executions.list_filters import EvaluatorFilter

from .. import services
from ..models import Rule
from . import panels
from .forms import RuleForm, initial_from_link


class _AssignedFilter(EvaluatorFilter):
    lookup = "evaluators"


@admin.register(Rule)
class RuleAdmin(ProjectAdmin):
    empty_template = "rules/empty.html"
    list_display = ("rule", "state", "matches", "share", "assigned")
    list_display_links = None
    list_filter = ("enabled", "target", _AssignedFilter)
    search_fields = ("name",)
    actions = ("enable", "disable", "clone", "backfill")
    form = RuleForm
    conditional_fields = {
        "quiet_seconds": "target == 'trace' || target == 'session'",
        "time_limit_seconds": "target == 'request'",
        **dict.fromkeys(["filter", "sampling", "period"], "target != 'request'"),
        **{name: f"target != 'request' && {condition}" for name, condition in RANGE_FIELDS.items()},
    }
    change_form_template = "rules/edit.html"
    side_template = "rules/panels.html"
    pages = (
        page("preview/", panels.preview, "preview_rule", post=Role.VIEWER),
        page("<pk>/counts/", panels.counts, "rule_counts"),
        editor_action("<pk>/clone/", on_one_row(Rule, "clone"), "clone_rule"),
    )

    def get_queryset(self, request: ProjectRequest) -> QuerySet[Rule]:
        return super().get_queryset(request).prefetch_related("evaluators")

    def get_fieldsets(self, request: ProjectRequest, obj: Rule | None = None) -> Any:
        """Django's checks take `evaluators` for the model's relation, and would refuse it in `fieldsets`."""
        target = ("target", "quiet_seconds", "time_limit_seconds")
        return [
            (None, {"fields": ("name", "enabled", target, "filter", "sampling", "evaluators", "period", *RANGE_FIELDS)})
        ]

    def get_changeform_initial_data(self, request: ProjectRequest) -> dict[str, Any]:
        return initial_from_link(request)

    def get_buttons(self, request: ProjectRequest, rule: Rule) -> list[Button]:
        return [
            Button("New evaluator", reverse("admin:evaluators_evaluator_add", query={"rule": rule.pk})),
            Button(
                "Try on past data" if rule.is_check else "Run on past data",
                reverse("admin:scoring_batch_add", query={"rule": rule.pk}),
            ),
            Button("Clone", reverse("admin:clone_rule", args=[rule.pk]), post=True),
            *super().get_buttons(request, rule),
        ]

    def form_context(self, request: ProjectRequest, rule: Rule | None, form: RuleForm) -> dict[str, Any]:
        return {"batches": rule.batches.order_by("-pk")[:5] if rule else []}

    def save_form(self, request: ProjectRequest, form: RuleForm, change: bool) -> Rule:
        """The backfill's targets are counted here, before the transaction begins."""
        rule, data = form.instance, form.cleaned_data
        if not change:
            rule.created_by = request.user
        if data["period"]:
            form.backfill = services.draft_batch(rule, data["period_entries"])
            form.backfill.created_by = request.user
            measure_batch(form.backfill, data["evaluators"])
        return rule

    def save_model(self, request: ProjectRequest, rule: Rule, form: RuleForm, change: bool) -> None:
        services.save_rule(rule, form.cleaned_data["evaluators"])
        if "activate" in request.POST:
            set_active(Evaluator.objects.filter(rules=rule, state=Evaluator.State.INACTIVE), True)
        if form.backfill:
            rule.batches.add(store_batch(form.backfill, form.cleaned_data["evaluators"]))

    def save_related(self, *_: Any) -> None:
        """`save_rule` has stored the assignments."""

    def response_add(self, request: ProjectRequest, rule: Rule, post_url_continue: Any = None) -> HttpResponse:
        self.message_user(request, f"Saved the rule “{rule}”.")
        return redirect(rule.batches.latest("pk") if request.POST.get("period") and not rule.is_check else rule)

    response_change = response_add

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Rule]) -> str:
        in_use = " Checks that name it will be refused." if any(rule.is_check for rule in rows) else ""
        return f"Evaluators and their scores are kept.{in_use}"

    def delete_model(self, request: ProjectRequest, rule: Rule) -> None:
        services.delete_rule(rule)

    @admin.display(ordering="name")
    def rule(self, rule: Rule) -> str:
        return display.link(rule.get_absolute_url(), rule)

    @admin.display(ordering="enabled")
    def state(self, rule: Rule) -> str:
        return display.badge("enabled" if rule.enabled else "disabled")

    @admin.display(description="Filter")
    def matches(self, rule: Rule) -> str:
        return display.clipped("What the application sends" if rule.is_check else str(rule.conditions), "wide")

    @admin.display(description="Scores")
    def share(self, rule: Rule) -> str:
        if rule.is_check:
            return f"Every check, within {rule.time_limit:g} s"
        return f"{display.percent(rule.sampling)} % of {rule.target}s"

    @admin.display(description="Evaluators")
    def assigned(self, rule: Rule) -> str:
        return render_to_string("evaluators/chips.html", {"evaluators": rule.evaluators.all()})

    @admin.action(description="Enable", permissions=["change"])
    def enable(self, request: ProjectRequest, rules: QuerySet[Rule]) -> None:
        self._switch(request, rules, True, "Enabled")
        if rules.filter(enabled=False).exists():
            self.message_user(request, "A rule without evaluators stays disabled.", "warning")

    @admin.action(description="Disable", permissions=["change"])
    def disable(self, request: ProjectRequest, rules: QuerySet[Rule]) -> None:
        self._switch(request, rules, False, "Disabled")
        if any(rule.is_check for rule in rules):
            self.message_user(request, "Checks that name a disabled rule are refused. None of them passes.", "warning")

    def _switch(self, request: ProjectRequest, rules: QuerySet[Rule], enabled: bool, verb: str) -> None:
        changed = services.set_enabled(rules, enabled)
        for rule in changed:
            self.log_change(request, rule, f"{verb}.")
        self.message_user(request, f"{verb} {len(changed)} rule{pluralize(len(changed))}.")

    @admin.action(description="Clone", permissions=["add"])
    def clone(self, request: ProjectRequest, rules: QuerySet[Rule]) -> HttpResponse | None:
        copies = {rule: services.clone_rule(rule) for rule in rules}
        for rule, copy in copies.items():
            self.log_addition(request, copy, f"Cloned from “{rule}”.")
        self.message_user(request, "Cloned. A copy is disabled until you enable it.")
        return redirect(*copies.values()) if len(copies) == 1 else None

    @admin.action(description="Run on past data", permissions=["change"])
    def backfill(self, request: ProjectRequest, rules: QuerySet[Rule]) -> HttpResponse:
        if len(rules) != 1:
            raise ValidationError("Tick one rule. Its count and cost are shown before the batch starts.")
        return redirect(reverse("admin:scoring_batch_add", query={"rule": rules[0].pk}))

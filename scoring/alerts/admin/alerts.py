"""The list of alerts, and an alert's form with the past week beside it."""

from collections.abc import Sequence

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet
from django.forms import model_to_dict
from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize, truncatechars
from django.urls import URLPattern, reverse

from evalhub.lib.ids import parse_id
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.ui import display
from evalhub.ui.addresses import warn_if_refused
from evalhub.ui.admin import Button, ProjectAdmin
from evalhub.ui.pages import find, page

from ...analytics.admin.cards import TrendForm
from ..forms import AlertForm
from ..models import Alert
from ..services import save_alert, suggest_alert
from .preview import render_preview

_LIMITS = (("is_above", "threshold"), ("window_seconds", "min_count"), "with_trials")


@admin.register(Alert)
class AlertAdmin(ProjectAdmin[Alert, AlertForm]):
    empty_template = "alerts/empty.html"
    list_before_template = "alerts/tabs.html"
    side_template = "alerts/past_week.html"
    list_display = ("alert", "state", "last_reading", "notifies")
    list_filter = ("enabled", "measure", "channels")
    search_fields = ("name", "score")
    actions = ("enable", "disable")
    returns_to_row = True
    form = AlertForm
    fieldsets = (
        (None, {"fields": ("name", "enabled")}),
        ("When it fires", {"fields": (("measure", "evaluator"), ("score", "label"), ("source", "variant"), *_LIMITS)}),
        ("Who hears of it", {"fields": ("channels", ("kind", "address"))}),
    )
    conditional_fields = {
        **dict.fromkeys(("score", "source", "variant", "with_trials"), "measure == 'score' || measure == 'no_data'"),
        **dict.fromkeys(("label", "is_above"), "measure == 'score'"),
        "threshold": "measure != 'blocked' && measure != 'no_data'",
        "window_seconds": "measure != 'blocked'",
        "min_count": "measure == 'score' || measure == 'error_rate'",
    }

    def get_urls(self) -> list[URLPattern]:
        return [page("preview/", self.preview, "preview_alert", get=None, post=Role.VIEWER), *super().get_urls()]

    def get_queryset(self, request: ProjectRequest) -> QuerySet[Alert]:
        return super().get_queryset(request).prefetch_related("channels")

    def get_changeform_initial_data(self, request: ProjectRequest) -> dict[str, object]:
        project = request.project
        evaluator = project.evaluators.existing().filter(pk=parse_id(request.GET.get("evaluator"))).first()
        suggested = suggest_alert(project, request.GET.get("score", ""), evaluator, TrendForm(request.GET).parameters)
        return model_to_dict(suggested) | {"channels": list(project.channels.all()[:1])}

    def get_buttons(self, request: ProjectRequest, obj: Alert) -> list[Button]:
        buttons = super().get_buttons(request, obj)
        if obj.state == "firing" and obj.causes_url:
            buttons.insert(0, Button("Why is it failing?", obj.causes_url, role=Role.VIEWER))
        for channel in obj.channels.all()[:2]:
            url = reverse("admin:test_channel", args=[channel.pk], query={"alert": obj.pk})
            buttons.append(Button(f"Send a test to {truncatechars(channel.name, 24)}", url, post=True))
        return buttons

    def form_context(self, request: ProjectRequest, obj: Alert | None, form: AlertForm) -> dict[str, object]:
        return {"events": obj.events.prefetch_related("deliveries__channel").order_by("-pk")[:20]} if obj else {}

    def preview(self, request: ProjectRequest) -> HttpResponse:
        """Shows the form as it is typed. A viewer's form is disabled, so their page names the stored alert."""
        if "stored" in request.POST:
            return render_preview(request, find(request, Alert.objects, request.POST["stored"]))
        stored = self.get_queryset(request).filter(pk=parse_id(request.POST.get("alert"))).first()
        form = self.get_form(request)(request.POST, instance=stored)
        if problems := [error for name in form.errors.keys() - {"name", "address"} for error in form.errors[name]]:
            return render(request, "components/problems.html", {"problems": problems})
        return render_preview(request, form.instance)

    def save_form(self, request: ProjectRequest, form: AlertForm, change: bool) -> Alert:
        warn_if_refused(request, form.cleaned_data["address"])
        return super().save_form(request, form, change)

    def save_model(self, request: ProjectRequest, obj: Alert, form: AlertForm, change: bool) -> None:
        save_alert(obj)
        obj.url = request.build_absolute_uri(obj.get_absolute_url())
        obj.save(update_fields=["url"])

    def save_related(self, request: ProjectRequest, form: AlertForm, formsets: object, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        if form.new_channel:
            form.new_channel.save()
            form.instance.channels.add(form.new_channel)

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Alert]) -> str:
        return "The history of a deleted alert goes with it."

    @admin.action(description="Enable selected alerts", permissions=["change"])
    def enable(self, request: ProjectRequest, alerts: QuerySet[Alert]) -> None:
        self._switch(request, alerts, True, "Enabled")

    @admin.action(description="Disable selected alerts", permissions=["change"])
    def disable(self, request: ProjectRequest, alerts: QuerySet[Alert]) -> None:
        self._switch(request, alerts, False, "Disabled")

    @transaction.atomic
    def _switch(self, request: ProjectRequest, alerts: QuerySet[Alert], enabled: bool, verb: str) -> None:
        changing = Alert.objects.select_for_update().filter(pk__in=alerts.values("pk")).exclude(enabled=enabled)
        for alert in changing:
            alert.enabled = enabled
            save_alert(alert)
            self.log_change(request, alert, f"{verb}.")
        messages.success(request, f"{verb} {len(changing)} alert{pluralize(len(changing))}.")

    @admin.display(ordering="name")
    def alert(self, alert: Alert) -> str:
        return display.clipped(alert.name)

    def state(self, alert: Alert) -> str:
        return display.badge(alert.state)

    def last_reading(self, alert: Alert) -> str:
        return display.clipped(alert.reading, "wide")

    def notifies(self, alert: Alert) -> str:
        return display.clipped(", ".join(map(str, alert.channels.all())) or "Only the overview")

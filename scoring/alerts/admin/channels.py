"""The list of channels, and a channel's form with its deliveries beside it."""

from collections.abc import Sequence

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse

from evalhub.lib.ids import parse_id
from evalhub.projects.middleware import ProjectRequest
from evalhub.ui import display
from evalhub.ui.addresses import warn_if_refused
from evalhub.ui.admin import Button, ProjectAdmin
from evalhub.ui.pages import editor_action, find

from ..delivering import enable, send_test
from ..forms import ChannelForm
from ..models import Alert, Channel
from ..notifications import secrets_of


def _test(request: ProjectRequest, channel: Channel) -> None:
    delivery = send_test(channel)
    if delivery.delivered_at:
        messages.success(request, f"The test was delivered to {channel.name}.")
    else:
        messages.error(request, f"The test was not delivered to {channel.name}. {delivery.log.partition(': ')[2]}")


def test(request: ProjectRequest, pk: str) -> HttpResponse:
    """Leads back to the page of the alert or the channel that the button was on."""
    channel = find(request, Channel.objects, pk)
    _test(request, channel)
    return redirect(channel.alerts.filter(pk=parse_id(request.GET.get("alert"))).first() or channel)


def _enable(request: ProjectRequest, channel: Channel) -> None:
    missed = enable(channel)
    again = f" The latest message of {missed} alert{pluralize(missed)} is being sent again." if missed else ""
    messages.success(request, f"Enabled {channel.name}.{again}")


def enable_again(request: ProjectRequest, pk: str) -> HttpResponse:
    _enable(request, channel := find(request, Channel.objects, pk))
    return redirect(channel)


@admin.register(Channel)
class ChannelAdmin(ProjectAdmin[Channel, ChannelForm]):
    pages = (
        editor_action("<pk>/test/", test, "test_channel"),
        editor_action("<pk>/enable/", enable_again, "enable_channel"),
    )
    empty_template = "alerts/no_channels.html"
    list_before_template = "alerts/tabs.html"
    side_template = "alerts/deliveries.html"
    list_display = ("channel", "kind", "state", "last_delivery")
    list_filter = ("kind",)
    search_fields = ("name",)
    actions = ("send_tests",)
    returns_to_row = True
    form = ChannelForm
    fields = ("kind", "address", "name")

    def get_buttons(self, request: ProjectRequest, obj: Channel) -> list[Button]:
        buttons = [Button("Send a test", reverse("admin:test_channel", args=[obj.pk]), post=True)]
        if obj.disabled_at:
            buttons.append(Button("Enable again", reverse("admin:enable_channel", args=[obj.pk]), post=True))
        return [*super().get_buttons(request, obj), *buttons]

    def save_form(self, request: ProjectRequest, form: ChannelForm, change: bool) -> Channel:
        warn_if_refused(request, form.cleaned_data["address"])
        return super().save_form(request, form, change)

    def save_model(self, request: ProjectRequest, obj: Channel, form: ChannelForm, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if obj.disabled_at and form.cleaned_data.get("address"):
            _enable(request, obj)

    def form_context(self, request: ProjectRequest, obj: Channel | None, form: ChannelForm) -> dict[str, object]:
        if obj is None:
            return {}
        stored = secrets_of(obj) if obj.kind == Channel.Kind.WEBHOOK and self.has_change_permission(request) else None
        deliveries = obj.deliveries.select_related("event__alert").order_by("-pk")[:50]
        return {"secret": stored and stored["signing_secret"], "deliveries": deliveries}

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Channel]) -> str:
        names = ", ".join(f"“{alert}”" for alert in Alert.objects.filter(channels__in=rows).distinct())
        return f"These alerts stay, and no longer send there: {names}." if names else "No alert sends there."

    @admin.action(description="Send a test to selected channels", permissions=["change"])
    def send_tests(self, request: ProjectRequest, channels: QuerySet[Channel]) -> None:
        for channel in channels:
            _test(request, channel)

    @admin.display(ordering="name")
    def channel(self, channel: Channel) -> str:
        return display.clipped(channel.name)

    def state(self, channel: Channel) -> str:
        return display.badge("disabled" if channel.disabled_at else "active")

    def last_delivery(self, channel: Channel) -> str:
        return display.badge(last.status) if (last := channel.deliveries.last()) else "none"

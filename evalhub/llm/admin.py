"""The Models pages: connections, and the project's default model. The evaluators app adds testing to them."""

from collections.abc import Sequence

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils.decorators import method_decorator
from django.views.decorators.debug import sensitive_post_parameters

from evalhub.projects.middleware import ProjectRequest
from evalhub.ui import display
from evalhub.ui.addresses import warn_if_refused
from evalhub.ui.admin import ProjectAdmin, Question

from .forms import ConnectionForm
from .models import Connection, connection_named
from .pricing import admin as _pricing_admin  # noqa: F401
from .providers.cloud_keys import BEDROCK, CLOUDS
from .services import check_connection, delete_connection, save_connection


@admin.register(Connection)
@method_decorator(sensitive_post_parameters(), name="changeform_view")
class ConnectionAdmin(ProjectAdmin[Connection, ConnectionForm]):
    empty_template = "llm/no_connections.html"
    list_display = ("provider", "adapter", "address", "offered", "default", "limits")
    list_filter = ("adapter",)
    search_fields = ("provider", "base_url")
    actions = ("make_default",)
    form = ConnectionForm
    fieldsets = (
        (
            None,
            {
                "fields": (
                    *(("provider", "adapter"), "base_url", "region", "access_key_id", "key", "uses_server_identity"),
                    *("model_names", "is_default", "uses_responses"),
                )
            },
        ),
        ("Limits and headers", {"fields": (("concurrency", "requests_per_minute"), "headers")}),
    )
    conditional_fields = {
        "region": f"{list(CLOUDS)}.includes(adapter)",
        "uses_server_identity": f"{list(CLOUDS)}.includes(adapter)",
        "access_key_id": f"adapter == '{BEDROCK}'",
    }

    def confirm_save(
        self, request: ProjectRequest, obj: Connection, form: ConnectionForm, change: bool
    ) -> Question | None:
        renamed = connection_named(list(request.project.connections.exclude(pk=obj.pk)), obj.provider)
        if renamed is None:
            return None
        return Question(
            f"Take over the name “{obj}”?",
            f"The connection “{renamed}” had this name. Judges saved with it will use this connection instead.",
            "Take it over",
        )

    def save_form(self, request: ProjectRequest, form: ConnectionForm, change: bool) -> Connection:
        warn_if_refused(request, form.cleaned_data["base_url"])
        return super().save_form(request, form, change)

    def save_model(self, request: ProjectRequest, obj: Connection, form: ConnectionForm, change: bool) -> None:
        save_connection(obj, takes_over_name="confirmed" in request.POST)

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Connection]) -> str:
        return "Judges that use a deleted connection are blocked when they next run."

    def delete_model(self, request: ProjectRequest, obj: Connection) -> None:
        delete_connection(obj)

    @admin.action(description="Make its first model the project's default", permissions=["change"])
    def make_default(self, request: ProjectRequest, connections: QuerySet[Connection]) -> None:
        if len(connections) != 1 or not connections[0].model_names:
            raise ValidationError("Select one connection that lists a model.")
        connection = connections[0]
        connection.default_model = connection.default_model or connection.model_names[0]
        check_connection(connection)
        self.log_change(request, save_connection(connection), "Made it the default.")
        messages.success(request, f"The project's default model is {connection.default_model}.")

    def address(self, connection: Connection) -> str:
        return display.clipped(connection.base_url or "the provider's own")

    @admin.display(description="Models")
    def offered(self, connection: Connection) -> str:
        return display.clipped(", ".join(connection.model_names))

    @admin.display(description="Project's default")
    def default(self, connection: Connection) -> str:
        return connection.default_model

    def limits(self, connection: Connection) -> str:
        rate = connection.requests_per_minute
        return f"{connection.concurrency} at a time" + (f", {rate:,} a minute" if rate else "")

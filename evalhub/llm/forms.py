from typing import Any

from django import forms
from django.utils.html import format_html

from evalhub.lib.text import dump_json
from evalhub.ui.forms import HeadersField, LinesField
from evalhub.ui.model_forms import ProjectModelForm

from .providers.cloud_keys import BEDROCK, CLOUDS
from .services import (
    RESPONSES_ADAPTERS,
    USE_RESPONSES,
    check_connection,
    rename_connection,
    set_secrets,
    uses_responses,
)


class ConnectionForm(ProjectModelForm):
    """A stored secret is never shown. One that was just typed stays in a form that is refused."""

    key = forms.CharField(
        label="API key",
        required=False,
        widget=forms.PasswordInput({"autocomplete": "off"}, render_value=True),
        help_text=(
            "Stored encrypted and never shown again. Leave it empty to keep the stored one. For Bedrock, the secret "
            "access key or a Bedrock API key. For Vertex, paste the key file of a service account."
        ),
    )
    access_key_id = forms.CharField(
        label="Access key ID",
        required=False,
        help_text="Enter it together with its secret. Leave it empty for a Bedrock API key, or to keep the stored key.",
    )
    region = forms.CharField(
        required=False, help_text="Such as us-east-1 for Bedrock, or europe-west4 for Vertex, where empty means global."
    )
    uses_server_identity = forms.BooleanField(
        label="Use the server's own cloud identity in place of a key",
        required=False,
        help_text="Whoever runs the server has to allow that for this project.",
    )
    headers = HeadersField()
    model_names = LinesField(label="Models", help_text="One per line. For Azure, the deployments' names.")
    is_default = forms.BooleanField(label="The first of these is the project's default model", required=False)
    uses_responses = forms.BooleanField(
        label="Use the Responses API", required=False, help_text="For OpenAI and Azure, in place of Chat Completions."
    )

    class Meta:
        widgets = {"base_url": forms.TextInput}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        connection, default = self.instance, self.instance.default_model
        self.initial.update(
            model_names=list(dict.fromkeys(filter(None, [default, *connection.model_names]))),
            uses_responses=uses_responses(connection),
            region=connection.region,
            uses_server_identity=connection.uses_server_identity,
            is_default=bool(default) or not self.project.connections.exclude(default_model="").exists(),
        )
        if names := ", ".join(connection.header_names):
            self.fields["headers"].help_text = format_html("Stored: {}. New ones replace these.", names)

    def clean(self) -> dict[str, Any]:
        super().clean()
        data, connection = self.cleaned_data, self.instance
        if self.errors:
            return data
        if data["uses_responses"] and data["adapter"] not in RESPONSES_ADAPTERS:
            self.add_error("uses_responses", "This kind of connection has no Responses API. Clear the box.")
        seen = self.data.get("adapter"), self.data.get("base_url", "").strip()
        if (data["key"] or data["headers"]) and seen != (data["adapter"], data["base_url"]):
            self.add_error(None, "Someone else changed the address or the kind. Check both, and save again.")
        self._clean_cloud(data)
        rename_connection(connection, data["provider"])
        connection.default_model = data["model_names"][0] if data["is_default"] else ""
        connection.config.pop(USE_RESPONSES, None)
        connection.config |= {USE_RESPONSES: True} if data.get("uses_responses") else {}
        return data

    def _clean_cloud(self, data: dict[str, Any]) -> None:
        """Put the region into the config, and the credentials into the one key that a connection stores."""
        config = self.instance.config
        for one in CLOUDS.values():
            config.pop(one.region_key, None)
        if not (cloud := CLOUDS.get(data["adapter"])):
            return
        config |= {cloud.region_key: data["region"]} if data["region"] else {}
        if data["uses_server_identity"]:
            if data["key"]:
                self.add_error("key", "Either enter a key, or use the server's identity.")
            data["key"] = cloud.server_identity
        elif data["adapter"] == BEDROCK and data["access_key_id"]:
            data["key"] = dump_json({"accessKeyId": data["access_key_id"], "secretAccessKey": data["key"]})
        elif self.initial["uses_server_identity"] and not data["key"]:
            self.add_error("key", "Enter a key to use in place of the server's identity.")

    def clean_whole(self) -> None:
        set_secrets(self.instance, self.cleaned_data["key"] or None, self.cleaned_data["headers"] or None)
        check_connection(self.instance)

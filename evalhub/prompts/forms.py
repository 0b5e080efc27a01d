from typing import Any

from django import forms

from evalhub.ui.model_forms import ProjectModelForm

from .models import LATEST, Prompt

_OPTIONS = ("temperature", "max_tokens")
_STARTER = [{"role": "system", "content": "You are a helpful assistant."}, {"role": "user", "content": "{{input}}"}]


class MessagesWidget(forms.Widget):
    """A placeholder is shown with the role "placeholder", and with its name as the content."""

    template_name = "llm/messages.html"

    def format_value(self, value: Any) -> Any:
        return value

    def value_from_datadict(self, data: Any, files: object, name: str) -> list[dict[str, str]]:
        pairs = zip(data.getlist("role"), data.getlist(name), strict=False)
        return [{"role": role, "content": text.replace("\r\n", "\n")} for role, text in pairs]


def split_labels(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _shown_messages(prompt: Prompt) -> list[dict[str, str]]:
    return [
        {"role": "placeholder", "content": m["name"]} if m.get("type") == "placeholder" else m for m in prompt.messages
    ]


class PromptForm(ProjectModelForm):
    """The form starts from one version, and describes the next."""

    type = forms.ChoiceField(choices=[("chat", "Chat messages"), ("text", "One text")], initial="chat")
    content = forms.Field(
        label="Template",
        widget=MessagesWidget,
        help_text="<code>{{name}}</code> is that key of an item's input, and <code>{{input}}</code> is all of it. "
        "<code>@@@langfusePrompt:name=tone|label=production@@@</code> includes a text prompt.",
    )
    temperature = forms.FloatField(required=False, min_value=0, max_value=2)
    max_tokens = forms.IntegerField(label="Token limit", required=False, min_value=1, max_value=10**6)
    labels = forms.CharField(required=False, help_text="The SDK fetches “production” unless it asks for another.")

    class Meta:
        widgets = {"note": forms.TextInput}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        shown = self.instance
        self.is_latest = bool(shown.pk) and LATEST in shown.labels
        self.config = shown.config if isinstance(shown.config, dict) else {}
        self.initial.update({key: self.config.get(key) for key in _OPTIONS}, labels="", note="", content=_STARTER)
        if shown.pk:
            self.initial.update(type=shown.type, content=_shown_messages(shown))
            self.fields["name"].disabled = self.fields["type"].disabled = True

    @property
    def seen(self) -> dict[str, str]:
        """The page also remembers whether it showed the latest version."""
        return super().seen | ({LATEST: "yes"} if self.is_latest else {})

    def next_version(self) -> Prompt:
        data = self.cleaned_data
        chat = [
            {"type": "placeholder", "name": m["content"].strip()} if m["role"] == "placeholder" else m
            for m in data["content"]
        ]
        return Prompt(
            project=self.project,
            name=data["name"],
            content=chat if data["type"] == "chat" else "\n\n".join(m["content"] for m in data["content"]),
            config={k: v for k, v in (self.config | {key: data[key] for key in _OPTIONS}).items() if v is not None},
            labels=split_labels(data["labels"]),
            note=data["note"],
        )

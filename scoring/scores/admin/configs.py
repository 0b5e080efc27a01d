"""The pages of score configs."""

from itertools import count
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.template.defaultfilters import pluralize
from django.utils import timezone

from evalhub.projects.middleware import ProjectRequest
from evalhub.ui import display
from evalhub.ui.admin import ProjectAdmin, Question
from evalhub.ui.forms import LinesField, TextField
from evalhub.ui.model_forms import ProjectModelForm
from evaluators.contract.values import DataType
from scoring.models import ScoreConfig

from ..renaming import follow_rename
from ..services import save_config


class ConfigForm(ProjectModelForm):
    description = TextField(help_text="Reviewers see this as the question.")
    labels = LinesField(label="Categories", required=False, help_text="One per line.")

    class Meta:
        help_texts = {"name": "If you change it, the scores that name this config follow."}
        labels = {
            "data_type": "Type",
            "min_value": "Lowest",
            "max_value": "Highest",
            "lower_is_better": "Lower, or false, is better",
            "is_archived": "Archived: new scores that name it are refused",
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.update(labels=self.instance.labels, data_type=self.instance.data_type or DataType.BOOLEAN.value)
        self.fields["data_type"].disabled = bool(self.instance.pk)
        self.fields["min_value"].required = self.fields["max_value"].required = False

    def clean(self) -> None:
        """A label keeps its number, and a new one gets the next that is free."""
        data, config = self.cleaned_data, self.instance
        numbers = {category["label"]: category["value"] for category in config.categories or []}
        free = (number for number in count() if number not in numbers.values())
        categories = [
            {"label": label, "value": numbers[label] if label in numbers else next(free)}
            for label in data.get("labels", [])
        ]
        config.categories = categories if data.get("data_type") == DataType.CATEGORICAL else None
        if data.get("data_type") != DataType.NUMERIC:
            data.update(min_value=None, max_value=None)


@admin.register(ScoreConfig)
class ScoreConfigAdmin(ProjectAdmin[ScoreConfig, ConfigForm]):
    # Scores refer to a config, so it is archived and never deleted.
    views = ("add", "change", "history")
    empty_template = "scoring/no_configs.html"
    list_before_template = "scoring/score_tabs.html"
    list_display = ("config", "data_type", "allowed", "direction", "state")
    list_filter = ("data_type", "is_archived")
    search_fields = ("name",)
    actions = ("archive",)
    form = ConfigForm
    fields = (
        ("name", "data_type"),
        "description",
        "min_value",
        "max_value",
        "labels",
        "lower_is_better",
        "is_archived",
    )
    conditional_fields = {
        "min_value": "data_type == 'NUMERIC'",
        "max_value": "data_type == 'NUMERIC'",
        "labels": "data_type == 'CATEGORICAL'",
        "lower_is_better": "data_type == 'NUMERIC' || data_type == 'BOOLEAN'",
    }
    change_form_after_template = "scoring/config.html"

    def save_model(self, request: ProjectRequest, obj: ScoreConfig, form: ConfigForm, change: bool) -> None:
        vars(obj)["former_name"] = save_config(obj)

    def response_change(self, request: ProjectRequest, obj: ScoreConfig) -> HttpResponse:
        """The form's transaction has ended here, so the scores can follow in short ones of their own."""
        follow_rename(obj, vars(obj)["former_name"])
        return super().response_change(request, obj)

    @admin.action(description="Archive selected score configs", permissions=["change"])
    def archive(self, request: ProjectRequest, configs: QuerySet[ScoreConfig]) -> HttpResponse | None:
        active = list(configs.filter(is_archived=False))
        these = f"{len(active)} score config{pluralize(len(active))}"
        question = Question(f"Archive {these}?", "New scores that name them are refused. Stored ones stay.", "Archive")
        if asking := self.ask(request, question):
            return asking
        configs.filter(is_archived=False).update(is_archived=True, updated_at=timezone.now())
        for config in active:
            self.log_change(request, config, "Archived.")
        messages.success(request, f"Archived {these}.")
        return None

    @admin.display(ordering="name")
    def config(self, config: ScoreConfig) -> str:
        return display.clipped(config.name)

    def allowed(self, config: ScoreConfig) -> str:
        return display.clipped(", ".join(config.labels) or config.range)

    def direction(self, config: ScoreConfig) -> str:
        return "lower is better" if config.lower_is_better else "higher is better"

    def state(self, config: ScoreConfig) -> str:
        return display.badge("archived" if config.is_archived else "active")

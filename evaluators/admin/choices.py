from typing import Any

from django import forms
from django.utils.html import format_html

from evalhub.display import badge
from evalhub.projects.models import Project

from ..models import Evaluator


class EvaluatorsField(forms.ModelMultipleChoiceField):
    """Tick boxes for a project's evaluators, each with its state."""

    widget = forms.CheckboxSelectMultiple

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(Evaluator.objects.none(), **kwargs)

    def limit_to(self, project: Project) -> None:
        self.queryset = project.evaluators.existing().order_by("name", "pk")

    def label_from_instance(self, evaluator: Any) -> str:
        return format_html("<span>{}</span> {}", evaluator.name, badge(evaluator.state))

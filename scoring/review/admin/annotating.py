"""A person's answers, and the panel that takes them on the page of an observation, a trace or a session."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Manager
from django.http import HttpResponse
from django.shortcuts import render

from evalhub.masking.masks import mask_of
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.traces.models import Observation
from evalhub.ui.forms import Form, TextField
from evalhub.ui.merging import MergingForm
from evalhub.ui.pages import find
from evaluators.contract.values import DataType

from ...models import Score, ScoreConfig
from ..forms import question_label
from ..models import MAX_TEXT_LENGTH, QueueItem
from ..services import Answers, Subject, annotate

_MAX_BUTTONS = 10


def _field(config: ScoreConfig) -> forms.Field:
    """A short scale of whole numbers gets buttons, as labels do."""
    low, high = config.min_value, config.max_value
    if config.data_type == DataType.TEXT:
        return TextField(max_length=MAX_TEXT_LENGTH)
    if config.data_type != DataType.NUMERIC:
        return forms.ChoiceField(choices={label: label for label in config.labels}, widget=forms.RadioSelect)
    if low is not None and high is not None and low % 1 == high % 1 == 0 and 1 < high - low < _MAX_BUTTONS:
        choices = [(str(number), str(number)) for number in range(int(low), int(high) + 1)]
        return forms.TypedChoiceField(choices=choices, coerce=float, widget=forms.RadioSelect)
    return forms.FloatField(min_value=low, max_value=high, widget=forms.NumberInput({"placeholder": config.range}))


class AnswerForm(MergingForm, Form):
    def __init__(
        self, request: ProjectRequest, configs: Manager[ScoreConfig], subject: Subject, item: QueueItem | None = None
    ) -> None:
        """A queue's item requires answers, and starts from those that the person gave in that queue."""
        self.project_id = request.project.pk
        active = list(configs.filter(is_archived=False).order_by("name", "pk"))
        self.configs = {f"config_{config.pk}": config for config in active}
        own = request.project.scores.current().filter(
            author=request.user, source=Score.Source.ANNOTATION, **subject.lookup
        )
        earlier = {f"config_{score.config_id}": score.text or f"{score.number:.15g}" for score in own}
        for answers in item.reviews.filter(reviewer=request.user).values_list("answers", flat=True) if item else ():
            for pk, value in answers.items():
                earlier[f"config_{pk}"] = str(value) if isinstance(value, bool | str) else f"{value:.15g}"
        super().__init__(request.POST if request.method == "POST" else None, initial=earlier)
        for name, config in self.configs.items():
            field = self.fields[name] = _field(config)
            field.label, field.help_text = question_label(config, active), config.description
            field.required = field.widget.is_required = bool(item) and config.data_type != DataType.TEXT
        self.fields["comment"] = TextField(max_length=MAX_TEXT_LENGTH)

    def clean(self) -> dict[str, Any]:
        """Texts are masked here, before any transaction."""
        data, mask = super().clean() or self.cleaned_data, mask_of(self.project_id)
        texts = [name for name, config in self.configs.items() if config.data_type == DataType.TEXT]
        return data | {name: mask.text(data[name]) for name in [*texts, "comment"] if name in data}

    @property
    def answers(self) -> Answers:
        values = {config: self.cleaned_data[name] for name, config in self.configs.items()}
        return {config: value for config, value in values.items() if value not in (None, "")}


def panel(request: ProjectRequest) -> HttpResponse:
    observation = find(request, Observation.objects, request.GET.get("observation"))
    kind = request.GET.get("kind", "observation")
    subject = Subject.of(observation, kind)
    form = AnswerForm(request, request.project.score_configs, subject)
    if form.is_valid():
        try:
            if not subject.trace_id and not subject.session_id:
                raise ValidationError("This observation is not part of a session.")
            annotate(request.project, request.user, subject, form.answers, form.cleaned_data["comment"].strip())
        except ValidationError as error:
            form.add_error(None, error)
        else:
            return HttpResponse(headers={"HX-Refresh": "true"})
    comments = request.project.comments.filter(
        trace_id=subject.trace_id, session_id=subject.session_id, span_id__in=["", observation.span_id], prompt=None
    )
    context = {"form": form, "observation": observation, "kind": kind, "comments": comments.select_related("author")}
    return render(request, "review/panel.html", context | {"can_edit": request.role >= Role.EDITOR})

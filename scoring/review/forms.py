from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.db.models import Q
from django.utils import timezone

from evalhub.traces.admin.selection import newest
from evalhub.ui.forms import FilterField, PercentField, TextField
from evalhub.ui.model_forms import ProjectModelForm
from scoring.scores.filters import LIST_COLUMNS
from scoring.scores.services import is_same_name

from ..models import ScoreConfig
from .filling import MAX_PICKED, conditions_of, pick_of
from .services import check_questions

_QUESTIONS = ScoreConfig.objects.filter(is_archived=False).order_by("name", "pk")


def question_label(config: ScoreConfig, among: Iterable[ScoreConfig]) -> str:
    """Earlier releases allowed two configs of one name, and those have to be told apart."""
    has_twin = any(other != config and is_same_name(other.name, config.name) for other in among)
    return f"{config.name} ({config.data_type.lower()}, config {config.pk})" if has_twin else config.name


class QueueForm(ProjectModelForm):
    instructions = TextField()
    configs = forms.ModelMultipleChoiceField(_QUESTIONS, label="Questions", widget=forms.CheckboxSelectMultiple)
    assignees = forms.ModelMultipleChoiceField(
        User.objects.none(),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        label="Assigned to",
        help_text="The list of queues shows who is meant to review this one. Other editors still can.",
    )
    is_filling = forms.BooleanField(label="Keep it filled from arriving traffic", required=False)
    filter = FilterField(LIST_COLUMNS, label="With the observations that match")
    random_share = PercentField(
        label="Plus at random, in percent",
        help_text="Of those that meet the other conditions, whatever their scores. "
        "Without a condition on a score, only this share is taken.",
    )
    from_past = forms.IntegerField(
        label="Also take, from the past, the newest", required=False, min_value=1, max_value=MAX_PICKED
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["is_filling"] = bool(self.instance.filling_since)
        self.fields["reviewers"].required = False
        assigned = self.instance.assignees.values("pk") if self.instance.pk else []
        members = User.objects.filter(Q(pk__in=self.project.memberships.values("user")) | Q(pk__in=assigned))
        self.fields["assignees"].queryset = members.order_by("username")  # type: ignore[attr-defined]
        questions = list(_QUESTIONS.filter(project=self.project))
        self.fields["configs"].label_from_instance = lambda config: question_label(config, questions)  # type: ignore[attr-defined]

    def clean_reviewers(self) -> int:
        wanted = self.cleaned_data["reviewers"]
        return int(self.instance.reviewers if wanted is None else wanted)

    def clean_configs(self) -> Iterable[ScoreConfig]:
        configs: Iterable[ScoreConfig] = self.cleaned_data["configs"]
        check_questions(configs)
        return configs

    def clean_whole(self) -> None:
        """The observations to add are looked for here, since a search must not run in the write transaction."""
        queue, data = self.instance, self.cleaned_data
        queue.filling_since = (queue.filling_since or timezone.now()) if data["is_filling"] else None
        self.observation_ids: list[int] = []
        if data["is_filling"] and data["from_past"]:
            self.observation_ids = newest(self.project.observations.filter(conditions_of(queue)), data["from_past"])
        self.picks = [pick_of(self.project, self.request.GET)] if "picked" in self.request.GET else []
        self.observation_ids += [pk for pick in self.picks for pk in pick.observation_ids]

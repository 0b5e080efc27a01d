from typing import Any, cast

from django import forms
from django.db.models import Q

from evalhub.ui.model_forms import ProjectModelForm

from ..analytics.trends import score_names
from ..models import Score
from .models import Alert, Channel
from .notifications import secrets_of, set_address
from .readings import Gauge

Measure = Alert.Measure
_RECENT_SCORES = 5000
_WATCHED = ("measure", "score", "label", "source", "variant", "evaluator", "with_trials")
_ADDRESSES = "The webhook's URL, Slack's incoming webhook, or an email address."
_UNTICK = "$root.dataset.chosen || $root.querySelectorAll('[name=channels]').forEach(box => box.checked = false)"


class ChannelForm(ProjectModelForm):
    address = forms.CharField(max_length=2000, help_text=_ADDRESSES)

    class Meta:
        widgets = {"name": forms.TextInput({"maxlength": 200})}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.fields["kind"].disabled, self.fields["address"].required = True, False
            self.fields["address"].help_text = "Stored encrypted. Leave it empty to keep the stored one."

    def clean_whole(self) -> None:
        stored = secrets_of(self.instance)
        if address := self.cleaned_data["address"] or (stored and not self.instance.name and stored["address"]):
            try:
                set_address(self.instance, address)
            except forms.ValidationError as error:
                self.add_error("address", error)


class AlertForm(ProjectModelForm):
    """It can also make a channel, which is then its unsaved `new_channel`."""

    score = forms.ChoiceField(required=False)
    source = forms.ChoiceField(
        label="Given by",
        choices=[("", "Decided at the next check"), *Score.Source.choices],
        required=False,
    )
    variant = forms.ChoiceField(label="With the parameters", required=False)
    kind = forms.ChoiceField(
        label="Kind of a new channel", choices=Channel.Kind.choices, required=False, initial=Channel.Kind.WEBHOOK.value
    )
    address = forms.CharField(label="Address of a new channel", max_length=2000, required=False, help_text=_ADDRESSES)
    new_channel: Channel | None = None

    class Meta:
        widgets = {"label": forms.TextInput, "channels": forms.CheckboxSelectMultiple}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        names = sorted({*score_names(self.project), self.initial.get("score", ""), self.data.get("score", "")} - {""})
        score = cast(forms.ChoiceField, self.fields["score"])
        score.choices = [("", "None: any observation"), *zip(names, names, strict=True)]
        recent = self.project.scores.order_by("-timestamp").values_list("variant", flat=True)[:_RECENT_SCORES]
        variants = sorted({*recent, self.initial.get("variant", ""), self.data.get("variant", "")} - {""})
        variant = cast(forms.ChoiceField, self.fields["variant"])
        variant.choices = [("", "The defaults, or the usual"), *zip(variants, variants, strict=True)]
        if not self.instance.pk and not self.is_bound:
            # The first channel is only a suggestion, which gives way to a new address unless the ticks were touched.
            self.fields["channels"].widget.attrs["x-on:change"] = "$root.dataset.chosen = true"
            self.fields["address"].widget.attrs["x-on:input.once"] = _UNTICK
        # An alert whose evaluator was deleted must not start to watch all the others because someone saves it.
        offered = Q(deleted_at=None) | Q(pk=self.instance.evaluator_id)
        evaluator = cast(forms.ModelChoiceField, self.fields["evaluator"])
        evaluator.queryset, evaluator.empty_label = self.project.evaluators.filter(offered).order_by("name"), "Any"

    def clean_address(self) -> str:
        if address := self.cleaned_data["address"]:
            self.new_channel = Channel(project=self.project, kind=self.cleaned_data.get("kind") or Channel.Kind.WEBHOOK)
            set_address(self.new_channel, address)
        return address

    def clean(self) -> None:
        data = self.cleaned_data
        measure, threshold = data.get("measure", ""), data.get("threshold")
        if self.instance.pk and "score" in self.changed_data and "source" not in self.changed_data:
            # The stored source was that of the former score.
            data["source"] = ""
        if data.get("evaluator") and data.get("source") not in (None, "", Score.Source.EVAL):
            self.add_error("source", "An evaluator's scores are given by that evaluator. Choose it, or no evaluator.")
        if measure in (Measure.ERROR_RATE, Measure.COST):
            data["is_above"] = True
        if measure in (Measure.NO_DATA, Measure.BLOCKED):
            data["threshold"] = 0
        elif threshold is None:
            self.add_error("threshold", "Enter a threshold.")
        elif measure == Measure.SCORE and not data.get("score"):
            self.add_error("score", "Choose a score.")
        else:
            gauge = Gauge(Alert(project=self.project, **{name: data[name] for name in _WATCHED if name in data}))
            if gauge.problem:
                self.add_error("label", gauge.problem)
            elif gauge.is_rate and not 0 <= threshold <= 1:
                hint = f"For {threshold:g} %, enter {threshold / 100:g}."
                self.add_error("threshold", f"A rate is a share from 0 to 1. {hint}")

"""The page that starts a pairwise judging, with its cost, and the buttons of one that has been started."""

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse

from evalhub.lib.text import dump_json, parse_json
from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.admin import Question, ask
from evalhub.ui.forms import Form, TextField
from evalhub.ui.pages import find, list_of, redirect_back, show
from evaluators.editor.forms import model_choices

from ..comparison import Comparison
from ..models import Experiment, Judging
from ..pairwise import services
from ..pairwise.judge import USUAL_CRITERIA
from ..results import Results
from ..services import CANCELLED
from .comparing import named_runs


class JudgingForm(Form):
    criteria = TextField(3, label="The question for the judge", required=True, max_length=services.MAX_CRITERIA_LENGTH)
    model = forms.ChoiceField(required=False)
    plan: services.Plan | None = None

    def __init__(self, data: QueryDict | dict[str, str], comparison: Comparison, chosen: Judging) -> None:
        super().__init__(data)
        self.comparison = comparison
        project = comparison.baseline.experiment.project
        self.fields["model"].choices = model_choices(project, chosen.provider, chosen.model)  # type: ignore[attr-defined]

    def clean(self) -> None:
        if not self.errors:
            data = self.cleaned_data
            self.plan = services.plan_judging(self.comparison, data["criteria"], *parse_json(data["model"] or "[]"))


def _results_url(baseline: Experiment, candidate: Experiment) -> str:
    return reverse("admin:experiment_results", query={"baseline": baseline.public_id, "candidate": candidate.public_id})


def start(request: ProjectRequest) -> HttpResponse:
    """A POST without `start` only renews the estimate. With `judging` in the address, that one is gone on with."""
    if len(runs := named_runs(request)) != 2:
        raise Http404("A pairwise judging needs a baseline and one other run.")
    pk = request.GET.get("judging")
    chosen = find(request, Judging.objects, pk) if pk else Judging(criteria=USUAL_CRITERIA)
    initial = {"criteria": chosen.criteria, "model": dump_json([chosen.provider, chosen.model]) if pk else ""}
    form = JudgingForm(request.POST or initial, Comparison(*map(Results, runs)), chosen)
    back = _results_url(*runs)
    if form.is_valid() and form.plan and "start" in request.POST:
        services.start_judging(form.plan)
        return redirect(back)
    trail = [list_of(Experiment), ("Comparison", back)]
    return show(request, "experiments/judging.html", "Judge pairwise", trail, form=form, runs=runs, back=back)


def change(request: ProjectRequest, pk: str) -> HttpResponse:
    judging, action = find(request, Judging.objects, pk), request.POST.get("do")
    back = _results_url(judging.baseline, judging.candidate)
    if action == "cancel":
        services.stop_judging(judging, CANCELLED)
    elif action == "delete":
        question = Question(f"Delete the judging “{judging}”?", "The judge's answers are deleted with it.", "Delete")
        if asking := ask(request, question, [("Comparison", back)]):
            return asking
        services.delete_judging(judging)
    elif action == "retry":
        comparison = Comparison(Results(judging.baseline), Results(judging.candidate))
        try:
            services.start_judging(services.plan_judging(comparison, judging.criteria, judging.provider, judging.model))
        except ValidationError as error:
            messages.error(request, " ".join(error.messages))
    return redirect_back(request, back)

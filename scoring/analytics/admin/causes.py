"""The page "Why is it failing?", of a score's period, a batch, an experiment or an alert."""

from typing import NamedTuple

from django import forms
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from evalhub.lib.ids import parse_id
from evalhub.lib.numbers import short_number
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.ui.forms import Form
from evalhub.ui.pages import find, list_of, page, show
from evaluators.contract.values import DataType
from scoring.alerts.models import Alert
from scoring.alerts.watching import Watch
from scoring.experiments.models import Experiment
from scoring.models import Batch
from scoring.scores.parts import Part
from scoring.scores.selection import ScoreSelection
from scoring.scores.summaries import headline_number

from ..causes.failing import SIDES, Choice, misfits
from ..causes.finding import Causes, can_find_themes
from ..causes.naming import name_themes
from ..causes.segments import Segment
from ..periods import Period
from ..trends import latest_name
from .cards import TrendForm

_MAX_LABELS = 20


class _Subject(NamedTuple):
    selection: ScoreSelection
    trail: list[tuple[object, str]]
    period: Period | None = None
    choice: Choice = Choice()


class FailingForm(Form):
    side = forms.ChoiceField(label="Side", choices=[(side, side) for side in SIDES], required=False)
    cutoff = forms.FloatField(label="Cutoff", required=False)
    fails = forms.Field(label="Labels", required=False, widget=forms.MultipleHiddenInput)

    @property
    def given(self) -> tuple[str | None, float | None, list[str]]:
        """What is not valid counts as not given."""
        self.is_valid()
        return self.cleaned_data.get("side"), self.cleaned_data.get("cutoff"), self.cleaned_data.get("fails") or []


def _subject(request: ProjectRequest) -> _Subject:
    project, given, form = request.project, request.GET, TrendForm(request.GET)
    if "alert" in given:
        alert = find(request, Alert.objects, given["alert"])
        if alert.measure != Alert.Measure.SCORE:
            raise Http404("This alert does not watch a score's value.")
        watch = Watch(alert)
        return _Subject(
            watch.selection, [list_of(Alert), (alert, alert.get_absolute_url())], watch.period, watch.choice
        )
    name = form.parameters.get("name") or latest_name(project)
    owner: Batch | Experiment
    if "batch" in given:
        owner = find(request, Batch.objects, given["batch"])
        part = Part(batch_id=owner.pk)
    elif "experiment" in given:
        owner = find(request, Experiment.objects, given["experiment"])
        part = Part(experiment_id=owner.pk, version_id=parse_id(given.get("version")) or None)
    else:
        trend = form.trend(project, name)
        return _Subject(trend.selection, [(name, reverse("admin:analytics", query=form.parameters))], trend.period)
    selection = ScoreSelection(
        project_id=project.pk,
        name=name,
        source=form.parameters.get("source"),
        variant=form.parameters.get("variant", ""),
        evaluator_id=parse_id(given.get("evaluator")) or None,
        with_trials=True,
        part=part,
    )
    # The page that leads here names the source, and the type where it knows of several.
    kinds = selection.where(data_type=given.get("type") if given.get("type") in list(DataType) else None).scores()
    for source, data_type in kinds.values_list("source", "data_type")[:1]:
        selection = selection.where(source=source, data_type=data_type)
    return _Subject(selection, [list_of(type(owner)), (owner, owner.get_absolute_url())])


def _causes(request: ProjectRequest, subject: _Subject) -> Causes:
    return Causes(subject.selection, subject.choice.changed(*FailingForm(request.GET).given), subject.period)


def _ways_on(request: ProjectRequest, selection: ScoreSelection) -> dict[str, object]:
    pages = {"Observations": "admin:traces_observation_changelist"}
    if request.role >= Role.EDITOR:
        pages |= {"To a dataset": "admin:collect_items", "To review": "admin:collect_for_review"}
    return {"url": selection.url, "ways": [(label, selection.observations_url(to)) for label, to in pages.items()]}


def causes(request: ProjectRequest) -> HttpResponse:
    subject, form = _subject(request), FailingForm(request.GET)
    found = _causes(request, subject)
    for name, problem in misfits(subject.selection, found.glance.labels, *form.given).items():
        form.add_error(name, problem)
    failing, dip = found.failing, found.dip
    labels = sorted({*failing.labels, *(label for label, _ in found.glance.labels.most_common(_MAX_LABELS))})
    changes = [
        {"change": one, "title": found.title_of(one.key)}
        | _ways_on(request, found.failures_in(one.key).where(start=dip.edges[1], end=dip.edges[2]))
        for one in (dip.changes if dip else ())
        if dip
    ]
    return show(
        request,
        "analytics/causes.html",
        "Why is it failing?",
        subject.trail,
        causes=found,
        selection=subject.selection,
        problems=form.problems,
        kept=[(key, value) for key, value in request.GET.items() if key not in form.fields],
        periods=TrendForm(request.GET)["period"] if subject.period and "alert" not in request.GET else "",
        labels=[(label, failing.holds(0, label)) for label in labels],
        whole=_ways_on(request, found.sample.failing),
        changes=changes,
        segments=[_segment_row(request, found, one) for one in found.segments],
        comments=[{"group": one} | _ways_on(request, found.failures_with(one)) for one in found.comments],
        has_science=can_find_themes(),
    )


def _segment_row(request: ProjectRequest, found: Causes, segment: Segment) -> dict[str, object]:
    is_numeric = found.failing.data_type == DataType.NUMERIC
    return _ways_on(request, found.failures_in(segment.key)) | {
        "segment": segment,
        "title": found.title_of(segment.key),
        "aliases": [found.title_of(key) for key in segment.aliases],
        "without": [found.title_of(key) for key in segment.without],
        "means": [headline_number(mean, False) for mean in found.means(segment)] if is_numeric else [],
        "p": "p < 0.0001" if segment.p_value < 0.0001 else f"p = {short_number(segment.p_value, 2)}",
    }


def themes(request: ProjectRequest) -> HttpResponse:
    """It loads by itself, since clustering is slow. A POST has the project's model name the themes."""
    found = _causes(request, _subject(request))
    groups, problem = list(found.themes()), ""
    if request.method == "POST":
        groups, problem = name_themes(request.project.pk, groups)
    context = {
        "causes": found,
        "themes": [{"theme": one} | _ways_on(request, one.selection) for one in groups],
        "problem": problem,
        "is_named": request.method == "POST" and not problem,
        "can_edit": request.role >= Role.EDITOR,
    }
    return render(request, "analytics/causes_themes.html", context)


URLS = [
    page("analytics/causes/", causes, "causes"),
    page("analytics/causes/themes/", themes, "cause_themes", post=Role.EDITOR),
]

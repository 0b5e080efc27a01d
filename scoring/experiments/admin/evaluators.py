"""Adds datasets to the evaluators' pages: starting an evaluator for a dataset, and what deleting one does to them."""

from collections.abc import Sequence
from functools import partial

from django.dispatch import receiver
from django.urls import reverse

from evalhub.datasets.models import Dataset
from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.extending import extends
from evalhub.ui.pages import find
from evaluators.admin.evaluators import EvaluatorAdmin, Home, naming, taken_off
from evaluators.models import Evaluator
from evaluators.services import evaluator_deleting
from scoring.executions.assignments import gated_by, load_assignments
from scoring.previews.forms import typed_initial
from scoring.previews.places import items_of

from ..forecasts import item_samples
from ..services import attach_to_dataset, detach_from_datasets


@extends(Evaluator)
class EvaluatorDatasets(EvaluatorAdmin):
    def get_home(self, request: ProjectRequest) -> Home | None:
        if "dataset" not in request.GET:
            return super().get_home(request)
        dataset = find(request, Dataset.objects, request.GET["dataset"])
        url = reverse("admin:dataset_evaluators", args=[dataset.pk])
        origin = "stored" if dataset.experiments.exists() else "typed"
        sample = typed_initial(samples[0]) | {"origin": origin} if (samples := item_samples(dataset)) else {}
        return Home("dataset", url, items_of(dataset.pk), partial(attach_to_dataset, dataset), sample)

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Evaluator]) -> str:
        text, ids = super().deletion_consequence(request, rows), [row.pk for row in rows]
        if datasets := Dataset.objects.filter(stored_assignments__evaluator__in=rows).distinct():
            gated = [one for row in datasets for one in gated_by(load_assignments(row.stored_assignments), ids)]
            text += taken_off(rows, naming("dataset", datasets), gated)
        return text


@receiver(evaluator_deleting)
def take_off_datasets(evaluator: Evaluator, **_: object) -> None:
    detach_from_datasets(evaluator)

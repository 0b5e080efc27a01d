"""A LangSmith project with a dataset is an experiment, and any other is an environment of the evalhub project."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Any
from uuid import UUID, uuid4

from django.core.exceptions import ValidationError
from django.db.models import Min, QuerySet
from django.utils import timezone
from django.utils.text import slugify
from msgspec import Meta
from rest_framework.exceptions import NotFound

from evalhub.api.errors import ConflictError
from evalhub.datasets.models import fingerprint
from evalhub.db import SCORES, write_transaction
from evalhub.masking.masks import mask_of
from evalhub.projects.models import Project
from evalhub.traces.ingest.mapping import clean_environment
from evalhub.traces.services import delete_traces
from scoring.experiments.intake import open_experiment
from scoring.experiments.models import Experiment
from scoring.experiments.services import delete_experiment

from . import evaluator_runs
from .examples import version_as_of
from .ids import Kind
from .models import MAX_NAME_LENGTH, TracingProject
from .reading import Json, Strict, as_object
from .runs import SCOPE

DEFAULT_NAME = "default"
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
_Count = Annotated[int, Meta(ge=0, le=10**9)]
_OF_EXPERIMENTS = "experiment"
_TRACING_PROJECTS = "tracing projects"
# An experiment's runs are looked for from this long before its start, since clocks differ.
_CLOCK_MARGIN = timedelta(hours=1)


class ProjectChange(Strict):
    name: Name | None = None
    description: str | None = None
    extra: Json | None = None
    end_time: datetime | None = None


class NewProject(ProjectChange):
    id: UUID | None = None
    start_time: datetime | None = None
    reference_dataset_id: UUID | None = None
    num_examples: _Count | None = None
    num_repetitions: _Count = 1
    # These only announce scores, which an experiment's page lists as they arrive.
    evaluator_keys: list[str] = []


def tracing_projects(project: Project) -> QuerySet[TracingProject]:
    return TracingProject.objects.filter(project=project).select_related("experiment__dataset")


def find_tracing_project(project: Project, id: UUID) -> TracingProject:
    if row := tracing_projects(project).filter(uuid=id).first():
        return row
    raise NotFound(f"There is no LangSmith project {id} here.")


def create_tracing_project(project: Project, new: NewProject, *, may_exist: bool = False) -> TracingProject:
    _mask(project.pk, new)
    name, id, own = new.name or DEFAULT_NAME, new.id or uuid4(), tracing_projects(project)
    with write_transaction(project.pk, _TRACING_PROJECTS, SCORES):
        if same := own.filter(name=name).first() or own.filter(uuid=id).first():
            if may_exist:
                return same
            raise ConflictError(f"The project “{same}” already exists.")
        row = TracingProject(project=project, uuid=id, name=name, start_time=new.start_time or timezone.now())
        _fill(row, new)
        if new.reference_dataset_id:
            row.experiment, row.environment = _open(row, new, new.reference_dataset_id), _OF_EXPERIMENTS
            row.is_uncounted = not new.num_examples
        elif name == evaluator_runs.PROJECT:
            row.environment = evaluator_runs.ENVIRONMENT
        else:
            row.environment = _free_environment(name, own.filter(experiment=None))
        row.save()
    return row


def _free_environment(name: str, others: QuerySet[TracingProject]) -> str:
    """The name as far as an environment can spell it. A digest tells apart names that would come out the same."""
    plain = clean_environment(slugify(name.replace(".", "-").replace("/", "-")))
    is_lost = plain == DEFAULT_NAME != name
    if is_lost or plain == evaluator_runs.ENVIRONMENT or others.filter(environment=plain).exists():
        return f"{'project' if is_lost else plain[:31]}-{fingerprint(name)[:8]}"
    return plain


def _open(row: TracingProject, new: NewProject, dataset_id: UUID) -> Experiment:
    if not (dataset := row.project.datasets.filter(pk=Kind.DATASET.number(dataset_id)).first()):
        raise ValidationError(f"This project has no dataset {dataset_id}.")
    experiment = Experiment(project=row.project, public_id=str(row.uuid), created_at=row.start_time, **_shown(row))
    experiment.dataset, experiment.dataset_version = dataset, dataset.version
    experiment.repetitions = max(new.num_repetitions, 1)
    open_experiment(experiment)
    if new.num_examples:
        # It may run on a split, and then lacks none of the other items.
        experiment.expected_items = new.num_examples
        experiment.save(update_fields=["expected_items"])
    return experiment


def _mask(project_id: int, change: ProjectChange) -> None:
    mask = mask_of(project_id)
    change.description, change.extra = mask.data(change.description), mask.data(change.extra)


def _fill(row: TracingProject, change: ProjectChange) -> None:
    for field in ProjectChange.__struct_fields__:
        if (value := getattr(change, field)) is not None:
            setattr(row, field, value)


def _shown(row: TracingProject) -> dict[str, Any]:
    return {"name": row.name, "description": row.description, "metadata": (row.extra or {}).get("metadata")}


def change_tracing_project(row: TracingProject, change: ProjectChange) -> None:
    """Its environment stays when it is renamed, since rules and stored runs name it."""
    _mask(row.project_id, change)
    with write_transaction(row.project_id, _TRACING_PROJECTS, SCORES):
        row.refresh_from_db()
        _fill(row, change)
        if tracing_projects(row.project).filter(name=row.name).exclude(pk=row.pk).exists():
            raise ConflictError(f"The project “{row}” already exists.")
        row.save()
        Experiment.objects.filter(pk=row.experiment_id or 0).update(**_shown(row))
        _take_stated_version(row)
    count_examples(row)


def _stated(row: TracingProject) -> Json:
    """When `evaluate` has run its last example, it adds their splits and their latest change to the metadata."""
    return as_object("metadata", (row.extra or {}).get("metadata")) or {}


def _take_stated_version(row: TracingProject) -> None:
    """The version of that change holds until an item is next added or edited."""
    moment = _stated(row).get("dataset_version")
    if isinstance(moment, str) and row.experiment and (dataset := row.experiment.dataset):
        with suppress(NotFound):
            version = version_as_of(dataset, moment)
            following = dataset.items.filter(added_in__gt=version).aggregate(first=Min("added_in"))["first"]
            if version and following:
                later = Experiment.objects.filter(pk=row.experiment.pk, dataset_version__gte=following)
                later.update(dataset_version=following - 1)


def count_examples(row: TracingProject) -> None:
    """Once it has ended, an uncounted experiment expects the examples that it has runs of. More may yet arrive."""
    if row.is_uncounted and "dataset_splits" in _stated(row):
        runs = row.project.observations.filter(row.holds(), start_time__gte=row.start_time - _CLOCK_MARGIN)
        with write_transaction(row.project_id, SCORES):
            count = runs.filter(is_item_root=True).values("item_id").distinct().count()
            Experiment.objects.filter(pk=row.experiment_id or 0).update(expected_items=max(count, 1))


def delete_tracing_project(row: TracingProject) -> None:
    """Its runs go with it. Traces that Langfuse's SDK or OpenTelemetry sent to the same environment stay."""
    runs = row.project.observations.filter(row.holds())
    delete_traces(row.project, runs.filter(content__details__contains=f'"scope":"{SCOPE}'))
    if row.experiment:
        delete_experiment(row.experiment)
    else:
        row.delete()


def named_projects(project: Project, names: Iterable[str]) -> dict[str, TracingProject]:
    """As in LangSmith, a project begins to exist with its first run."""
    wanted = set(names)
    found = {row.name: row for row in tracing_projects(project).filter(name__in=wanted)} if wanted else {}
    missing = sorted(wanted - found.keys())
    return found | {name: create_tracing_project(project, NewProject(name=name), may_exist=True) for name in missing}


def dataset_uuid(row: TracingProject) -> str | None:
    return Kind.DATASET.uuid(pk) if (pk := row.experiment and row.experiment.dataset_id) else None


def as_session(row: TracingProject) -> Json:
    return {
        "id": str(row.uuid),
        "tenant_id": Kind.WORKSPACE.uuid(row.project_id),
        "name": row.name,
        "description": row.description or None,
        "extra": row.extra,
        "start_time": row.start_time,
        "end_time": row.end_time,
        "reference_dataset_id": dataset_uuid(row),
        "num_examples": row.experiment.expected_items if row.experiment else None,
    }

from collections.abc import Sequence

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from evalhub.datasets.models import Dataset
from evalhub.db import SCORES, among, delete_in_steps, write_transaction
from evalhub.lib.secrets import UnreadableError, seal, unseal
from evalhub.work.wakeups import Work, wake
from evaluators.models import Evaluator
from scoring.executions.assignments import Assignment, load_assignments, validate_assignments, without_evaluators
from scoring.executions.retrying import retry_executions
from scoring.models import Execution
from scoring.scores.models import OF_EXPERIMENT

from .intake import id_of_run, open_experiment
from .models import DatasetAssignment, Experiment
from .results import Results

CANCELLED = "It was cancelled."
_ROWS_PER_STEP = 1000


@transaction.atomic
def set_dataset_assignments(dataset: Dataset, assignments: Sequence[Assignment]) -> None:
    rows = [
        DatasetAssignment(dataset=dataset, **assignment.columns()) for assignment in validate_assignments(assignments)
    ]
    dataset.stored_assignments.all().delete()
    DatasetAssignment.objects.bulk_create(rows)


def attach_to_dataset(dataset: Dataset, evaluator: Evaluator) -> None:
    if not dataset.stored_assignments.filter(evaluator=evaluator).exists():
        set_dataset_assignments(dataset, [*load_assignments(dataset.stored_assignments), Assignment(evaluator)])


def detach_from_datasets(evaluator: Evaluator) -> None:
    for dataset in Dataset.objects.filter(stored_assignments__evaluator=evaluator):
        set_dataset_assignments(
            dataset, without_evaluators(load_assignments(dataset.stored_assignments), [evaluator.pk])
        )


def checked_version(dataset: Dataset, version: int | None) -> int:
    if version is not None and not 0 < version <= dataset.version:
        raise ValidationError(f"The dataset “{dataset}” has no version {version}. Its newest is {dataset.version}.")
    return version or dataset.version


def start_experiment(
    experiment: Experiment, assignments: Sequence[Assignment], version: int | None = None
) -> Experiment:
    """Save a run that evalhub makes itself, over that version of its dataset, or else over the present one."""
    dataset = experiment.dataset
    assert dataset
    experiment.dataset_version, experiment.queued_to = checked_version(dataset, version), 0
    if not dataset.active_items(version).exists():
        raise ValidationError(f"The dataset “{dataset}” has no items{f' in version {version}' if version else ''}.")
    experiment.public_id = id_of_run(dataset, experiment.name)
    with write_transaction(experiment.project_id, SCORES):
        if experiment.project.experiments.filter(public_id=experiment.public_id).exists():
            raise ValidationError(f"The dataset has a run named “{experiment}” already.")
        open_experiment(experiment, validate_assignments(assignments))
        wake(Work.EXPERIMENT)
    return experiment


def stop_experiment(experiment: Experiment, reason: str = CANCELLED) -> None:
    """What has not run counts as missing. Workers drop its tasks."""
    Experiment.objects.filter(pk=experiment.pk, stopped="").update(stopped=reason, queued_to=None)
    wake(Work.EXPERIMENT)


def retry_experiment(run: Results) -> bool:
    """Retry the evaluators that gave no score, and the tasks of a run that evalhub makes. Return whether any was."""
    experiment = run.experiment
    ids = [one.pk for result in run.all for one in result.unfinished if one.problem]
    count = retry_executions(experiment.project_id, Execution.objects.filter(among("pk", ids)))
    if has_tasks := experiment.kind != Experiment.Kind.SENT and bool(experiment.stopped or run.has_gaps):
        _retry_tasks(experiment)
    return has_tasks or count > 0


def _retry_tasks(experiment: Experiment) -> None:
    """Run the items that failed, and those that a stop left out."""
    failed = experiment.items.filter(is_failed=True, due_at=None)
    with write_transaction(experiment.project_id, SCORES):
        Experiment.objects.filter(pk=experiment.pk).update(stopped="", queued_to=0)
    while ids := list(failed.values_list("pk", flat=True)[:_ROWS_PER_STEP]):
        now = timezone.now()
        experiment.items.filter(pk__in=ids).update(
            is_failed=False, observation=None, attempts=0, due_at=now, queued_at=now
        )
    wake(Work.EXPERIMENT)


def correct_headers(experiment: Experiment, headers: dict[str, str]) -> None:
    """Each takes the place of the stored header of its name. The others stay, unless they can no longer be read."""
    names = {name.lower() for name in headers}
    kept = {name: value for name, value in stored_headers(experiment).items() if name.lower() not in names}
    Experiment.objects.filter(pk=experiment.pk).update(secrets=seal(kept | headers))


def stored_headers(experiment: Experiment) -> dict[str, str]:
    try:
        return unseal(experiment.secrets)
    except UnreadableError:
        return {}


def delete_experiment(experiment: Experiment) -> None:
    """Its traces stay, with their scores."""
    stop_experiment(experiment)
    delete_in_steps(experiment.items.all())
    delete_in_steps(experiment.replaced_results.all())
    experiment.project.scores.filter(OF_EXPERIMENT, experiment_id=experiment.public_id).delete()
    experiment.delete()

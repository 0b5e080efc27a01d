"""Keeps an evaluator that is only being tried out away from the runs whose items its batch happened to cover."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import F, Q

from evaluators.models import Evaluator

from ..executions.models import ExecutionQuerySet
from ..models import BatchAssignment, Execution, Score
from ..scores.models import ScoreQuerySet
from .models import DatasetAssignment, Experiment, ExperimentAssignment


class Trials(NamedTuple):
    """The inactive evaluators that have had a batch, and that nobody chose for the run.

    One is chosen by assigning it to the run or to its dataset, or by a batch that names the run. What a rule had it
    score while it was active still counts, so that deactivating it does not rewrite a verdict.
    """

    ids: Sequence[int] = ()

    def _is_trial(self, path: str = "") -> Q:
        return Q(evaluator_id__in=self.ids, **{f"{path}trigger": Execution.Trigger.BATCH, f"{path}is_live": False})

    def leave_out(self, executions: ExecutionQuerySet) -> ExecutionQuerySet:
        return executions.exclude(self._is_trial())

    def other_scores(self) -> ScoreQuerySet:
        """The scores that would be current without the trials, which may have superseded those of a rule."""
        if not self.ids:
            return Score.objects.current()
        saw_this_content = Q(execution__group="", execution__revision=F("execution__observation__revision"))
        stands = Q(superseded=False) | Q(saw_this_content, evaluator_id__in=self.ids)
        return Score.objects.without_corrections().filter(stands).exclude(self._is_trial("execution__"))


def trials_of(experiments: Sequence[Experiment]) -> dict[int, Trials]:
    """By the run's id, for runs of one project."""
    inactive = Evaluator.objects.filter(
        Q(state=Evaluator.State.INACTIVE) | Q(state=Evaluator.State.BLOCKED, was_active=False),
        project_id=experiments[0].project_id,
    )
    batches = BatchAssignment.objects.filter(evaluator__in=inactive)
    batched = list(batches.values_list("evaluator_id", "batch__experiment_ids").distinct())
    ids = sorted({pk for pk, _ in batched})
    assigned = ExperimentAssignment.objects.filter(evaluator__in=ids, experiment__in=experiments)
    for_runs = {*assigned.values_list("evaluator", "experiment")}
    for_runs |= {(pk, run) for pk, runs in batched for run in runs or ()}
    for_datasets = set(DatasetAssignment.objects.filter(evaluator__in=ids).values_list("evaluator", "dataset"))
    return {
        run.pk: Trials([pk for pk in ids if (pk, run.pk) not in for_runs and (pk, run.dataset_id) not in for_datasets])
        for run in experiments
    }

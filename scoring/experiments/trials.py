"""Keeps an evaluator that is only being tried out away from the runs whose items its batch happened to cover."""

from django.db.models import F, Q

from evaluators.models import Evaluator

from ..executions.models import ExecutionQuerySet
from ..models import BatchAssignment, Execution, Score
from ..scores.models import ScoreQuerySet
from .models import DatasetAssignment, Experiment


class Trials:
    """The inactive evaluators that have had a batch, and that nobody chose for the run.

    One is chosen by assigning it to the run or to its dataset, or by a batch that names the run. What a rule had it
    score while it was active still counts, so that deactivating it does not rewrite a verdict.
    """

    def __init__(self, experiment: Experiment) -> None:
        inactive = Evaluator.objects.filter(
            Q(state=Evaluator.State.INACTIVE) | Q(state=Evaluator.State.BLOCKED, was_active=False),
            ~Q(pk__in=experiment.stored_assignments.values("evaluator")),
            ~Q(pk__in=DatasetAssignment.objects.filter(dataset=experiment.dataset_id or 0).values("evaluator")),
            project_id=experiment.project_id,
        )
        batched = BatchAssignment.objects.filter(evaluator__in=inactive)
        rows = list(batched.values_list("evaluator_id", "batch__experiment_ids").distinct())
        self._ids = sorted({pk for pk, _ in rows} - {pk for pk, runs in rows if experiment.pk in (runs or ())})

    def _is_trial(self, path: str = "") -> Q:
        return Q(evaluator_id__in=self._ids, **{f"{path}trigger": Execution.Trigger.BATCH, f"{path}is_live": False})

    def other_executions(self) -> ExecutionQuerySet:
        return Execution.objects.exclude(self._is_trial())

    def other_scores(self) -> ScoreQuerySet:
        """The scores that would be current without the trials, which may have superseded those of a rule."""
        if not self._ids:
            return Score.objects.current()
        saw_this_content = Q(execution__group="", execution__revision=F("execution__observation__revision"))
        stands = Q(superseded=False) | Q(saw_this_content, evaluator_id__in=self._ids)
        return Score.objects.without_corrections().filter(stands).exclude(self._is_trial("execution__"))

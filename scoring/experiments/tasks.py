"""A worker takes the snapshot of a run that has changed, so that the first look at it is quick too."""

from evalhub.work.scheduler import Scheduler
from evalhub.work.wakeups import Work

from .models import Experiment, RunChange
from .results import Results
from .snapshots import Quiet


def take_snapshot(experiment_id: int) -> None:
    if experiment := Experiment.objects.filter(pk=experiment_id).first():
        Results(experiment)
    else:
        RunChange.objects.filter(experiment=experiment_id).delete()


snapshots = Scheduler(Work.SNAPSHOT, 1, Quiet().runs, take_snapshot)

SCHEDULERS = [snapshots]

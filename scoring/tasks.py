from datetime import timedelta
from functools import partial

from django.db import close_old_connections
from django.utils import timezone

from evalhub.celery import app
from evalhub.wakeups import Work

from . import judging
from .batches import advance_batch, due_batches
from .crew import Crew
from .experiments.running import due_experiments, run_experiment
from .models import Lane, TestRun
from .running import due_versions, run_chunk

_TEST_RUNS_KEPT = timedelta(days=7)

live = Crew(Work.LIVE, 8, partial(due_versions, Lane.LIVE), partial(run_chunk, lane=Lane.LIVE))
batch = Crew(Work.BATCH, 4, partial(due_versions, Lane.BATCH), partial(run_chunk, lane=Lane.BATCH))
judges = Crew(Work.JUDGE, 32, judging.due_projects, judging.judge_project)
experiments = Crew(Work.EXPERIMENT, 8, due_experiments, run_experiment)
queuing = Crew(Work.QUEUE_BATCHES, 1, due_batches, advance_batch)


@app.task(name=Work.LIVE.value)
def run_live() -> None:
    live.drain()


@app.task(name=Work.BATCH.value)
def run_batch() -> None:
    batch.drain()


@app.task(name=Work.JUDGE.value)
def run_judges() -> None:
    judges.drain()


@app.task(name=Work.EXPERIMENT.value)
def run_experiments() -> None:
    experiments.drain()


@app.task(name=Work.QUEUE_BATCHES.value)
def queue_batches() -> None:
    queuing.drain()


@app.task(name="prune_test_runs")
def prune_test_runs() -> None:
    close_old_connections()
    old = TestRun.objects.filter(created_at__lt=timezone.now() - _TEST_RUNS_KEPT)
    while TestRun.objects.filter(pk__in=old.values("pk")[:200]).delete()[0]:
        pass

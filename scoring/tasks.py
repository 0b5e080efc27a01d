"""The schedulers that do the scoring, and the work that follows from it."""

from functools import partial

from evalhub.work.scheduler import Scheduler
from evalhub.work.wakeups import Work
from scoring.batches import advancing, chunks, results
from scoring.executions import code_worker, judge_worker
from scoring.retention import housekeeping

from .alerts import checking, delivering
from .analytics.rollups import filling
from .erasing.worker import due_erasures, run_erasure
from .experiments.pairwise.worker import due_judgings, judge_pairs
from .experiments.running import due_experiments, run_experiment
from .models import Lane

live = Scheduler(
    Work.LIVE, 8, partial(code_worker.due_versions, Lane.LIVE), partial(code_worker.run_pending, lane=Lane.LIVE)
)
batch = Scheduler(
    Work.BATCH, 4, partial(code_worker.due_versions, Lane.BATCH), partial(code_worker.run_pending, lane=Lane.BATCH)
)
queuing = Scheduler(Work.QUEUE_BATCHES, 1, advancing.due_batches, advancing.advance_batch)
chunk_runner = Scheduler(Work.CHUNK, 3, chunks.due_chunks, chunks.run_chunk)
summing = Scheduler(Work.SUM_UP, 1, results.due_batches, results.sum_up)
judges = Scheduler(Work.JUDGE, 32, judge_worker.due_projects, judge_worker.judge_project)
experiments = Scheduler(Work.EXPERIMENT, 8, due_experiments, run_experiment)
pairwise = Scheduler(Work.PAIRWISE, 4, due_judgings, judge_pairs)
alerts = Scheduler(Work.CHECK_ALERTS, 1, checking.due_alerts, checking.check_alert)
notifications = Scheduler(Work.NOTIFY, 4, delivering.due_deliveries, delivering.deliver)
housekeeper = Scheduler(Work.UPKEEP, 2, housekeeping.due_projects, housekeeping.run_upkeep)
eraser = Scheduler(Work.ERASE, 1, due_erasures, run_erasure)
rollups = Scheduler(Work.ROLL_UP, 1, filling.due_projects, filling.roll_up)

SCHEDULERS = [
    live,
    queuing,
    chunk_runner,
    summing,
    batch,
    judges,
    experiments,
    pairwise,
    alerts,
    notifications,
    housekeeper,
    eraser,
    rollups,
]

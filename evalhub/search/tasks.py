from evalhub.work.scheduler import Scheduler
from evalhub.work.wakeups import Work

from .indexing import due_keys, index_some

# Nothing wakes it but the workers' sweeps, since a search finds what is not yet indexed too.
indexer = Scheduler(Work.INDEX, 1, due_keys, index_some, gap=0.1)

SCHEDULERS = [indexer]

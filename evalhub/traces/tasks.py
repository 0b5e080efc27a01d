from evalhub.work.scheduler import Scheduler
from evalhub.work.wakeups import Work

from .summaries.filling import due_projects, summarize_and_rest

# Nothing wakes it but the workers' sweeps, since lists find what is not yet summarized too.
summarizer = Scheduler(Work.SUMMARIZE, 1, due_projects, summarize_and_rest)

SCHEDULERS = [summarizer]

"""Every scheduler of a worker. Each app declares its own in its tasks.py."""

from evalhub.search import tasks as search
from evalhub.traces import tasks as traces
from rules import tasks as rules
from scoring import tasks as scoring
from scoring.experiments import tasks as experiments

SCHEDULERS = [*rules.SCHEDULERS, *scoring.SCHEDULERS, *experiments.SCHEDULERS, *search.SCHEDULERS, *traces.SCHEDULERS]

"""Every scheduler of a worker. Each app declares its own in its tasks.py."""

from evalhub.search import tasks as search
from rules import tasks as rules
from scoring import tasks as scoring

SCHEDULERS = [*rules.SCHEDULERS, *scoring.SCHEDULERS, *search.SCHEDULERS]

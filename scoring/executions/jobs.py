"""What the parts of the engine hand each other: a demand for executions, a claimed one, and one that has ended."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from evaluators.contract.results import Result
from scoring.models import Execution, Lane, WantedBy

from .overrides import NO_OVERRIDES, Overrides
from .targets import LoadedTarget, Target


@dataclass(frozen=True)
class Demand:
    """Who asks for executions."""

    trigger: str
    is_live: bool = False
    batch_id: int | None = None
    is_retry: bool = False
    # Whether completed executions run again too.
    rerun: bool = False
    # When it asked, if that was before now. Results that come with it have seen nothing older.
    asked_at: datetime | None = None

    @property
    def repeats(self) -> bool:
        """Whether what has ended without a score runs again. For a rule or an experiment, what has run stands."""
        return self.is_retry or self.batch_id is not None

    @property
    def wanted_by(self) -> WantedBy:
        if self.batch_id is not None:
            return WantedBy.BATCHES
        return WantedBy.RULE if self.is_live and not self.is_retry else WantedBy.ALWAYS

    @property
    def lane(self) -> Lane:
        return Lane.LIVE if self.wanted_by == WantedBy.RULE else Lane.BATCH


BY_RULE = Demand(Execution.Trigger.RULE, is_live=True)
BY_EXPERIMENT = Demand(Execution.Trigger.EXPERIMENT)


class Job(NamedTuple):
    """An execution that this worker has claimed. One that is run before it is stored has only a target."""

    target: Target
    pk: int = 0
    attempts: int = 0
    crashes: int = 0
    gate_state: str = ""
    overrides: Overrides = NO_OVERRIDES
    # What a judge's earlier attempts logged.
    logs: str = ""


class FinishedJob(NamedTuple):
    job: Job
    result: Result
    # None if the evaluator did not run.
    loaded: LoadedTarget | None = None
    skip_cause: str = ""

    @property
    def spans_revision(self) -> int | None:
        """The revision of the other spans that the evaluator read, or None if it read none."""
        return self.loaded.spans_revision(self.result) if self.loaded else None

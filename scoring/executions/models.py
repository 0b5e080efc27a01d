from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self, TypedDict

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from evalhub.db import JSONTextField, among
from evalhub.projects.models import Project
from evalhub.traces.models import Observation
from evaluators.contract.results import Result, Status
from evaluators.kinds import Scorer
from evaluators.models import LANGUAGE_CHOICES, Evaluator, Version

from .overrides import NO_OVERRIDES, Overrides

# The condition of a partial index, which a search repeats.
HAS_MESSAGES = models.Q(error_message__gt="") | models.Q(skip_reason__gt="") | models.Q(logs__gt="")


class TargetKind(models.TextChoices):
    OBSERVATION = "observation", "Each observation"
    TRACE = "trace", "The whole trace"
    SESSION = "session", "The whole session"


class Lane(models.TextChoices):
    """Work in one lane never waits for work in another."""

    LIVE = "live"
    BATCH = "batch"


class GateState(models.TextChoices):
    WAITING = "waiting"
    OPEN = "open"
    CLOSED = "closed"


class WantedBy(models.TextChoices):
    """For whom a pending execution is to run. Each of these outlasts the one before it."""

    # For as long as a running batch awaits it.
    BATCHES = "batches"
    # For as long as its evaluator is active.
    RULE = "rule"
    ALWAYS = "always"


class SkipCause(models.TextChoices):
    """Why an execution was skipped, unless its evaluator chose to skip."""

    GATE = "gate"
    CANCELLED = "cancelled"
    # Its evaluator was blocked, or else deactivated or deleted.
    BLOCKED = "blocked"
    STOPPED = "stopped"
    # The span was sent again with other content.
    OUTDATED = "outdated"
    # Only for a batch's item: it was to run again, its call failed, and its earlier result stands.
    CALL_FAILED = "failed"


class ErrorBody(TypedDict):
    code: str
    message: str
    line: int | None


class EvaluatorOutcome(models.Model):
    """How one run of an evaluator ended."""

    status = models.CharField(
        max_length=10, choices=[(status.value, status.title()) for status in Status], default=Status.PENDING.value
    )
    latency_ms = models.FloatField("latency", null=True)
    skip_reason = models.TextField(default="")
    error_code = models.CharField(max_length=20, default="")
    error_message = models.TextField(default="")
    error_line = models.IntegerField(null=True)
    returned = models.TextField(default="")
    logs = models.TextField(default="")

    class Meta:
        abstract = True

    @staticmethod
    def values_of(result: Result) -> dict[str, Any]:
        failure = result.failure
        return {
            "status": result.status,
            "latency_ms": result.latency_ms,
            "skip_reason": result.skip_reason,
            "error_code": failure.code.value if failure else "",
            "error_message": failure.message if failure else "",
            "error_line": failure.line if failure else None,
            "returned": result.returned,
            "logs": result.logs,
        }

    @property
    def label(self) -> str:
        """The word that pages show for its state."""
        return self.status

    @property
    def error(self) -> ErrorBody | None:
        return (
            {"code": self.error_code, "message": self.error_message, "line": self.error_line}
            if self.error_code
            else None
        )


# Executions that can be filtered and counted by `shown_status`, which the type checker does not know as a field.
WithShownStatus = models.QuerySet[Any]


def _shown_as(status: Status, **conditions: object) -> models.When:
    return models.When(models.Q(**conditions), then=models.Value(status.value))


class ExecutionQuerySet(models.QuerySet["Execution"]):
    """Each question is worded so that a partial index answers it."""

    def with_shown_status(self, *overrides: models.When) -> WithShownStatus:
        """Add `shown_status`, to filter and count by. Without overrides, all that has a due time shows as pending."""
        cases = overrides or [_shown_as(Status.PENDING, due_at__isnull=False)]
        # It takes the place of the property of that name.
        return self.annotate(shown_status=models.Case(*cases, default="status"))  # type: ignore[no-redef]

    def of_batch(self, batch_id: int, *, in_order: bool = False) -> WithShownStatus:
        """A batch's executions as it sees them: not as pending for others, nor with a result that it did not get.

        With `in_order`, a sum keeps the database from starting with all of the batch's items, and sorting them.
        """
        own = self.filter(batch_items__batch=batch_id)
        if in_order:
            own = self.alias(in_batch=models.F("batch_items__batch") + 0).filter(in_batch=batch_id)
        rows = own.annotate(
            unrun_cause=models.F("batch_items__unrun_cause"),
            unrun_reason=models.F("batch_items__unrun_reason"),
        )
        return rows.with_shown_status(
            _shown_as(Status.PENDING, due_at__isnull=False, batch_items__awaits=True),
            _shown_as(Status.ERROR, unrun_cause=SkipCause.CALL_FAILED),
            _shown_as(Status.SKIPPED, unrun_cause__gt=""),
        )

    def with_live_status(self) -> WithShownStatus:
        """One that only a batch runs again shows as it ended."""
        is_pending = _shown_as(Status.PENDING, due_at__isnull=False, wanted_by__in=[WantedBy.RULE, WantedBy.ALWAYS])
        return self.with_shown_status(is_pending)

    def live(self) -> WithShownStatus:
        """Those that the figures of live traffic count."""
        return self.standing().filter(is_live=True).with_live_status()

    def pending(self, evaluators: Iterable[object]) -> Self:
        return self.filter(version__in=Version.objects.filter(evaluator__in=evaluators), due_at__isnull=False)

    def unscored(self, evaluators: Iterable[Evaluator | int]) -> Self:
        """Those that last ended as an error or were skipped.

        COMPLETED sorts before the other statuses, so "greater than" leaves it out in a way that an index can follow.
        """
        return self.filter(evaluator__in=list(evaluators), status__gt=Status.COMPLETED.value, finished_at__isnull=False)

    def standing(self) -> Self:
        """Those that figures count: neither replaced by a later execution, nor cancelled before they ran."""
        return self.filter(later_status="").exclude(skip_cause=SkipCause.CANCELLED)

    def resolved(self) -> Self:
        return self.filter(status=Status.ERROR, later_status=Status.COMPLETED)

    def on(self, observation_ids: Iterable[int], evaluator_ids: Iterable[int]) -> Self:
        """Those of any version of these evaluators on these observations.

        The sum keeps the database from looking up every pair of an observation and a version.
        """
        versions = Version.objects.filter(among("evaluator_id", evaluator_ids)).values("pk")
        rows = self.filter(among("observation_id", observation_ids))
        return rows.alias(of_version=models.F("version_id") + 0).filter(of_version__in=versions)

    def of_groups(self, names: Iterable[Any]) -> Self:
        """Those of these traces or sessions. The query repeats the partial index's condition, or it is not used."""
        return self.filter(group__in=names, group__gt="")


class Execution(EvaluatorOutcome):
    """One version of an evaluator on one state of a target. All rules and batches that want it share it.

    It is pending while it has a due time. Its status and the rest of its outcome stay while it is queued again, so
    that nothing is lost if that is cancelled. Only `transitions.py` changes its state.
    """

    class Trigger(models.TextChoices):
        """What first asked for it, or for the one that it retries."""

        RULE = "rule"
        BATCH = "batch"
        EXPERIMENT = "experiment"

    project = models.ForeignKey(Project, models.CASCADE, related_name="executions", db_index=False)
    evaluator = models.ForeignKey(Evaluator, models.CASCADE, related_name="executions", db_index=False)
    version = models.ForeignKey(Version, models.CASCADE, related_name="executions", db_index=False)
    # For a trace or a session, this is its first root.
    observation = models.ForeignKey(Observation, models.CASCADE, related_name="executions", db_index=False)
    # Empty for one observation, else "trace:<id>" or "session:<id>".
    group = models.TextField(default="")
    # The observation's revision. For a group, the time of its latest arrival in microseconds.
    revision = models.BigIntegerField()
    size = models.BigIntegerField(default=0)
    # If the evaluator read the observation's trace or descendants, this is the sum of their revisions.
    spans_revision = models.BigIntegerField(null=True)
    # Whether it read the user, session or tags, which the observation may yet inherit from its root.
    read_inherited = models.BooleanField(default=False)

    # The key of its `StoredOverrides`. Empty if it runs the version as it is.
    overrides_key = models.CharField(max_length=16, default="")
    # Empty if it was wanted without a gate from the start.
    gate_state = models.CharField(max_length=8, choices=GateState, default="")
    trigger = models.CharField(max_length=10, choices=Trigger)
    # Whether a rule has asked for it, first or later. Rules' counts, alerts and the overview go by this.
    is_live = models.BooleanField(default=False)
    lane = models.CharField(max_length=10, choices=Lane)
    wanted_by = models.CharField(max_length=8, choices=WantedBy, default=WantedBy.ALWAYS.value)
    skip_cause = models.CharField(max_length=10, choices=SkipCause, default="")
    # For an error or a skip that a later execution on the same target has replaced, this is the later one's status.
    later_status = models.CharField(max_length=10, default="")
    # The key of the overrides that it was retried with, if those were others. Their result takes its place too.
    retried_with = models.CharField(max_length=16, null=True)  # noqa: DJ001
    # Why its last attempt failed, while it waits for another.
    delay_reason = models.TextField(default="")
    # Runs that ended, and leases that ran out because their worker died.
    attempts = models.IntegerField(default=0)
    crashes = models.IntegerField(default=0)
    lease = models.CharField(max_length=16, default="")
    # When a worker may take it: at once, or when its lease ends. Null once it has ended.
    due_at = models.DateTimeField(null=True)
    queued_at = models.DateTimeField("queued", default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    objects = ExecutionQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["observation", "version", "revision", "group", "overrides_key"], name="one_execution"
            )
        ]
        indexes = [
            models.Index(
                fields=["version", "lane", "due_at"], condition=models.Q(due_at__isnull=False), name="execution_due"
            ),
            models.Index(fields=["group"], condition=models.Q(group__gt=""), name="execution_group"),
            models.Index(
                fields=["evaluator", "finished_at", "status"], condition=models.Q(is_live=True), name="execution_live"
            ),
            # All but the completed ones, whose status sorts first.
            models.Index(
                fields=["evaluator", "status"],
                condition=models.Q(status__gt="COMPLETED", finished_at__isnull=False),
                name="execution_unscored",
            ),
            models.Index(
                fields=["observation"], condition=models.Q(spans_revision__isnull=False), name="execution_read_spans"
            ),
            models.Index(fields=["project", "id"], name="execution_project"),
            models.Index(fields=["evaluator", "id"], name="execution_evaluator"),
            models.Index(fields=["project", "trigger", "id"], name="execution_trigger"),
            models.Index(fields=["project", "id"], condition=models.Q(is_live=True), name="execution_live_log"),
            models.Index(fields=["project", "id"], condition=HAS_MESSAGES, name="execution_messages"),
        ]

    def __str__(self) -> str:
        return f"Execution {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("admin:scoring_execution_change", args=[self.pk])

    @cached_property
    def shown_status(self) -> str:
        return Status.PENDING.value if self.due_at else self.status

    @property
    def is_resolved(self) -> bool:
        return self.status == Status.ERROR and self.later_status == Status.COMPLETED

    @property
    def label(self) -> str:
        return "RESOLVED" if self.is_resolved and self.shown_status == self.status else self.shown_status

    @property
    def can_be_retried(self) -> bool:
        has_failed = self.status == Status.ERROR or self.skip_cause == SkipCause.BLOCKED
        return has_failed and not self.due_at and not self.later_status

    @property
    def later(self) -> "Execution | None":
        """The newest of its evaluator's executions on the same target, with its overrides or those of its retry."""
        key = self.overrides_key if self.retried_with is None else self.retried_with
        executions = Execution.objects.filter(evaluator=self.evaluator_id, overrides_key=key)
        same = (
            executions.of_groups([self.group])
            if self.group
            else executions.filter(observation=self.observation_id, group="")
        )
        return same.exclude(skip_cause=SkipCause.CANCELLED).order_by("revision", "version_id").last()

    @cached_property
    def overrides(self) -> Overrides:
        return StoredOverrides.objects.by_key(self.evaluator_id, [self.overrides_key])[self.overrides_key]

    @property
    def program(self) -> Scorer:
        """What it runs: its version, with its overrides."""
        return self.overrides.apply(self.version.program)

    @property
    def saw_other_content(self) -> bool:
        return not self.group and self.revision != self.observation.revision


class StoredOverridesQuerySet(models.QuerySet["StoredOverrides"]):
    def by_key(self, evaluator_id: int, keys: Iterable[str]) -> dict[str, Overrides]:
        wanted = set(keys) - {""}
        rows = self.filter(evaluator=evaluator_id, key__in=wanted) if wanted else self.none()
        return {"": NO_OVERRIDES} | {row.key: Overrides(row.mapping, row.parameters) for row in rows}


class StoredOverrides(models.Model):
    """Overrides that executions ran with. They are stored once, since a schema or a list of words can be long."""

    evaluator = models.ForeignKey(Evaluator, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=16)
    mapping = JSONTextField(null=True)
    parameters = JSONTextField(null=True)

    objects = StoredOverridesQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["evaluator", "key"], name="one_overrides_per_key")]

    def __str__(self) -> str:
        return self.key


class GateCondition(models.Model):
    """A condition under which some rule, batch or experiment wants an execution. Without a gate, it always holds."""

    execution = models.ForeignKey(Execution, models.CASCADE, related_name="gate_conditions")
    gate = models.ForeignKey(Evaluator, models.CASCADE, null=True, related_name="+")
    score_name = models.TextField(default="")
    when = models.CharField(max_length=6)
    # Which of the gate's overrides it goes by. Null stands for any.
    gate_overrides_key = models.CharField(max_length=16, null=True)  # noqa: DJ001
    # The batch that set it, if one did.
    batch = models.ForeignKey("Batch", models.SET_NULL, null=True, related_name="+", db_index=False)

    class Meta:
        db_table = "scoring_wait"

    def __str__(self) -> str:
        return f"Gate condition of execution {self.execution_id}"


class TestRun(EvaluatorOutcome):
    """A run that scores nothing. It has its own copy of the source and the sample, and is kept for a week."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="test_runs")
    evaluator = models.ForeignKey(Evaluator, models.CASCADE, null=True, related_name="test_runs")
    observation = models.ForeignKey(Observation, models.CASCADE, null=True, related_name="test_runs")
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField("time", default=timezone.now, db_index=True)
    name = models.TextField("evaluator")
    language = models.CharField(max_length=10, choices=LANGUAGE_CHOICES)
    scores = JSONTextField(default=list)
    source = models.TextField()
    parameters = JSONTextField(default=dict)
    context = JSONTextField(default=dict)
    # The requests that a judge made, each with the fields of an `Attempt`.
    calls = JSONTextField(default=list)

    def __str__(self) -> str:
        return f"Test run {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("admin:scoring_testrun_change", args=[self.pk])


class Worker(models.Model):
    """A worker process's sign of life."""

    name = models.CharField(max_length=300, primary_key=True)
    seen_at = models.DateTimeField()
    # The kinds of work that it does.
    kinds = JSONTextField(default=list)

    def __str__(self) -> str:
        return self.name

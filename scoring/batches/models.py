from datetime import timedelta
from functools import cached_property

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

from evalhub.db import JSONTextField
from evalhub.projects.models import Project
from evalhub.work.delays import Delay, delay_among
from evaluators.judges import JUDGE
from evaluators.models import Evaluator, Version
from scoring.executions.assignments import StoredAssignment
from scoring.executions.models import Execution, ExecutionQuerySet, SkipCause, TargetKind, WithShownStatus

SAMPLING_RANGE = (MinValueValidator(0), MaxValueValidator(1))


class Batch(models.Model):
    """Evaluators run over past observations. A worker cuts it into chunks, newest first."""

    class Status(models.TextChoices):
        RUNNING = "RUNNING"
        COMPLETED = "COMPLETED"
        CANCELLED = "CANCELLED"

    # The form and the API set these fields as they are given.
    OPTIONS = ("target", "sampling", "limit", "rerun")

    project = models.ForeignKey(Project, models.CASCADE, related_name="batches")
    name = models.TextField()
    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING)
    versions: "models.ManyToManyField[Version, BatchAssignment]" = models.ManyToManyField(
        Version, through="BatchAssignment", related_name="batches"
    )

    target = models.CharField(max_length=12, choices=TargetKind, default=TargetKind.OBSERVATION)
    filter = JSONTextField(default=list)
    search = models.TextField(default="")
    # The ticked rows, if any.
    observation_ids = JSONTextField(null=True)
    # If set, only the items of these experiments whose task did not fail.
    experiment_ids = JSONTextField(null=True)
    # If set, only the targets that have arrived since that time, and that this evaluator missed while it was blocked.
    missed_by = models.ForeignKey(Evaluator, models.CASCADE, null=True, related_name="+", db_index=False)
    missed_since = models.DateTimeField(null=True)
    sampling = models.FloatField(default=1, validators=SAMPLING_RANGE)
    limit = models.IntegerField(null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(2**31 - 1)])
    rerun = models.BooleanField(default=False)
    # Observations that arrive after the start are not part of it.
    last_observation_id = models.BigIntegerField(default=0)

    cursor_time = models.DateTimeField(null=True)
    cursor_id = models.BigIntegerField(null=True)
    queued_targets = models.IntegerField(default=0)
    # Whether no more chunks are to be cut.
    is_queued = models.BooleanField(default=False)
    was_cancelled = models.BooleanField(default=False)

    # Executions, as last counted.
    total = models.IntegerField(default=0)
    completed = models.IntegerField(default=0)
    errors = models.IntegerField(default=0)
    skipped = models.IntegerField(default=0)
    reused = models.IntegerField(default=0)
    # Of the errors, those that a later result has resolved.
    resolved = models.IntegerField(default=0)
    # Of the skipped, those whose evaluator was blocked, and those that a cancellation left without an execution.
    blocked = models.IntegerField(default=0)
    left_out = models.IntegerField(default=0)
    # Whether any of its executions has changed since, and the earliest time to count again.
    is_stale = models.BooleanField(default=False)
    recount_at = models.DateTimeField(default=timezone.now)
    # For a large batch, what `results.py` last summed up, and when it is to do so again, if anything has changed.
    results = JSONTextField(null=True)
    sum_up_at = models.DateTimeField(null=True)

    created_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField("started", default=timezone.now)
    # Null until none of its executions is pending, which for a cancelled batch takes a moment.
    finished_at = models.DateTimeField(null=True, db_index=True)

    class Meta:
        verbose_name_plural = "batches"

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:scoring_batch_change", args=[self.pk])

    @property
    def done(self) -> int:
        return self.completed + self.errors + self.skipped

    @property
    def pending(self) -> int:
        return self.total - self.done

    @property
    def rate(self) -> float:
        """Executions per second, without the reused ones."""
        seconds = ((self.finished_at or timezone.now()) - self.created_at).total_seconds()
        return max(self.done - self.reused, 0) / max(seconds, 0.001)

    @property
    def time_left(self) -> timedelta | None:
        """None while failed calls wait for another attempt, since the rate so far says nothing about those."""
        is_known = self.rate and not self.finished_at and not self.delay
        return timedelta(seconds=self.pending / self.rate) if is_known else None

    @cached_property
    def delay(self) -> Delay | None:
        return None if self.finished_at else delay_among(self.awaited.filter(version__language=JUDGE.value))

    @cached_property
    def missed_overrides_key(self) -> str:
        """The overrides whose executions `missed_by` lacks. Whoever drafts an unsaved batch sets this."""
        stored = self.stored_assignments.filter(evaluator=self.missed_by).first() if self.pk else None
        return stored.assignment.overrides_for(stored.version.program).key if stored else ""

    @property
    def retryable(self) -> int:
        return self.errors + self.blocked

    @property
    def still_reused(self) -> int:
        return min(self.reused, self.completed)

    @property
    def skipped_executions(self) -> int:
        return self.skipped - self.left_out

    @property
    def executions(self) -> WithShownStatus:
        return Execution.objects.of_batch(self.pk)

    @property
    def awaited(self) -> ExecutionQuerySet:
        """Its pending executions, found through the index of due times, however many have ended."""
        pending = Execution.objects.pending(self.stored_assignments.values("evaluator"))
        return pending.filter(models.Exists(self.items.filter(execution=models.OuterRef("pk"), awaits=True)))


class BatchAssignment(StoredAssignment):
    batch = models.ForeignKey(Batch, models.CASCADE, related_name="stored_assignments")
    version = models.ForeignKey(Version, models.CASCADE, related_name="+")

    class Meta(StoredAssignment.Meta):
        db_table = "scoring_batchstep"

    def __str__(self) -> str:
        return f"{self.version} in batch {self.batch_id}"


class BatchChunk(models.Model):
    """Targets of a batch that have no executions in it yet. A worker leases them together."""

    batch = models.ForeignKey(Batch, models.CASCADE, related_name="chunks")
    # The primary keys of observations, or the ids of traces or sessions.
    keys = JSONTextField()
    lease = models.CharField(max_length=16, default="")
    due_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Chunk {self.pk} of batch {self.batch_id}"


class BatchItem(models.Model):
    batch = models.ForeignKey(Batch, models.CASCADE, related_name="items", db_index=False)
    execution = models.ForeignKey(Execution, models.CASCADE, related_name="batch_items")
    # Whether the batch waits for the execution while that is pending. It does not when others have queued it again.
    awaits = models.BooleanField(default=True)
    # Set if the batch stopped waiting without a result. It then shows this, whatever the execution has from others.
    unrun_cause = models.CharField(max_length=10, choices=SkipCause, default="")
    unrun_reason = models.TextField(default="")
    # The execution that this one retries, which may be itself. A cancellation before its run goes back to that.
    retried_id = models.BigIntegerField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["batch", "execution"], name="one_item_per_execution")]
        indexes = [
            models.Index(fields=["batch", "execution"], condition=models.Q(unrun_cause__gt=""), name="item_unrun")
        ]

    def __str__(self) -> str:
        return f"Execution {self.execution_id} of batch {self.batch_id}"

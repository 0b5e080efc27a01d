from typing import Self

from django.conf import settings
from django.db import models
from django.db.models.signals import pre_delete
from django.dispatch import receiver
from django.urls import reverse
from django.utils import timezone

from evalhub.datasets.models import MAX_ID_LENGTH, Dataset, Item
from evalhub.db import JSONTextField
from evalhub.projects.models import Project
from evalhub.traces.models import Observation
from evaluators.models import Version
from scoring.executions.assignments import StoredAssignment


class DatasetAssignment(StoredAssignment):
    """An evaluator that is attached to a dataset."""

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="stored_assignments")

    class Meta(StoredAssignment.Meta):
        db_table = "experiments_datasetstep"

    def __str__(self) -> str:
        return f"{self.evaluator} on {self.dataset}"


class ExperimentQuerySet(models.QuerySet["Experiment"]):
    def started_here(self) -> Self:
        """The runs whose tasks evalhub performs itself. It can neither cancel nor retry one that an SDK sends."""
        return self.exclude(kind=Experiment.Kind.SENT)


class Experiment(models.Model):
    """One run of an application or a prompt over a dataset, or over the sender's own data."""

    class Kind(models.TextChoices):
        SENT = "sent", "SDK"
        PROMPT = "prompt"
        ENDPOINT = "endpoint", "Application"

    project = models.ForeignKey(Project, models.CASCADE, related_name="experiments", db_index=False)
    public_id = models.CharField(max_length=MAX_ID_LENGTH)
    name = models.TextField()
    description = models.TextField(default="")
    metadata = JSONTextField(null=True)
    dataset = models.ForeignKey(Dataset, models.SET_NULL, null=True, related_name="experiments")
    # The name that its dataset had when that was deleted.
    deleted_dataset = models.TextField(default="")
    dataset_version = models.IntegerField(default=0)
    # The dataset's active items at that version.
    expected_items = models.IntegerField(default=0)
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.SENT)
    # For a run that evalhub makes itself: the prompt and the model, or the address; and the sealed headers.
    task = JSONTextField(default=dict)
    secrets = models.TextField(default="")
    # How often evalhub runs each item. A sender repeats items as it likes.
    repetitions = models.IntegerField(default=1)
    # The position in the dataset up to which tasks are queued. Null when all are.
    queued_to = models.IntegerField(null=True, db_index=True)
    # Why its tasks were stopped.
    stopped = models.TextField(default="")
    created_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField("started", default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    objects = ExperimentQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "public_id"], name="one_experiment_per_id")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:experiment_results", query={"baseline": self.public_id})

    @property
    def is_local(self) -> bool:
        return not (self.dataset_id or self.dataset_version or self.deleted_dataset)

    @property
    def quiet_seconds(self) -> float | None:
        """How long ago its sender's last result arrived. None for a run that evalhub makes itself."""
        return (timezone.now() - self.updated_at).total_seconds() if self.kind == self.Kind.SENT else None

    @property
    def origin(self) -> str:
        """What it ran on, in words."""
        if self.dataset:
            return self.dataset.name
        if self.deleted_dataset:
            return f"{self.deleted_dataset} (deleted dataset)"
        return "local data" if self.is_local else "a deleted dataset"


@receiver(pre_delete, sender=Dataset)
def keep_dataset_name(instance: Dataset, **_: object) -> None:
    instance.experiments.update(deleted_dataset=instance.name)


class ExperimentAssignment(StoredAssignment):
    """One version scores a whole run, even if the evaluator is edited meanwhile."""

    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="stored_assignments")
    version = models.ForeignKey(Version, models.CASCADE, related_name="+")

    class Meta(StoredAssignment.Meta):
        db_table = "experiments_experimentstep"

    def __str__(self) -> str:
        return f"{self.version} on {self.experiment}"


class RunItem(models.Model):
    """One result of an item within a run. Its link, its span and its scores may arrive in any order."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="run_items", db_index=False)
    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="items", db_index=False)
    item_id = models.TextField()
    # The item as it was when it ran.
    source = models.ForeignKey(Item, models.SET_NULL, null=True, related_name="run_items")
    # Of the item's input and expected output. Two runs' results pair while it is the same.
    fingerprint = models.CharField(max_length=16, default="")
    # The process that sent it. An item's results from one sender are repetitions.
    sender = models.TextField(default="")
    trace_id = models.TextField()
    # Empty while a link names only the trace.
    span_id = models.TextField(default="")
    observation = models.ForeignKey(Observation, models.CASCADE, null=True, related_name="run_items")
    # Whether a link made it. Such a sender marks none of the trace's spans as an experiment's.
    is_linked = models.BooleanField(default=False)
    # The version of the dataset that its link named, if it named one.
    linked_version = models.IntegerField(null=True)
    is_failed = models.BooleanField(default=False)
    latency_ms = models.FloatField(null=True)
    # For a task that evalhub runs, as for an execution. `due_at` is null once it has ended.
    attempts = models.IntegerField(default=0)
    delay_reason = models.TextField(default="")
    lease = models.CharField(max_length=16, default="")
    due_at = models.DateTimeField(null=True)
    queued_at = models.DateTimeField(default=timezone.now)
    # The start of its observation, once it has one. The API pages through all results in this order.
    started_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [
            models.Index(fields=["experiment", "item_id"], name="run_item_id"),
            models.Index(fields=["project", "trace_id"], name="run_item_trace"),
            models.Index(fields=["project", "started_at", "id"], name="run_item_time"),
            models.Index(
                fields=["experiment", "due_at"], condition=models.Q(due_at__isnull=False), name="run_item_due"
            ),
        ]

    def __str__(self) -> str:
        return self.item_id


class ReplacedResult(models.Model):
    """A result that left its run when the run was made again."""

    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="replaced_results", db_index=False)
    observation = models.ForeignKey(Observation, models.CASCADE, related_name="+")
    item_id = models.TextField()
    sender = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["experiment", "item_id", "observation"], name="replaced_once")]

    def __str__(self) -> str:
        return self.item_id


class Snapshot(models.Model):
    """What was read of a run, packed. `snapshots.py` says when it holds."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    # A reader may store it while the run is being deleted, which must not fail for that.
    experiment = models.OneToOneField(Experiment, models.CASCADE, related_name="+", db_constraint=False)
    # The totals, which are all that a list needs.
    head = models.BinaryField()
    contents = models.BinaryField()

    def __str__(self) -> str:
        return f"Snapshot of experiment {self.experiment_id}"


class RunChange(models.Model):
    """A mark that a run has changed since its last snapshot. Triggers add it, and the next snapshot removes it."""

    # Deleting a run or a project adds marks, so the database must not insist on either.
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False, db_constraint=False)
    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="+", db_constraint=False)

    def __str__(self) -> str:
        return f"Change of experiment {self.experiment_id}"


class JudgingQuerySet(models.QuerySet["Judging"]):
    def between(self, one: Experiment, other: Experiment) -> Self:
        """Every pair is asked in both orders, so a judging holds whichever run is the baseline."""
        either = models.Q(baseline=one, candidate=other) | models.Q(baseline=other, candidate=one)
        return self.filter(either).order_by("pk")


class Judging(models.Model):
    """A model's pairwise comparison of two runs' replies, by one question."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="judgings", db_index=False)
    baseline = models.ForeignKey(Experiment, models.CASCADE, related_name="+")
    candidate = models.ForeignKey(Experiment, models.CASCADE, related_name="+")
    # What limits and reports call it: "pairwise", then "pairwise 2".
    name = models.TextField()
    criteria = models.TextField()
    provider = models.TextField()
    model = models.TextField()
    # Why its calls were stopped.
    stopped = models.TextField(default="")
    # In US dollars, of the answers whose cost is known.
    cost = models.FloatField(default=0)
    unpriced_calls = models.IntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)

    objects = JudgingQuerySet.as_manager()

    class Meta:
        verbose_name = "pairwise judging"

    def __str__(self) -> str:
        return self.name

    @property
    def known_cost(self) -> float | None:
        return None if self.unpriced_calls else self.cost


class PairCall(models.Model):
    """The judge's answer on two results, shown to it in one order."""

    class Choice(models.TextChoices):
        FIRST = "A"
        SECOND = "B"
        TIE = "tie"

    judging = models.ForeignKey(Judging, models.CASCADE, related_name="calls", db_index=False)
    first = models.ForeignKey(RunItem, models.CASCADE, related_name="+")
    second = models.ForeignKey(RunItem, models.CASCADE, related_name="+")
    # Empty until the judge has answered.
    choice = models.CharField(max_length=3, choices=Choice, default="")
    attempts = models.IntegerField(default=0)
    lease = models.CharField(max_length=16, default="")
    due_at = models.DateTimeField(null=True)
    delay_reason = models.TextField(default="")
    error = models.TextField(default="")
    reasoning = models.TextField(default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["judging", "first", "second"], name="one_call_per_order")]
        indexes = [
            models.Index(fields=["judging", "due_at"], condition=models.Q(due_at__isnull=False), name="pair_call_due")
        ]

    def __str__(self) -> str:
        return f"Call {self.pk} of {self.judging}"

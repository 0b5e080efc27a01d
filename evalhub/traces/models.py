from datetime import datetime
from typing import Self
from urllib.parse import urlencode

from django.db import models
from django.dispatch import receiver
from django.urls import reverse
from django.utils import timezone

from evalhub.db import JSONTextField
from evalhub.projects.models import Project

from .signals import deleting_traces


def is_complete(now: datetime | None = None) -> models.Q:
    """The condition that an observation may be scored: it has ended, and no more of it is expected."""
    return models.Q(models.Q(awaited_until=None) | models.Q(awaited_until__lte=now or timezone.now()), is_open=None)


class ObservationQuerySet(models.QuerySet["Observation"]):
    def roots(self, is_root: bool = True) -> Self:
        """The roots, or the others. Django writes `is_root=True` as a bare column, for which SQLite uses no index."""
        return self.filter(is_root__in=[is_root])

    def in_sessions(self) -> Self:
        """Those that have a session. Unlike "not empty", "greater than empty" is a range in the index."""
        return self.filter(session_id__gt="")

    def sent(self) -> Self:
        """Without the rows that only stand in for a trace."""
        return self.filter(is_stand_in=None)

    def stand_ins(self) -> Self:
        """The others. Worded as the partial index's condition is, so that the index is used."""
        return self.filter(is_stand_in__isnull=False)

    def complete(self) -> Self:
        return self.filter(is_complete())


class Observation(models.Model):
    """One span. The row holds what lists and filters need; the bulk is in `Content`, so that scans stay fast."""

    class Type(models.TextChoices):
        SPAN = "SPAN"
        GENERATION = "GENERATION"
        EVENT = "EVENT"
        EMBEDDING = "EMBEDDING"
        AGENT = "AGENT"
        TOOL = "TOOL"
        CHAIN = "CHAIN"
        RETRIEVER = "RETRIEVER"
        GUARDRAIL = "GUARDRAIL"
        EVALUATOR = "EVALUATOR"

    class Level(models.TextChoices):
        DEBUG = "DEBUG"
        DEFAULT = "DEFAULT"
        WARNING = "WARNING"
        ERROR = "ERROR"

    project = models.ForeignKey(Project, models.CASCADE, related_name="observations", db_index=False)
    trace_id = models.TextField()
    span_id = models.TextField()
    parent_span_id = models.TextField(default="")
    is_root = models.BooleanField(default=False)
    type = models.CharField(max_length=12, choices=Type, default="SPAN")
    name = models.TextField(default="")
    level = models.CharField(max_length=8, choices=Level, default="DEFAULT")
    environment = models.CharField(max_length=40, default="default")
    version = models.TextField(default="")
    release = models.TextField(default="")
    start_time = models.DateTimeField("time")
    # While the observation is open, this is its start and the latency is 0.
    end_time = models.DateTimeField()
    latency_ms = models.FloatField(default=0)

    # Fields of the trace, which a child inherits from its root.
    trace_name = models.TextField(default="")
    user_id = models.TextField(default="")
    session_id = models.TextField(default="")
    tags = JSONTextField(default=list)

    model = models.TextField(default="")
    usage = JSONTextField(default=dict)
    input_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    total_tokens = models.BigIntegerField(null=True)
    cost = models.FloatField(null=True)
    tool_names = JSONTextField(default=list)
    tool_call_count = models.IntegerField(default=0)
    prompt_name = models.TextField(default="")

    experiment_id = models.TextField(default="")
    dataset_id = models.TextField(default="")
    item_id = models.TextField(default="")
    is_item_root = models.BooleanField(default=False)

    sampling_point = models.FloatField(default=0)
    # Goes up when the span is sent again with other content, which the hash detects.
    revision = models.IntegerField(default=1)
    content_hash = models.CharField(max_length=32, default="")
    # Of the content, in characters. Workers size their chunks by it.
    size = models.IntegerField(default=0)
    # When the span last arrived with other content, or inherited from its root.
    received_at = models.DateTimeField(default=timezone.now)

    # The long columns come last: SQLite reads a row only as far as the column that it needs.
    status_message = models.TextField(default="")
    metadata_index = JSONTextField(default=dict)

    # A flag among these is true or null, since only a nullable column can be added without copying the table.
    input_cost = models.FloatField(null=True)
    output_cost = models.FloatField(null=True)
    # It has not ended.
    is_open = models.BooleanField(null=True)
    # It has ended, but its content may still be on its way. It is not scored before this time.
    awaited_until = models.DateTimeField(null=True)
    # It was copied from elsewhere, so live rules leave it alone.
    is_imported = models.BooleanField(null=True)
    # It is no span, but lists a trace that has none yet. It is open, and the trace's first span takes over its row.
    is_stand_in = models.BooleanField(null=True)

    # The lists that preview an observation annotate it with these.
    input_excerpt: str | None
    output_excerpt: str | None

    objects = ObservationQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "span_id", "trace_id"], name="one_row_per_span")]
        indexes = [
            models.Index(fields=["project", "trace_id", "is_root", "start_time"], name="observation_trace"),
            models.Index(fields=["project", "start_time", "id"], name="observation_time"),
            models.Index(fields=["project", "session_id", "start_time"], name="observation_session"),
            models.Index(fields=["project", "id"], condition=models.Q(is_stand_in__isnull=False), name="stand_ins"),
        ]

    def __str__(self) -> str:
        return self.name or self.span_id

    def get_absolute_url(self) -> str:
        return f"{reverse('admin:trace', args=[self.trace_id])}?{urlencode({'observation': self.span_id})}"

    @property
    def ended_at(self) -> datetime | None:
        return None if self.is_open else self.end_time


class Content(models.Model):
    observation = models.OneToOneField(Observation, models.CASCADE, primary_key=True, related_name="content")
    # The text as sent. Null is no input at all, which is not an empty one.
    input = models.TextField(null=True)  # noqa: DJ001
    output = models.TextField(null=True)  # noqa: DJ001
    expected_output = models.TextField(null=True)  # noqa: DJ001
    metadata = JSONTextField(default=dict)
    item_metadata = JSONTextField(null=True)
    tool_calls = JSONTextField(default=list)
    details = JSONTextField(default=dict)

    def __str__(self) -> str:
        return f"Content of observation {self.pk}"


class Trace(models.Model):
    """What was said of a trace as a whole. Most traces have no such row, so read them with `trace_fields`."""

    project = models.ForeignKey(Project, models.CASCADE, db_index=False, related_name="+")
    trace_id = models.TextField()
    # The earliest time that a trace event gave. Null if only spans have spoken of the trace.
    timestamp = models.DateTimeField(null=True)
    # Any of trace_name, user_id, session_id, tags, release, version, environment and public.
    labels = JSONTextField(default=dict)
    # When each value was said, as `overlay` keeps it.
    ranks = JSONTextField(default=dict)
    # Any of metadata, input and output.
    content = JSONTextField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "trace_id"], name="one_row_per_trace")]
        indexes = [
            models.Index(
                fields=["project", "trace_id", "timestamp"],
                condition=models.Q(timestamp__isnull=False),
                name="trace_timestamp",
            )
        ]

    def __str__(self) -> str:
        return f"Trace {self.trace_id}"


class Assembly(models.Model):
    """The pieces in which a span has come, merged, so that another can join them at any time."""

    project = models.ForeignKey(Project, models.CASCADE, db_index=False, related_name="+")
    span_id = models.TextField()
    # Empty until a piece or the parent tells it.
    trace_id = models.TextField()
    parent_span_id = models.TextField(default="")
    version = models.IntegerField(default=1)
    has_logs = models.BooleanField(default=False)
    # When the last piece came, for as long as the pieces make no observation.
    unclaimed_since = models.DateTimeField(null=True)
    # Compressed against the observation's content, so that it refers to that text and does not repeat it.
    packed = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "span_id", "trace_id"], name="one_assembly_per_span")]
        indexes = [
            models.Index(fields=["project", "trace_id"], name="assembly_trace"),
            models.Index(fields=["project"], condition=models.Q(has_logs=True), name="assembly_logs"),
            models.Index(
                fields=["project", "unclaimed_since"],
                condition=models.Q(unclaimed_since__isnull=False),
                name="assembly_unclaimed",
            ),
        ]

    def __str__(self) -> str:
        return f"Pieces of span {self.span_id}"


@receiver(deleting_traces)
def delete_what_was_said(project: Project, trace_ids: set[str], **_: object) -> None:
    for model in (Assembly, Trace):
        model.objects.filter(project=project, trace_id__in=trace_ids).delete()


class Arrival(models.Model):
    """An observation that is new or changed, and that the rules have yet to see."""

    project = models.ForeignKey(Project, models.CASCADE, db_index=False, related_name="+")
    observation = models.ForeignKey(Observation, models.CASCADE, related_name="arrivals")
    due_at = models.DateTimeField()

    class Meta:
        indexes = [models.Index(fields=["project", "due_at"], name="arrival_due")]

    def __str__(self) -> str:
        return f"Arrival of observation {self.observation_id}"

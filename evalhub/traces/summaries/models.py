from django.db import models

from evalhub.projects.models import Project


class Mark(models.Model):
    """The summaries of a block, or else of a trace and a session, no longer hold. Triggers add it."""

    # Deleting a project deletes observations, which adds marks, so the database must not insist on the project.
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False, db_constraint=False)
    # This also stands for the traces and the sessions that the block's observations have now.
    block = models.BigIntegerField(null=True)
    trace_id = models.TextField(db_default="")
    session_id = models.TextField(db_default="")

    class Meta:
        indexes = [models.Index(fields=["project", "block"], name="mark_block")]

    def __str__(self) -> str:
        return f"Mark {self.pk}"


class Filling(models.Model):
    """Counts the steps that workers have stored, so that none stores what it read before another's step."""

    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    steps = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Summaries of project {self.pk}"


class Posting(models.Model):
    """The rows of one block that have something in common in one field."""

    class Kind(models.IntegerChoices):
        # Their text is `value`.
        LISTED = 1
        # Their texts are too many or too long to list.
        UNLISTED = 2
        # Those of the unlisted whose texts have the hash `value`.
        HASHED = 3
        # They have this key in their metadata.
        PRESENT = 4
        # Their numbers are from `low` to `high`.
        RANGE = 5

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    block = models.BigIntegerField()
    field = models.TextField()
    kind = models.SmallIntegerField(choices=Kind)
    value = models.TextField(default="")
    low = models.FloatField(null=True)
    high = models.FloatField(null=True)
    # A compressed bitmap, with a bit for each id of the block.
    bits = models.BinaryField()

    class Meta:
        indexes = [
            models.Index(fields=["project", "field", "kind", "value"], name="posting_value"),
            models.Index(fields=["block", "project"], name="posting_block"),
        ]

    def __str__(self) -> str:
        return f"Posting of {self.field} in block {self.block}"


class GroupSummary(models.Model):
    """A text is null, and the row is mixed, where the group has no single value, or one that is too long to index."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    first = models.DateTimeField()
    is_mixed = models.BooleanField(null=True)
    user_id = models.TextField(null=True)  # noqa: DJ001
    environment = models.TextField(null=True)  # noqa: DJ001

    class Meta:
        abstract = True


class TraceSummary(GroupSummary):
    trace_id = models.TextField()
    trace_name = models.TextField(null=True)  # noqa: DJ001
    session_id = models.TextField(null=True)  # noqa: DJ001
    version = models.TextField(null=True)  # noqa: DJ001
    release = models.TextField(null=True)  # noqa: DJ001
    # Each tag is a line of JSON, so that finding one needs no parsing.
    tags = models.TextField()
    level = models.TextField()
    # In seconds.
    latency = models.FloatField()
    input_tokens = models.FloatField()
    output_tokens = models.FloatField()
    total_tokens = models.FloatField()
    input_cost = models.FloatField()
    output_cost = models.FloatField()
    total_cost = models.FloatField()
    debug_count = models.IntegerField()
    default_count = models.IntegerField()
    warning_count = models.IntegerField()
    error_count = models.IntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "trace_id"], name="one_summary_per_trace")]
        indexes = [
            models.Index(fields=["project", "first", "trace_id"], name="trace_summary_first"),
            models.Index(fields=["project", "user_id", "first"], name="trace_summary_user"),
            models.Index(fields=["project", "session_id", "first"], name="trace_summary_session"),
            models.Index(fields=["project", "id"], condition=models.Q(is_mixed__isnull=False), name="mixed_traces"),
        ]

    def __str__(self) -> str:
        return f"Summary of trace {self.trace_id}"


class SessionSummary(GroupSummary):
    session_id = models.TextField()
    last = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "session_id"], name="one_summary_per_session")]
        indexes = [
            models.Index(fields=["project", "first", "session_id"], name="session_summary_first"),
            models.Index(fields=["project", "last", "session_id"], name="session_summary_last"),
            models.Index(fields=["project", "id"], condition=models.Q(is_mixed__isnull=False), name="mixed_sessions"),
        ]

    def __str__(self) -> str:
        return f"Summary of session {self.session_id}"


class HourSum(models.Model):
    """The sums of a block's observations that are alike and began in the same hour."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    # The first id of the block.
    block = models.BigIntegerField()
    first = models.DateTimeField()
    last = models.DateTimeField()
    type = models.TextField()
    name = models.TextField()
    level = models.TextField()
    environment = models.TextField()
    model = models.TextField()
    trace_name = models.TextField()
    release = models.TextField()
    version = models.TextField()
    prompt_name = models.TextField()
    is_root = models.BooleanField()
    n = models.IntegerField()
    latency_sum = models.FloatField(null=True)
    latency_n = models.IntegerField()
    input_tokens_sum = models.FloatField(null=True)
    input_tokens_n = models.IntegerField()
    output_tokens_sum = models.FloatField(null=True)
    output_tokens_n = models.IntegerField()
    total_tokens_sum = models.FloatField(null=True)
    total_tokens_n = models.IntegerField()
    cost_sum = models.FloatField(null=True)
    cost_n = models.IntegerField()
    latencies = models.BinaryField()

    class Meta:
        indexes = [
            models.Index(fields=["project", "block"], name="hour_sum_block"),
            models.Index(fields=["project", "first"], name="hour_sum_first"),
        ]

    def __str__(self) -> str:
        return f"Sums of {self.name} from {self.first}"


# None of these needs to be copied with the observations.
SUMMARIES = (Mark, Filling, Posting, TraceSummary, SessionSummary, HourSum)

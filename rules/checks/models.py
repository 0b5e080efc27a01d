from django.db import models

from evaluators.contract.values import MAX_NAME_LENGTH
from evaluators.models import Evaluator


class Outcome(models.TextChoices):
    """How a check ended. Where several things stopped a reply, the first of these counts."""

    FAILED = "failed", "Failed"
    ERRED = "erred", "Erred"
    TIMED_OUT = "timed_out", "Timed out"
    PASSED = "passed", "Passed"


class CheckTally(models.Model):
    """How many of a rule's checks ended alike within one hour. It holds nothing of what was checked."""

    rule = models.ForeignKey("Rule", models.CASCADE, related_name="tallies", db_index=False)
    hour = models.DateTimeField()
    outcome = models.CharField(max_length=10, choices=Outcome)
    # The name of the evaluator that stopped them, and the code of its error.
    evaluator = models.CharField(max_length=MAX_NAME_LENGTH)
    code = models.CharField(max_length=40)
    # Rounded to two digits.
    latency_ms = models.FloatField()
    calls = models.BigIntegerField()

    class Meta:
        indexes = [models.Index(fields=["rule", "hour"], name="tally_rule")]

    def __str__(self) -> str:
        return f"Checks of rule {self.rule_id}"


class CheckStop(models.Model):
    """That an evaluator stopped a check which named a trace. An error's message may quote the reply, so it has none."""

    rule = models.ForeignKey("Rule", models.CASCADE, related_name="stops", db_index=False)
    evaluator = models.ForeignKey(Evaluator, models.CASCADE, related_name="+", db_index=False)
    variant = models.TextField()
    trace_id = models.TextField()
    span_id = models.TextField()
    # The code of its error. Empty if it gave a score that is false.
    code = models.CharField(max_length=40)
    checked_at = models.DateTimeField()

    class Meta:
        indexes = [
            models.Index(fields=["trace_id"], name="stop_trace"),
            models.Index(fields=["rule", "checked_at"], name="stop_rule"),
        ]

    def __str__(self) -> str:
        return f"Stop of rule {self.rule_id}"

"""The record of what judges asked their models, and what it cost."""

from django.db import models
from django.utils import timezone

from evalhub.db import JSONTextField
from evalhub.projects.models import Project
from evaluators.models import Evaluator

from .models import Execution


class JudgeCallQuerySet(models.QuerySet["JudgeCall"]):
    def detach(self) -> None:
        """Keep what they cost, and nothing that may quote a trace."""
        error = models.Case(models.When(error="", then=models.Value("")), default=models.Value("It failed."))
        self.update(execution=None, prompt=[], reply="", error=error)


class JudgeCall(models.Model):
    """One request to a model, with the fields of an `Attempt`.

    It outlives its execution, without its texts: deleting a trace does not bring the money back.
    """

    project = models.ForeignKey(Project, models.CASCADE, related_name="judge_calls", db_index=False)
    # Null for the pairwise judging of two runs.
    evaluator = models.ForeignKey(Evaluator, models.CASCADE, null=True, related_name="calls", db_index=False)
    execution = models.ForeignKey(Execution, models.SET_NULL, null=True, related_name="calls")
    created_at = models.DateTimeField(default=timezone.now)
    cost = models.FloatField(null=True)
    input_tokens = models.IntegerField(null=True)
    output_tokens = models.IntegerField(null=True)
    latency_ms = models.FloatField()
    model = models.TextField()
    mode = models.CharField(max_length=20)
    error = models.TextField()
    prompt = JSONTextField()
    reply = models.TextField()

    objects = JudgeCallQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["evaluator", "created_at", "cost"], name="call_evaluator"),
            models.Index(fields=["project", "created_at", "cost"], name="call_project"),
        ]

    def __str__(self) -> str:
        return f"Call {self.pk}"

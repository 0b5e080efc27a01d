from collections.abc import Iterable
from typing import Any, Self

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

from evalhub.db import JSONTextField
from evalhub.projects.models import Project
from evalhub.traces.filters import Filter
from evalhub.traces.models import Observation
from evaluators.models import Evaluator
from scoring.batches.models import SAMPLING_RANGE
from scoring.executions.assignments import Assignment, StoredAssignment, load_assignments
from scoring.models import Batch, Execution, TargetKind

from .checks.models import CheckStop as CheckStop
from .checks.models import CheckTally as CheckTally
from .definition import API_NAMES, REQUEST, RuleSettings

DEFAULT_QUIET_SECONDS: dict[str, int] = {TargetKind.TRACE: 10, TargetKind.SESSION: 60}
MAX_QUIET_SECONDS = 24 * 3600
DEFAULT_TIME_LIMIT_SECONDS = 5.0
TARGET_CHOICES = [*TargetKind.choices, (REQUEST, "Each inline check")]


class RuleQuerySet(models.QuerySet["Rule"]):
    def on_traffic(self) -> Self:
        """Without those that only answer checks."""
        return self.exclude(target=REQUEST)


class _Existing(models.Manager["Rule"]):
    def get_queryset(self) -> models.QuerySet["Rule"]:
        return super().get_queryset().filter(deleted_at=None)


RuleManager = _Existing.from_queryset(RuleQuerySet)


class Rule(models.Model):
    """Which of the arriving observations get scored, and by which evaluators. Or else which ones a check runs."""

    SETTINGS = tuple(API_NAMES)

    project = models.ForeignKey(Project, models.CASCADE, related_name="rules")
    name = models.CharField(max_length=200)
    enabled = models.BooleanField(default=RuleSettings.enabled)
    # The rule applies to what has arrived since this time.
    enabled_at = models.DateTimeField(default=timezone.now)
    target = models.CharField(max_length=12, choices=TARGET_CHOICES, default=RuleSettings.target)
    quiet_seconds = models.IntegerField(
        "seconds of quiet to wait for",
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_QUIET_SECONDS)],
        help_text="10 for a trace and 60 for a session, unless set. A later arrival scores it again.",
    )
    time_limit_seconds = models.FloatField(
        "time limit in seconds",
        null=True,
        blank=True,
        validators=[MinValueValidator(0.01), MaxValueValidator(60)],
        help_text="5 unless set. A check that takes longer does not pass.",
    )
    filter = JSONTextField(default=list)
    sampling = models.FloatField(default=RuleSettings.sampling, validators=SAMPLING_RANGE)
    evaluators: "models.ManyToManyField[Evaluator, RuleAssignment]" = models.ManyToManyField(
        Evaluator, through="RuleAssignment", through_fields=("rule", "evaluator"), related_name="rules"
    )
    batches = models.ManyToManyField(Batch, related_name="rules")
    # Goes up with every edit, so that an edit of something outdated can be refused.
    revision = models.IntegerField(default=0)
    created_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    # It is gone for everyone from this time on, while a worker deletes its matches.
    deleted_at = models.DateTimeField(null=True, editable=False)

    objects = RuleManager()

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:rules_rule_change", args=[self.pk])

    @property
    def conditions(self) -> Filter:
        return Filter.parse(self.filter)

    @property
    def assignments(self) -> list[Assignment]:
        return load_assignments(self.stored_assignments) if self.pk else []

    @property
    def quiet_period(self) -> int:
        return self.quiet_seconds or DEFAULT_QUIET_SECONDS.get(self.target, 0)

    @property
    def is_check(self) -> bool:
        return self.target == REQUEST

    @property
    def time_limit(self) -> float:
        return self.time_limit_seconds or DEFAULT_TIME_LIMIT_SECONDS

    @property
    def stored_target(self) -> str:
        """What its evaluators are run on among past data."""
        return TargetKind.OBSERVATION.value if self.is_check else self.target


class RuleAssignment(StoredAssignment):
    rule = models.ForeignKey(Rule, models.CASCADE, related_name="stored_assignments", db_index=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        db_table = "rules_assignment"
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["rule", "evaluator"], name="one_assignment")]

    def __str__(self) -> str:
        return f"{self.evaluator} on {self.rule}"


class RuleExecution(models.Model):
    """An execution that a rule asked for. It stays the rule's own when the rule's values or the defaults change."""

    rule = models.ForeignKey(Rule, models.CASCADE, related_name="+", db_index=False)
    execution = models.ForeignKey(Execution, models.CASCADE, related_name="rule_links")
    # The id of the evaluator under which the rule counts it. Null once its observation has other content.
    counted_for = models.BigIntegerField(null=True)

    class Meta:
        indexes = [models.Index(fields=["rule", "counted_for"], name="link_counted")]
        constraints = [models.UniqueConstraint(fields=["rule", "execution"], name="one_link_per_rule")]

    def __str__(self) -> str:
        return f"Execution {self.execution_id} of rule {self.rule_id}"


class MatchQuerySet(models.QuerySet["Match"]):
    def of_groups(self, names: Iterable[Any]) -> Self:
        """Those of these traces or sessions. The query repeats the partial index's condition, or it is not used."""
        return self.filter(group__in=names, group__gt="")


class Match(models.Model):
    """An observation, or a trace or session, that passed a rule's filter."""

    rule = models.ForeignKey(Rule, models.CASCADE, related_name="matches", db_index=False)
    observation = models.ForeignKey(Observation, models.CASCADE, null=True, related_name="matches")
    # This is empty for one observation, and else "trace:<id>" or "session:<id>".
    group = models.TextField(default="")
    is_sampled = models.BooleanField()
    # When the group's quiet period ends. Null once it is queued.
    due_at = models.DateTimeField(null=True)

    objects = MatchQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["rule", "observation"], name="one_match_per_observation"),
            models.UniqueConstraint(
                fields=["group", "rule"], condition=models.Q(group__gt=""), name="one_match_per_group"
            ),
        ]
        indexes = [
            models.Index(fields=["due_at"], condition=models.Q(due_at__isnull=False), name="match_due"),
            models.Index(fields=["rule"], condition=models.Q(is_sampled=False), name="match_sampled_out"),
        ]

    def __str__(self) -> str:
        return f"Match of rule {self.rule_id}"

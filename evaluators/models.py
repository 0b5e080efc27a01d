from datetime import datetime
from functools import cached_property
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models.functions import Lower
from django.urls import reverse
from django.utils import timezone

from evalhub.db import JSONTextField
from evalhub.projects.models import Project

from .contract.values import MAX_NAME_LENGTH
from .drafts import validate_budget
from .judges import JUDGE, Judge
from .kinds import Scorer, load_program
from .modules.names import MAX_MODULE_NAME_LENGTH, validate_module_name
from .sandbox import Language
from .sandbox.program import DEFAULT_TIMEOUT_SECONDS

LANGUAGE_CHOICES = [(language.value, language.label) for language in (*Language, JUDGE)]


class EvaluatorQuerySet(models.QuerySet["Evaluator"]):
    def existing(self) -> Self:
        """A deleted evaluator stays in the table for the sake of its scores."""
        return self.filter(deleted_at=None).select_related("version")


class Evaluator(models.Model):
    class State(models.TextChoices):
        ACTIVE = "active"
        INACTIVE = "inactive"
        BLOCKED = "blocked"

    project = models.ForeignKey(Project, models.CASCADE, related_name="evaluators")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    description = models.TextField(blank=True, default="")
    state = models.CharField(max_length=10, choices=State, default=State.INACTIVE)
    state_changed_at = models.DateTimeField(default=timezone.now)
    blocked_code = models.CharField(max_length=40, default="")
    blocked_reason = models.TextField(default="")
    # While it is blocked: the state that unblocking restores.
    was_active = models.BooleanField(default=False)
    # When it began to miss live traffic because of a block. Null once a person has dealt with that.
    missed_since = models.DateTimeField(null=True)
    # What a judge may spend in a day, in US dollars.
    daily_budget = models.FloatField(null=True, blank=True, validators=[validate_budget])
    # Null only inside the transaction that creates the evaluator.
    version = models.OneToOneField("Version", models.SET_NULL, null=True, related_name="+")
    cases = JSONTextField(default=list)
    sample_filter = JSONTextField(default=list)
    # Goes up with every edit, so that an edit of something outdated can be refused.
    revision = models.IntegerField(default=0)
    created_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField("changed", default=timezone.now)
    deleted_at = models.DateTimeField(null=True)

    objects = EvaluatorQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "name"], condition=models.Q(deleted_at=None), name="one_evaluator_per_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:evaluators_evaluator_change", args=[self.pk])

    @property
    def current(self) -> "Version":
        assert self.version is not None
        self.version.evaluator = self
        return self.version

    @property
    def is_active(self) -> bool:
        return self.state == self.State.ACTIVE

    @property
    def is_blocked(self) -> bool:
        return self.state == self.State.BLOCKED

    @property
    def active_unless_blocked(self) -> bool:
        return self.is_active or (self.is_blocked and self.was_active)

    @property
    def paused_at(self) -> datetime | None:
        return None if self.is_active else self.state_changed_at

    @property
    def paused_reason(self) -> str | None:
        return None if self.is_active else self.blocked_code or self.state.upper()


class Version(models.Model):
    """One save of the code, or of a judge's definition. It never changes."""

    evaluator = models.ForeignKey(Evaluator, models.CASCADE, related_name="versions", db_index=False)
    number = models.IntegerField()
    language = models.CharField(max_length=10, choices=LANGUAGE_CHOICES)
    source = models.TextField()
    timeout_seconds = models.FloatField(default=DEFAULT_TIMEOUT_SECONDS)
    # The defaults of its parameters.
    parameters = JSONTextField(default=dict)
    # The text that each shared module had, by its name.
    modules = JSONTextField(default=dict)
    note = models.TextField(default="")
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["evaluator", "number"], name="one_version_per_number")]

    def __str__(self) -> str:
        return f"{self.evaluator} v{self.number}"

    @cached_property
    def program(self) -> Scorer:
        owner = self.evaluator.project_id
        return load_program(self.language, self.source, self.timeout_seconds, owner, self.parameters, self.modules)

    @property
    def is_judge(self) -> bool:
        return self.language == JUDGE

    @cached_property
    def judge(self) -> Judge:
        return Judge.from_source(self.source, self.evaluator.project_id, self.parameters)


class Module(models.Model):
    """Code that a project's evaluators import. Their versions hold the text that it had."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="modules")
    name = models.CharField(max_length=MAX_MODULE_NAME_LENGTH, validators=[validate_module_name])
    language = models.CharField(max_length=10, choices=[(language.value, language.label) for language in Language])
    source = models.TextField(blank=True)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    updated_at = models.DateTimeField("changed", default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                Lower("name"),
                "language",
                "project",
                name="one_module_per_name",
                violation_error_message="Another module has this name, or one that differs only in letter case.",
            )
        ]

    def __str__(self) -> str:
        return f"lib/{self.name}{Language(self.language).suffix}"

    def get_absolute_url(self) -> str:
        return reverse("admin:evaluators_module_change", args=[self.pk])


class EarlierText(models.Model):
    """A text that a module had, with who had saved it and when."""

    module = models.ForeignKey(Module, models.CASCADE, related_name="earlier_texts")
    source = models.TextField()
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    updated_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Earlier text of module {self.module_id}"

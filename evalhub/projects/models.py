import hashlib
from typing import Self

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from evalhub.db import JSONTextField


class Role(models.IntegerChoices):
    """Each role may do all that the ones below it may."""

    VIEWER = 1
    EDITOR = 2
    OWNER = 3


class ProjectQuerySet(models.QuerySet["Project"]):
    def open_to(self, user: User) -> Self:
        existing = self.filter(is_deleted=False)
        return existing if user.is_superuser else existing.filter(memberships__user=user)


class Project(models.Model):
    name = models.CharField(max_length=100)
    # The project's id in URLs and in the API. The SDKs derive experiment ids from it, so it never changes.
    slug = models.SlugField(unique=True)
    is_demo = models.BooleanField(default=False)
    # Null keeps everything.
    retention_days = models.IntegerField(null=True)
    # Closed to everyone, while a worker deletes it.
    is_deleted = models.BooleanField(default=False)
    # When its periodic job is next due.
    tidy_at = models.DateTimeField(default=timezone.now)
    lease = models.CharField(max_length=16, default="", editable=False)
    created_at = models.DateTimeField(default=timezone.now)

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/project/{self.slug}/"

    def role_of(self, user: User) -> Role | None:
        if user.is_superuser:
            return Role.OWNER
        role = self.memberships.filter(user=user).values_list("role", flat=True).first()
        return Role(role) if role else None


class Membership(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    # The role that holds, which is the higher of what an owner gave and what single sign-on provides.
    role = models.PositiveSmallIntegerField(choices=Role)
    provided_role = models.PositiveSmallIntegerField(choices=Role, null=True, editable=False)
    # What an owner gave. It is kept here only while there is a provided role.
    own_role = models.PositiveSmallIntegerField(choices=Role, null=True, editable=False)

    class Meta:
        verbose_name = "member"
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_membership")]

    def __str__(self) -> str:
        return str(self.user)

    @property
    def role_by_hand(self) -> int | None:
        return self.own_role if self.provided_role else self.role


class ApiKey(models.Model):
    class Scope(models.TextChoices):
        INGEST = "ingest", "Ingestion only: send traces and scores"
        APPLICATION = "application", "Application: send traces and scores, run checks and fetch prompts"
        FULL = "full", "Everything: also read data and run evaluators"

    project = models.ForeignKey(Project, models.CASCADE, related_name="keys")
    name = models.CharField(max_length=100)
    scope = models.CharField(max_length=20, choices=Scope)
    public_key = models.CharField(max_length=200, unique=True)
    secret_hash = models.CharField(max_length=64)
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def hash(secret: str) -> str:
        """A fast hash is enough for a long random secret, and every request needs one."""
        return hashlib.sha256(secret.encode()).hexdigest()


class AuditEntry(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="audit_entries")
    created_at = models.DateTimeField(default=timezone.now)
    # As text, so that it outlives the user or the key.
    actor = models.TextField()
    change = models.TextField()

    class Meta:
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.actor}: {self.change}"


class Submission(models.Model):
    """A form that was sent, remembered so that sending it again does nothing more."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    # A keyed hash of the user, the form's one-time token and its values.
    key = models.CharField(max_length=64, unique=True)
    # Where its answer led. It is empty while the first request runs.
    location = models.TextField(default="")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.key


class TraceDeletion(models.Model):
    """A part of a large deletion. A worker deletes the traces of these observations, and then this row."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="trace_deletions")
    observation_ids = JSONTextField()

    def __str__(self) -> str:
        return f"Deletion {self.pk}"

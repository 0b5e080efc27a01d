from datetime import timedelta
from typing import Self

from django.db import models
from django.utils import timezone

from evalhub.projects.models import Project

from .references import UNKNOWN_TYPE

# The name under which the writers of these rows take turns.
MEDIA = "media"
# How long a file waits for the span or the dataset item that it was sent for.
GRACE = timedelta(days=2)


class MediaQuerySet(models.QuerySet["Media"]):
    def stored(self) -> Self:
        return self.exclude(uploaded_at=None)

    def due(self) -> Self:
        """Those that the sweep is to look at."""
        return self.filter(check_at__lte=timezone.now())


class Media(models.Model):
    """A file of a project, named by its content. The row comes before the file and goes after it, so none is stray."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    public_id = models.CharField(max_length=64)
    content_type = models.TextField(default=UNKNOWN_TYPE)
    size = models.BigIntegerField(default=0)
    # Null while the storage may lack the file.
    uploaded_at = models.DateTimeField(null=True)
    # When the sweep next asks whether anything refers to it.
    check_at = models.DateTimeField()
    # Until then a sweep may be deleting the file, so nobody writes it.
    deleting_until = models.DateTimeField(null=True)

    objects = MediaQuerySet.as_manager()

    class Meta:
        verbose_name = "file"
        constraints = [models.UniqueConstraint(fields=["project", "public_id"], name="one_file_per_content")]
        indexes = [models.Index(fields=["check_at"], name="media_due")]

    def __str__(self) -> str:
        return self.public_id


class Claim(models.Model):
    """Keeps a file for as long as its trace is there, and at first also while it is not."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    media = models.ForeignKey(Media, models.CASCADE, related_name="claims", db_index=False)
    # Empty if the file was not sent for a trace.
    trace_id = models.TextField()
    # The id of the span or of the dataset item that it was sent for, if that is known.
    part = models.TextField()
    made_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["media", "trace_id", "part"], name="one_claim_per_part")]
        indexes = [models.Index(fields=["project", "trace_id"], name="claim_trace")]

    def __str__(self) -> str:
        return f"Claim on file {self.media_id}"


class ItemUse(models.Model):
    """Keeps a file for as long as a version of a dataset item refers to it."""

    media = models.ForeignKey(Media, models.CASCADE, related_name="item_uses")
    item = models.ForeignKey("datasets.Item", models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return f"Use of file {self.media_id}"

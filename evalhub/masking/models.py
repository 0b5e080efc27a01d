from django.db import models
from django.utils import timezone

from evalhub.db import JSONTextField
from evalhub.projects.models import Project


class Kind(models.TextChoices):
    """What masking can find by itself. The values are those in its marks."""

    EMAIL = "email", "E-mail addresses"
    PHONE = "phone", "Phone numbers"
    CARD = "card", "Card numbers"
    IBAN = "iban", "IBANs"
    SSN = "ssn", "US social security numbers"
    SECRET = "secret", "Secrets: API keys, tokens, private keys and passwords"


def usual_regions() -> list[str]:
    return ["US", "GB", "DE", "FR", "ES", "IT", "BR", "JP", "KR", "CN", "IN", "AU"]


class Masking(models.Model):
    """What a project masks. Without a row, it masks nothing."""

    project = models.OneToOneField(Project, models.CASCADE, related_name="masking")
    kinds = JSONTextField(default=list)
    patterns = JSONTextField(default=list)
    # Where a phone number without a country code may be from.
    phone_regions = JSONTextField(default=usual_regions)
    covers_datasets = models.BooleanField(default=True)
    # The sealed key of the pseudonyms. It outlives every change, so that an erasure finds what was masked earlier.
    secrets = models.TextField(editable=False)

    class Meta:
        verbose_name_plural = "masking"

    def __str__(self) -> str:
        return "Masking"


class DeletedSource(models.Model):
    """Whose a deleted trace was, if dataset items were made from it. So an erasure still finds those items."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="deleted_sources", db_index=False)
    # A hash of the user's id, under the key of the project's pseudonyms.
    user_digest = models.CharField(max_length=32)
    trace_id = models.TextField()
    # Set for an item that names only the observation.
    span_id = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["project", "user_digest"], name="deleted_source_user")]

    def __str__(self) -> str:
        return f"Deleted trace {self.trace_id}"


class Erasure(models.Model):
    """The order to erase all that belongs to one user of the application, and afterwards the record of it."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="erasures")
    # The user's id, sealed. It is emptied once their rows are gone.
    secrets = models.TextField(editable=False)
    # What there was to erase when it was ordered, by kind.
    counts = JSONTextField(default=dict)
    ordered_by = models.TextField()
    # What it is waiting for, or why it cannot end.
    problem = models.TextField(default="")
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)
    lease = models.CharField(max_length=16, default="", editable=False)

    def __str__(self) -> str:
        return f"Erasure {self.pk}"

    @property
    def status(self) -> str:
        return "RUNNING" if self.due_at else "COMPLETED" if self.finished_at else "ERROR"

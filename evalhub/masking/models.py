from django.db import models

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

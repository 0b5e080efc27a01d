import math
import re
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

from evalhub.db import JSONTextField
from evalhub.lib.outbound import validate_url
from evalhub.lib.patterns import MAX_PATTERN_LENGTH, validate_pattern
from evalhub.lib.secrets import UnreadableError, unseal, validate_headers
from evalhub.projects.models import Project
from evalhub.work.calls import MAX_IN_FLIGHT

from .pricing.tiers import Tier, validate_tiers
from .providers.cloud_keys import BEDROCK, CLOUDS, check_key

# It becomes a part of the provider's host name.
_REGION = re.compile(r"[a-z][a-z0-9-]{0,40}[a-z0-9]")


class Connection(models.Model):
    """A model provider's address and key, with the limits that all workers keep to together."""

    class Adapter(models.TextChoices):
        OPENAI = "openai", "OpenAI, or a compatible server"
        AZURE = "azure", "Azure OpenAI"
        ANTHROPIC = "anthropic", "Anthropic"
        GEMINI = "google-ai-studio", "Gemini"
        BEDROCK = "bedrock", "Amazon Bedrock"
        VERTEX = "google-vertex-ai", "Google Vertex AI"

    project = models.ForeignKey(Project, models.CASCADE, related_name="connections", db_index=False)
    provider = models.CharField(
        "name", max_length=100, help_text="Judges and experiments name it. They follow a rename."
    )
    # Versions of judges never change, so the names that they know it by keep leading here.
    former_names = JSONTextField(default=list)
    adapter = models.CharField("kind", max_length=20, choices=Adapter, default=Adapter.OPENAI)
    base_url = models.TextField(
        "address",
        max_length=2000,
        default="",
        blank=True,
        help_text="Empty for the provider's own. For Ollama, for example, http://localhost:11434/v1",
    )
    # {"key": …, "headers": {…}}, sealed.
    secrets = models.TextField(default="")
    header_names = JSONTextField(default=list)
    model_names = JSONTextField(default=list)
    config = JSONTextField(default=dict)
    # Set on the one connection that has the project's default.
    default_model = models.CharField(max_length=200, default="", blank=True)
    concurrency = models.IntegerField(
        "calls at a time", default=8, validators=[MinValueValidator(1), MaxValueValidator(MAX_IN_FLIGHT)]
    )
    requests_per_minute = models.IntegerField(
        null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(10**6)]
    )
    # The `Habits` that calls have shown, by the model's name.
    modes = JSONTextField(default=dict)
    # No call starts before this time, which the provider's last Retry-After asked for.
    paused_until = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name = "model connection"
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["project", "provider"],
                name="one_connection_per_provider",
                violation_error_message="There is a connection of this name already.",
            ),
            models.UniqueConstraint(
                fields=["project"], condition=~models.Q(default_model=""), name="one_default_model"
            ),
        ]

    def __str__(self) -> str:
        return self.provider

    def get_absolute_url(self) -> str:
        return reverse("admin:llm_connection_change", args=[self.pk])

    def clean(self) -> None:
        if self.base_url:
            validate_url(self.base_url)
        elif self.adapter == self.Adapter.AZURE:
            raise ValidationError("Azure needs the address of your resource, such as https://NAME.openai.azure.com.")
        if (self.region or self.adapter == BEDROCK) and not _REGION.fullmatch(self.region):
            example = "us-east-1" if self.adapter == BEDROCK else "europe-west4 or global"
            raise ValidationError(f"Give the {CLOUDS[self.adapter].region_key} by its code, such as {example}.")

    @property
    def region(self) -> str:
        """Bedrock's region, or Vertex's location."""
        return str(self.config.get(CLOUDS[self.adapter].region_key) or "") if self.adapter in CLOUDS else ""

    @property
    def uses_server_identity(self) -> bool:
        with suppress(UnreadableError):
            return self.adapter in CLOUDS and unseal(self.secrets)["key"] == CLOUDS[self.adapter].server_identity
        return False

    @property
    def may_borrow(self) -> bool:
        """Whether the operator lets its project use the server's own cloud identity."""
        allowed = {slug.strip() for slug in settings.CLOUD_IDENTITY_PROJECTS}
        return bool(allowed) and not allowed.isdisjoint(["*", self.project.slug])

    def check_key(self, key: str, headers: dict[str, str]) -> None:
        """Raise ValidationError unless the key is one for this kind of connection."""
        if self.adapter in CLOUDS:
            check_key(self.adapter, key, may_borrow=self.may_borrow, is_redirected=bool(self.base_url or headers))
        elif key:
            validate_headers({"key": key})

    def default_among(self, others: Iterable["Connection"]) -> str:
        """The default model that it will have once it is saved. A project's first model becomes its default."""
        is_first = not self.pk and not any(other.default_model for other in others)
        return self.default_model or (self.model_names[0] if is_first and self.model_names else "")


def connection_named(connections: Sequence[Connection], name: str) -> Connection | None:
    """The one that has this name, or else the one that had it. An empty name stands for the project's default."""
    if not name:
        return next((one for one in connections if one.default_model), None)
    present = (one for one in connections if one.provider == name)
    return next(chain(present, (one for one in connections if name in one.former_names)), None)


class Slot(models.Model):
    """A call that is in flight, or that started within the last minute."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="slots")
    taken_at = models.DateTimeField()
    # Renewed while its worker lives. Null once the call has ended.
    busy_until = models.DateTimeField(null=True)
    lease = models.CharField(max_length=16, default="", editable=False)

    def __str__(self) -> str:
        return f"Slot {self.pk}"


def new_public_id() -> str:
    return uuid.uuid4().hex


class ModelPrice(models.Model):
    """What a project pays for the models whose names match a pattern. It wins over their list price."""

    class Unit(models.TextChoices):
        TOKENS = "TOKENS"
        CHARACTERS = "CHARACTERS"
        MILLISECONDS = "MILLISECONDS"
        SECONDS = "SECONDS"
        IMAGES = "IMAGES"
        REQUESTS = "REQUESTS"

    project = models.ForeignKey(Project, models.CASCADE, related_name="model_prices", db_index=False)
    # Its id in the API, which a client may choose.
    public_id = models.CharField(max_length=200, default=new_public_id)
    name = models.CharField("model", max_length=200)
    pattern = models.CharField(max_length=MAX_PATTERN_LENGTH, validators=[validate_pattern])
    start_date = models.DateTimeField("from", null=True, blank=True)
    # Only a label: counts are billed as they were sent.
    unit = models.CharField(max_length=12, choices=Unit, default=Unit.TOKENS)
    tiers = JSONTextField(validators=[validate_tiers])
    # Langfuse's clients may send these and read them back. Nothing uses them.
    tokenizer_id = models.CharField(max_length=100, default="", blank=True)
    tokenizer_config = JSONTextField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "public_id"], name="one_price_per_id")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:llm_modelprice_change", args=[self.pk])

    def applies_at(self, moment: datetime) -> bool:
        return self.start_date is None or self.start_date <= moment

    @property
    def precedence(self) -> tuple[float, float]:
        """The latest start wins, and among equals the one that was entered last."""
        return self.start_date.timestamp() if self.start_date else -math.inf, self.pk or math.inf

    @property
    def default_tier(self) -> Tier:
        return next(tier for tier in self.tiers if tier["isDefault"])


class Repricing(models.Model):
    """How far the pricing of a project's stored observations has come. It exists only while that runs."""

    project = models.OneToOneField(Project, models.CASCADE, related_name="+")
    total = models.BigIntegerField()
    done = models.BigIntegerField(default=0)
    # The start and the id of the last observation that is done.
    last_start = models.DateTimeField(null=True)
    last_id = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Repricing {self.pk}"

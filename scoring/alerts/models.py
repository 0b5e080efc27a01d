import uuid

from django.db import models
from django.urls import reverse
from django.utils import timezone

from evalhub.projects.models import Project
from evaluators.models import Evaluator

WINDOWS = {300: "5 minutes", 900: "15 minutes", 3600: "hour", 21_600: "6 hours", 86_400: "24 hours", 604_800: "7 days"}


class Channel(models.Model):
    """Where notifications go."""

    class Kind(models.TextChoices):
        WEBHOOK = "webhook"
        SLACK = "slack"
        EMAIL = "email"

    project = models.ForeignKey(Project, models.CASCADE, related_name="channels")
    kind = models.CharField(max_length=10, choices=Kind)
    name = models.TextField()
    # {"address": …, "signing_secret": …}, sealed. A webhook's address is itself a credential.
    secrets = models.TextField()

    def __str__(self) -> str:
        return f"{self.get_kind_display()}: {self.name}"

    def get_absolute_url(self) -> str:
        return reverse("admin:alerts_channel_change", args=[self.pk])


class Alert(models.Model):
    class Measure(models.TextChoices):
        SCORE = "score", "A score's mean or pass rate"
        ERROR_RATE = "error_rate", "The error rate"
        COST = "cost", "The cost of judges"
        NO_DATA = "no_data", "No data"
        BLOCKED = "blocked", "An evaluator is blocked"

    project = models.ForeignKey(Project, models.CASCADE, related_name="alerts")
    name = models.CharField(max_length=200)
    enabled = models.BooleanField(default=True)
    measure = models.CharField(max_length=12, choices=Measure)
    # For no data, empty stands for any observation.
    score = models.TextField(default="")
    # Of a categorical score: the label whose share is measured.
    label = models.TextField(default="")
    # Null for all.
    evaluator = models.ForeignKey(Evaluator, models.CASCADE, null=True, related_name="alerts")
    is_above = models.BooleanField(default=False)
    # A rate is a share from 0 to 1.
    threshold = models.FloatField(default=0)
    window_seconds = models.IntegerField(default=3600)
    min_count = models.IntegerField(default=20)
    with_trials = models.BooleanField(default=False)
    channels = models.ManyToManyField(Channel, related_name="alerts")
    # Its page, as its last editor reached it. Workers do not know the server's address.
    url = models.TextField(default="")
    check_at = models.DateTimeField(default=timezone.now)
    firing_since = models.DateTimeField(null=True)
    # What the last check found, in words.
    reading = models.TextField(default="")

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:alerts_alert_change", args=[self.pk])


class Event(models.Model):
    class Kind(models.TextChoices):
        FIRING = "firing"
        RECOVERED = "recovered"
        TEST = "test"

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    alert = models.ForeignKey(Alert, models.CASCADE, null=True, related_name="events")
    kind = models.CharField(max_length=10, choices=Kind)
    message = models.TextField()
    value = models.FloatField(null=True)
    count = models.BigIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class Delivery(models.Model):
    event = models.ForeignKey(Event, models.CASCADE, related_name="deliveries")
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries")
    # The same in every attempt, so that a receiver can drop a repeat.
    message_id = models.UUIDField(default=uuid.uuid4)
    attempts = models.IntegerField(default=0)
    # When the next attempt may start. Null once it has ended.
    due_at = models.DateTimeField(null=True, db_index=True)
    delivered_at = models.DateTimeField(null=True)
    log = models.TextField(default="")

    def __str__(self) -> str:
        return f"Delivery {self.pk}"

    @property
    def status(self) -> str:
        return "delivered" if self.delivered_at else "pending" if self.due_at else "failed"

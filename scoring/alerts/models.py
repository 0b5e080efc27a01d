import uuid
from datetime import timedelta
from typing import Self

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

from evalhub.projects.models import Project
from evaluators.models import Evaluator
from scoring.models import Score

WINDOWS = {300: "5 minutes", 900: "15 minutes", 3600: "hour", 21_600: "6 hours", 86_400: "24 hours", 604_800: "7 days"}


class ChannelQuerySet(models.QuerySet["Channel"]):
    def disabled(self) -> Self:
        return self.exclude(disabled_at=None)


class Channel(models.Model):
    """Where notifications go."""

    class Kind(models.TextChoices):
        WEBHOOK = "webhook"
        SLACK = "slack"
        EMAIL = "email"

    project = models.ForeignKey(Project, models.CASCADE, related_name="channels")
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.WEBHOOK)
    name = models.TextField(blank=True, help_text="Empty for a name that is made from the address.")
    # {"address": …, "signing_secret": …}, sealed. A webhook's address is itself a credential.
    secrets = models.TextField()
    # Set when its receiver has gone, or has failed for a day. Nothing is sent until a person enables it again.
    disabled_at = models.DateTimeField(null=True, editable=False)
    disabled_because = models.TextField(default="", editable=False)

    objects = ChannelQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.get_kind_display()}: {self.name}"

    def get_absolute_url(self) -> str:
        return reverse("admin:alerts_channel_change", args=[self.pk])


class Alert(models.Model):
    """A measure that is watched over a window of time, and the channels that hear when it turns bad or recovers."""

    class Measure(models.TextChoices):
        SCORE = "score", "A score's mean or pass rate"
        ERROR_RATE = "error_rate", "The error rate"
        COST = "cost", "The cost of judges"
        NO_DATA = "no_data", "No data"
        BLOCKED = "blocked", "An evaluator is blocked"

    project = models.ForeignKey(Project, models.CASCADE, related_name="alerts")
    name = models.CharField(max_length=200)
    enabled = models.BooleanField(default=True)
    measure = models.CharField("watch", max_length=12, choices=Measure)
    # An alert on no data that names no score watches the observations.
    score = models.TextField(default="", blank=True)
    # Scores of different sources or variants are never pooled. `watching.py` decides where these two are empty.
    source = models.CharField("given by", max_length=10, choices=Score.Source, default="", blank=True)
    variant = models.TextField("with the parameters", default="", blank=True)
    # The share of this label is measured, if the score is categorical or boolean.
    label = models.TextField("label, if it has categories", max_length=200, default="", blank=True)
    # Without an evaluator, all of them are watched.
    evaluator = models.ForeignKey(Evaluator, models.CASCADE, null=True, blank=True, related_name="alerts")
    is_above = models.BooleanField("fire when it is", default=False, choices=[(False, "below"), (True, "above")])
    threshold = models.FloatField(
        default=0, blank=True, help_text="A rate is a share: 0.9 is 90 %. Cost is in dollars."
    )
    window_seconds = models.IntegerField("over the last", default=3600, choices=WINDOWS)
    min_count = models.IntegerField(
        "with at least this many", default=20, validators=[MinValueValidator(1), MaxValueValidator(10**9)]
    )
    with_trials = models.BooleanField("count inactive evaluators and experiments too", default=False)
    channels = models.ManyToManyField(Channel, verbose_name="notify", blank=True, related_name="alerts")
    # The address of its page, as its last editor reached it. Workers do not know the server's address.
    url = models.TextField(default="")
    check_at = models.DateTimeField(default=timezone.now)
    lease = models.CharField(max_length=16, default="", editable=False)
    # It outlasts disabling, so that the channels hear of one firing and one recovery.
    firing_since = models.DateTimeField(null=True)
    # What the last check found, in words.
    reading = models.TextField(default="")

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:alerts_alert_change", args=[self.pk])

    @property
    def state(self) -> str:
        return "disabled" if not self.enabled else "firing" if self.firing_since else "quiet"

    @property
    def causes_url(self) -> str:
        """Where a person finds out why it fires. That nothing arrives has no such page."""
        if self.measure == self.Measure.SCORE:
            return reverse("admin:causes", query={"alert": self.pk})
        query: dict[str, object] = {"evaluator": self.evaluator_id} if self.evaluator_id else {}
        query["since"] = (timezone.now() - timedelta(seconds=self.window_seconds)).isoformat()
        if self.measure == self.Measure.ERROR_RATE:
            query |= {"status__exact": "ERROR", "counted": "live"}
        elif self.measure == self.Measure.COST:
            query["kind"] = "judge"
        else:
            return ""
        return reverse("admin:scoring_execution_changelist", query=query)


class Event(models.Model):
    """An alert has fired or recovered, or someone has tested a channel."""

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
    """The sending of one event to one channel."""

    event = models.ForeignKey(Event, models.CASCADE, related_name="deliveries")
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries")
    # The same in every attempt, so that a receiver can drop a repeat.
    message_id = models.UUIDField(default=uuid.uuid4)
    attempts = models.IntegerField(default=0)
    # When the next attempt may start. Null once it has ended.
    due_at = models.DateTimeField(null=True, db_index=True)
    lease = models.CharField(max_length=16, default="", editable=False)
    delivered_at = models.DateTimeField(null=True)
    log = models.TextField(default="")

    def __str__(self) -> str:
        return f"Delivery {self.pk}"

    @property
    def status(self) -> str:
        return "delivered" if self.delivered_at else "pending" if self.due_at else "failed"

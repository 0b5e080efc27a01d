from collections.abc import Iterable
from typing import TypedDict
from urllib.parse import urlencode

from django.db import models
from django.urls import reverse

from evalhub.db import JSONTextField, among
from evalhub.projects.models import Project

from .rollups.slots import HOUR, around

# In place of a dimension, this marks the roll-ups that hold the values of numeric scores, in which bins are counted.
NUMBERS = "numbers"


class Pin(TypedDict, total=False):
    """The query of a score's trend page. These parameters are also a pinned chart's identity."""

    name: str
    source: str
    variant: str
    period: str
    split: str
    label: str
    trials: bool


def pin_key(pin: Pin) -> str:
    return urlencode(sorted(pin.items()))


class Dashboard(models.Model):
    """Trend charts that the project's members have pinned under one name."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="dashboards", db_index=False)
    name = models.CharField(max_length=100)
    # A `Pin` for each chart.
    pins = JSONTextField(default=list)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                fields=["project", "name"],
                name="one_dashboard_per_name",
                violation_error_message="There is a dashboard of this name already.",
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:analytics_dashboard_change", args=[self.pk])


class RollupQuerySet(models.QuerySet["Rollup"]):
    def fine_hours(self, slots: Iterable[int]) -> set[range]:
        """The hours, among those of the slots, that have a roll-up for each slot."""
        fine = self.filter(among("slot", slots), is_fine=True).values_list("slot", flat=True)
        return {around(slot, HOUR) for slot in fine.distinct()}


class Rollup(models.Model):
    """A `Cell` of current scores, for the hour that begins with its slot or, if it is fine, for that slot alone."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    slot = models.IntegerField()
    is_fine = models.BooleanField()
    dimension = models.TextField()
    value = models.TextField()

    name = models.TextField()
    source = models.TextField()
    variant = models.TextField()
    data_type = models.TextField()
    evaluator_id = models.BigIntegerField(null=True)
    in_experiment = models.BooleanField()
    label = models.TextField()

    n = models.IntegerField()
    total = models.FloatField()
    squares = models.FloatField()
    unsquared = models.IntegerField()
    # For `NUMBERS`, all the values in order, as doubles in Base64.
    numbers = models.TextField()

    objects = RollupQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["project", "dimension", "name", "slot"], name="rollup_name"),
            models.Index(fields=["project", "slot", "is_fine"], name="rollup_slot"),
        ]

    def __str__(self) -> str:
        return f"Roll-up of {self.name}"


class StaleSlot(models.Model):
    """A mark that the slot's roll-ups no longer hold. Triggers add it, and the worker that renews them removes it."""

    # Deleting a project deletes scores, which adds marks, so the database must not insist on the project.
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False, db_constraint=False)
    slot = models.IntegerField()
    claimed_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["project", "slot", "claimed_at"], name="stale_slot")]

    def __str__(self) -> str:
        return f"Stale slot {self.slot}"

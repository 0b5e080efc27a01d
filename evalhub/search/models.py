"""All of this is derived from the observations. The triggers in triggers.py keep it in step with them."""

from django.db import models

from evalhub.projects.models import Project
from evalhub.traces.models import Observation


class Passage(models.Model):
    """A message or another text, folded for comparing. It is stored once, however many observations repeat it."""

    project = models.ForeignKey(Project, models.CASCADE, db_index=False, related_name="+")
    digest = models.BigIntegerField()
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "digest"], name="one_row_per_passage")]

    def __str__(self) -> str:
        return f"Passage {self.pk}"


class Occurrence(models.Model):
    """An observation has a passage. When a passage's last occurrence is deleted, a trigger deletes the passage."""

    pk = models.CompositePrimaryKey("observation_id", "passage_id")
    observation = models.ForeignKey(Observation, models.CASCADE, db_index=False, db_constraint=False, related_name="+")
    passage_id = models.BigIntegerField()

    class Meta:
        indexes = [models.Index(fields=["passage_id", "observation"], name="occurrence_passage")]

    def __str__(self) -> str:
        return f"Passage {self.passage_id} in observation {self.observation_id}"


class Change(models.Model):
    """An observation is new or has changed, so the index does not describe it. Each change adds a row."""

    project = models.ForeignKey(Project, models.CASCADE, db_index=False, db_constraint=False, related_name="+")
    observation_id = models.BigIntegerField()

    class Meta:
        indexes = [models.Index(fields=["project", "observation_id"], name="change_observation")]

    def __str__(self) -> str:
        return f"Change of observation {self.observation_id}"


class Backlog(models.Model):
    """The observations up to this id are older than the index. The one row goes when all have become changes."""

    last_id = models.BigIntegerField()

    def __str__(self) -> str:
        return f"Observations up to {self.last_id}"

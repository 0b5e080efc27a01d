"""What LangSmith has and evalhub has no row for."""

from django.db import models
from django.utils import timezone

from evalhub.datasets.models import Dataset
from evalhub.db import JSONTextField
from evalhub.projects.models import Project
from scoring.experiments.models import Experiment

MAX_NAME_LENGTH = 255


class TracingProject(models.Model):
    """A LangSmith project, which its API calls a session. Here it is an environment or an experiment."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="tracing_projects", db_index=False)
    uuid = models.UUIDField()
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    environment = models.CharField(max_length=40)
    experiment = models.OneToOneField(Experiment, models.CASCADE, null=True, related_name="+")
    description = models.TextField(default="")
    extra = JSONTextField(null=True)
    start_time = models.DateTimeField(default=timezone.now)
    end_time = models.DateTimeField(null=True)
    # The SDK did not say how many examples the experiment has, as it cannot for an iterator.
    is_uncounted = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "uuid"], name="one_tracing_project_per_id"),
            models.UniqueConstraint(fields=["project", "name"], name="one_tracing_project_per_name"),
        ]

    def __str__(self) -> str:
        return self.name

    def holds(self) -> models.Q:
        """The condition that an observation is one of its runs."""
        if self.experiment:
            return models.Q(experiment_id=self.experiment.public_id)
        return models.Q(environment=self.environment, experiment_id="")


class VersionTag(models.Model):
    """A name for one version of a dataset."""

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="version_tags", db_index=False)
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    version = models.IntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dataset", "name"], name="one_version_per_tag")]

    def __str__(self) -> str:
        return self.name

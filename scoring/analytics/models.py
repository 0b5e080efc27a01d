from django.db import models
from django.urls import reverse

from evalhub.db import JSONTextField
from evalhub.projects.models import Project


class Dashboard(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="dashboards", db_index=False)
    name = models.CharField(max_length=100)
    # For each chart, the parameters of its analytics page.
    pins = JSONTextField(default=list)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_dashboard_per_name")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:analytics_dashboard_change", args=[self.pk])

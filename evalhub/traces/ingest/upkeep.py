from datetime import timedelta

from django.utils import timezone

from evalhub.db import delete_in_steps
from evalhub.projects.models import Project

from ..models import Assembly

_UNCLAIMED_DAYS = 7


def forget_unclaimed_pieces(project: Project) -> None:
    """Delete the updates and log records whose span never came."""
    days = min(project.retention_days or _UNCLAIMED_DAYS, _UNCLAIMED_DAYS)
    delete_in_steps(Assembly.objects.filter(project=project, unclaimed_since__lt=timezone.now() - timedelta(days=days)))

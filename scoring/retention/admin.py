"""On the project's settings page, asks before a retention is set and shows an administrator what is stored."""

from datetime import timedelta

from django.template.defaultfilters import pluralize
from django.utils import timezone

from evalhub.db import space
from evalhub.projects.forms import SettingsForm
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Project
from evalhub.ui.admin import ProjectAdmin, Question
from evalhub.ui.extending import extends

from .expiry import count_expiring_traces


@extends(Project)
class RetentionAdmin(ProjectAdmin[Project, SettingsForm]):
    side_template = "retention/storage.html"

    def form_context(self, request: ProjectRequest, obj: Project | None, form: SettingsForm) -> dict[str, object]:
        context = super().form_context(request, obj, form)
        if request.user.is_superuser:
            context |= {"space": space.measure(), "being_deleted": Project.objects.filter(is_deleted=True)}
        return context

    def confirm_save(self, request: ProjectRequest, obj: Project, form: SettingsForm, change: bool) -> Question | None:
        if not (days := obj.retention_days) or "retention_days" not in form.changed_data:
            return None
        count, is_exact = count_expiring_traces(obj, timezone.now() - timedelta(days=days))
        return Question(
            f"Keep traces for {days} days?",
            f"This deletes {'' if is_exact else 'about '}{count:,} trace{pluralize(count)} now, with their scores. "
            "Older traces that a dataset, an experiment or a review refers to are kept.",
            "Set the retention",
        )

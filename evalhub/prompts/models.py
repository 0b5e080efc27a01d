from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Exists, OuterRef
from django.urls import reverse
from django.utils import timezone

from evalhub.db import JSONTextField
from evalhub.projects.models import Project

LATEST, PRODUCTION = "latest", "production"
TYPES = ("text", "chat")


class PromptQuerySet(models.QuerySet["Prompt"]):
    def latest_versions(self) -> Self:
        later = Prompt.objects.filter(
            project=OuterRef("project"), name=OuterRef("name"), version__gt=OuterRef("version")
        )
        return self.filter(~Exists(later))


class Prompt(models.Model):
    """One version of a template. Only its labels ever change, and the tags, which all versions share."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="prompts", db_index=False)
    name = models.CharField(max_length=200)
    version = models.IntegerField(default=1)
    # Text, or a list of messages.
    content = JSONTextField()
    config = JSONTextField(default=dict)
    labels = JSONTextField(default=list)
    tags = JSONTextField(default=list)
    note = models.TextField("what changed", default="", blank=True)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)
    # Whether its content has a tag that includes another prompt.
    has_includes = models.BooleanField(default=False)

    objects = PromptQuerySet.as_manager()

    class Meta:
        # Its table, its migrations and its pages' addresses are those of the app that it was released in.
        app_label = "llm"
        constraints = [models.UniqueConstraint(fields=["project", "name", "version"], name="one_prompt_per_version")]
        indexes = [
            models.Index(fields=["project", "name"], condition=models.Q(has_includes=True), name="prompt_includes")
        ]

    def __str__(self) -> str:
        return f"{self.name} v{self.version}"

    def get_absolute_url(self) -> str:
        return reverse("admin:llm_prompt_change", args=[self.pk])

    @property
    def is_chat(self) -> bool:
        return isinstance(self.content, list)

    @property
    def type(self) -> str:
        return "chat" if self.is_chat else "text"

    @property
    def messages(self) -> list[dict[str, str]]:
        return self.content if self.is_chat else [{"role": "user", "content": self.content}]

    @property
    def siblings(self) -> PromptQuerySet:
        """All versions of this prompt, itself included."""
        return Prompt.objects.filter(project_id=self.project_id, name=self.name)

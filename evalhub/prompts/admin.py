"""The list of prompts, and the page of a version, where saving makes the next one."""

from collections.abc import Sequence
from contextlib import suppress

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from evalhub.projects.middleware import ProjectRequest
from evalhub.ui import display
from evalhub.ui.admin import Button, ProjectAdmin, Question, ask_if_stale
from evalhub.ui.pages import editor_action, find

from .forms import PromptForm, split_labels
from .including import includers_of, resolved
from .models import LATEST, Prompt
from .services import add_version, delete_versions, locking_labels, set_labels, variables_of


def _own_labels(prompt: Prompt) -> str:
    return ", ".join(label for label in prompt.labels if label != LATEST)


def relabel(request: ProjectRequest, pk: str) -> HttpResponse:
    prompt = find(request, Prompt.objects, pk)
    try:
        with locking_labels(prompt):
            if asking := ask_if_stale(request, "labels", _own_labels(prompt), prompt.get_absolute_url()):
                return asking
            set_labels(prompt, split_labels(request.POST.get("labels", "")))
        messages.success(request, f"Set the labels of version {prompt.version}.")
    except ValidationError as error:
        messages.error(request, error.message)
    return redirect(prompt)


@admin.register(Prompt)
class PromptAdmin(ProjectAdmin[Prompt, PromptForm]):
    # The versions beside the form are a prompt's history.
    views = ("add", "change", "delete")
    pages = (editor_action("<pk>/labels/", relabel, "relabel_prompt"),)
    empty_template = "llm/no_prompts.html"
    side_template = "llm/versions.html"
    list_display = ("prompt", "type", "version", "variables", "changed")
    search_fields = ("name",)
    form = PromptForm
    fields = (("name", "type"), "content", ("temperature", "max_tokens"), ("labels", "note"))

    def get_queryset(self, request: ProjectRequest) -> QuerySet[Prompt]:
        return request.project.prompts.latest_versions()

    def get_object(self, request: ProjectRequest, object_id: str, from_field: str | None = None) -> Prompt:
        """Every version has a page, though the list has only the latest.

        A page that was opened on the latest version is merged with whichever is the latest when it is saved.
        """
        prompt = find(request, Prompt.objects, object_id)
        return prompt.siblings.latest("version") if f'"{LATEST}"' in request.POST.get("_seen", "") else prompt

    def get_buttons(self, request: ProjectRequest, obj: Prompt) -> list[Button]:
        return [Button("Run an experiment", reverse("admin:experiments_experiment_add", query={"prompt": obj.pk}))]

    def form_context(self, request: ProjectRequest, obj: Prompt | None, form: PromptForm) -> dict[str, object]:
        if obj is None:
            return {}
        versions = obj.siblings.select_related("author").order_by("-version")[:50]
        rows = [(version, _own_labels(version)) for version in versions]
        context = {"versions": rows, "includers": includers_of(obj.project_id, obj.name)}
        try:
            context["whole"] = resolved(obj).messages if obj.has_includes else []
        except ValidationError as error:
            context["unresolved"] = error.messages
        return context | {"save_label": "Save as a new version"}

    def confirm_save(self, request: ProjectRequest, obj: Prompt, form: PromptForm, change: bool) -> Question | None:
        latest = obj.siblings.order_by("-version").first()
        if latest is None or latest == obj or latest.type != form.cleaned_data["type"]:
            return None
        reason = (
            f"You started from version {obj.version}, so yours lacks what has changed up to version {latest.version}."
            if change
            else "A prompt of this name exists already."
        )
        effect = "Yours becomes its latest version, and takes the labels that you entered from the earlier ones."
        return Question(
            f"Save as version {latest.version + 1} of “{obj.name}”?", f"{reason} {effect}", "Save the version"
        )

    def save_model(self, request: ProjectRequest, obj: Prompt, form: PromptForm, change: bool) -> None:
        """The version that was shown stays as it is, and `obj` stands for the new one from here on."""
        version = form.next_version()
        version.author = request.user
        obj.pk, obj.version = add_version(version, is_new_text=True).pk, version.version

    def response_change(self, request: ProjectRequest, obj: Prompt) -> HttpResponse:
        messages.success(request, f"Saved “{obj.name}” as version {obj.version}.")
        return redirect(obj)

    response_add = response_change

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Prompt]) -> str:
        names = {row.name for row in rows}
        for row in rows:
            if users := [one for one in includers_of(row.project_id, row.name) if one.name not in names]:
                raise ValidationError(f"{users[0]} includes “{row.name}”. Delete that prompt first, or with it.")
        return "All versions of a deleted prompt go. Applications that fetch it will fail."

    def delete_model(self, request: ProjectRequest, obj: Prompt) -> None:
        delete_versions(obj.project_id, obj.name)

    def delete_queryset(self, request: ProjectRequest, queryset: QuerySet[Prompt]) -> None:
        """Those that include others go before them."""
        for row in sorted(queryset, key=lambda row: len(includers_of(row.project_id, row.name))):
            self.delete_model(request, row)

    @admin.display(ordering="name")
    def prompt(self, prompt: Prompt) -> str:
        return display.clipped(prompt.name)

    def variables(self, prompt: Prompt) -> str:
        with suppress(ValidationError):
            prompt = resolved(prompt)
        return display.clipped(", ".join(variables_of(prompt)))

    changed = display.time_column("created_at", "Changed")

"""The comments on a prompt, beside its versions."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string

from evalhub.masking.masks import mask_of
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.prompts.models import Prompt
from evalhub.ui.extending import panel
from evalhub.ui.pages import find

from ..models import MAX_TEXT_LENGTH
from ..services import add_comment


@panel("prompt")
def _comments(request: ProjectRequest, prompt: Prompt) -> str:
    comments = request.project.comments.filter(prompt__in=prompt.siblings).select_related("author", "prompt")
    context = {"prompt": prompt, "comments": comments, "max_length": MAX_TEXT_LENGTH}
    return render_to_string("review/prompt_comments.html", context | {"can_edit": request.role >= Role.EDITOR}, request)


def comment(request: ProjectRequest, pk: str) -> HttpResponse:
    prompt, text = find(request, Prompt.objects, pk), request.POST.get("comment", "").replace("\r\n", "\n").strip()
    if 0 < len(text) <= MAX_TEXT_LENGTH:
        add_comment(request.project, prompt, mask_of(request.project.pk).text(text), request.user)
    else:
        messages.error(request, f"A comment has 1 to {MAX_TEXT_LENGTH:,} characters.")
    return redirect(prompt)

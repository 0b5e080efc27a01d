"""The Erasures page of the settings. The user's id is only ever posted, so that no address or log has it."""

from django import forms
from django.contrib import admin, messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import URLPattern, reverse

from evalhub.masking.models import Erasure
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.ui.admin import ProjectAdmin
from evalhub.ui.forms import Form
from evalhub.ui.model_forms import ProjectModelForm
from evalhub.ui.pages import page, show
from evalhub.ui.shown_rows import fields_to_confirm

from .belongings import LABELS, Belongings
from .services import order_erasure

_LISTED = 50


class UserForm(Form):
    user_id = forms.CharField(
        label="User id",
        help_text="As your application sent it, or as the traces show it. Upper and lower case count.",
        widget=forms.TextInput({"autocomplete": "off"}),
    )


def erase_user(request: ProjectRequest) -> HttpResponse:
    form, trail = UserForm(request.POST or None), [("Settings", reverse("admin:project_settings"))]
    if form.is_valid():
        user_id = form.cleaned_data["user_id"]
        if "confirmed" in request.POST:
            messages.success(request, f"{order_erasure(request.project, user_id)} has begun.")
            return redirect("admin:erase_user")
        counts = Belongings(request.project, user_id).counts()
        if any(counts.values()):
            trail.append(("Erasures", reverse("admin:erase_user")))
            labelled = [(label, counts[kind]) for kind, label in LABELS.items()]
            context = {"user_id": user_id, "counts": labelled, "repeat": fields_to_confirm(request), "verb": "Erase"}
            return show(request, "masking/confirm_erasure.html", "Erase this user?", trail, **context)
        form.add_error("user_id", "This project has nothing of a user with this id.")
    return show(request, "masking/erase.html", "Erasures", trail, form=form, **_listed(request))


def progress(request: ProjectRequest) -> HttpResponse:
    return render(request, "masking/erasures.html", _listed(request))


def _listed(request: ProjectRequest) -> dict[str, object]:
    erasures = list(request.project.erasures.order_by("-pk")[:_LISTED])
    return {"erasures": erasures, "is_running": any(erasure.due_at for erasure in erasures)}


@admin.register(Erasure)
class ErasureAdmin(ProjectAdmin[Erasure, ProjectModelForm]):
    views = ()
    view_role = change_role = Role.OWNER

    def get_urls(self) -> list[URLPattern]:
        return [
            page("", erase_user, "erase_user", get=Role.OWNER, post=Role.OWNER),
            page("progress/", progress, "erasure_progress", get=Role.OWNER),
        ]

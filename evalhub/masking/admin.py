"""The Masking page of the settings."""

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import URLPattern, reverse

from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.ui.admin import ProjectAdmin
from evalhub.ui.pages import page, show

from .forms import MaskingForm
from .masks import mask_for
from .models import Masking
from .preview import preview
from .services import masking_of, save_masking


def _form(request: ProjectRequest) -> MaskingForm:
    data = request.POST if request.method == "POST" else None
    return MaskingForm(data, instance=masking_of(request.project), project=request.project)


def settings_page(request: ProjectRequest) -> HttpResponse:
    form = _form(request)
    is_on = bool(form.instance.kinds or form.instance.patterns)
    if form.is_valid():
        try:
            with transaction.atomic():
                form.lock()
                if form.changed_data:
                    save_masking(form.instance)
        except ValidationError as error:
            form.add_error(None, error)
        else:
            messages.success(request, "Saved. It holds for all that arrives from now on.")
            return redirect("admin:masking")
    trail = [("Settings", reverse("admin:project_settings"))]
    return show(request, "masking/settings.html", "Masking", trail, form=form, is_on=is_on)


def preview_panel(request: ProjectRequest) -> HttpResponse:
    if not (form := _form(request)).is_valid():
        return render(request, "components/problems.html", {"problems": form.problems})
    mask = mask_for(**form.cleaned_data, secrets=form.instance.secrets)
    return render(request, "masking/preview.html", {"preview": preview(request.project, mask) if mask else None})


@admin.register(Masking)
class MaskingAdmin(ProjectAdmin[Masking, MaskingForm]):
    views = ()
    view_role = change_role = Role.OWNER

    def get_urls(self) -> list[URLPattern]:
        return [
            page("", settings_page, "masking", get=Role.OWNER, post=Role.OWNER),
            page("preview/", preview_panel, "masking_preview", get=None, post=Role.OWNER),
        ]

"""An evaluator's versions."""

import json
from dataclasses import replace

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from evalhub.lib.ids import parse_id
from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.pages import find, list_of, show

from .. import services
from ..drafts import Draft
from ..editor.forms import diff
from ..models import Evaluator, Version
from ..modules.library import pinned
from ..overriding import LostOverridesError, check_overrides
from ..sandbox import Language


def _parts(version: Version | None) -> dict[str, str]:
    """Return the texts that make up a version, by their headings. The source has none."""
    if version is None:
        return {}
    parameters = json.dumps(version.parameters, ensure_ascii=False, indent=2) if version.parameters else ""
    modules = {f"lib/{name}{Language(version.language).suffix}": text for name, text in version.modules.items()}
    return {"": version.source, "Parameters": parameters} | modules


def _changes(before: Version | None, after: Version) -> list[tuple[str, list[tuple[str, str]]]]:
    old, new = _parts(before), _parts(after)
    differences = ((heading, diff(old.get(heading, ""), new.get(heading, ""))) for heading in new | old)
    return [(heading, lines) for heading, lines in differences if lines or not heading]


def _differs_only_in_modules(old: Version, current: Version) -> bool:
    """A restored version takes the modules as they are now, so such a one would bring nothing back."""
    return old.modules != current.modules and pinned(old.program) == pinned(current.program)


def versions(request: ProjectRequest, pk: str) -> HttpResponse:
    evaluator = find(request, Evaluator.objects.existing(), pk)
    newest_first = evaluator.versions.select_related("author").order_by("-number")
    page = Paginator(newest_first, 20).get_page(request.GET.get("page"))
    earlier = evaluator.versions.filter(number__in=[version.number - 1 for version in page])
    by_number = {version.number: version for version in earlier}
    modules = list(request.project.modules.filter(language=evaluator.current.language))
    rows = [
        {
            "version": version,
            "changes": _changes(by_number.get(version.number - 1), version),
            "parts": _parts(version),
            "changed_modules": [one for one in modules if version.modules.get(one.name, one.source) != one.source],
            "is_restorable": not _differs_only_in_modules(version, evaluator.current),
        }
        for version in page
    ]
    trail = [list_of(Evaluator), (evaluator, evaluator.get_absolute_url())]
    return show(request, "evaluators/versions.html", "Versions", trail, evaluator=evaluator, page=page, rows=rows)


def _objections(evaluator: Evaluator, draft: Draft, is_confirmed: bool) -> str:
    """Return all that a person has to agree to, at once. Raises what `check_draft` does for anything else."""
    found = []
    try:
        services.check_draft(draft, allow_failing_cases=is_confirmed)
    except services.FailingCasesError as error:
        found.append(str(error))
    try:
        check_overrides(evaluator, draft.program.parameters)
    except LostOverridesError as error:
        found.append(f"{error} Those values will be lost.")
    return "" if is_confirmed else " ".join(found)


def restore(request: ProjectRequest, pk: str, number: str) -> HttpResponse:
    """Save an old version's code and parameters as a new version, with the modules as they are now."""
    evaluator = find(request, Evaluator.objects.existing(), pk)
    old = get_object_or_404(evaluator.versions, number=parse_id(number))
    draft = replace(Draft.of(evaluator), program=pinned(old.program))
    if _differs_only_in_modules(old, evaluator.current):
        advice = "Restore the module's earlier text from its own History."
        messages.warning(request, f"Nothing was restored: version {old.number} differs only in its modules. {advice}")
        return redirect(evaluator)
    is_confirmed = "confirmed" in request.POST
    try:
        if objections := _objections(evaluator, draft, is_confirmed):
            title = f"Restore version {old.number}?"
            trail = [list_of(Evaluator), (evaluator, evaluator.get_absolute_url())]
            return show(request, "confirm.html", title, trail, consequence=objections, verb="Restore anyway")
        note = f"Restored version {old.number}"
        saved = services.update_evaluator(
            evaluator,
            draft,
            author=request.user,
            note=note,
            revision=evaluator.revision,
            allow_lost_overrides=is_confirmed,
        )
    except services.SourceError as error:
        messages.error(request, f"Version {old.number} no longer loads. {error}")
    except (ValidationError, LostOverridesError, services.EditConflictError) as error:
        messages.error(request, f"Version {old.number} was not restored. {error.args[0]}")
    else:
        admin.site.get_model_admin(Evaluator).log_change(request, saved, f"{note}.")
        modules = " Its modules are as they are now." if draft.program.modules != old.program.modules else ""
        messages.success(request, f"Version {saved.current.number} has the code of version {old.number}.{modules}")
    return redirect(evaluator)

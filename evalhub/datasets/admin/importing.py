"""Import in the browser. The file is sent for each preview and once more to import, so nothing is kept between."""

from collections.abc import Iterator
from pathlib import PurePath

from django.http import HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render

from evalhub.lib.ids import parse_id
from evalhub.lib.text import clean, dump_json
from evalhub.masking.masks import mask_of
from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.pages import find, list_of, show

from .. import services
from ..files.columns import ROLES
from ..files.importing import Import, PlanChangedError
from ..files.limits import MAX_FILE_BYTES, TOO_LARGE, FileError
from ..files.tables import Table
from ..models import Dataset, Item

_ENCODINGS = {
    "utf-8": "Unicode",
    "utf-16": "Unicode",
    "windows-1252": "Western European",
    "windows-1250": "Central European",
    "iso8859-2": "Central European",
    "windows-1257": "Baltic",
    "windows-1251": "Cyrillic",
    "koi8-r": "Cyrillic",
    "windows-1253": "Greek",
    "windows-1254": "Turkish",
    "windows-1255": "Hebrew",
    "windows-1256": "Arabic",
    "windows-1258": "Vietnamese",
    "cp874": "Thai",
    "cp932": "Japanese",
    "euc-jp": "Japanese",
    "gb18030": "Simplified Chinese",
    "cp950": "Traditional Chinese",
    "cp949": "Korean",
    "macroman": "Western European on a Mac",
}


def _requested(request: ProjectRequest) -> Import | None:
    if (file := request.FILES.get("file")) is None:
        return None
    sent = request.POST
    if sent.get("dataset"):
        dataset = find(request, Dataset.objects, sent["dataset"])
    else:
        stem = PurePath(file.name or "").stem[:200]
        name = clean(sent.get("name", stem).strip())
        # The page proposes the file's name, which nobody on the team may have chosen.
        name = mask_of(request.project.pk).key(name)[:200] if name == clean(stem.strip()) else name
        dataset = services.named_or_new(request.project, name)
    table = Table({}, sent.get("sheet"), parse_id(sent.get("header_row")), sent.get("encoding"))
    return Import(dataset, file, table, "archive_missing" in sent, sent.getlist("role"))


def preview(request: ProjectRequest) -> HttpResponse:
    if not (job := _requested(request)):
        return render(request, "components/problems.html", {"problems": ["Choose a file."]})
    problems = []
    try:
        job.preview()
    except FileError as error:
        problems = [str(error)]
    encodings = _ENCODINGS if job.table.encoding in _ENCODINGS else {job.table.encoding or "": ""} | _ENCODINGS
    context = {
        "job": job,
        "table": job.table,
        "roles": list(job.roles.items()),
        "problems": problems,
        "choices": ROLES,
        "encodings": encodings,
        "asks_name": not request.POST.get("dataset"),
    }
    return render(request, "datasets/preview.html", context)


def import_file(request: ProjectRequest) -> HttpResponseBase:
    if request.method == "POST":
        # The lines are made after the middleware has returned, when `reverse` no longer knows the project.
        lines = (dump_json(report) + "\n" for report in _reports(request, _requested(request), list_of(Item)[1]))
        return StreamingHttpResponse(lines, content_type="application/jsonl", headers={"X-Accel-Buffering": "no"})
    dataset = find(request, Dataset.objects, request.GET["dataset"]) if request.GET.get("dataset") else None
    trail = [list_of(Dataset), *([(dataset.name, dataset.get_absolute_url())] if dataset else [])]
    return show(
        request, "datasets/import.html", "Import", trail, dataset=dataset, limit=MAX_FILE_BYTES, too_large=TOO_LARGE
    )


def _reports(request: ProjectRequest, job: Import | None, url: str) -> Iterator[dict[str, int | str]]:
    try:
        if not job:
            raise FileError("Choose a file.")
        for progress in job.run(request.user, request.POST.get("plan", "")):
            yield {"read": progress.read, "stored": progress.stored, "toStore": progress.to_store}
        yield {"summary": job.summary, "url": f"{url}?dataset={job.dataset.pk}"}
    except FileError as error:
        yield {"problem": f"Nothing was imported. {error}", "isStale": isinstance(error, PlanChangedError)}

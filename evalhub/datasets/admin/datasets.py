"""The list of datasets, and a dataset's settings and versions."""

import re
from collections.abc import Sequence

from django.contrib import admin
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import Http404, HttpResponse
from django.http.response import HttpResponseBase
from django.urls import URLPattern
from django.utils.http import content_disposition_header

from evalhub.lib.ids import parse_id
from evalhub.projects.middleware import ProjectRequest
from evalhub.ui import display
from evalhub.ui.admin import ProjectAdmin
from evalhub.ui.forms import DataField, TextField
from evalhub.ui.model_forms import ProjectModelForm
from evalhub.ui.pages import download, editor_action, editor_page, find, list_of, page, show

from .. import services
from ..files.exporting import FORMATS
from ..models import Dataset, ItemQuerySet
from . import collecting, importing

_NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]+')


def show_tab(request: ProjectRequest, dataset: Dataset, template: str, **context: object) -> HttpResponse:
    return show(request, template, dataset, [list_of(Dataset)], dataset=dataset, **context)


def shown_version(request: ProjectRequest, dataset: Dataset) -> int:
    """The one that the address names, or else the present one."""
    named = request.GET.get("version") or str(dataset.version)
    if named != str(dataset.version) and not 0 < parse_id(named) < dataset.version:
        raise Http404("This dataset has no such version.")
    return int(named)


def export_items(dataset: Dataset, version: int, items: ItemQuerySet, extension: str) -> HttpResponseBase:
    stem = _NOT_IN_FILE_NAMES.sub("-", dataset.name) + (f"-v{version}" if version < dataset.version else "")
    response = download("dataset", extension, FORMATS, items)
    response["Content-Disposition"] = content_disposition_header(True, f"{stem}.{extension}") or ""
    return response


def _export(request: ProjectRequest, pk: object, extension: str) -> HttpResponseBase:
    """The file has one version, whatever changes while it is written."""
    dataset = find(request, Dataset.objects, pk)
    version = shown_version(request, dataset)
    return export_items(dataset, version, dataset.items.at(version), extension)


def _versions(request: ProjectRequest, pk: str) -> HttpResponse:
    dataset = find(request, Dataset.objects, pk)
    changes = Paginator(dataset.changes.select_related("author").order_by("-number"), 50)
    return show_tab(request, dataset, "datasets/history.html", page=changes.get_page(request.GET.get("page")))


class DatasetForm(ProjectModelForm):
    description = TextField()
    input_schema = DataField(label="JSON Schema of the input")
    expected_output_schema = DataField(label="JSON Schema of the expected output")


@admin.register(Dataset)
class DatasetAdmin(ProjectAdmin[Dataset, DatasetForm]):
    empty_template = "datasets/empty.html"
    list_before_template = "datasets/list_buttons.html"
    list_display: tuple[str, ...] = ("dataset", "about", "items", "changed")
    list_display_links = None
    list_filter = ("updated_at",)
    search_fields = ("name", "description")
    actions = ("export_csv", "export_jsonl")
    form = DatasetForm
    fieldsets = (
        (None, {"fields": ("name", "description")}),
        (
            "Optional schemas, which refuse items that do not fit",
            {"fields": ("input_schema", "expected_output_schema")},
        ),
    )
    returns_to_row = True
    pages: tuple[URLPattern, ...] = (
        editor_page("import/", importing.import_file, "import_dataset"),
        editor_action("import/preview/", importing.preview, "preview_import"),
        editor_page("collect/", collecting.collect, "collect_items"),
        page("<pk>/versions/", _versions, "dataset_versions"),
        page("<pk>/export.<extension>", _export, "export_dataset"),
    )

    def form_context(self, request: ProjectRequest, obj: Dataset | None, form: DatasetForm) -> dict[str, object]:
        return {"tabs_template": "datasets/tabs.html", "dataset": obj} if obj else {}

    def save_model(self, request: ProjectRequest, obj: Dataset, form: DatasetForm, change: bool) -> None:
        services.store_dataset(obj)

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Dataset]) -> str:
        return "The items go, in all their versions. Experiments are kept."

    def delete_model(self, request: ProjectRequest, obj: Dataset) -> None:
        services.delete_dataset(obj)

    @admin.display(ordering="name")
    def dataset(self, dataset: Dataset) -> str:
        return display.link(dataset.get_absolute_url(), display.clipped(dataset.name))

    def about(self, dataset: Dataset) -> str:
        return display.clipped(dataset.description, "wide")

    def items(self, dataset: Dataset) -> str:
        return f"{dataset.active_items().count():,}"

    changed = display.time_column("updated_at", "Changed")

    def export(self, request: ProjectRequest, rows: QuerySet[Dataset], extension: str) -> HttpResponseBase:
        if len(rows) != 1:
            raise ValidationError("A file holds one dataset. Tick only one.")
        return _export(request, rows[0].pk, extension)

"""A dataset's items. A row is one version of an item and never changes, so each edit writes the next."""

import math
from collections.abc import Sequence
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from unfold.views import ChangeList

from evalhub.lib.ids import parse_id
from evalhub.lib.text import as_text
from evalhub.projects.middleware import ProjectRequest
from evalhub.traces.conversation import input_preview, output_preview
from evalhub.ui import display
from evalhub.ui.admin import Context, ProjectAdmin
from evalhub.ui.pages import find, list_of, set_crumbs, show
from evalhub.ui.shown_rows import fields_to_confirm, must_ask_again

from .. import services
from ..models import CONTENT, Dataset, Item, ItemQuerySet
from .datasets import export_items, shown_version
from .item_forms import BulkEditForm, ItemForm

_AFTER_DELETION = "Earlier versions of the dataset, and the experiments that ran on them, stay as they are."


def _listed(request: ProjectRequest) -> tuple[Dataset, int]:
    """The dataset and the version of it that the list's address names. An action gets the one that its rows are of."""
    if "listed_dataset" not in vars(request):
        vars(request)["listed_dataset"] = find(request, Dataset.objects, request.GET.get("dataset"))
    dataset = vars(request)["listed_dataset"]
    return dataset, shown_version(request, dataset)


def _is_earlier(request: ProjectRequest, dataset: Dataset) -> bool:
    return shown_version(request, dataset) < dataset.version


def _count(number: int) -> str:
    return f"{number:,} item{pluralize(number)}"


class _List(ChangeList):
    def get_filters_params(self, params: object = None) -> dict[str, list[str]]:
        return {name: value for name, value in super().get_filters_params(params).items() if name == "state"}

    def get_queryset(self, request: ProjectRequest, exclude_parameters: object = None) -> QuerySet[Item]:
        dataset, version = _listed(request)
        return super().get_queryset(request, exclude_parameters).filter(dataset=dataset).at(version)

    def get_ordering(self, request: ProjectRequest, queryset: QuerySet[Item]) -> list[str]:
        """No two items of a version have the same position, and Django's tie-breaker would make the database sort."""
        return ["position"]

    def url_for_result(self, result: Item) -> str:
        dataset, version = _listed(self.request)
        return result.get_absolute_url() + (f"?version={version}" if version < dataset.version else "")


class _StateFilter(admin.SimpleListFilter):
    title = parameter_name = "state"

    def lookups(self, request: object, model_admin: object) -> list[tuple[str, str]]:
        return [("archived", "Archived")]

    def choices(self, changelist: Any) -> Any:
        unfiltered, archived = super().choices(changelist)
        return [{**unfiltered, "display": "Active"}, archived]

    def queryset(self, request: object, queryset: QuerySet[Item]) -> QuerySet[Item]:
        return queryset.filter(is_archived=self.value() == "archived")


@admin.register(Item)
class ItemAdmin(ProjectAdmin[Item, ItemForm]):
    # An item's history is its versions, which stand beside the form.
    views = ("add", "change", "delete")
    change_list_template = "datasets/items.html"
    list_before_template = "datasets/tabs.html"
    side_template = "datasets/item_versions.html"
    list_display = ("question", "expected", "about", "source")
    list_filter = (_StateFilter,)
    search_fields = ("=item_id", *CONTENT)
    search_help_text = "Search text and ids"
    ordering = ("position",)
    actions = ("edit", "archive", "restore", "export_csv", "export_jsonl", "delete_selected")
    form = ItemForm

    def get_changelist(self, request: ProjectRequest, **kwargs: object) -> type[ChangeList]:
        return _List

    def changelist_view(self, request: ProjectRequest, extra_context: Context | None = None) -> HttpResponse:
        if "dataset" not in request.GET:
            return redirect(list_of(Dataset)[1])
        dataset, version = _listed(request)
        earlier = (
            {"earlier": version, "count": dataset.active_items(version).count()} if version < dataset.version else {}
        )
        context = {"title": dataset.name, "dataset": dataset, "has_items": dataset.items.at(version).exists}
        response = super().changelist_view(request, context | earlier)
        if request.method != "POST":
            set_crumbs(request, dataset, [list_of(Dataset)])
        return response

    def get_actions(self, request: ProjectRequest) -> dict[str, object]:
        """An earlier version can only be exported."""
        actions = super().get_actions(request)
        is_earlier = "version" in request.GET and "dataset" in request.GET and _is_earlier(request, _listed(request)[0])
        return {name: one for name, one in actions.items() if not is_earlier or "export" in name}

    def trail(self, request: ProjectRequest) -> list[tuple[str, str]]:
        row = request.resolver_match and request.resolver_match.kwargs.get("object_id")
        which = {"items": parse_id(row)} if row else {"pk": parse_id(request.GET.get("dataset"))}
        return [
            list_of(Dataset),
            *((one.name, one.get_absolute_url()) for one in request.project.datasets.filter(**which)),
        ]

    def get_object(self, request: ProjectRequest, object_id: str, from_field: str | None = None) -> Item:
        """Any row's address shows the item as it is now, or in the version that it names. A form changes the newest."""
        row = super().get_object(request, object_id, from_field)
        versions = row.versions()
        if not request.POST:
            versions = versions.filter(added_in__lte=shown_version(request, row.dataset))
        return find(request, Item.objects, versions.values_list("pk", flat=True).first())

    def has_change_permission(self, request: ProjectRequest, obj: Item | None = None) -> bool:
        return super().has_change_permission(request) and not (obj and _is_earlier(request, obj.dataset))

    def has_delete_permission(self, request: ProjectRequest, obj: Item | None = None) -> bool:
        return super().has_delete_permission(request) and not (obj and obj.is_removed and not request.POST)

    def get_fieldsets(self, request: ProjectRequest, obj: Item | None = None) -> Sequence[object]:
        if obj and _is_earlier(request, obj.dataset):
            return [(None, {"fields": ("dataset", *CONTENT, "is_archived")})]
        fields = ["dataset", "input", "file", "expected_output", "metadata", "is_archived"]
        fields += ["bring_back"] if obj and obj.is_removed else []
        types = {"fields": [f"{name}_type" for name in CONTENT], "classes": ["collapse"]}
        return [(None, {"fields": fields}), ("Types", types)]

    def form_context(self, request: ProjectRequest, obj: Item | None, form: ItemForm) -> dict[str, object]:
        if not obj:
            return {}
        newest = obj.versions()[0]
        return {
            "tabs_template": "datasets/item_notices.html",
            "newest": newest,
            "deleted_in": newest.removed_in if newest.is_removed else None,
            "is_past": _is_earlier(request, obj.dataset),
            "version": min(shown_version(request, obj.dataset), (obj.removed_in or math.inf) - 1),
        }

    def save_model(self, request: ProjectRequest, obj: Item, form: ItemForm, change: bool) -> None:
        if not services.write_unless_changed(form.writer, obj.item_id, None if form.was_removed else obj.pk):
            raise forms.ValidationError("Someone else saved this at the same moment, so nothing was saved. Save again.")
        obj.item_id = obj.item_id or form.before.key
        obj.pk = obj.versions()[0].pk

    def response_post_save_change(self, request: ProjectRequest, obj: Item) -> HttpResponse:
        return redirect(obj.dataset)

    response_post_save_add = response_post_save_change

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Item]) -> str:
        return _AFTER_DELETION

    def delete_model(self, request: ProjectRequest, obj: Item) -> None:
        services.delete_items(obj.dataset, obj.versions().current(), request.user)

    def response_delete(self, request: ProjectRequest, obj_display: str, obj_id: int) -> HttpResponse:
        super().response_delete(request, obj_display, obj_id)
        return redirect(self.trail(request)[-1][1])

    @admin.display(description="Input")
    def question(self, item: Item) -> str:
        return display.clipped(input_preview(as_text(item.input)) or "(empty)")

    @admin.display(description="Expected output")
    def expected(self, item: Item) -> str:
        return display.clipped(output_preview(as_text(item.expected_output)))

    @admin.display(description="Metadata")
    def about(self, item: Item) -> str:
        return display.clipped(display.plain(item.metadata), "narrow")

    def source(self, item: Item) -> str:
        return display.trace_link(item.source_trace_id, item.source_span_id, "Observation")

    @admin.action(description="Edit", permissions=["change"])
    def edit(self, request: ProjectRequest, items: ItemQuerySet) -> HttpResponse | None:
        form = BulkEditForm(request.POST if "within" in request.POST else None)
        try:
            if form.is_valid() and not must_ask_again(request):
                count = services.edit_items(_listed(request)[0], items, form.edit, "Edited", request.user)
                self.message_user(request, f"Changed {_count(count)}.")
                return None
        except forms.ValidationError as error:
            form.add_error(None, error)
        ticked = [(name, value) for name, value in fields_to_confirm(request) if name not in form.fields]
        title = f"Edit {_count(items.count())}"
        return show(request, "datasets/bulk_edit.html", title, self.trail(request), form=form, repeat=ticked)

    @admin.action(description="Archive", permissions=["change"])
    def archive(self, request: ProjectRequest, items: ItemQuerySet) -> None:
        count = services.set_archived(_listed(request)[0], items, True, request.user)
        self.message_user(request, f"Archived {_count(count)}.")

    @admin.action(description="Restore", permissions=["change"])
    def restore(self, request: ProjectRequest, items: ItemQuerySet) -> None:
        count = services.set_archived(_listed(request)[0], items, False, request.user)
        self.message_user(request, f"Restored {_count(count)}.")

    @admin.action(description="Delete", permissions=["delete"])
    def delete_selected(self, request: ProjectRequest, items: ItemQuerySet) -> HttpResponse | None:
        """Django's own would load every item, and put each into the page that asks."""
        if "post" not in request.POST:
            context = {"consequence": _AFTER_DELETION, "repeat": [*fields_to_confirm(request), ("post", "yes")]}
            return show(request, "confirm.html", f"Delete {_count(items.count())}?", self.trail(request), **context)
        count = services.delete_items(_listed(request)[0], items, request.user)
        self.message_user(request, f"Deleted {_count(count)}.")
        return None

    def export(self, request: ProjectRequest, rows: ItemQuerySet, extension: str) -> HttpResponseBase:  # type: ignore[override]
        return export_items(*_listed(request), rows, extension)

import hashlib
import json
from collections.abc import Iterator
from datetime import datetime
from functools import reduce
from itertools import chain
from operator import add
from typing import Self

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Coalesce, Length
from django.urls import reverse
from django.utils import timezone
from django.utils.text import Truncator

from evalhub.db import JSONTextField, among
from evalhub.db.keyset import Keyset
from evalhub.lib.text import as_text
from evalhub.projects.models import Project
from evalhub.traces.conversation import input_preview

from .schemas import Guard

MAX_ID_LENGTH = 255
CONTENT = ("input", "expected_output", "metadata")
# How many items, and how much of their text, are read or written at a time.
ROWS_PER_STEP = 1000
SIZE_PER_STEP = 2 * 2**20
HAS_TWO_IDS = ~Q(key=F("item_id"))
_NAMES_ONLY_SPAN = Q(source_trace_id="", source_span_id__gt="")


class Dataset(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="datasets", db_index=False)
    name = models.CharField(max_length=200)
    description = models.TextField(default="")
    metadata = JSONTextField(null=True)
    input_schema = JSONTextField(null=True)
    expected_output_schema = JSONTextField(null=True)
    # For each header whose columns a person has assigned, the role of each column. The newest comes first.
    column_choices = JSONTextField(null=True)
    # The number of the last change. Rows of a higher one are staged, and nobody sees them.
    version = models.IntegerField(default=0)
    # The token of the writer that is staging the next version, and when its lease ends.
    writer = models.CharField(max_length=16, default="")
    writing_until = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField("changed", default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_dataset_per_name")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:datasets_item_changelist", query={"dataset": self.pk})

    def clean(self) -> None:
        """This applies the schemas to the items that are there, so call it outside a transaction."""
        if not 0 < len(self.name) <= 200 or "" in self.name.split("/"):
            raise ValidationError("A name has 1 to 200 characters, and a slash only between two words.")
        guard = Guard(self)
        guard.check_schemas()
        for page in self.active_items().pages() if guard and self.pk else ():
            if objection := guard.objection(page):
                item_id = page[objection.place].item_id
                raise ValidationError(f"In the item {item_id}, {objection.reason}. Edit or archive it first.")

    def active_items(self, version: int | None = None) -> "ItemQuerySet":
        return self.items.at(self.version if version is None else version).filter(is_archived=False)

    def version_at(self, moment: datetime) -> int:
        return self.changes.filter(created_at__lte=moment).aggregate(last=models.Max("number"))["last"] or 0


class Change(models.Model):
    """One version of a dataset's items."""

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="changes", db_index=False)
    number = models.IntegerField()
    summary = models.TextField()
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dataset", "number"], name="one_change_per_number")]

    def __str__(self) -> str:
        return f"Version {self.number}"


class ItemQuerySet(models.QuerySet["Item"]):
    def at(self, version: int | F) -> Self:
        return self.filter(Q(removed_in=None) | Q(removed_in__gt=version), added_in__lte=version)

    def current(self) -> Self:
        return self.at(F("dataset__version"))

    def published(self) -> Self:
        """All versions but the staged ones, the newest first."""
        return self.filter(added_in__lte=F("dataset__version")).order_by("-added_in")

    def from_traces(self) -> Self:
        """Those made from a trace. Worded as the partial index's condition is, so that the index is used."""
        return self.filter(source_trace_id__gt="")

    def from_spans_alone(self) -> Self:
        """Those that name their observation, but not its trace."""
        return self.filter(_NAMES_ONLY_SPAN)

    def pages(self) -> Iterator[list["Item"]]:
        """The items of one dataset in their order, and only a few at a time where they are large."""
        sized = self.annotate(size=reduce(add, (Coalesce(Length(name), 0) for name in CONTENT)))
        items = Item.objects.defer("created_at", "updated_at").order_by("position")
        for rows in Keyset("position").pages(sized.values("pk", "position", "size"), ROWS_PER_STEP):
            ids, size = [], 0
            for row in rows:
                ids.append(row["pk"])
                if (size := size + row["size"]) > SIZE_PER_STEP or row is rows[-1]:
                    yield list(items.filter(among("pk", ids)))
                    ids, size = [], 0

    def stream(self) -> Iterator["Item"]:
        return chain.from_iterable(self.pages())


class Item(models.Model):
    """An item as it was from one version of its dataset up to another. Its content never changes."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="dataset_items", db_index=False)
    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="items", db_index=False)
    # It is unique in the project, since the SDKs name an item without its dataset.
    item_id = models.CharField(max_length=MAX_ID_LENGTH)
    # Its id in files, which is `item_id` unless another dataset has that id, or a file brought it later.
    key = models.CharField(max_length=MAX_ID_LENGTH)
    position = models.IntegerField()
    added_in = models.IntegerField()
    removed_in = models.IntegerField(null=True)
    is_archived = models.BooleanField(default=False)
    fingerprint = models.CharField(max_length=16)
    source_trace_id = models.TextField(default="")
    source_span_id = models.TextField(default="")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)
    metadata = JSONTextField(null=True)
    expected_output = JSONTextField(null=True)
    input = JSONTextField(null=True)

    objects = ItemQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["project", "item_id"], name="item_id"),
            models.Index(
                fields=["project", "source_trace_id"], condition=Q(source_trace_id__gt=""), name="item_source"
            ),
            models.Index(fields=["project", "source_span_id"], condition=_NAMES_ONLY_SPAN, name="item_source_span"),
            models.Index(fields=["dataset", "key"], condition=HAS_TWO_IDS, name="item_key"),
            models.Index(fields=["dataset", "position", "added_in", "removed_in", "is_archived"], name="item_order"),
        ]

    def __str__(self) -> str:
        return Truncator(input_preview(as_text(self.input))).chars(60) or self.item_id

    def get_absolute_url(self) -> str:
        return reverse("admin:datasets_item_change", args=[self.pk])

    @property
    def is_removed(self) -> bool:
        """Whether a later version has replaced or deleted it."""
        return self.removed_in is not None and self.removed_in <= self.dataset.version

    def versions(self) -> ItemQuerySet:
        return Item.objects.filter(project=self.project_id, item_id=self.item_id).published()


def fingerprint(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]

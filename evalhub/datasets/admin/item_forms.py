"""The forms that edit one item, and many."""

import uuid
from dataclasses import replace
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

from evalhub.media.errors import StorageError
from evalhub.media.services import MAX_BYTES, TOO_LARGE, store
from evalhub.ui.forms import DataField, Form, TextField
from evalhub.ui.model_forms import ProjectModelForm

from .. import services
from ..models import CONTENT, fingerprint
from ..values import replace_text, typed_value, with_file
from ..writing import Entry


class TypeField(forms.ChoiceField):
    def __init__(self, of: str) -> None:
        choices = [("", "Automatic"), ("text", "Text"), ("json", "JSON, such as a number or an object")]
        super().__init__(choices=choices, required=False, label=f"Type of the {of}")


class _AsTyped(DataField):
    """The form reads its text, since what that means depends on the type and on the value before."""

    def clean(self, value: object) -> str:
        return TextField.clean(self, value)


def read_typed(form: forms.BaseForm, name: str, before: Any = None) -> Any:
    """The value of the field, by the type that the field `<name>_type` gives it. A typo becomes the field's error."""
    try:
        return typed_value(form.cleaned_data.get(name, ""), form.cleaned_data.get(f"{name}_type", ""), before)
    except forms.ValidationError as error:
        form.add_error(name, error)
        return before


class ItemForm(ProjectModelForm):
    input = _AsTyped(rows=6, help_text="Text, or a JSON object or array.")
    file = forms.FileField(
        label="Add a file to the input", required=False, help_text=f"An image, audio or any other file. {TOO_LARGE}"
    )
    expected_output = _AsTyped(rows=6)
    metadata = _AsTyped(placeholder='{"difficulty": "hard"}')
    input_type = TypeField("input")
    expected_output_type = TypeField("expected output")
    metadata_type = TypeField("metadata")
    is_archived = forms.BooleanField(label="Archived: new experiments leave it out", required=False)
    bring_back = forms.BooleanField(
        label="Bring this deleted item back",
        error_messages={"required": "This item has been deleted. Tick this to save it all the same."},
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.before = Entry.of(self.instance) if self.instance.pk else Entry(str(uuid.uuid4()))
        self.fields["dataset"].disabled = bool(self.instance.pk)
        self.was_removed = bool(self.instance.pk) and self.instance.is_removed
        if self.was_removed and self.instance.item_id != fingerprint(self.instance.dataset_id, self.instance.key):
            # An id that a file gave it later would make another item of it. The next import gives that again.
            self.before.key = self.instance.item_id
        self.fields["bring_back"].required = self.was_removed

    def clean(self) -> dict[str, Any]:
        """A field that was not edited keeps its stored value, and with it its type."""
        data = self.cleaned_data
        for name in CONTENT:
            before = getattr(self.before, name)
            is_edited = name in self.changed_data or data.get(f"{name}_type")
            data[name] = read_typed(self, name, before) if is_edited else before
        needs_input = not self.instance.pk or "input" in self.changed_data
        if needs_input and not self.files and "input" not in self.errors and not (self["input"].data or "").strip():
            self.add_error("input", "An item needs an input.")
        return data

    def clean_whole(self) -> None:
        entry = replace(self.before, **{name: self.cleaned_data[name] for name in (*CONTENT, "is_archived")})
        if file := self.cleaned_data.get("file"):
            entry.input = with_file(entry.input, self._store(file))
        verb = "Brought back" if self.was_removed else "Changed"
        summary = f"{verb} the item {self.instance.item_id}" if self.instance.pk else "Added an item"
        self.writer = services.check_items(self.instance.dataset, [entry], summary, self.request.user)

    def clean_file(self) -> UploadedFile | None:
        if (file := self.cleaned_data["file"]) and file.size > MAX_BYTES:
            raise forms.ValidationError(TOO_LARGE)
        return file

    def _store(self, file: UploadedFile) -> str:
        try:
            return store(self.project, file.read(), file.content_type or "", item_key=self.before.key)
        except StorageError as error:
            raise forms.ValidationError(f"Not saved. {error}") from None


class BulkEditForm(Form):
    """Each part that is filled in is applied to every item."""

    expected_output = TextField(label="Set the expected output to")
    expected_output_type = TypeField("expected output")
    key = forms.CharField(label="Set this key of the metadata", required=False, max_length=200)
    value = TextField(1, label="To this value", help_text="Leave it empty to remove the key.")
    value_type = TypeField("value")
    find = TextField(1, label="Replace this text", max_length=1000, help_text="Exactly as typed, with its letter case.")
    replacement = TextField(1, label="With this text", max_length=1000)
    within = forms.ChoiceField(
        label="In", choices=[(name, f"the {name.replace('_', ' ')}") for name in CONTENT], initial="expected_output"
    )

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if not any(data.get(name) for name in ("expected_output", "key", "find")):
            raise forms.ValidationError("Fill in what is to change.")
        for given, needed in (("value", "key"), ("replacement", "find")):
            if data.get(given) and not data.get(needed):
                self.add_error(needed, "Fill this in too.")
        for name in ("expected_output", "value"):
            read_typed(self, name)
        return data

    def edit(self, entry: Entry) -> Entry:
        """A new value takes the type of the one that it replaces, as it does on an item's page."""
        data = self.cleaned_data
        if data["find"]:
            before = getattr(entry, data["within"])
            after = replace_text(before, data["find"], data["replacement"])
            if after != before and data["within"] == "input" and isinstance(after, str) and not after.strip():
                raise forms.ValidationError(f"An item needs an input, and this would empty the input “{before[:60]}”.")
            # As on an item's page, an emptied field has no value.
            setattr(entry, data["within"], None if after == "" and before else after)
        if data["expected_output"]:
            kind = data["expected_output_type"]
            entry.expected_output = typed_value(data["expected_output"], kind, entry.expected_output)
        if key := data["key"]:
            if not isinstance(entry.metadata, dict | None):
                raise forms.ValidationError(f"The metadata of the item {entry.key} is no object, so it has no keys.")
            metadata = entry.metadata or {}
            if data["value"]:
                entry.metadata = metadata | {key: typed_value(data["value"], data["value_type"], metadata.get(key))}
            elif key in metadata:
                entry.metadata = {name: value for name, value in metadata.items() if name != key} or None
        return entry

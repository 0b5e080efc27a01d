"""The editor's rows of parameters. Each has a name, and a control for its default that follows the default's type."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from django import forms
from django.http import QueryDict

from evalhub.lib.text import dump_json, parse_json

from ..parameter_fields import field_for, help_for
from ..parameters import Parameters, read_defaults

_LINE_BREAK = re.compile(r"\r\n?|\n")
# What a new parameter of each type starts with.
_STARTS = {"Text": "", "Number": 0, "Yes or no": False, "List of texts": [], "List of numbers": [0], "JSON": {}}


class _Row(NamedTuple):
    name: str
    # The default that the row was shown with, as JSON. It decides the control.
    shown: str
    text: str

    @classmethod
    def of(cls, name: str, default: Any) -> "_Row":
        return cls(name, dump_json(default), field_for(name, default).prepare_value(default))

    @property
    def field(self) -> forms.Field:
        return field_for(self.name, self._default)

    @property
    def _default(self) -> Any:
        try:
            return parse_json(self.shown)
        except ValueError:
            return None

    @property
    def control(self) -> str:
        label = f"Default of {self.name or 'the new parameter'}"
        return self.field.widget.render("parameter_value", self.text, {"aria-label": label})

    def value(self) -> Any:
        """A browser spells line breaks in its own way, which is no edit. Raises ValidationError."""
        is_untouched = _LINE_BREAK.split(self.text) == _LINE_BREAK.split(self.field.prepare_value(self._default))
        return self._default if is_untouched else self.field.clean(self.text)


def _read(rows: list[_Row]) -> Parameters:
    """Raises ValidationError."""
    values: Parameters = {}
    for row in rows:
        if not row.name or row.name in values:
            raise forms.ValidationError(f"Two are named “{row.name}”." if row.name else "Give each one a name.")
        try:
            values[row.name] = row.value()
        except forms.ValidationError as error:
            raise forms.ValidationError(f"“{row.name}”: {' '.join(error.messages)}") from None
    try:
        return read_defaults(values)
    except ValueError as error:
        raise forms.ValidationError(str(error)) from None


class ParametersInput(forms.Widget):
    """Its value is the defaults, or the rows as they were typed while one of them is wrong."""

    template_name = "evaluators/parameters.html"
    # The evaluator's, which may explain them.
    description = ""

    def value_from_datadict(self, data: QueryDict, files: object, name: str) -> Parameters | list[_Row]:  # type: ignore[override]
        columns = (data.getlist(f"parameter_{part}") for part in ("name", "shown", "value"))
        rows = [_Row(name.strip(), shown, text) for name, shown, text in zip(*columns, strict=False)]
        try:
            return _read(rows)
        except forms.ValidationError:
            return rows

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        rows = [_Row.of(*pair) for pair in value.items()] if isinstance(value, Mapping) else value or []
        explained = [(row, help_for(row.name, self.description) if row.name else "") for row in rows]
        return {"rows": explained, "new_rows": {label: _Row.of("", start) for label, start in _STARTS.items()}}


class ParametersField(forms.Field):
    widget = ParametersInput

    def clean(self, value: Parameters | list[_Row]) -> Parameters:
        return value if isinstance(value, dict) else _read(value)

"""The form field for a parameter, whose default decides what is typed into it."""

import json
from typing import Any

from django import forms

from evalhub.lib.text import dump_json, parse_json

from .parameters import Kind, canonical

_HELP = {Kind.TEXTS: "One per line.", Kind.NUMBERS: "One number per line.", Kind.OBJECT: "A JSON object."}
_MAX_ROWS = 10


class _Typed(str):
    """What a person has typed, which a refused form shows again as it is."""


class ParameterField(forms.Field):
    def __init__(self, name: str, default: Any) -> None:
        self.kind = Kind.of(default)
        # An empty list does not say what it will hold, and most hold words.
        self.has_lines = self.kind in (Kind.TEXTS, Kind.NUMBERS) or default == []
        hint = _HELP.get(Kind.TEXTS if default == [] else self.kind, "JSON." if self._is_json else "")
        super().__init__(label=name, initial=default, required=False, help_text=hint, widget=self._widget(default))

    @property
    def _is_json(self) -> bool:
        return self.kind in (Kind.LIST, Kind.OBJECT, Kind.ANY)

    def _widget(self, default: Any) -> forms.Widget:
        if self.kind is Kind.BOOLEAN:
            return forms.Select(choices=[("true", "Yes"), ("false", "No")])
        if self.kind is Kind.NUMBER:
            return forms.NumberInput({"step": "any"})
        rows = min(self.prepare_value(default).count("\n") + 1 + self.has_lines, _MAX_ROWS)
        return forms.Textarea({"rows": rows, "spellcheck": "false"})

    def bound_data(self, data: str | None, initial: Any) -> Any:
        return initial if data is None else _Typed(data)

    def prepare_value(self, value: Any) -> str:
        if isinstance(value, _Typed) or (self.kind is Kind.TEXT and isinstance(value, str)):
            return value
        if self.has_lines and isinstance(value, list):
            lines = "\n".join(item if isinstance(item, str) else dump_json(item) for item in value)
            if not self.has_changed(value, lines):
                return lines
        return json.dumps(value, ensure_ascii=False, indent=2)

    def has_changed(self, initial: Any, data: str | None) -> bool:
        try:
            return canonical(self.to_python(data)) != canonical(initial)
        except forms.ValidationError:
            return True

    def to_python(self, value: str | None) -> Any:
        text = (value or "").replace("\r\n", "\n")
        if self.kind is Kind.TEXT:
            return text
        try:
            found = self._read(text)
        except ValueError as error:
            reason = f" This is no JSON: {error}." if self._is_json else ""
            raise forms.ValidationError(f"It must be {self.kind}.{reason}") from None
        if not self.kind.accepts(found):
            raise forms.ValidationError(f"It must be {self.kind}.")
        return found

    def _read(self, text: str) -> Any:
        if self.kind is Kind.NUMBER:
            return _number(text)
        try:
            if isinstance(value := parse_json(text), list) or not self.has_lines:
                return value
        except ValueError:
            if not self.has_lines:
                raise
        lines = filter(None, (line.strip() for line in text.split("\n")))
        return [_number(line) if self.kind is Kind.NUMBERS else line for line in lines]


def _number(text: str) -> int | float:
    """A whole number keeps all its digits."""
    return int(text) if text.strip().lstrip("+-").isdecimal() else parse_json(repr(float(text)))


def help_for(name: str, description: str) -> str:
    """A line of the evaluator's description that reads "name: text" explains that parameter."""
    lines = (line.partition(":") for line in description.splitlines())
    return next((text.strip() for start, _, text in lines if start.strip() == name), "")


def field_for(name: str, default: Any) -> forms.Field:
    return ParameterField(name, default)

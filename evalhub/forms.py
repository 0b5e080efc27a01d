"""Form parts that several pages share."""

from datetime import timedelta
from typing import Any

from django import forms
from django.utils import timezone

from evalhub.text import dump_json
from evalhub.traces.filters import Columns, Filter, between, read_entries
from evalhub.traces.filters.columns import ALIASES
from evalhub.traces.filters.grammar import KEYED_TYPES, OPERATORS, WITHOUT_VALUE

PERIODS = {
    "1h": ("Last hour", timedelta(hours=1)),
    "24h": ("Last 24 hours", timedelta(days=1)),
    "7d": ("Last 7 days", timedelta(days=7)),
    "30d": ("Last 30 days", timedelta(days=30)),
    "90d": ("Last 3 months", timedelta(days=92)),
    "180d": ("Last 6 months", timedelta(days=184)),
}
PERIOD_CHOICES = [(key, label) for key, (label, _) in PERIODS.items()]


class Form(forms.Form):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""


class FilterBuilder(forms.Widget):
    template_name = "traces/filter_builder.html"

    def format_value(self, value: Any) -> str:
        return value if isinstance(value, str) else dump_json(value or [])


class FilterField(forms.Field):
    """A filter's entries, edited with the filter builder."""

    def __init__(self, columns: Columns, **kwargs: Any) -> None:
        self.columns = columns
        grammar = {
            "columns": [
                {"name": c.name, "label": c.label, "types": c.types, "choices": c.choices} for c in columns.values()
            ],
            "aliases": ALIASES,
            "operators": OPERATORS,
            "keyed": KEYED_TYPES,
            "withoutValue": WITHOUT_VALUE,
        }
        super().__init__(required=False, widget=FilterBuilder({"grammar": dump_json(grammar)}), **kwargs)

    def to_python(self, value: Any) -> list[Any]:
        entries = read_entries(value or "")
        Filter.parse(entries, self.columns)
        return entries


class PercentField(forms.FloatField):
    """A share from 0 to 1, shown as a percentage."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(min_value=0, max_value=100, initial=1.0, **kwargs)

    def prepare_value(self, value: Any) -> Any:
        return f"{value * 100:.12g}" if isinstance(value, int | float) else value

    def clean(self, value: Any) -> float:
        return round(super().clean(value) / 100, 14)


class PeriodForm(Form):
    """A stretch of the past: a preset, all of it, or any range."""

    period = forms.ChoiceField(
        choices=[("all", "All time"), *PERIOD_CHOICES, ("range", "A range…")], initial="all", required=False
    )
    start = forms.DateTimeField(label="From", required=False, widget=forms.DateTimeInput({"type": "datetime-local"}))
    end = forms.DateTimeField(label="To", required=False, widget=forms.DateTimeInput({"type": "datetime-local"}))

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if data.get("period") != "range":
            data["period_entries"] = period_entries(data.get("period", ""))
        elif data.get("start") or data.get("end"):
            data["period_entries"] = between(data.get("start"), data.get("end"))
        else:
            self.add_error("start", "Give the range a beginning, an end or both.")
        return data


def period_entries(key: str) -> list[dict[str, Any]]:
    return between(timezone.now() - PERIODS[key][1]) if key in PERIODS else []

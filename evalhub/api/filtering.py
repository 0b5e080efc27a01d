"""A list's `filter` parameter together with its other parameters."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Q
from rest_framework import serializers

from evalhub.traces.filters import Columns, Filter, read_entries


class FilterParameter(serializers.CharField):
    """A filter as JSON text, which is read into a `Filter` on some columns."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        super().__init__(required=False, help_text="A JSON list of conditions. Each replaces a parameter on its field.")

    def run_validation(self, data: Any = serializers.empty) -> Any:
        return Filter.parse(read_entries(data), self.columns) if isinstance(data, str) else Filter()


def combined(filter: Filter, lookups: Mapping[str, object]) -> Q:
    """All must hold, but a condition of the filter replaces the lookups on its field, as in Langfuse."""
    replaced = {condition.column.field for condition in filter.conditions}
    return filter.q() & Q(**{key: value for key, value in lookups.items() if key.split("__")[0] not in replaced})

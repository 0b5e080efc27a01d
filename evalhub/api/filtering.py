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


def combined(lookups: Mapping[str, Any]) -> Q:
    """A query's `filter` and its other lookups. A condition replaces the lookups on its field, as in Langfuse.

    A lookup's value may be a whole condition on that field.
    """
    chosen: Filter = lookups.get("filter", Filter())
    replaced = {"filter", *(condition.column.field for condition in chosen.conditions)}
    kept = {key: value for key, value in lookups.items() if key.split("__")[0] not in replaced}
    return Q(chosen.q(), *(value if isinstance(value, Q) else (key, value) for key, value in kept.items()))

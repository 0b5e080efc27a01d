"""Query parameters that the lists of observations, traces and sessions share."""

from typing import Any

from rest_framework import serializers

from evalhub.api.fields import CommaSeparated
from evalhub.lib.text import clean
from evalhub.masking.masks import stored_ids

from ..ids import stored_id


class Exactly(serializers.CharField):
    """A text to match. The empty one matches the rows that have no value."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(required=False, allow_blank=True, trim_whitespace=False, **kwargs)

    def to_internal_value(self, data: Any) -> str:
        return clean(super().to_internal_value(data))


class ExactId(Exactly):
    def to_internal_value(self, data: Any) -> str:
        return stored_id(super().to_internal_value(data))


class MaskableId(Exactly):
    """A user's or a session's id, which is read as the ids that it may be stored under."""

    def run_validation(self, data: Any = serializers.empty) -> Any:
        return stored_ids(self.context["project"].pk, super().run_validation(data))


class Environments(CommaSeparated):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_empty=False, **kwargs)

"""Masks every part of a span. Its ids, times and token counts stay whole."""

from typing import Any

from evalhub.lib.text import as_text, decode
from evalhub.projects.models import Project
from evalhub.traces.ingest.mapping.conventions import FIELDS, MARKS, METADATA, TYPES, USAGE
from evalhub.traces.ingest.otlp import Span

from .masks import ActiveMask, mask_of


def _keys(*fields: str) -> frozenset[str]:
    return frozenset(key for field in fields for key in FIELDS[field])


_IDS = _keys("user_id", "session_id") | {"langsmith.trace.session_id"}
_REFERENCES = _keys("experiment_id", "dataset_id", "item_root") | {"langsmith.reference_example_id"}
# A dataset item's id is stored as it was sent, and its run must find it.
_UNTOUCHED = _keys("item_id")
# An owner's pattern for customer numbers must not take a count, a time or a model's name for one.
_FIGURES = frozenset(TYPES) | _keys(
    *("usage", "usage_report", "input_details", "output_details", "cost", "completion_start", "first_chunk_ms"),
    *("model", "level", "prompt_version", "item_version"),
)
_KNOWN_KEYS = _keys(*FIELDS) | {*TYPES, *MARKS, *METADATA, *USAGE}
_PREFIXES = sorted({key.removesuffix("#") for key in _KNOWN_KEYS if key[-1] in ".#"}, key=len, reverse=True)
_COUNTS = tuple(USAGE)


def mask_spans(project: Project, spans: list[Span]) -> None:
    """Change the spans in place."""
    if not isinstance(mask := mask_of(project.pk), ActiveMask):
        return
    attributes = _Attributes(mask)
    # Spans share their resources. This also keeps each original alive, so that no other gets its identity.
    resources = {id(span.resource): span.resource for span in spans}
    masked = {identity: attributes.masked(resource) for identity, resource in resources.items()}
    for span in spans:
        span.name, span.status_message = mask.text(span.name), mask.text(span.status_message)
        span.scope, span.scope_version = mask.reference(span.scope), mask.reference(span.scope_version)
        span.attributes, span.resource = attributes.masked(span.attributes), masked[id(span.resource)]
        for event in span.events:
            event.name, event.attributes = mask.text(event.name), attributes.masked(event.attributes)


class _Attributes:
    def __init__(self, mask: ActiveMask) -> None:
        self._mask = mask
        self._keys: dict[str, str] = {}

    def masked(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return {self._keys.get(key) or self._key(key): self._value(key, value) for key, value in attributes.items()}

    def _key(self, key: str) -> str:
        """A convention's prefix stays, although it looks like the start of the address after it."""
        prefix = key if key in _KNOWN_KEYS else next(filter(key.startswith, _PREFIXES), "")
        masked = self._keys[key] = prefix + self._mask.key(key[len(prefix) :])
        return masked

    def _value(self, key: str, value: Any) -> Any:
        if key in _IDS or key in _REFERENCES:
            sent = as_text(decode(value) if isinstance(value, str) and value.startswith('"') else value) or ""
            masked = self._mask.id(sent) if key in _IDS else self._mask.reference(sent)
            return value if masked == sent else masked
        if key in _FIGURES or key.startswith(_COUNTS):
            return self._mask.without_patterns.data(value)
        return value if key in _UNTOUCHED else self._mask.data(value, key)

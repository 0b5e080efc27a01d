from collections.abc import Mapping
from typing import Any

import msgspec
from rest_framework import renderers

from evalhub.projects.models import ApiKey

from .inline import Restorer
from .reading import MAX_RESTORED, reader
from .references import INLINE_MARK

# Under these keys lies the application's own data, whatever keys that has.
_CONTENT_KEYS = frozenset({"input", "inputs", "output", "outputs", "expectedOutput", "metadata", "extra", "events"})
# A score, feedback, a comment or an execution has one of these. A reference in it is a quotation, and stays one.
_QUOTING_KEYS = frozenset({"comment", "comments", "dataType", "objectType", "logs"})


class JSONRenderer(renderers.JSONRenderer):
    """Every answer gives content as it was sent, with the base64 that was taken out of it."""

    def render(
        self, data: Any, accepted_media_type: str | None = None, renderer_context: Mapping[str, Any] | None = None
    ) -> bytes:
        body: bytes = super().render(data, accepted_media_type, renderer_context)
        if INLINE_MARK.encode() not in body or not renderer_context:
            return body
        key = renderer_context["request"].auth
        if not isinstance(key, ApiKey) or key.scope != ApiKey.Scope.FULL:
            return body
        restorer = Restorer(reader(key.project_id), MAX_RESTORED, is_strict=False)
        return super().render(_as_sent(msgspec.json.decode(body), restorer), accepted_media_type, renderer_context)


def _as_sent(value: Any, restorer: Restorer) -> Any:
    if isinstance(value, list):
        return [_as_sent(inner, restorer) for inner in value]
    if not isinstance(value, dict):
        return restorer.restore(value)
    if not _QUOTING_KEYS.isdisjoint(value):
        return value
    return {
        key: restorer.restore(inner) if key in _CONTENT_KEYS else _as_sent(inner, restorer)
        for key, inner in value.items()
    }

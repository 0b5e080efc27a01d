from collections.abc import Mapping
from typing import Any

import msgspec
from rest_framework import renderers

from evalhub.projects.models import ApiKey

from .reading import as_sent
from .references import INLINE_MARK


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
        return super().render(as_sent(key.project_id, msgspec.json.decode(body)), accepted_media_type, renderer_context)

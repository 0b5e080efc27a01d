"""The files of a dataset item, as Langfuse's API lists them."""

from typing import Any

from rest_framework import serializers

from evalhub.api.serializers import Serializer
from evalhub.datasets.models import Item

from .api import MediaSerializer, with_link
from .models import Media
from .references import Reference, texts_in

_ITEM_FIELDS = {"input": "input", "expectedOutput": "expected_output", "metadata": "metadata"}


class MediaReferenceSerializer(Serializer):
    field = serializers.ChoiceField(list(_ITEM_FIELDS))
    referenceString = serializers.CharField()
    jsonPath = serializers.CharField()
    media = MediaSerializer()


class MediaReferences(serializers.ListSerializer):
    """A dataset item's `mediaReferences`: the texts that are a reference to an upload, and nothing else."""

    def __init__(self) -> None:
        super().__init__(child=MediaReferenceSerializer(), source="*", read_only=True)

    def to_representation(self, item: Item) -> list[Any]:  # type: ignore[override]
        found = [
            (reference.media_id, {"field": field, "reference_string": text, "json_path": _json_path(keys)})
            for field, name in _ITEM_FIELDS.items()
            for keys, text in texts_in(getattr(item, name))
            if (reference := Reference.parse(text)) and not reference.form
        ]
        if not found:
            return []
        files = Media.objects.stored().filter(project=item.project_id, public_id__in={one for one, _ in found})
        linked = {media.public_id: with_link(self.context["request"], media) for media in files}
        return super().to_representation([place | {"media": linked[one]} for one, place in found if one in linked])


def _json_path(keys: tuple[str | int, ...]) -> str:
    """The SDKs read a key up to the next `']`, without escapes."""
    return "$" + "".join(f"[{key}]" if isinstance(key, int) else f"['{key}']" for key in keys)

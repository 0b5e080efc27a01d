"""An attachment is a stored file, to which the metadata of its run or example refers under "attachment.<name>"."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest

from evalhub.media.links import download_link
from evalhub.media.references import Reference
from evalhub.projects.models import Project

from .reading import Json

PREFIX = "attachment."


def attachments_in(metadata: Any) -> dict[str, Reference]:
    """By their keys."""
    texts = metadata.items() if isinstance(metadata, dict) else ()
    return {key: found for key, text in texts if key.startswith(PREFIX) and (found := Reference.parse(str(text)))}


def without_attachments(metadata: Json) -> Json:
    files = attachments_in(metadata)
    return {key: value for key, value in metadata.items() if key not in files}


@dataclass(frozen=True)
class Attachments:
    """A project's attachments, as one request is to be shown them."""

    project: Project
    request: HttpRequest

    def links(self, metadata: Any) -> Json | None:
        """The SDKs download these without a key."""
        return {
            key: {
                "presigned_url": download_link(self.request, self.project.pk, file.media_id).url,
                "mime_type": file.content_type,
            }
            for key, file in attachments_in(metadata).items()
        } or None

"""The addresses from which the SDKs download attachments."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest

from evalhub.media.attached import PREFIX as PREFIX
from evalhub.media.attached import attachments_in
from evalhub.media.links import download_link
from evalhub.projects.models import Project

from .reading import Json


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

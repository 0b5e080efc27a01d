"""`/media`, which LangSmith does not have. An import gets from it the files that runs and examples refer to."""

from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.media.links import download_link
from evalhub.media.serving import find_stored

from .base import LangSmithViewSet


class FileViewSet(LangSmithViewSet):
    def retrieve(self, request: Request, id: str) -> Response:
        file = find_stored(self.project.pk, id)
        return Response({"url": download_link(request, self.project.pk, id).url, "contentType": file.content_type})

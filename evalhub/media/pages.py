"""The address from which pages load a file. Like every page, it is only for the project's members."""

from django.http import HttpResponse
from django.http.response import HttpResponseBase

from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.pages import page

from .errors import StorageError
from .serving import find_stored, serve


def _file(request: ProjectRequest, media_id: str) -> HttpResponseBase:
    try:
        return serve(request, find_stored(request.project.pk, media_id))
    except StorageError as error:
        return HttpResponse(str(error), status=503, content_type="text/plain")


URLS = [page("media/<slug:media_id>", _file, "media")]

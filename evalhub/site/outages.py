"""Stops a request that reads for too long, and answers a page that the database or a limit failed with the reason."""

import re
import sys

from django.conf import settings
from django.core.signals import got_request_exception
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from evalhub.db.failures import TOO_SLOW, Failure, diagnose
from evalhub.db.time_limit import reading_at_most
from evalhub.lib.limits import OverLimitError
from evalhub.ui.middleware import Handler

# These get a form or a body by POST, but only read. The preview of an import reads a file, which may take long.
# The page of a pairwise judging makes its estimate before it stores anything.
_READS = re.compile(
    r"((?<!/import)/(preview|estimate)|/experiments/pairwise|/runs/(query|stats)|/langsmith/.*datasets/[^/]+/runs)/?\Z"
)
_OVER_LIMIT = "This is more than one request may ask"


def limit_and_explain(get_response: Handler) -> Handler:
    """A streamed export is read after this has returned, so it has no limit."""

    def middleware(request: HttpRequest) -> HttpResponse:
        only_reads = request.method == "POST" and bool(_READS.search(request.path))
        with reading_at_most(settings.READ_SECONDS if only_reads or request.method in ("GET", "HEAD") else None):
            response = get_response(request)
        if failure := getattr(request, "failure", None):
            is_refusal = failure.title == _OVER_LIMIT or (only_reads and failure is TOO_SLOW)
            if is_refusal and "HX-Request" in request.headers:
                # The advice takes the place of the last preview, as a form's problems do.
                return HttpResponse(render_to_string("components/problems.html", {"problems": [failure.message]}))
            page = render_to_string("outage.html", {"failure": failure})
            return HttpResponse(page, status=failure.status, headers=failure.headers)
        return response

    return middleware


@receiver(got_request_exception)
def _note_failure(request: HttpRequest | None, **_: object) -> None:
    """Unlike `process_exception`, this also hears of the errors of other middleware, which reads and writes too."""
    if request and (error := sys.exception()):
        is_over_limit = isinstance(error, OverLimitError)
        vars(request)["failure"] = Failure(413, _OVER_LIMIT, str(error), {}) if is_over_limit else diagnose(error)

import re
from urllib.parse import quote, unquote

from django.urls import register_converter

from evalhub.lib.text import clean
from evalhub.ui.pages import page

from . import observations
from .sessions import langfuse_address, sessions
from .trace import trace

__all__ = ["URLS", "observations"]


class _TraceId:
    """An id may be any text. One that a browser would change, or take for the list's address, is marked and quoted."""

    regex = "(?!observation(?:/|$)).+"

    def to_python(self, part: str) -> str:
        return clean(unquote(part[1:]) if part.startswith("~") else part)

    def to_url(self, id: str) -> str:
        return id if re.fullmatch(r"(?!observation$)\w[-\w.:]*", id) else f"~{quote(id, safe='')}"


register_converter(_TraceId, "trace_id")

# Traces and sessions have the addresses that they have in Langfuse, which the SDKs print.
URLS = [
    page("traces/<trace_id:trace_id>", trace, "trace"),
    page("sessions/", sessions, "sessions"),
    page("sessions/<path:session_id>", langfuse_address, "session"),
]

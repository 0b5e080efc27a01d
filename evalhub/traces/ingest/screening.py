"""What is taken out of spans before any part of them is stored. Every way in passes through here."""

from evalhub.masking.spans import mask_spans
from evalhub.media.spans import take_media_out
from evalhub.projects.models import Project

from .otlp import Span


def screen(project: Project, spans: list[Span]) -> None:
    """Change the spans in place. Call this outside transactions."""
    # Media goes first, since base64 can look like a secret or a phone number.
    take_media_out(project, spans)
    mask_spans(project, spans)

from evalhub.projects.models import Project
from evalhub.traces.ingest.otlp import Span


def take_media_out(project: Project, spans: list[Span]) -> None:
    pass

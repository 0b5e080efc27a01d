from evalhub.projects.models import Project
from evalhub.traces.ingest.otlp import Span


def mask_spans(project: Project, spans: list[Span]) -> None:
    pass

"""Observations as a file, streamed."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import QuerySet
from django.http.response import HttpResponseBase

from evalhub.db.keyset import Keyset
from evalhub.lib.spreadsheets import csv_lines
from evalhub.lib.text import decode, dump_json, readable
from evalhub.media.reading import as_sent
from evalhub.projects.models import Project
from evalhub.ui.pages import download

from ..models import Observation
from ..signals import showing

_PAGE = 200
_COLUMNS = {
    "id": "span_id",
    "traceId": "trace_id",
    "parentObservationId": "parent_span_id",
    "startTime": "start_time",
    "type": "type",
    "name": "name",
    "level": "level",
    "statusMessage": "status_message",
    "environment": "environment",
    "version": "version",
    "release": "release",
    "traceName": "trace_name",
    "userId": "user_id",
    "sessionId": "session_id",
    "tags": "tags",
    "model": "model",
    "latencyMs": "latency_ms",
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "totalCost": "cost",
}


@dataclass
class Export:
    """A subclass adds to each row by extending `header`, `cells` and `record`."""

    project: Project
    observations: QuerySet[Observation]

    def response(self, extension: str) -> HttpResponseBase:
        return download("observations", extension, {"csv": self._csv, "jsonl": self._jsonl})

    def header(self) -> list[str]:
        return [*_COLUMNS, "input", "output", "metadata"]

    def cells(self, row: Observation) -> list[object]:
        texts = [readable(text or "") for text in (row.content.input, row.content.output)]
        return [*_fields(row).values(), *texts, row.content.metadata]

    def record(self, row: Observation) -> dict[str, object]:
        content = row.content
        return _fields(row) | {
            "input": decode(content.input),
            "output": decode(content.output),
            "metadata": content.metadata,
        }

    def _csv(self) -> Iterator[str]:
        yield csv_lines([self.header()], is_start=True)
        for page in self._pages():
            yield csv_lines([as_sent(self.project.pk, self.cells(row)) for row in page])

    def _jsonl(self) -> Iterator[str]:
        for page in self._pages():
            yield "".join(dump_json(as_sent(self.project.pk, self.record(row))) + "\n" for row in page)

    def _pages(self) -> Iterator[list[Observation]]:
        """Each page is a query of its own, so that a slow download keeps no transaction open."""
        for page in Keyset("-start_time").pages(self.observations.select_related("content"), _PAGE):
            showing.send(Observation, project=self.project, rows=page)
            yield page


def _fields(row: Observation) -> dict[str, object]:
    fields = {name: getattr(row, field) for name, field in _COLUMNS.items()}
    return fields | {"startTime": row.start_time.isoformat(), "latencyMs": None if row.is_open else row.latency_ms}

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

from ..ingest.writing import chunks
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

    def cells(self, row: Observation) -> dict[str, object]:
        """By the names in the header. Any other cell is empty."""
        content = row.content
        return _fields(row) | {
            "input": readable(content.input or ""),
            "output": readable(content.output or ""),
            "metadata": content.metadata,
        }

    def record(self, row: Observation) -> dict[str, object]:
        content = row.content
        return _fields(row) | {
            "input": decode(content.input),
            "output": decode(content.output),
            "metadata": content.metadata,
        }

    def _csv(self) -> Iterator[str]:
        header = self.header()
        yield csv_lines([header], is_start=True)
        for row in self._rows():
            yield csv_lines([list(map(as_sent(self.project.pk, self.cells(row)).get, header))])

    def _jsonl(self) -> Iterator[str]:
        for row in self._rows():
            yield dump_json(as_sent(self.project.pk, self.record(row))) + "\n"

    def _rows(self) -> Iterator[Observation]:
        """Each page is a query of its own, so that a slow download keeps no transaction open.

        The rows are sent one by one, since a row's size does not count the files that are put back into it.
        """
        order, whole = Keyset("-start_time"), Observation.objects.select_related("content")
        for keys in order.pages(self.observations.values("pk", "start_time", "size"), _PAGE):
            for chunk in chunks(keys, lambda key: key["size"]):
                page = list(order.after(whole.filter(pk__in=[key["pk"] for key in chunk]), None))
                showing.send(Observation, project=self.project, rows=page)
                for row in page:
                    yield row
                    # A row and its content refer to each other, so they would stay until the next garbage collection.
                    row._state.fields_cache.clear()


def _fields(row: Observation) -> dict[str, object]:
    fields = {name: getattr(row, field) for name, field in _COLUMNS.items()}
    return fields | {"startTime": row.start_time.isoformat(), "latencyMs": None if row.is_open else row.latency_ms}

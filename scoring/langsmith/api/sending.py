"""Where the SDKs send runs, and where OpenTelemetry exporters send spans."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar
from uuid import UUID, uuid4

from django.core.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.lib.limits import check_entries
from evalhub.lib.text import clean
from evalhub.media.services import Files
from evalhub.projects.authentication import SecretKeyAuthentication
from evalhub.traces.ingest.api import OtlpViewSet

from ..feedback import Feedback, store_feedback
from ..reading import Json, Strict, read
from ..runs import read_run
from ..storing import place, store_runs
from ..tracing_projects import DEFAULT_NAME
from .base import LangSmithViewSet
from .bodies import request_parts

T = TypeVar("T")
_MAX_PROBLEMS = 5


class Batch(Strict):
    post: list[Any] = []
    patch: list[Any] = []


class SentRunViewSet(LangSmithViewSet):
    ingestion_actions = ("create", "partial_update", "batch", "multipart")

    def create(self, request: Request) -> Response:
        return self._store([{"id": str(uuid4())} | self.sent(Json)], [])

    def partial_update(self, request: Request, id: UUID) -> Response:
        return self._store([], [self.sent(Json) | {"id": str(id)}])

    def batch(self, request: Request) -> Response:
        batch = self.sent(Batch)
        return self._store(batch.post, batch.patch)

    def multipart(self, request: Request) -> Response:
        """A part is named by what it does, the id of its run or feedback, and the field or attachment that it holds."""
        sent: dict[str, dict[str, Json]] = {"post": defaultdict(dict), "patch": defaultdict(dict), "feedback": {}}
        media: dict[str, dict[str, str]] = defaultdict(dict)
        files, problems = Files(self.project), []
        for part in request_parts(request):
            try:
                match part.name.split(".", 2):
                    case ["post" | "patch" | "feedback" as kind, id]:
                        sent[kind][id] = sent[kind].get(id, {}) | read(Json, part.json()) | {"id": id}
                    case ["post" | "patch" as kind, id, field]:
                        sent[kind][id] |= {field: part.json(), "id": id}
                    case ["attachment", id, name]:
                        media[id][name] = files.add(part.data, part.content_type)
                    case _:
                        raise ValidationError("evalhub knows no such part.")
            except ValidationError as error:
                problems.append(f"Part {part.name[:100]}: {error.messages[0]}")
        files.keep()
        for id in media.keys() - sent["post"].keys():
            sent["patch"][id]["id"] = id
        posts, patches, feedback = (list(of_kind.values()) for of_kind in sent.values())
        return self._store(posts, patches, feedback, media, problems)

    def _store(
        self,
        posts: list[Any],
        patches: list[Any],
        feedback: Iterable[Json] = (),
        media: dict[str, dict[str, str]] | None = None,
        unreadable: Iterable[str] = (),
    ) -> Response:
        """A bad entry costs no other. The answer is then 400, which the SDKs log and do not retry."""
        check_entries(len(posts) + len(patches), "runs")
        problems = list(unreadable)
        runs = [_each(read_run, given, problems) for given in (posts, patches)]
        for run in (*runs[0], *runs[1]):
            run.media = (media or {}).get(str(run.id), {})
        problems += store_runs(self.project, *runs)
        problems += store_feedback(self.project, _each(lambda one: read(Feedback, one), feedback, problems))
        if problems:
            more = [f"{len(problems):,} entries were refused, and all others are stored."] * (len(problems) > 1)
            raise ValidationError(problems[:_MAX_PROBLEMS] + more)
        return Response({"message": "Stored."}, 202)


def _each(reader: Callable[[Any], T], entries: Iterable[Any], problems: list[str]) -> list[T]:
    found = []
    for entry in entries:
        try:
            found.append(reader(entry))
        except ValidationError as error:
            problems.append(f"{str(entry.get('id'))[:40] if isinstance(entry, dict) else 'Run'}: {error.messages[0]}")
    return found


class SpanViewSet(OtlpViewSet):
    schema = None
    authentication_classes = (SecretKeyAuthentication,)

    def read_export(self, from_protobuf: Callable[[bytes], Any], from_json: Callable[[bytes], Any]) -> Any:
        """The header names the project of the spans that name none themselves."""
        export = super().read_export(from_protobuf, from_json)
        place(self.project, export.spans, clean(self.request.headers.get("Langsmith-Project", DEFAULT_NAME)))
        return export

"""`/feedback`."""

from datetime import datetime
from uuid import UUID

from django.db.models import Q
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.traces.filters.columns import any_of
from evalhub.traces.filters.expressions import ValueAt
from scoring.models import Score
from scoring.scores.sent import delete_sent_scores

from ..feedback import (
    SOURCE,
    SOURCES,
    Feedback,
    as_feedback,
    change_feedback,
    find_runs,
    store_feedback,
    with_feedback_id,
)
from ..ids import spellings
from .base import LangSmithViewSet, Page

_CHANGEABLE = ("score", "value", "correction", "comment")


class FeedbackQuery(Page):
    run: list[UUID] = []
    key: list[str] = []
    source: list[str] = []
    session: list[UUID] = []
    has_comment: bool | None = None
    has_score: bool | None = None
    min_created_at: datetime | None = None
    max_created_at: datetime | None = None


class FeedbackViewSet(LangSmithViewSet):
    ingestion_actions = ("create",)

    def create(self, request: Request) -> Response:
        feedback = self.sent(Feedback)
        if problems := store_feedback(self.project, [feedback]):
            raise ValidationError(problems)
        return Response(as_feedback(self._score(feedback.id)))

    def retrieve(self, request: Request, id: UUID) -> Response:
        return Response(as_feedback(self._score(id)))

    def partial_update(self, request: Request, id: UUID) -> Response:
        if not isinstance(change := self.json(), dict):
            raise ValidationError("The body must be a JSON object.")
        if unknown := change.keys() - {*_CHANGEABLE}:
            raise ValidationError(f"Of feedback, {', '.join(_CHANGEABLE)} can be changed, but not {min(unknown)[:60]}.")
        change_feedback(self._sent_score(id), change)
        return Response(as_feedback(self._score(id)))

    def destroy(self, request: Request, id: UUID) -> Response:
        delete_sent_scores(self.project, self.project.scores.filter(pk=self._sent_score(id).pk))
        return Response({"message": "Deleted the feedback."})

    def _score(self, id: UUID) -> Score:
        if score := self.project.scores.filter(with_feedback_id(id)).first():
            return score
        raise NotFound(f"This project has no feedback {id}.")

    def _sent_score(self, id: UUID) -> Score:
        if (score := self._score(id)).execution_id:
            raise ValidationError("One of evalhub's evaluators gave this score, so it cannot be changed or deleted.")
        return score

    def list(self, request: Request) -> Response:
        query, scores = self.parameters(FeedbackQuery), self.project.scores.current()
        if query.run:
            ids, runs = spellings(query.run), find_runs(self.project, query.run).values()
            scores = scores.filter(Q(span_id__in=ids) | Q(span_id="", trace_id__in=ids))
            scores = scores.filter(trace_id__in=[*ids, *(run.trace_id for run in runs)])
        if query.source:
            stated = ValueAt("metadata", SOURCE)
            usual = [source for source, name in SOURCES.items() if name in query.source]
            scores = scores.alias(stated=stated).filter(Q(stated__in=query.source) | Q(stated=None, source__in=usual))
        if query.session:
            scores = scores.filter(any_of([self._in_project(id) for id in query.session]))
        for wanted, has in ((query.has_comment, ~Q(comment="")), (query.has_score, Q(number__isnull=False))):
            scores = scores if wanted is None else scores.filter(has if wanted else ~has)
        bounds = {"name__in": query.key, "timestamp__gte": query.min_created_at, "timestamp__lte": query.max_created_at}
        scores = scores.filter(**{lookup: value for lookup, value in bounds.items() if value})
        # The oldest first, so that feedback which arrives meanwhile does not shift the pages.
        return Response([as_feedback(score) for score in query.of(scores.order_by("timestamp", "pk"))])

    def _in_project(self, id: UUID) -> Q:
        runs = self.project.observations.filter(self.tracing_project(id).holds())
        return Q(trace_id__in=runs.values("trace_id")) | Q(experiment_id=str(id))

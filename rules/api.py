"""`/v2/evaluation-rules`, a rule's backfill, and why an observation was not scored."""

from django.urls import path
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.errors import ConflictError
from evalhub.api.pagination import CursorPages
from evalhub.api.routers import Router
from evalhub.api.viewsets import ProjectViewSet, describe
from scoring.batches.api import BatchViewSet

from . import serializers as shapes
from .explanations import explain
from .models import Rule
from .services import RuleConflictError, delete_rule, draft_batch, save_rule, start_backfill, validate_rule


class RuleViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    queryset = Rule.objects.select_related("created_by").prefetch_related("stored_assignments__evaluator")
    serializer_class = shapes.RuleSerializer
    pagination_class = CursorPages
    query_class = shapes.RuleQuery

    @describe(body=shapes.RuleOrDryRunBody, status=(201, 200))
    def create(self, request: Request) -> Response:
        """A dry run is answered with 200."""
        return self.save(Rule(project=self.project))

    @describe(body=shapes.RuleOrDryRunBody)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Answers 409 if `revision` is not the rule's present one."""
        rule = self.find(Rule.objects, pk)
        if not self.body.keys() - {"dry_run"}:
            raise serializers.ValidationError("Send at least one field to change.")
        if not self.body.get("assignments", rule.assignments):
            self.body.setdefault("enabled", False)
        return self.save(rule)

    def save(self, rule: Rule) -> Response:
        body = self.body
        revision, assignments = body.pop("revision", rule.revision), body.pop("assignments", rule.assignments)
        try:
            if not body.pop("dry_run", False):
                return self.answer(save_rule(self.fill(rule), assignments, revision=revision))
            validate_rule(self.fill(rule), assignments, revision)
        except RuleConflictError as error:
            raise ConflictError(str(error)) from None
        return self.answer(rule, 200, context={"assignments": assignments})

    @describe(answer=shapes.DeletedRuleSerializer)
    def destroy(self, request: Request, pk: str) -> Response:
        delete_rule(self.get_object())
        return self.answer({"id": pk, "message": "Deleted the rule."})


class BatchOrBackfillViewSet(BatchViewSet):
    @describe(body=shapes.BatchOrBackfillBody, status=202)
    def create(self, request: Request) -> Response:
        """Starts a batch of some evaluators, or of a rule with its filter, target, sampling rate and gates."""
        rule = self.body["rule"]
        if bool(rule) == bool(self.assignments):
            raise serializers.ValidationError("Send either evaluatorIds or ruleId.")
        if rule is None:
            return super().create(request)
        if rule.is_check and "target" not in self.body:
            raise serializers.ValidationError(
                f"“{rule}” answers checks, and has no traffic of its own. To try its evaluators on past data, also "
                'send a target, such as "observation", and a filter.'
            )
        return self.answer(start_backfill(rule, self.with_body(draft_batch(rule))))


class ExplanationViewSet(ProjectViewSet):
    serializer_class = shapes.ExplanationSerializer
    query_class = shapes.ExplanationQuery

    def list(self, request: Request, span_id: str) -> Response:
        """Why each rule scored the observation, or did not."""
        return self.answer_page(explain(self.find_observation(span_id, self.query["trace_id"])))


router = Router()
router.register("api/public/v2/evaluation-rules", RuleViewSet)
router.register("api/v1/batches", BatchOrBackfillViewSet)
urlpatterns = [
    *router.urls,
    path("api/v1/observations/<span_id>/explanation", ExplanationViewSet.as_view({"get": "list"})),
]

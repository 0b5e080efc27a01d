"""`/api/v1/pairwise-judgings`: a model says which of two runs' replies is better."""

from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Number, OptionalText
from evalhub.api.pagination import NumberedPages
from evalhub.api.routers import Router
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.db import among

from ..comparison import Comparison, Judged
from ..models import Experiment, Judging, RunItem
from ..pairwise import outcomes, services
from ..results import Results
from ..services import CANCELLED
from .serializers import JudgingSerializer

_STATES = [outcomes.WIN, outcomes.LOSS, outcomes.TIE, outcomes.PENDING, outcomes.ERROR, outcomes.UNJUDGED]


class JudgingBody(Serializer):
    baseline = serializers.CharField()
    candidate = serializers.CharField()
    criteria = OptionalText(
        max_length=services.MAX_CRITERIA_LENGTH, help_text="The question that the judge decides by."
    )
    provider = OptionalText(max_length=200, help_text="A model connection. The project's default if left out.")
    model = OptionalText(max_length=200)


class JudgingEstimateSerializer(Serializer):
    model = serializers.CharField(source="model.name")
    pairs = serializers.IntegerField()
    calls = serializers.IntegerField(help_text="Those that have no answer yet. Equal replies need none.")
    cost = Number(allow_null=True, help_text="In US dollars. Null if the model has no price.")


class PairAnswerSerializer(Serializer):
    outcome = serializers.ChoiceField(_STATES, source="state")
    reasoning = serializers.CharField(source="text", allow_blank=True, help_text="For an error, its message.")


class JudgedPairSerializer(Serializer):
    itemId = serializers.CharField()
    outcome = serializers.ChoiceField(_STATES, help_text="As the candidate sees it.")
    baselineFirst = PairAnswerSerializer()
    candidateFirst = PairAnswerSerializer()


class JudgingViewSet(ProjectViewSet):
    queryset = Judging.objects.all()
    serializer_class = JudgingSerializer
    pagination_class = NumberedPages

    @describe(body=JudgingBody, status=202)
    def create(self, request: Request) -> Response:
        """Posting the same again retries its errors and asks for the rest, and asks nothing twice."""
        comparison = self._compare()
        judging = services.start_judging(self._plan(comparison))
        return self.answer(self._judged(judging, Comparison(comparison.baseline, comparison.candidate)))

    @action(["post"], detail=False)
    @describe(body=JudgingBody, answer=JudgingEstimateSerializer)
    def estimate(self, request: Request) -> Response:
        return self.answer(self._plan(self._compare()))

    def retrieve(self, request: Request, pk: str) -> Response:
        return self.answer(self._judged(self.get_object()))

    @action(["get"], detail=True)
    @describe(answer=JudgedPairSerializer, many=True)
    def items(self, request: Request, pk: str) -> Response:
        outcome = self._judged(self.get_object()).outcome
        by_result = {candidate: key for key, (_, candidate) in outcome.replies.items()}
        results = RunItem.objects.filter(among("pk", by_result)).order_by("pk").values_list("pk", flat=True)
        keys = [by_result[pk] for pk in self.paginate_queryset(results) or []]
        rows = [
            {"item_id": key, "outcome": outcome.states[key], "baseline_first": one, "candidate_first": other}
            for key, (one, other) in outcome.with_reasoning(keys).items()
        ]
        return self.get_paginated_response(self.get_serializer(rows, many=True).data)

    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        services.stop_judging(self.get_object(), CANCELLED)
        return self.retrieve(request, pk)

    def destroy(self, request: Request, pk: str) -> Response:
        services.delete_judging(self.get_object())
        return self.answer({"message": "Deleted the judging and its answers."})

    def _compare(self) -> Comparison:
        runs = (self.find(Experiment.objects, self.body[side], "public_id") for side in ("baseline", "candidate"))
        return Comparison(*map(Results, runs))

    def _plan(self, comparison: Comparison) -> services.Plan:
        return services.plan_judging(comparison, self.body["criteria"], self.body["provider"], self.body["model"])

    def _judged(self, judging: Judging, comparison: Comparison | None = None) -> Judged:
        comparison = comparison or Comparison(Results(judging.baseline), Results(judging.candidate))
        return next(one for one in comparison.pairwise if one.outcome.judging == judging)


router = Router()
router.register("api/v1/pairwise-judgings", JudgingViewSet)

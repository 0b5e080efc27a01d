"""`/api/v1/erasures`. The user's id is in the body, so that no access log has it."""

from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.pagination import CursorPages
from evalhub.api.routers import Router
from evalhub.api.serializers import ModelSerializer, Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.masking.models import Erasure

from .belongings import LABELS, Belongings
from .services import order_erasure


class ErasureBody(Serializer):
    userId = serializers.CharField(trim_whitespace=False, help_text="As the application sent it, or as it is shown.")


class ErasurePreviewSerializer(Serializer):
    counts = serializers.DictField(child=serializers.IntegerField(), help_text=f"By kind: {', '.join(LABELS)}.")


class ErasureSerializer(ModelSerializer):
    status = serializers.ChoiceField(["RUNNING", "COMPLETED", "ERROR"])
    counts = serializers.DictField(child=serializers.IntegerField(), help_text="What there was when it was ordered.")

    class Meta:
        model = Erasure
        fields = ("id", "status", "counts", "problem", "createdAt", "finishedAt")
        null_if_blank = ("problem",)


class ErasureViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    queryset = Erasure.objects.all()
    serializer_class = ErasureSerializer
    pagination_class = CursorPages

    @describe(body=ErasureBody, status=202)
    def create(self, request: Request) -> Response:
        """Erase all that belongs to one user of the application, for good. A worker does it in steps."""
        return self.answer(order_erasure(self.project, self.body["user_id"]))

    @action(["post"], detail=False)
    @describe(body=ErasureBody, answer=ErasurePreviewSerializer)
    def preview(self, request: Request) -> Response:
        """Count what an erasure would delete. Nothing is changed."""
        return self.answer({"counts": Belongings(self.project, self.body["user_id"]).counts()})


router = Router()
router.register("api/v1/erasures", ErasureViewSet)
urlpatterns = router.urls

"""`/score-configs`."""

from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Number
from evalhub.api.pagination import NumberedPages
from evalhub.api.routers import Router
from evalhub.api.serializers import ModelSerializer, Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evaluators.contract.values import MAX_NAME_LENGTH
from scoring.models import ScoreConfig

from ..renaming import follow_rename
from ..services import save_config


class ConfigCategorySerializer(Serializer):
    label_ = serializers.CharField(max_length=MAX_NAME_LENGTH)
    value = Number()


class ScoreConfigSerializer(ModelSerializer):
    categories = serializers.ListField(child=ConfigCategorySerializer(), allow_null=True, required=False)

    class Meta:
        model = ScoreConfig
        fields = (
            *("id", "projectId", "name", "description", "dataType", "minValue", "maxValue", "categories"),
            *("lowerIsBetter", "isArchived", "createdAt", "updatedAt"),
        )
        null_if_blank = ("description",)


class ScoreConfigViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    queryset = ScoreConfig.objects.order_by("-pk")
    serializer_class = ScoreConfigSerializer
    pagination_class = NumberedPages

    @describe(body=ScoreConfigSerializer)
    def create(self, request: Request) -> Response:
        save_config(config := self.fill(ScoreConfig(project=self.project)))
        return self.answer(config)

    @describe(body=ScoreConfigSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        config = self.get_object()
        if self.body.get("data_type", config.data_type) != config.data_type:
            raise serializers.ValidationError({"dataType": "A config's type cannot change. Make a new config instead."})
        former_name = save_config(self.fill(config))
        if "name" in self.body:
            follow_rename(config, former_name)
        return self.answer(config)


router = Router()
router.register("api/public/score-configs", ScoreConfigViewSet)
urlpatterns = router.urls

"""`/v2/prompts`."""

from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.pagination import NumberedPages
from evalhub.api.routers import Router
from evalhub.api.serializers import ModelSerializer, Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.lib.ids import parse_id
from evalhub.traces.filters.expressions import Holds

from .models import Prompt
from .services import PRODUCTION, add_version, locking_labels, set_labels

_TYPES = ["text", "chat"]


def _words() -> serializers.ListField:
    return serializers.ListField(
        child=serializers.CharField(max_length=200), max_length=100, default=None, allow_null=True
    )


class PromptSerializer(ModelSerializer):
    """One version of a prompt, which is text or a list of messages."""

    type = serializers.ChoiceField(_TYPES)
    labels = serializers.ListField(child=serializers.CharField())
    tags = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Prompt
        fields = ("id", "name", "version", "type", "prompt", "config", "labels", "tags", "commitMessage", "createdAt")
        sources = {"prompt": "content", "commitMessage": "note"}
        null_if_blank = ("commitMessage",)


class PromptSummarySerializer(ModelSerializer):
    """All versions of one name, as the latest shows them."""

    type = serializers.ChoiceField(_TYPES)
    versions = serializers.SerializerMethodField()
    labels = serializers.SerializerMethodField()
    tags = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Prompt
        fields = ("name", "type", "versions", "labels", "tags", "lastUpdatedAt", "lastConfig")
        sources = {"lastUpdatedAt": "created_at", "lastConfig": "config"}

    def to_representation(self, latest: Prompt) -> dict[str, object]:
        self.labels_by_version = dict(latest.siblings.order_by("version").values_list("version", "labels"))
        return super().to_representation(latest)

    def get_versions(self, latest: Prompt) -> list[int]:
        return list(self.labels_by_version)

    def get_labels(self, latest: Prompt) -> list[str]:
        return [label for labels in self.labels_by_version.values() for label in labels]


class PromptBody(ModelSerializer):
    type = serializers.ChoiceField(_TYPES, default=None, allow_null=True)
    labels = _words()
    tags = _words()

    class Meta(PromptSerializer.Meta):
        fields = ("name", "prompt", "type", "config", "labels", "tags", "commitMessage")  # type: ignore[assignment]
        extra_kwargs = {"config": {"allow_null": True}}


class LabelsBody(Serializer):
    newLabels = _words()
    removeLabels = _words()


class PromptQuery(Serializer):
    name = serializers.CharField(required=False)
    version = serializers.IntegerField(required=False, min_value=0, max_value=2**31 - 1)
    tag = serializers.CharField(required=False)
    label_ = serializers.CharField(required=False)


class PromptViewSet(ProjectViewSet):
    queryset = Prompt.objects.all()
    serializer_class = PromptSerializer
    pagination_class = NumberedPages
    lookup_field = "name"
    lookup_value_converter = "path"
    application_actions = ("retrieve",)

    @describe(query=PromptQuery, answer=PromptSummarySerializer)
    def list(self, request: Request) -> Response:
        """Each name that has a version which matches."""
        matching = self.get_queryset().filter(
            *(Holds(f"{key}s", self.query[key]) for key in ("label", "tag") if key in self.query),
            **{key: self.query[key] for key in ("name", "version") if key in self.query},
        )
        latest = self.project.prompts.latest_versions()
        return self.answer_page(latest.filter(name__in=matching.values("name")).order_by("-pk"))

    @describe(body=PromptBody, status=201)
    def create(self, request: Request) -> Response:
        """Adds the next version of the name."""
        given = {key: value for key, value in self.body.items() if value is not None and key != "type"}
        prompt = Prompt(project=self.project, **given)
        if self.body["type"] not in (None, prompt.type):
            raise serializers.ValidationError(
                {"prompt": "A text prompt is text, and a chat prompt a list of messages."}
            )
        return self.answer(add_version(prompt))

    @describe(query=PromptQuery)
    def retrieve(self, request: Request, name: str) -> Response:
        """The version with this number, or else with this label, which is by default production."""
        versions, label = self.get_queryset().filter(name=name), self.query.get("label", PRODUCTION)
        if "version" in self.query:
            found, which = versions.filter(version=self.query["version"]), f"version {self.query['version']}"
        else:
            found, which = versions.filter(Holds("labels", label)), f"a version labelled {label!r}"
        if prompt := found.first():
            return self.answer(prompt)
        raise NotFound(f"This project has no prompt {name!r} with {which}.")

    @action(["patch"], detail=True, url_path="versions/<version>")
    @describe(body=LabelsBody)
    def relabel(self, request: Request, name: str, version: str) -> Response:
        added, removed = self.body.get("new_labels") or [], self.body.get("remove_labels") or []
        prompt = self.get_queryset().filter(name=name, version=parse_id(version)).first()
        if prompt is None:
            raise NotFound(f"This project has no prompt {name!r} with version {version}.")
        with locking_labels(prompt):
            set_labels(prompt, [label for label in [*prompt.labels, *added] if label not in removed])
        return self.answer(prompt)


router = Router()
router.register("api/public/v2/prompts", PromptViewSet)
urlpatterns = router.urls

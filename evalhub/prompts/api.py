"""`/v2/prompts` and `/v3/prompts`."""

from django.core.exceptions import ValidationError
from django.db.models import Exists, Max, OuterRef
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.errors import ConflictError
from evalhub.api.fields import Choice
from evalhub.api.pagination import CursorPages, NumberedPages
from evalhub.api.routers import Router
from evalhub.api.serializers import ModelSerializer, Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.lib.ids import parse_id

from . import listing
from .including import Graph, Resolver, versions_called
from .models import PRODUCTION, TYPES, Prompt
from .services import add_version, delete_versions, locking_labels, set_labels


def _words() -> serializers.ListField:
    return serializers.ListField(
        child=serializers.CharField(max_length=200), max_length=4000, default=None, allow_null=True
    )


class PromptSerializer(ModelSerializer):
    """One version of a prompt, which is text or a list of messages."""

    type = Choice(TYPES)
    labels = serializers.ListField(child=serializers.CharField())
    tags = serializers.ListField(child=serializers.CharField())
    resolutionGraph = serializers.SerializerMethodField()

    class Meta:
        model = Prompt
        fields: tuple[str, ...] = (
            *("id", "projectId", "name", "version", "type", "prompt", "config", "labels", "tags", "commitMessage"),
            *("resolutionGraph", "createdAt", "updatedAt"),
        )
        sources = {"prompt": "content", "commitMessage": "note"}
        null_if_blank = ("commitMessage",)

    def get_resolutionGraph(self, prompt: Prompt) -> Graph | None:
        return vars(prompt).get("resolution_graph")


class PromptBody(ModelSerializer):
    type = Choice(TYPES, default=None, allow_null=True)
    labels = _words()
    tags = _words()

    class Meta(PromptSerializer.Meta):
        fields = ("name", "prompt", "type", "config", "labels", "tags", "commitMessage")
        extra_kwargs = {"config": {"allow_null": True}}


class LabelsBody(Serializer):
    newLabels = _words()
    removeLabels = _words()


class VersionQuery(Serializer):
    version = serializers.IntegerField(default=None, min_value=0, max_value=2**31 - 1)
    label_ = serializers.CharField(default=None)

    def validate(self, query: dict[str, object]) -> dict[str, object]:
        if None not in (query["version"], query["label"]):
            raise serializers.ValidationError("Ask for a version or for a label, not for both.")
        return query


class FetchQuery(VersionQuery):
    resolve = serializers.BooleanField(default=True, help_text="Whether included prompts replace their tags.")


def _not_found(name: str, version: object, label: str | None) -> NotFound:
    which = f" with a version labelled {label!r}" if label else "" if version is None else f" with version {version}"
    return NotFound(f"This project has no prompt {name!r}{which}.")


class PromptViewSet(ProjectViewSet):
    queryset = Prompt.objects.all()
    serializer_class = PromptSerializer
    pagination_class = NumberedPages
    lookup_field = "name"
    lookup_value_converter = "path"
    application_actions = ("retrieve",)

    @describe(query=listing.PromptListQuery, answer=listing.PromptSummarySerializer)
    def list(self, request: Request) -> Response:
        """Each name that has versions which match, with those versions."""
        versions = listing.matching(self.project.prompts.all(), self.query)
        names = versions.values("name").annotate(last=Max("pk")).order_by("-last")
        page = listing.summaries(versions, [row["last"] for row in self.paginate_queryset(names) or []])
        return self.get_paginated_response(self.get_serializer(page, many=True).data)

    @describe(body=PromptBody, status=201)
    def create(self, request: Request) -> Response:
        """Adds the next version of the name. Tags, even an empty list, replace those of all its versions."""
        given = {key: value for key, value in self.body.items() if value is not None and key != "type"}
        prompt = Prompt(project=self.project, **given)
        if self.body["type"] not in (None, prompt.type):
            raise serializers.ValidationError(
                {"prompt": "A text prompt is text, and a chat prompt a list of messages."}
            )
        return self.answer(add_version(prompt, self.body["tags"], is_new_text=True))

    @describe(query=FetchQuery)
    def retrieve(self, request: Request, name: str) -> Response:
        """The version with this number or this label, which is by default production."""
        version = self.query["version"]
        label = self.query["label"] or (PRODUCTION if version is None else None)
        if (prompt := versions_called(self.project.pk, name, version, label).first()) is None:
            raise _not_found(name, version, label)
        resolver = Resolver(self.project.pk)
        try:
            prompt = resolver.resolve(prompt) if self.query["resolve"] else prompt
        except ValidationError as error:
            raise ConflictError(f"{error.message} To get it as it is stored, send resolve=false.") from None
        vars(prompt)["resolution_graph"] = resolver.graph(prompt)
        return self.answer(prompt)

    @describe(query=VersionQuery, status=204)
    def destroy(self, request: Request, name: str) -> Response:
        """Deletes the version with this number or this label, or else all. One that another prompt includes stays."""
        if not delete_versions(self.project.pk, name, **self.query):
            raise _not_found(name, **self.query)
        return Response(status=204)

    @action(["patch"], detail=True, url_path="versions/<version>")
    @describe(body=LabelsBody)
    def relabel(self, request: Request, name: str, version: str) -> Response:
        added, removed = self.body.get("new_labels") or [], self.body.get("remove_labels") or []
        prompt = versions_called(self.project.pk, name, parse_id(version)).first()
        if prompt is None:
            raise _not_found(name, version, None)
        with locking_labels(prompt):
            set_labels(prompt, [label for label in [*prompt.labels, *added] if label not in removed])
        return self.answer(prompt)


class PromptHeadViewSet(ProjectViewSet):
    serializer_class = listing.PromptHeadSerializer
    query_class = listing.PromptListQuery
    pagination_class = CursorPages

    def list(self, request: Request) -> Response:
        """Each name that has a version which matches."""
        prompts = self.project.prompts.all()
        same_name = listing.matching(prompts, self.query).filter(name=OuterRef("name"))
        page = self.paginate_queryset(prompts.latest_versions().filter(Exists(same_name))) or []
        return self.get_paginated_response(self.get_serializer(listing.with_production(prompts, page), many=True).data)


router = Router()
router.register("api/public/v3/prompts", PromptHeadViewSet)
router.register("api/public/v2/prompts", PromptViewSet)
urlpatterns = router.urls

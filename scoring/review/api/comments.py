"""`/comments`, which are those that people write in the pages."""

from typing import Any, Literal

from django.db.models import Q, QuerySet
from rest_framework import mixins, serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Choice, Id, OptionalText
from evalhub.api.pagination import NumberedPages
from evalhub.api.routers import Router
from evalhub.api.serializers import ModelSerializer, Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.lib.ids import parse_id
from evalhub.masking.masks import mask_of
from evalhub.prompts.models import Prompt

from ..models import MAX_TEXT_LENGTH, Comment
from ..sent_items import as_stored, spans_of
from ..services import Subject, add_comment, member_called

# For each type of object, the field that has its id, and the condition that a comment is on one of that type.
# "Not greater than empty" keeps SQLite from taking the index of spans for a trace's comments.
_OBJECTS = {
    "TRACE": ("trace_id", Q(trace_id__gt="") & ~Q(span_id__gt="")),
    "OBSERVATION": ("span_id", Q(span_id__gt="")),
    "SESSION": ("session_id", Q(trace_id="", session_id__gt="")),
    "PROMPT": ("prompt_id", Q(prompt__isnull=False)),
}


class CommentSerializer(ModelSerializer):
    objectType = serializers.SerializerMethodField()
    objectId = serializers.SerializerMethodField()
    authorUserId = serializers.SerializerMethodField()

    class Meta:
        model = Comment
        fields = ("id", "projectId", "objectType", "objectId", "content", "authorUserId", "createdAt", "updatedAt")
        sources = {"content": "text", "updatedAt": "created_at"}

    def get_objectType(self, one: Comment) -> Literal["TRACE", "OBSERVATION", "SESSION", "PROMPT"]:
        return "OBSERVATION" if one.span_id else "TRACE" if one.trace_id else "SESSION" if one.session_id else "PROMPT"

    def get_objectId(self, comment: Comment) -> str:
        return comment.span_id or comment.trace_id or comment.session_id or str(comment.prompt_id)

    def get_authorUserId(self, comment: Comment) -> str | None:
        return comment.sent_author or (str(comment.author_id) if comment.author_id else None)


class CommentBody(Serializer):
    projectId = OptionalText(help_text="The key decides the project, so this may still be the one from Langfuse.")
    objectType = Choice(list(_OBJECTS))
    objectId = serializers.CharField(trim_whitespace=False, help_text="For a prompt, the id of one of its versions.")
    content = serializers.CharField(max_length=MAX_TEXT_LENGTH)
    authorUserId = OptionalText(max_length=255, help_text="A member's id, user name or email, or any other name.")


class CommentIdSerializer(Serializer):
    id = Id()


class CommentQuery(Serializer):
    objectType = Choice(list(_OBJECTS), required=False)
    objectId = serializers.CharField(required=False, trim_whitespace=False)
    authorUserId = serializers.CharField(required=False)

    def validate(self, query: dict[str, str]) -> dict[str, str]:
        if "object_id" in query and "object_type" not in query:
            raise serializers.ValidationError({"objectId": "It needs objectType."})
        return query


class CommentViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    """Comments on traces, observations, sessions and prompts, the oldest first."""

    queryset = Comment.objects.all()
    serializer_class = CommentSerializer
    query_class = CommentQuery
    pagination_class = NumberedPages

    def filter_queryset(self, comments: QuerySet[Comment, Any]) -> QuerySet[Comment, Any]:
        if kind := self.query.get("object_type"):
            field, is_of_kind = _OBJECTS[kind]
            comments = comments.filter(is_of_kind)
            if given := self.query.get("object_id"):
                stored = parse_id(given) if kind == "PROMPT" else as_stored(self.project.pk, kind.lower(), given)
                comments = comments.filter(**{field: stored})
        if author := self.query.get("author_user_id"):
            member = member_called(self.project, author)
            by_member = Q(author_id=member.pk if member else parse_id(author))
            comments = comments.filter(by_member | Q(sent_author=mask_of(self.project.pk).id(author)))
        return comments

    @describe(body=CommentBody, answer=CommentIdSerializer)
    def create(self, request: Request) -> Response:
        """The object must be stored already, so flush the SDK first."""
        kind, given, author = self.body["object_type"].lower(), self.body["object_id"], self.body["author_user_id"]
        subject: Subject | Prompt
        if kind == "prompt":
            subject = self.find(Prompt.objects, given, noun="prompt version with the id")
        elif span := spans_of(self.project.pk, kind, as_stored(self.project.pk, kind, given)).first():
            subject = Subject.of(span, kind)
        else:
            raise NotFound(f"This project has no {kind} {given!r}. If it was only just made, flush the SDK first.")
        member = member_called(self.project, author) if author else None
        mask = mask_of(self.project.pk)
        return self.answer(add_comment(self.project, subject, mask.text(self.body["content"]), member, mask.id(author)))


router = Router()
router.register("api/public/comments", CommentViewSet)
urlpatterns = router.urls

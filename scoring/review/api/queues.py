"""`/annotation-queues`, which is Langfuse's name for the review queues."""

from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from django.contrib.auth.models import User
from django.db.models import QuerySet
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Choice, Constant, Id, ProjectId, ProjectRow, check_id
from evalhub.api.pagination import NumberedPages
from evalhub.api.routers import Router
from evalhub.api.serializers import MessageSerializer, ModelSerializer, Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.db import write_transaction
from evalhub.traces.ingest.mapping.observation import MAX_ID_LENGTH
from scoring.models import ScoreConfig

from ..models import TURNS, Kind, Queue, QueueItem
from ..sent_items import add_item, set_done
from ..services import check_questions, member_called

_PENDING, _COMPLETED = _STATUSES = ("PENDING", "COMPLETED")
_MAX_QUESTIONS = 100


class AnnotationQueueSerializer(ModelSerializer):
    scoreConfigIds = serializers.SerializerMethodField()

    class Meta:
        model = Queue
        fields = ("id", "name", "description", "scoreConfigIds", "createdAt", "updatedAt")
        sources = {"description": "instructions"}
        null_if_blank = ("description",)

    def get_scoreConfigIds(self, queue: Queue) -> list[str]:
        return [str(pk) for pk in sorted(config.pk for config in queue.configs.all())]


class AnnotationQueueBody(ModelSerializer):
    scoreConfigIds = serializers.ListField(child=ProjectRow(ScoreConfig.objects.all()), max_length=_MAX_QUESTIONS)

    class Meta(AnnotationQueueSerializer.Meta):
        fields = ("name", "description", "scoreConfigIds")  # type: ignore[assignment]

    def validate_scoreConfigIds(self, configs: list[ScoreConfig]) -> set[ScoreConfig]:
        check_questions(set(configs))
        return set(configs)


class AssigneeBody(Serializer):
    userId = serializers.CharField(help_text="A member's id, user name or email.")


class AssigneeSerializer(Serializer):
    userId = Id()
    queueId = Id()
    projectId = ProjectId()


class SuccessSerializer(Serializer):
    success = Constant(True)


class RemovedItemSerializer(SuccessSerializer, MessageSerializer):
    pass


class QueueViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    queryset = Queue.objects.prefetch_related("configs").order_by("-pk")
    serializer_class = AnnotationQueueSerializer
    pagination_class = NumberedPages

    @describe(body=AnnotationQueueBody)
    def create(self, request: Request) -> Response:
        configs = self.body.pop("score_config_ids")
        with write_transaction(self.project.pk, TURNS):
            if self.project.queues.filter(name=self.body["name"]).exists():
                raise serializers.ValidationError({"name": "A queue with this name already exists."})
            queue = self.project.queues.create(**self.body)
            queue.configs.set(configs)
        return self.answer(queue)

    @action(["post"], detail=True)
    @describe(body=AssigneeBody, answer=AssigneeSerializer)
    def assignments(self, request: Request, pk: str) -> Response:
        """The list of queues shows who is assigned to each. Other editors can still review it."""
        queue = self.get_object()
        queue.assignees.add(self._member())
        return self.answer({"user_id": self.body["user_id"], "queue_id": queue.pk})

    @assignments.mapping.delete
    @describe(body=AssigneeBody, answer=SuccessSerializer)
    def unassign(self, request: Request, pk: str) -> Response:
        self.get_object().assignees.remove(self._member())
        return self.answer({})

    def _member(self) -> User:
        if member := member_called(self.project, self.body["user_id"]):
            return member
        raise NotFound(f"This project has no member with the id, user name or email {self.body['user_id']!r}.")


class QueueItemSerializer(ModelSerializer):
    objectId = serializers.SerializerMethodField()
    objectType = serializers.SerializerMethodField()
    status = serializers.SerializerMethodField()
    completedAt = serializers.SerializerMethodField()

    class Meta:
        model = QueueItem
        fields = ("id", "queueId", "objectId", "objectType", "status", "completedAt", "createdAt", "updatedAt")
        sources = {"updatedAt": "changed_at"}

    def get_objectId(self, item: QueueItem) -> str:
        return item.object_id or item.span.span_id

    def get_objectType(self, item: QueueItem) -> Literal["TRACE", "OBSERVATION", "SESSION"]:
        return "TRACE" if item.kind == Kind.TRACE else "SESSION" if item.kind == Kind.SESSION else "OBSERVATION"

    def get_status(self, item: QueueItem) -> Literal["PENDING", "COMPLETED"]:
        return "COMPLETED" if item.is_finished else "PENDING"

    def get_completedAt(self, item: QueueItem) -> datetime | None:
        return (item.closed_at or item.last_answered_at) if item.is_finished else None


class ItemStatusBody(Serializer):
    status = Choice(_STATUSES, required=False, allow_null=True)


class QueueItemBody(ItemStatusBody):
    objectId = serializers.CharField(trim_whitespace=False)
    objectType = Choice([kind.upper() for kind in Kind.values])

    def validate(self, body: dict[str, Any]) -> dict[str, Any]:
        if body["object_type"].lower() != Kind.SESSION:
            check_id(body["object_id"])
        elif len(body["object_id"]) > MAX_ID_LENGTH:
            raise serializers.ValidationError(f"A session's id has at most {MAX_ID_LENGTH} characters.")
        return body


class QueueItemViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    """A queue's items, the newest first. One is completed when enough people have answered it, or when it is set so."""

    queryset = QueueItem.objects.all()
    serializer_class = QueueItemSerializer
    query_class = ItemStatusBody
    pagination_class = NumberedPages
    lookup_url_kwarg = "item_id"
    noun = "item of this queue"

    @cached_property
    def queue(self) -> Queue:
        return self.find(Queue.objects, self.kwargs["queue_id"])

    def get_queryset(self) -> QuerySet[QueueItem]:
        return self.queue.items.prefetch_related("observation").order_by("-pk")

    def filter_queryset(self, items: Any) -> QuerySet[QueueItem, Any]:
        status = self.query.get("status")
        return items.finished() if status == _COMPLETED else items.unfinished() if status == _PENDING else items

    @describe(body=QueueItemBody)
    def create(self, request: Request, queue_id: str) -> Response:
        """The object may arrive later. One that is in the queue already keeps its item."""
        return self._with_status(add_item(self.queue, self.body["object_type"].lower(), self.body["object_id"]))

    @describe(body=ItemStatusBody)
    def partial_update(self, request: Request, queue_id: str, item_id: str) -> Response:
        """PENDING asks the reviewers of a completed item again."""
        return self._with_status(self.get_object())

    @describe(answer=RemovedItemSerializer)
    def destroy(self, request: Request, queue_id: str, item_id: str) -> Response:
        self.get_object().delete()
        return self.answer({"message": "Removed the item. The scores and comments that it was given are kept."})

    def _with_status(self, item: QueueItem) -> Response:
        if status := self.body.get("status"):
            set_done(item, status == _COMPLETED)
        return self.answer(self.find(self.get_queryset(), str(item.pk), noun=self.noun))


router = Router()
router.register("api/public/annotation-queues", QueueViewSet)
router.register("api/public/annotation-queues/<queue_id>/items", QueueItemViewSet)
urlpatterns = router.urls

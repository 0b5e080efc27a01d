from typing import NamedTuple, Self

from django.conf import settings
from django.contrib.auth.models import User
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

from evalhub.db import JSONTextField
from evalhub.projects.models import Project
from evalhub.prompts.models import Prompt
from evalhub.traces.models import Observation
from scoring.scores.models import ScoreQuerySet

from ..models import Score, ScoreConfig

MAX_REVIEWERS = 10
MAX_TEXT_LENGTH = 10_000
# The lock under which queues, their items and people's turns change.
TURNS = "review"


class Kind(models.TextChoices):
    """What an item's answers are about."""

    OBSERVATION = "observation"
    TRACE = "trace"
    SESSION = "session"


class Progress(NamedTuple):
    done: int
    total: int


class Queue(models.Model):
    """Observations, traces and sessions that wait for a person's scores."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="queues")
    name = models.CharField(max_length=200)
    instructions = models.TextField(default="", blank=True)
    configs = models.ManyToManyField(ScoreConfig, verbose_name="questions", related_name="queues")
    reviewers = models.IntegerField(
        "reviewers per item",
        default=1,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_REVIEWERS)],
        help_text="Each answers without seeing what the others said, and the queue shows how far they agree.",
    )
    # Since when it takes what arrives and matches. Null if it is only filled by hand.
    filling_since = models.DateTimeField(null=True)
    filter = JSONTextField(default=list)
    # It also takes this share of what meets the filter's other conditions, whatever its scores.
    random_share = models.FloatField(default=0)
    with_trials = models.BooleanField("count inactive evaluators and experiments too", default=False)
    assignees = models.ManyToManyField(
        settings.AUTH_USER_MODEL, verbose_name="assigned to", related_name="+", blank=True
    )
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        verbose_name = "review queue"

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:review_queue_change", args=[self.pk])

    def progress(self) -> Progress:
        done = models.Count("pk", filter=_is_finished(self.reviewers))
        return Progress(**self.items.aggregate(total=models.Count("pk"), done=done))

    def questions(self) -> models.QuerySet[ScoreConfig]:
        return self.configs.filter(is_archived=False)

    def waiting_for(self, reviewer: User) -> "QueueItemQuerySet":
        return QueueItem.objects.filter(queue=self).arrived().unfinished(self.reviewers).unanswered_by(reviewer)


class Pick(models.Model):
    """Observations that were added to a queue at once, and how they were chosen, which the true rate needs to know."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    queue = models.ForeignKey(Queue, models.CASCADE, related_name="picks")
    # Unless they were ticked one by one, they are the newest or a random sample of what meets the filter and search.
    is_ticked = models.BooleanField(default=False)
    filter = JSONTextField(default=list)
    search = models.TextField(default="")
    observation_ids = JSONTextField(default=list)
    # Those of them that the queue had before.
    already_queued = JSONTextField(default=list)

    def __str__(self) -> str:
        return f"Pick {self.pk}"


def _is_finished(reviewers: int | None) -> models.Q:
    return models.Q(answer_count__gte=reviewers or models.F("queue__reviewers")) | models.Q(closed_at__isnull=False)


class QueueItemQuerySet(models.QuerySet["QueueItem"]):
    def arrived(self) -> Self:
        return self.filter(observation__isnull=False)

    def finished(self) -> Self:
        return self.filter(_is_finished(None))

    def unfinished(self, reviewers: int | None = None) -> Self:
        """If they are of one queue, its number of reviewers saves a join."""
        return self.filter(answer_count__lt=reviewers or models.F("queue__reviewers"), closed_at=None)

    def unanswered_by(self, reviewer: User) -> Self:
        own = Review.objects.answered().filter(item=models.OuterRef("pk"), reviewer=reviewer)
        return self.filter(~models.Exists(own))


class QueueItem(models.Model):
    """The place of one observation, trace or session in one queue."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    queue = models.ForeignKey(Queue, models.CASCADE, related_name="items", db_index=False)
    kind = models.CharField(max_length=12, choices=Kind, default=Kind.OBSERVATION.value)
    # The id by which a program queued it. Others have none.
    object_id = models.TextField(default="")
    # Itself, or the one that stands for the trace or the session. Null until that has arrived.
    observation = models.ForeignKey(Observation, models.CASCADE, null=True, related_name="queue_items")
    created_at = models.DateTimeField(default=timezone.now)
    changed_at = models.DateTimeField(default=timezone.now)
    # Skipping one sends it to the back.
    queued_at = models.DateTimeField(default=timezone.now)
    # How many people have answered it. It is done once that is as many as the queue wants.
    answer_count = models.IntegerField(default=0)
    last_answered_at = models.DateTimeField(null=True)
    # When a program said that it needs no further answer.
    closed_at = models.DateTimeField(null=True)

    objects = QueueItemQuerySet.as_manager()

    class Meta:
        verbose_name = "review item"
        constraints = [
            models.UniqueConstraint(fields=["queue", "observation", "kind"], name="once_per_queue"),
            models.UniqueConstraint(
                fields=["queue", "object_id", "kind"], condition=models.Q(object_id__gt=""), name="sent_once_per_queue"
            ),
        ]
        indexes = [
            models.Index(fields=["queue", "answer_count", "queued_at"], name="review_order"),
            models.Index(fields=["queue", "id"], name="review_newest"),
        ]

    def __str__(self) -> str:
        return f"Item {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("admin:review_item", args=[self.pk])

    @property
    def span(self) -> Observation:
        """The observation of an item that has `arrived`."""
        assert self.observation
        return self.observation

    @property
    def is_finished(self) -> bool:
        return bool(self.closed_at) or self.answer_count >= self.queue.reviewers

    @property
    def corrections(self) -> ScoreQuerySet:
        """Those of its output that were made in this queue, or sent without one. A root's output is its trace's."""
        span = self.span
        of_output = Score.objects.corrections().filter(project_id=self.project_id, trace_id=span.trace_id)
        targets = [span.span_id, ""] if span.is_root or self.kind == Kind.TRACE else [span.span_id]
        return of_output.filter(span_id__in=targets, queue_id__in=["", str(self.queue_id)])

    @property
    def correction(self) -> str:
        return self.corrections.values_list("text", flat=True).first() or ""


class ReviewQuerySet(models.QuerySet["Review"]):
    def answered(self) -> Self:
        return self.filter(answered_at__isnull=False)

    def held(self) -> Self:
        return self.filter(held_until__gte=timezone.now())


class Review(models.Model):
    """One person's turn at an item. It is held for them until they answer or skip it, or the hold runs out."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    item = models.ForeignKey(QueueItem, models.CASCADE, related_name="reviews", db_index=False)
    reviewer = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    held_until = models.DateTimeField(null=True)
    answered_at = models.DateTimeField(null=True)
    # The value given in this queue, by the id of the question. The person's score is their latest answer anywhere.
    answers = JSONTextField(default=dict)

    objects = ReviewQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["item", "reviewer"], name="one_review_per_person")]
        indexes = [models.Index(fields=["project", "held_until"], name="review_hold")]

    def __str__(self) -> str:
        return f"Review {self.pk}"


class Comment(models.Model):
    """A remark on a prompt's version, or on an observation, a trace or a session, which it names as a score does."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="comments", db_index=False)
    trace_id = models.TextField(default="")
    span_id = models.TextField(default="")
    session_id = models.TextField(default="")
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    # Who the API's caller said wrote it, whether or not that is a member.
    sent_author = models.CharField(max_length=255, default="")
    prompt = models.ForeignKey(Prompt, models.CASCADE, null=True, related_name="+")
    text = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["pk"]
        indexes = [
            models.Index(fields=["project", "trace_id", "session_id"], name="comment_subject"),
            models.Index(fields=["project", "span_id"], name="comment_span"),
            models.Index(fields=["project", "id"], name="comment_order"),
        ]

    def __str__(self) -> str:
        return self.text[:50]

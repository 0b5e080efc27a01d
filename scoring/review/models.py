from typing import NamedTuple, Self

from django.conf import settings
from django.contrib.auth.models import User
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

from evalhub.db import JSONTextField
from evalhub.projects.models import Project
from evalhub.traces.models import Observation

from ..models import ScoreConfig

MAX_REVIEWERS = 10


class Progress(NamedTuple):
    done: int
    total: int


class Queue(models.Model):
    """Observations that wait for a person's scores."""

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

    class Meta:
        verbose_name = "review queue"

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:review_queue_change", args=[self.pk])

    def progress(self) -> Progress:
        done = models.Count("pk", filter=models.Q(answer_count__gte=self.reviewers))
        return Progress(**self.items.aggregate(total=models.Count("pk"), done=done))

    def questions(self) -> models.QuerySet[ScoreConfig]:
        return self.configs.filter(is_archived=False)

    def waiting_for(self, reviewer: User) -> "QueueItemQuerySet":
        return QueueItem.objects.filter(queue=self, answer_count__lt=self.reviewers).unanswered_by(reviewer)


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


class QueueItemQuerySet(models.QuerySet["QueueItem"]):
    def unanswered_by(self, reviewer: User) -> Self:
        own = Review.objects.answered().filter(item=models.OuterRef("pk"), reviewer=reviewer)
        return self.filter(~models.Exists(own))


class QueueItem(models.Model):
    """One observation's place in one queue."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    queue = models.ForeignKey(Queue, models.CASCADE, related_name="items", db_index=False)
    observation = models.ForeignKey(Observation, models.CASCADE, related_name="queue_items")
    # Skipping one sends it to the back.
    queued_at = models.DateTimeField(default=timezone.now)
    # How many people have answered it. It is done once that is as many as the queue wants.
    answer_count = models.IntegerField(default=0)
    last_answered_at = models.DateTimeField(null=True)
    correction = models.TextField(default="")

    objects = QueueItemQuerySet.as_manager()

    class Meta:
        verbose_name = "review item"
        constraints = [models.UniqueConstraint(fields=["queue", "observation"], name="once_per_queue")]
        indexes = [models.Index(fields=["queue", "answer_count", "queued_at"], name="review_order")]

    def __str__(self) -> str:
        return f"Item {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("admin:review_item", args=[self.pk])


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
    """A person's remark on an observation, a trace or a session, which it names by public ids as a score does."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="comments", db_index=False)
    trace_id = models.TextField(default="")
    span_id = models.TextField(default="")
    session_id = models.TextField(default="")
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    text = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["pk"]
        indexes = [models.Index(fields=["project", "trace_id", "session_id"], name="comment_subject")]

    def __str__(self) -> str:
        return self.text[:50]

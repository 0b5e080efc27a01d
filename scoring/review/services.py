from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import combinations
from typing import NamedTuple

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import Q
from django.utils import timezone

from evalhub.datasets.models import fingerprint
from evalhub.db import SCORES, write_transaction
from evalhub.lib.ids import parse_id
from evalhub.masking.scores import mask_scores
from evalhub.projects.models import Project
from evalhub.prompts.models import Prompt
from evalhub.traces.models import Observation
from evaluators.contract.values import typed
from scoring.scores.sent import store_scores
from scoring.scores.services import is_same_name

from ..models import Score, ScoreConfig
from .models import TURNS, Comment, Queue, QueueItem, Review
from .sent_items import link_arrived

HOLD = timedelta(minutes=30)
NO_QUESTIONS = "All the questions of this queue are archived. Choose others in its settings, or restore one."
# A label, a text or a number for each question that was answered.
Answers = dict[ScoreConfig, str | float]


class Subject(NamedTuple):
    """An observation, a trace or a session, with the time and environment that its scores get."""

    trace_id: str
    span_id: str
    session_id: str
    time: datetime
    environment: str

    @classmethod
    def of(cls, observation: Observation, kind: str = "observation") -> "Subject":
        ids = {"observation": (observation.trace_id, observation.span_id, ""), "trace": (observation.trace_id, "", "")}
        return cls(*ids.get(kind, ("", "", observation.session_id)), observation.start_time, observation.environment)

    @classmethod
    def of_item(cls, item: QueueItem) -> "Subject":
        return cls.of(item.span, item.kind)

    def score_body(self, queue_id: str) -> dict[str, str]:
        """What every score that a person gives it has."""
        return {
            "source": Score.Source.ANNOTATION.value,
            "traceId": self.trace_id,
            "observationId": self.span_id,
            "sessionId": self.session_id,
            "timestamp": self.time.isoformat(),
            "environment": self.environment,
            "queueId": queue_id,
        }

    @property
    def lookup(self) -> dict[str, str]:
        return {"trace_id": self.trace_id, "span_id": self.span_id, "session_id": self.session_id}


def member_called(project: Project, given: str) -> User | None:
    """The member with this id, or else with this user name, or else with this email."""
    people = User.objects.filter(Q(memberships__project=project) | Q(is_superuser=True), is_active=True)
    ways = (Q(pk=parse_id(given)), Q(username=given), Q(email__iexact=given))
    return next(filter(None, (people.filter(way).first() for way in ways)), None)


def check_questions(configs: Iterable[ScoreConfig]) -> None:
    for one, other in combinations(configs, 2):
        if is_same_name(one.name, other.name):
            raise ValidationError(f"Two of these are named “{one}”. Choose one, or rename the other.")


def add_comment(
    project: Project, subject: Subject | Prompt, text: str, author: User | None, sent_author: str = ""
) -> Comment:
    on = {"prompt": subject} if isinstance(subject, Prompt) else subject.lookup
    return project.comments.create(author=author, sent_author=sent_author, text=text, **on)


def store_answers(project: Project, author: User, bodies: list[dict[str, object]]) -> None:
    """Within a transaction, give it what `mask_scores` returned before that. Raises ValidationError."""
    outcomes = store_scores(project, bodies, author)
    if problems := [str(outcome) for outcome in outcomes if isinstance(outcome, ValueError)]:
        raise ValidationError(problems)


def annotate(
    project: Project, author: User, subject: Subject, answers: Answers, comment: str, queue_id: str = ""
) -> None:
    """A person has one score per config and subject, which a later answer replaces. Raises ValidationError."""
    _store(project, author, subject, _masked_bodies(project, author, subject, answers, queue_id), comment)


def _masked_bodies(
    project: Project, author: User, subject: Subject, answers: Answers, queue_id: str
) -> list[dict[str, object]]:
    """This runs the owner's patterns, so call it outside transactions."""
    bodies = [
        {
            "id": f"review-{fingerprint(author.pk, config.pk, subject.lookup)}",
            "name": config.name,
            "value": value,
            "configId": str(config.pk),
            **subject.score_body(queue_id),
        }
        for config, value in answers.items()
    ]
    return mask_scores(project.pk, bodies)


def _store(project: Project, author: User, subject: Subject, bodies: list[dict[str, object]], comment: str) -> None:
    with write_transaction(project.pk, SCORES):
        store_answers(project, author, bodies)
        if comment:
            add_comment(project, subject, comment, author)


def take_next(queue: Queue, reviewer: User) -> QueueItem | None:
    """The item that the reviewer has already, or else the first that wants more people than have it."""
    link_arrived(queue)
    with write_transaction(queue.project_id, TURNS):
        holds = Review.objects.held().filter(project=queue.project_id, item__queue=queue)
        others = Counter(holds.exclude(reviewer=reviewer).values_list("item_id", flat=True))
        waiting = queue.waiting_for(reviewer).order_by("queued_at", "pk")
        own = waiting.filter(pk__in=holds.filter(reviewer=reviewer).values("item_id")).first()
        free = (item for item in waiting[: len(others) + 1] if item.answer_count + others[item.pk] < queue.reviewers)
        if item := own or next(free, None):
            hold = {"project_id": queue.project_id, "held_until": timezone.now() + HOLD}
            item.reviews.update_or_create(reviewer=reviewer, defaults=hold)
    return item


def skip(item: QueueItem, reviewer: User, comment: str) -> None:
    """Send the item to the back. A comment is kept, since it may say why."""
    with write_transaction(item.project_id, SCORES, TURNS):
        _store(item.project, reviewer, Subject.of_item(item), [], comment)
        if item.reviews.filter(reviewer=reviewer, answered_at=None).delete()[0]:
            QueueItem.objects.filter(pk=item.pk).update(queued_at=timezone.now())


def answer(item: QueueItem, reviewer: User, answers: Answers, comment: str) -> None:
    """An answer counts even if the item has meanwhile gone to someone else. Raises ValidationError."""
    if not answers:
        raise ValidationError("Answer a question, or skip this item." if item.queue.questions() else NO_QUESTIONS)
    subject = Subject.of_item(item)
    bodies = _masked_bodies(item.project, reviewer, subject, answers, str(item.queue_id))
    with write_transaction(item.project_id, SCORES, TURNS):
        _store(item.project, reviewer, subject, bodies, comment)
        review, _ = item.reviews.get_or_create(reviewer=reviewer, project_id=item.project_id)
        review.answers |= {str(config.pk): typed(value, config.data_type)[0] for config, value in answers.items()}
        review.held_until, review.answered_at = None, timezone.now()
        review.save()
        QueueItem.objects.filter(pk=item.pk).update(
            answer_count=Review.objects.answered().filter(item=item).count(),
            last_answered_at=review.answered_at,
            changed_at=review.answered_at,
        )

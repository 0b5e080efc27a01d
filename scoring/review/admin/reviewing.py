"""One item's page. What machines and others said stays hidden until the reviewer has answered."""

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from evalhub.lib.ids import parse_id
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.traces.models import Observation
from evalhub.ui.pages import find, list_of, show

from .. import corrections, services
from ..blindness import attach_unblinded_scores
from ..models import Kind, Queue, QueueItem, Review
from ..sent_items import follow_root, spans_of
from . import follow_up
from .annotating import AnswerForm

_ITEMS = QueueItem.objects.arrived().select_related("queue", "observation__content")
_MAX_TURNS = 50


def start(request: ProjectRequest, pk: str) -> HttpResponse:
    return _go_on(request, find(request, Queue.objects, pk), None)


def _go_on(request: ProjectRequest, queue: Queue, answered: QueueItem | None) -> HttpResponse:
    if not queue.questions().exists():
        # The queue's page says why nothing can be reviewed.
        return redirect(queue)
    if item := services.take_next(queue, request.user):
        return redirect(reverse("admin:review_item", args=[item.pk], query={"after": answered.pk} if answered else {}))
    done, total = queue.progress()
    rest = (
        "are for other reviewers, or have not arrived"
        if queue.items.filter(observation=None).exists()
        else "are for other reviewers"
    )
    messages.success(request, f"The remaining items {rest}." if done < total else "All is reviewed.")
    return redirect(answered or queue)


def item_page(request: ProjectRequest, pk: str) -> HttpResponse:
    """The page is one form, so that none of its buttons discards what was typed beside another."""
    follow_root(item := find(request, _ITEMS, pk))
    form = _form(request, item)
    if "skip" in request.POST:
        form.is_valid()
        if "comment" in form.errors:
            return _show(request, item, form)
        services.skip(item, request.user, form.cleaned_data["comment"].strip())
        return _go_on(request, item.queue, None)
    if asking := follow_up.correct(request, item):
        return asking
    return _go_on(request, item.queue, item) if _save_answers(request, item, form) else _show(request, item, form)


def save_and_stay(request: ProjectRequest, pk: str) -> HttpResponse:
    """The buttons that save a correction and pin a test case. Answers are saved with them if they were edited."""
    follow_root(item := find(request, _ITEMS, pk))
    form = _form(request, item)
    if asking := follow_up.correct(request, item):
        return asking
    is_whole_page = "comment" in request.POST
    if is_whole_page and form.has_changed() and not _save_answers(request, item, form):
        return _show(request, item, form)
    if "score" in request.POST:
        follow_up.pin(request, item)
    return redirect(item)


def _form(request: ProjectRequest, item: QueueItem) -> AnswerForm:
    return AnswerForm(request, item.queue.configs, services.Subject.of_item(item), item)


def _save_answers(request: ProjectRequest, item: QueueItem, form: AnswerForm) -> bool:
    if form.is_valid():
        try:
            services.answer(item, request.user, form.answers, form.cleaned_data["comment"].strip())
        except ValidationError as error:
            form.add_error(None, error)
    return form.is_valid()


def _turns(item: QueueItem) -> list[Observation]:
    """What the reviewer reads: the item's observation, or the last roots of its session, the oldest first."""
    if item.kind != Kind.SESSION:
        return [item.span]
    roots = spans_of(item.project_id, item.kind, item.object_id).filter(is_root=True).select_related("content")
    return list(roots.reverse()[:_MAX_TURNS])[::-1] or [item.span]


def _show(request: ProjectRequest, item: QueueItem, form: AnswerForm) -> HttpResponse:
    queue, observation, project = item.queue, item.span, request.project
    reviews = Review.objects.filter(item=item).select_related("reviewer")
    is_revealed = reviews.answered().filter(reviewer=request.user).exists()
    others = list((reviews.answered() | reviews.held()).exclude(reviewer=request.user))
    before = _ITEMS.filter(
        pk=parse_id(request.GET.get("after")),
        queue=queue,
        reviews__reviewer=request.user,
        reviews__answered_at__isnull=False,
    ).first()
    shown = [*([observation] if is_revealed else []), *([before.span] if before else [])]
    is_wanted_elsewhere = observation.pk in attach_unblinded_scores(project, request.user, shown)
    if item.kind == Kind.SESSION:
        scores = project.scores.current().on_sessions().filter(session_id=item.object_id).order_by("name", "pk")
        vars(observation)["scores"] = list(scores.filter(author=request.user) if is_wanted_elsewhere else scores)
    comments = project.comments.filter(**services.Subject.of_item(item).lookup).select_related("author")
    can_follow_up = is_revealed and request.role >= Role.EDITOR
    correction = item.correction if can_follow_up else ""
    return show(
        request,
        "review/item.html",
        "Review",
        [list_of(Queue), (queue, queue.get_absolute_url())],
        item=item,
        turns=_turns(item),
        form=form,
        problem="" if form.configs or form.is_bound else services.NO_QUESTIONS,
        before=before,
        progress=queue.progress(),
        is_revealed=is_revealed,
        is_wanted_elsewhere=is_wanted_elsewhere,
        taken_by=others[-1] if len(others) >= queue.reviewers else None,
        pinnable=follow_up.pinnable(vars(observation)["scores"], request.user) if can_follow_up else [],
        correction=request.POST.get("correction", correction),
        opened_with=request.POST.get("opened_with", correction),
        copies=corrections.copies_of(item) if can_follow_up else [],
        datasets=project.datasets.order_by("-updated_at"),
        comments=comments.filter(author=request.user) if is_wanted_elsewhere else comments,
    )

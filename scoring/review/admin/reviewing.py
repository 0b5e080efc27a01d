"""One item's page. What machines and others said stays hidden until the reviewer has answered."""

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from evalhub.lib.ids import parse_id
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.ui.pages import find, list_of, show

from .. import corrections, services
from ..blindness import attach_unblinded_scores
from ..models import Queue, QueueItem, Review
from . import follow_up
from .annotating import AnswerForm

_ITEMS = QueueItem.objects.select_related("queue", "observation__content")


def start(request: ProjectRequest, pk: str) -> HttpResponse:
    return _go_on(request, find(request, Queue.objects, pk), None)


def _go_on(request: ProjectRequest, queue: Queue, answered: QueueItem | None) -> HttpResponse:
    if not queue.questions().exists():
        # The queue's page says why nothing can be reviewed.
        return redirect(queue)
    if item := services.take_next(queue, request.user):
        return redirect(reverse("admin:review_item", args=[item.pk], query={"after": answered.pk} if answered else {}))
    done, total = queue.progress()
    messages.success(request, "The remaining items are for other reviewers." if done < total else "All is reviewed.")
    return redirect(answered or queue)


def item_page(request: ProjectRequest, pk: str) -> HttpResponse:
    """The page is one form, so that none of its buttons discards what was typed beside another."""
    item = find(request, _ITEMS, pk)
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
    item = find(request, _ITEMS, pk)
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
    return AnswerForm(request, item.queue.configs, services.Subject.of(item.observation), item)


def _save_answers(request: ProjectRequest, item: QueueItem, form: AnswerForm) -> bool:
    if form.is_valid():
        try:
            services.answer(item, request.user, form.answers, form.cleaned_data["comment"].strip())
        except ValidationError as error:
            form.add_error(None, error)
    return form.is_valid()


def _show(request: ProjectRequest, item: QueueItem, form: AnswerForm) -> HttpResponse:
    queue, observation, project = item.queue, item.observation, request.project
    reviews = Review.objects.filter(item=item).select_related("reviewer")
    is_revealed = reviews.answered().filter(reviewer=request.user).exists()
    others = list((reviews.answered() | reviews.held()).exclude(reviewer=request.user))
    before = _ITEMS.filter(
        pk=parse_id(request.GET.get("after")),
        queue=queue,
        reviews__reviewer=request.user,
        reviews__answered_at__isnull=False,
    ).first()
    shown = [*([observation] if is_revealed else []), *([before.observation] if before else [])]
    is_wanted_elsewhere = observation.pk in attach_unblinded_scores(project, request.user, shown)
    comments = project.comments.filter(**services.Subject.of(observation).lookup).select_related("author")
    can_follow_up = is_revealed and request.role >= Role.EDITOR
    return show(
        request,
        "review/item.html",
        "Review",
        [list_of(Queue), (queue, queue.get_absolute_url())],
        item=item,
        form=form,
        problem="" if form.configs or form.is_bound else services.NO_QUESTIONS,
        before=before,
        progress=queue.progress(),
        is_revealed=is_revealed,
        is_wanted_elsewhere=is_wanted_elsewhere,
        taken_by=others[-1] if len(others) >= queue.reviewers else None,
        pinnable=follow_up.pinnable(vars(observation)["scores"], request.user) if can_follow_up else [],
        correction=request.POST.get("correction", item.correction),
        opened_with=request.POST.get("opened_with", item.correction),
        copies=corrections.copies_of(item) if can_follow_up else [],
        datasets=project.datasets.order_by("-updated_at"),
        comments=comments.filter(author=request.user) if is_wanted_elsewhere else comments,
    )

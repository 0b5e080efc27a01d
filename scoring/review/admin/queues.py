"""The list of review queues, a queue's page and settings, and adding picked observations to one."""

from collections.abc import Sequence
from typing import NamedTuple

from django import forms
from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db.models import Prefetch, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import URLPattern, reverse
from django.utils.html import format_html

from evalhub.db import among
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.traces.admin.selection import chosen_observations, with_previews
from evalhub.traces.filters import Filter
from evalhub.traces.models import Observation
from evalhub.ui import display
from evalhub.ui.admin import ProjectAdmin
from evalhub.ui.forms import Form
from evalhub.ui.pages import editor_action, editor_page, find, list_of, page, show
from scoring.scores.filters import LIST_COLUMNS

from ..agreement import agreements
from ..blindness import open_questions
from ..filling import MAX_PICKED, add_picked, pick_of
from ..forms import QueueForm
from ..models import Queue, QueueItem, Review
from ..sent_items import link_arrived
from ..services import NO_QUESTIONS
from . import annotating, prompts, reviewing, true_rate


def how_filled(queue: Queue) -> str:
    if not queue.filling_since:
        return "By hand"
    at_random = f"; {display.percent(queue.random_share)} % at random" if queue.random_share else ""
    return f"{Filter.parse(queue.filter, LIST_COLUMNS)}{at_random}"


class Row(NamedTuple):
    """An answered item, with each reviewer's answers as far as the person who looks may see them."""

    item: QueueItem
    span: Observation
    reviews: list[tuple[Review, list[dict[str, object]]]]


def _rows(request: ProjectRequest, items: list[QueueItem]) -> list[Row]:
    """Those who cannot review see a finished item's answers at once, and a reviewer when they ask for them."""
    spans = {span.pk: span for span in with_previews([item.observation_id or 0 for item in items])}
    names = {str(pk): name for pk, name in request.project.score_configs.values_list("pk", "name")}
    may_review = request.role >= Role.EDITOR
    still_open = open_questions(request.project, request.user, list(spans)) if may_review else {}
    shows_finished = not may_review or "answers" in request.GET

    def chips(item: QueueItem, review: Review) -> list[dict[str, object]]:
        has_answered = any(one.reviewer_id == request.user.pk for one in item.reviews.all())
        if not has_answered and not (shows_finished and item.is_finished):
            return []
        hidden = () if review.reviewer_id == request.user.pk else still_open.get(item.observation_id or 0, ())
        return [{"name": names[pk], "value": value} for pk, value in review.answers.items() if int(pk) not in hidden]

    return [
        Row(item, span, [(review, chips(item, review)) for review in item.reviews.all()])
        for item in items
        if (span := spans.get(item.observation_id or 0))
    ]


def queue_page(request: ProjectRequest, object_id: str) -> HttpResponse:
    queue = find(request, Queue.objects, object_id)
    link_arrived(queue)
    found = agreements(queue)
    answered = queue.items.filter(answer_count__gt=0).order_by("-last_answered_at", "-pk")
    disputed = next((one for one in found if str(one.question.pk) == request.GET.get("disputed")), None)
    if disputed:
        answered = answered.filter(among("pk", disputed.disputed))
    reviews = Prefetch("reviews", Review.objects.answered().select_related("reviewer"))
    page = Paginator(answered.prefetch_related(reviews), 25).get_page(request.GET.get("page"))
    has_questions = queue.questions().exists()
    return show(
        request,
        "review/queue.html",
        queue,
        [list_of(Queue)],
        queue=queue,
        progress=queue.progress(),
        awaited=queue.items.filter(observation=None).count(),
        problem="" if has_questions else NO_QUESTIONS,
        can_start=has_questions and queue.waiting_for(request.user).exists(),
        agreements=found,
        disputed=disputed,
        page=page,
        rows=_rows(request, list(page)),
        filled=how_filled(queue),
    )


def collect(request: ProjectRequest) -> HttpResponse:
    queues, observations = request.project.queues.order_by("-pk"), chosen_observations(request.project, request.GET)
    form = Form(request.POST if request.method == "POST" else None, initial={"queue": queues.first()})
    form.fields["queue"] = forms.ModelChoiceField(queues, required=False, empty_label="A new queue")
    if not queues or (form.is_valid() and not form.cleaned_data["queue"]):
        return redirect(reverse("admin:review_queue_add", query=request.GET.dict() | {"picked": "1"}))
    if form.is_valid():
        pick = pick_of(request.project, request.GET)
        count = add_picked(form.cleaned_data["queue"], pick.observation_ids, [pick])
        these = f"{count:,} observation{pluralize(count)} that {pluralize(count, 'was,were')}"
        messages.success(request, f"Added {these} not in it yet.")
        return redirect(form.cleaned_data["queue"])
    count = observations[:MAX_PICKED].count()
    title = f"Add {'the newest ' * (count == MAX_PICKED)}{count:,} observation{pluralize(count)} to a review queue"
    return show(request, "form.html", title, [list_of(Queue)], form=form, verb="Add")


@admin.register(Queue)
class QueueAdmin(ProjectAdmin[Queue, QueueForm]):
    pages = (
        editor_page("collect/", collect, "collect_for_review"),
        editor_action("narrow/", true_rate.narrow, "narrow_true_rate"),
        page("annotate/", annotating.panel, "annotate", post=Role.EDITOR),
        editor_action("prompts/<pk>/comment/", prompts.comment, "comment_on_prompt"),
        page("items/<pk>/", reviewing.item_page, "review_item", post=Role.EDITOR),
        editor_action("items/<pk>/correct/", reviewing.save_and_stay, "correct_output"),
        editor_action("items/<pk>/pin/", reviewing.save_and_stay, "pin_reviewed"),
        page("<object_id>/change/", queue_page, "review_queue_change"),
        editor_action("<pk>/next/", reviewing.start, "start_review"),
    )
    empty_template = "review/empty.html"
    change_form_before_template = "review/needs_questions.html"
    list_display = ("queue", "progress", "assigned_to", "filled")
    list_filter = ("configs",)
    search_fields = ("name",)
    actions = ("stop_filling",)
    returns_to_row = True
    form = QueueForm
    fieldsets = (
        (None, {"fields": ("name", "instructions", "configs", "reviewers", "assignees")}),
        ("Filling", {"fields": ("is_filling", "filter", ("random_share", "from_past"), "with_trials")}),
    )
    conditional_fields = dict.fromkeys(("filter", "random_share", "from_past", "with_trials"), "is_filling")

    def get_urls(self) -> list[URLPattern]:
        """A queue's own page shows its progress, so Django's form has another address."""
        return [editor_page("<object_id>/settings/", self.change_view, "queue_settings"), *super().get_urls()]

    def get_queryset(self, request: ProjectRequest) -> QuerySet[Queue]:
        return super().get_queryset(request).prefetch_related("assignees")

    def save_related(self, request: ProjectRequest, form: QueueForm, formsets: object, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        add_picked(form.instance, form.observation_ids, form.picks)

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Queue]) -> str:
        return "The scores, comments and corrections that were given in a deleted queue are kept."

    @admin.action(description="Stop filling selected queues", permissions=["change"])
    def stop_filling(self, request: ProjectRequest, rows: QuerySet[Queue]) -> None:
        filling = rows.exclude(filling_since=None)
        for queue in filling:
            self.log_change(request, queue, "Stopped filling it.")
        count = filling.update(filling_since=None)
        messages.success(request, f"Stopped filling {count} queue{pluralize(count)}. Their items stay.")

    @admin.display(ordering="name")
    def queue(self, queue: Queue) -> str:
        return display.clipped(queue.name)

    def progress(self, queue: Queue) -> str:
        return format_html(
            '<span class="row"><progress max="{1}" value="{0}"></progress> {0} of {1} reviewed</span>',
            *queue.progress(),
        )

    def assigned_to(self, queue: Queue) -> str:
        return display.clipped(", ".join(sorted(map(str, queue.assignees.all()))))

    def filled(self, queue: Queue) -> str:
        return display.clipped(how_filled(queue), "wide")

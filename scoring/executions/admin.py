"""The execution log and the test runs. Each row opens as an execution trace."""

from typing import Any, cast

from django.contrib import admin
from django.db.models import QuerySet
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string
from django.urls import reverse

from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.ui import display
from evalhub.ui.admin import Button
from evalhub.ui.pages import editor_action
from evalhub.ui.records import RecordAdmin, on_one_row
from evaluators.contract.contexts import OPTIONAL_FIELDS, SPAN_FIELDS
from evaluators.contract.results import Status
from evaluators.contract.samples import Sample
from evaluators.editor.hints import as_seen
from evaluators.judges import JUDGE
from evaluators.kinds import Scorer, load_program
from scoring.models import Execution, TestRun

from .delays import reason_for_delay
from .list_filters import (
    BatchFilter,
    CountedFilter,
    EvaluatorFilter,
    ExecutionsEvaluatorFilter,
    KindFilter,
    SinceFilter,
    StatusFilter,
)
from .models import HAS_MESSAGES, ExecutionQuerySet
from .retrying import retry_executions
from .targets import Target, load_targets

_MAX_SHOWN_SIZE = 6 * 2**20


def _as_seen(sample: Sample, program: Scorer) -> dict[str, Any]:
    """Other spans show only if they were read, since a test run keeps no others."""
    wanted = OPTIONAL_FIELDS if program.reads_spans else OPTIONAL_FIELDS - SPAN_FIELDS
    return as_seen(sample, program, wanted)


class _OutcomeAdmin(RecordAdmin):
    """What the pages of executions and of test runs share."""

    change_form_template = "scoring/execution.html"
    list_before_template = "scoring/log_tabs.html"
    list_display_links = None
    sortable_by = ()

    def get_buttons(self, request: ProjectRequest, run: Execution | TestRun) -> list[Button]:
        buttons = super().get_buttons(request, run)
        if run.observation:
            buttons.append(Button("Open the trace", run.observation.get_absolute_url(), role=Role.VIEWER))
        if run.evaluator and not run.evaluator.deleted_at:
            sample = f"?observation={run.observation_id}" if run.observation_id else ""
            sample = f"?execution={run.pk}" if isinstance(run, Execution) else sample
            buttons.append(Button("Open in the editor", run.evaluator.get_absolute_url() + sample, role=Role.VIEWER))
        if isinstance(run, Execution) and run.can_be_retried:
            buttons.append(Button("Retry", reverse("admin:retry_execution", args=[run.pk]), post=True))
        return buttons

    @admin.display(description="Status")
    def state(self, run: Execution | TestRun) -> str:
        return display.link(run.get_absolute_url(), display.badge(run.label))

    def result(self, run: Execution | TestRun) -> str:
        if run.label == Status.PENDING:
            return ""
        own = (run.error_code and f"{run.error_code}: {run.error_message}") or run.skip_reason
        if problem := getattr(run, "unrun_reason", "") or own:
            return display.link(run.get_absolute_url(), display.clipped(problem, "wide"))
        scores = run.scores if isinstance(run, TestRun) else run.scores.all()
        return render_to_string("components/chips.html", {"scores": scores})

    def latency(self, run: Execution | TestRun) -> str:
        return display.duration(run.latency_ms)


@admin.register(Execution)
class ExecutionAdmin(_OutcomeAdmin):
    empty_template = "scoring/no_executions.html"
    list_display = ("time", "state", "evaluator_version", "target", "result", "trigger", "latency")
    list_filter = (
        BatchFilter,
        CountedFilter,
        StatusFilter,
        ExecutionsEvaluatorFilter,
        KindFilter,
        "trigger",
        SinceFilter,
    )
    search_fields = ("error_message", "skip_reason", "logs")
    search_help_text = "Errors, reasons and logs"
    actions = ("retry",)
    pages = (editor_action("<pk>/retry/", on_one_row(Execution, "retry"), "retry_execution"),)

    def get_queryset(self, request: ProjectRequest) -> QuerySet[Execution]:
        executions = cast(ExecutionQuerySet, super().get_queryset(request))
        return executions.with_shown_status().prefetch_related("scores", "observation", "version__evaluator")

    def get_search_results(self, request: ProjectRequest, queryset: QuerySet[Execution], term: str) -> Any:
        found, has_repeats = super().get_search_results(request, queryset, term)
        return found.filter(HAS_MESSAGES) if term.strip() else found, has_repeats

    def form_context(self, request: ProjectRequest, execution: Execution, form: Any) -> dict[str, Any]:
        program, scores = execution.program, list(execution.scores.order_by("pk"))
        target = Target(execution.observation_id, execution.revision, execution.size, execution.group)
        is_small = target.size <= _MAX_SHOWN_SIZE
        loaded = load_targets(execution.project_id, [target], [program])[0] if is_small else None
        return {
            "title": f"Execute evaluator: {execution.version.evaluator}",
            "run": execution,
            "execution": execution,
            "scores": scores,
            "is_superseded": any(score.superseded for score in scores),
            "later": execution.later_status and execution.later,
            "batches": execution.batch_items.select_related("batch")[:10],
            "arguments": loaded and _as_seen(loaded.sample, program),
            "calls": execution.calls.order_by("pk"),
            "is_judge": execution.version.is_judge,
            "waits_for": execution.due_at and reason_for_delay(execution),
            "source": program.source.splitlines(),
        }

    def time(self, execution: Execution) -> str:
        return display.link(execution.get_absolute_url(), display.when(execution.finished_at or execution.queued_at))

    @admin.display(description="Evaluator")
    def evaluator_version(self, execution: Execution) -> str:
        return display.clipped(str(execution.version))

    def target(self, execution: Execution) -> str:
        kind = execution.group.partition(":")[0]
        label = f"{kind} of {execution.observation}" if kind else str(execution.observation)
        return display.link(execution.observation.get_absolute_url(), display.clipped(label, "narrow"))

    @admin.action(description="Retry the failed ones", permissions=["change"])
    def retry(self, request: ProjectRequest, executions: QuerySet[Execution]) -> None:
        if count := retry_executions(request.project.pk, executions, follow_rules=True):
            self.message_user(request, f"Queued {count:,} execution{pluralize(count)} again, with the newest version.")
        else:
            hint = "Nothing to retry. Replaced errors and those of blocked or deleted evaluators are left as they are."
            self.message_user(request, hint, "warning")


@admin.register(TestRun)
class TestRunAdmin(_OutcomeAdmin):
    empty_template = "scoring/no_test_runs.html"
    list_display = ("time", "state", "name", "result", "author", "latency")
    list_filter = ("status", EvaluatorFilter)
    list_select_related = ("author",)
    search_fields = ("name", "error_message", "logs")

    def get_queryset(self, request: ProjectRequest) -> QuerySet[TestRun]:
        return super().get_queryset(request).defer("source", "context")

    def form_context(self, request: ProjectRequest, run: TestRun, form: Any) -> dict[str, Any]:
        return {
            "title": f"Test run: {run.name}",
            "run": run,
            "scores": run.scores,
            "arguments": _as_seen(
                Sample.from_context(run.context), load_program(run.language, run.source, parameters=run.parameters)
            ),
            "calls": run.calls,
            "is_judge": run.language == JUDGE,
            "source": run.source.splitlines(),
        }

    def time(self, run: TestRun) -> str:
        return display.link(run.get_absolute_url(), display.when(run.created_at))

"""What belongs to one user of the application. The confirmation counts what the worker then erases."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

from django.db.models import Q

from evalhub.lib.text import dump_json
from evalhub.masking.masks import stored_ids
from evalhub.media.models import Claim
from evalhub.projects.models import Project
from evalhub.traces.models import Trace
from evaluators.models import Evaluator
from scoring.experiments.models import ReplacedResult, RunItem
from scoring.review.models import QueueItem

LABELS = {
    "traces": "Traces",
    "observations": "Observations",
    "scores": "Scores",
    "executions": "Executions",
    "comments": "Comments",
    "reviewItems": "Review items",
    "files": "Files",
    "testRuns": "Test runs",
    "testCases": "Test cases",
    "datasetItems": "Dataset items",
    "experimentResults": "Results of those items",
}
_PER_QUERY = 500


def in_steps(ids: Collection[str], size: int = _PER_QUERY) -> Iterator[list[str]]:
    ordered = sorted(ids)
    return (ordered[start : start + size] for start in range(0, len(ordered), size))


class Belongings:
    def __init__(self, project: Project, user_id: str) -> None:
        self.project, self.user_ids = project, stored_ids(project.pk, user_id)

    @cached_property
    def traces(self) -> set[str]:
        """Those in which any span has the user, or of which only the trace's own event has arrived."""
        spans = self.project.observations.filter(user_id__in=self.user_ids)
        said = Trace.objects.filter(self._quoting("labels"), project=self.project).values_list("trace_id", "labels")
        named = {trace_id for trace_id, labels in said if labels.get("user_id") in self.user_ids}
        return named.union(spans.values_list("trace_id", flat=True)) - {""}

    @cached_property
    def items(self) -> set[str]:
        """The ids of the dataset items that were made from those traces, in any version."""
        made = self.project.dataset_items.from_traces().values_list("item_id", flat=True)
        return {item_id for step in in_steps(self.traces) for item_id in made.filter(source_trace_id__in=step)}

    @cached_property
    def results(self) -> set[str]:
        """The traces of experiments on those items, which have copies of their text."""
        found: set[str] = set()
        for step in in_steps(self.items):
            runs = RunItem.objects.filter(project=self.project, item_id__in=step)
            replaced = ReplacedResult.objects.filter(experiment__project=self.project, item_id__in=step)
            found.update(runs.values_list("trace_id", flat=True))
            found.update(replaced.values_list("observation__trace_id", flat=True))
        return found - self.traces - {""}

    @cached_property
    def test_runs(self) -> set[int]:
        """Those whose own copy of a sample has the user. Others go with their observation."""
        runs = self.project.test_runs.filter(self._quoting("context")).values_list("pk", "context")
        return {pk for pk, context in runs.iterator(20) if self.is_in(context)}

    @cached_property
    def test_cases(self) -> dict[int, int]:
        """By evaluator, how many of its test cases were pinned from those traces."""
        rows = Evaluator.objects.filter(project=self.project).values_list("pk", "cases")
        return {pk: count for pk, cases in rows.iterator(20) if (count := sum(map(self.is_in, cases)))}

    def is_in(self, context: dict[str, Any]) -> bool:
        spans = [context.get("observation") or {}, *(context.get("trace") or ()), *(context.get("descendants") or ())]
        return any(
            span.get("userId") in self.user_ids
            or span.get("traceId") in self.traces
            or span.get("traceId") in self.results
            for span in spans
        )

    def counts(self) -> dict[str, int]:
        project, counts = self.project, dict.fromkeys(LABELS, 0)
        test_runs, files, sessions = set(self.test_runs), set[int](), set[str]()
        for step in in_steps(self.traces | self.results):
            spans = project.observations.filter(trace_id__in=step)
            counts["observations"] += spans.count()
            counts["executions"] += project.executions.filter(observation__in=spans).count()
            counts["reviewItems"] += QueueItem.objects.filter(observation__in=spans).count()
            counts["scores"] += project.scores.filter(trace_id__in=step).count()
            counts["comments"] += project.comments.filter(trace_id__in=step).count()
            test_runs.update(project.test_runs.filter(observation__in=spans).values_list("pk", flat=True))
            files.update(Claim.objects.filter(project=project, trace_id__in=step).values_list("media", flat=True))
            sessions |= sessions_of(project, step)
        for step in in_steps(sessions):
            own = self.own_sessions(step)
            counts["scores"] += project.scores.on_sessions().filter(session_id__in=own).count()
            counts["comments"] += project.comments.filter(trace_id="", session_id__in=own).count()
        return counts | {
            "traces": len(self.traces),
            "files": len(files),
            "testRuns": len(test_runs),
            "testCases": sum(self.test_cases.values()),
            "datasetItems": len(self.items),
            "experimentResults": len(self.results),
        }

    def own_sessions(self, sessions: Collection[str]) -> set[str]:
        """Those of the sessions that have nobody else's trace."""
        spans = self.project.observations.in_sessions().filter(session_id__in=sessions)
        pairs = spans.order_by().values_list("session_id", "trace_id").distinct()
        shared = {session for session, trace in pairs if trace not in self.traces and trace not in self.results}
        return set(sessions) - shared

    def _quoting(self, field: str) -> Q:
        """It only narrows the search: SQLite ignores case here."""
        return Q(*[(f"{field}__contains", dump_json(one)) for one in self.user_ids], _connector=Q.OR)


def sessions_of(project: Project, trace_ids: Collection[str]) -> set[str]:
    spans = project.observations.filter(trace_id__in=trace_ids).values_list("session_id", flat=True)
    said = Trace.objects.filter(project=project, trace_id__in=trace_ids).values_list("labels", flat=True)
    return {session for session in [*spans, *(labels.get("session_id") for labels in said)] if session}

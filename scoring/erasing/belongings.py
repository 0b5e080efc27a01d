"""What belongs to one user of the application. The confirmation counts what the worker then erases."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

from django.db.models import Count, Q, QuerySet

from evalhub.datasets.sources import items_from, spans_named_alone
from evalhub.db import among
from evalhub.db.planner import of_project, one_of
from evalhub.lib.text import dump_json
from evalhub.masking.masks import stored_ids, user_digest
from evalhub.masking.models import DeletedSource, Masking
from evalhub.media.models import Claim, ItemUse
from evalhub.projects.models import Project
from evalhub.traces.ingest.upkeep import Waiting, waiting_pieces_of
from evalhub.traces.models import Observation, Trace
from evalhub.traces.summaries.matches import narrowed
from evaluators.models import Evaluator
from scoring.experiments.models import ReplacedResult, RunItem
from scoring.models import Execution, Score
from scoring.review.models import QueueItem

LABELS = {
    "traces": "Traces",
    "observations": "Observations",
    "pieces": "Parts of spans that never came",
    "scores": "Scores",
    "executions": "Executions",
    "comments": "Comments",
    "reviewItems": "Review items",
    "files": "Files",
    "testRuns": "Test runs",
    "testCases": "Test cases",
    "datasetItems": "Dataset items",
    "experimentResults": "Results of those items",
    "links": "Links from other users' traces to those items",
}
_PER_QUERY, _PER_COUNT = 500, 5000


def in_steps(ids: Collection[str], size: int = _PER_QUERY) -> Iterator[list[str]]:
    ordered = sorted(ids)
    return (ordered[start : start + size] for start in range(0, len(ordered), size))


class Belongings:
    def __init__(self, project: Project, user_id: str) -> None:
        self.project, self.user_ids = project, stored_ids(project.pk, user_id)

    @cached_property
    def traces(self) -> set[str]:
        """Those in which any span has the user, or of which only the trace's own event or a piece has arrived."""
        spans = narrowed(self.project.observations.filter(user_id__in=self.user_ids))
        said = Trace.objects.filter(self._quoting("labels"), project=self.project).values_list("trace_id", "labels")
        named = {trace_id for trace_id, labels in said if labels.get("user_id") in self.user_ids}
        return named.union(spans.values_list("trace_id", flat=True), (one.trace_id for one in self.pieces)) - {""}

    @cached_property
    def pieces(self) -> list[Waiting]:
        return waiting_pieces_of(self.project, self.user_ids)

    @cached_property
    def deleted_sources(self) -> QuerySet[DeletedSource]:
        keys = Masking.objects.filter(project=self.project).values_list("secrets", flat=True)
        digests = [user_digest(one, key) for key in keys for one in self.user_ids]
        return self.project.deleted_sources.filter(user_digest__in=digests)

    @cached_property
    def items(self) -> set[str]:
        """The ids of the dataset items that were made from their traces, in any version. Deleted traces count too."""
        if not self.project.dataset_items.exists():
            return set()
        deleted = list(self.deleted_sources.values_list("trace_id", "span_id"))
        spans = {span_id for _, span_id in deleted if span_id}
        found: set[str] = set()
        for step in in_steps(self.traces.union(trace_id for trace_id, _ in deleted)):
            found |= items_from(self.project, step, spans_named_alone(self.project, step))
        return found.union(*(items_from(self.project, (), step) for step in in_steps(spans)))

    @cached_property
    def _tried(self) -> set[str]:
        """The traces that are results of those items, but for the user's own."""
        found: set[str] = set()
        for step in in_steps(self.items):
            runs = RunItem.objects.filter(project=self.project, item_id__in=step)
            replaced = ReplacedResult.objects.filter(experiment__project=self.project, item_id__in=step)
            found.update(runs.values_list("trace_id", flat=True))
            found.update(replaced.values_list("observation__trace_id", flat=True))
        return found - self.traces - {""}

    @cached_property
    def linked(self) -> set[str]:
        """Other users' traces that a link has made results of those items. They stay, and lose the link."""
        found: set[str] = set()
        for step in in_steps(self._tried):
            named = self.project.observations.filter(trace_id__in=step).exclude(user_id="")
            runs = RunItem.objects.filter(project=self.project, trace_id__in=step, is_linked=False)
            run_on_them = {trace for trace, item_id in runs.values_list("trace_id", "item_id") if item_id in self.items}
            found |= set(named.values_list("trace_id", flat=True)) - run_on_them
        return found

    @cached_property
    def results(self) -> set[str]:
        """The traces of experiments on those items, which have copies of their text."""
        return self._tried - self.linked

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
        test_runs, sessions = set(self.test_runs), set[str]()
        for step in in_steps(self.traces | self.results, _PER_COUNT):
            own = of_project(project.pk) & one_of("trace_id", step)
            on_spans = among(
                "observation_id", ids := list(Observation.objects.filter(own).values_list("pk", flat=True))
            )
            counts["observations"] += len(ids)
            counts["executions"] += Execution.objects.filter(on_spans).count()
            counts["reviewItems"] += QueueItem.objects.filter(on_spans).count()
            counts["scores"] += Score.objects.filter(own).count()
            counts["comments"] += project.comments.filter(own).count()
            test_runs.update(project.test_runs.filter(on_spans).values_list("pk", flat=True))
            sessions |= sessions_of(project, step)
        for step in in_steps(sessions, _PER_COUNT):
            of_sessions = one_of("session_id", step)
            said = {"scores": project.scores.on_sessions(), "comments": project.comments.filter(trace_id="")}
            for kind, rows in said.items():
                sizes = dict(rows.filter(of_sessions).values_list("session_id").annotate(n=Count("*")))
                counts[kind] += sum(sizes[session] for session in self.own_sessions(sizes))
        return counts | {
            "traces": len(self.traces),
            "pieces": len(self.pieces),
            "files": len(self._own_files()),
            "testRuns": len(test_runs),
            "testCases": sum(self.test_cases.values()),
            "datasetItems": len(self.items),
            "experimentResults": len(self.results),
            "links": len(self.linked),
        }

    def _own_files(self) -> set[int]:
        """Those that nobody else's trace or item has."""
        traces, files = self.traces | self.results, set[int]()
        claims, uses = Claim.objects.filter(project=self.project), ItemUse.objects.filter(item__project=self.project)
        for step in in_steps(traces, _PER_COUNT):
            files.update(claims.filter(one_of("trace_id", step)).values_list("media", flat=True))
        for step in in_steps(self.items):
            files.update(uses.filter(item__item_id__in=step).values_list("media", flat=True))
        claimed = claims.filter(among("media_id", files)).exclude(trace_id="").values_list("media", "trace_id")
        used = uses.filter(among("media_id", files)).values_list("media", "item__item_id")
        return files.difference(
            (media for media, trace_id in claimed if trace_id not in traces),
            (media for media, item_id in used if item_id not in self.items),
        )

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
    own = of_project(project.pk) & one_of("trace_id", trace_ids)
    spans = Observation.objects.filter(own).values_list("session_id", flat=True).distinct()
    said = Trace.objects.filter(own).values_list("labels", flat=True)
    return {session for session in [*spans, *(labels.get("session_id") for labels in said)] if session}

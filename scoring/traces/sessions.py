"""What scoring adds to the pages of sessions: their scores, and each turn as an evaluator gets it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from django.dispatch import receiver
from django.template.loader import render_to_string

from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Project
from evalhub.traces.conversation import Exchange, Message, ToolRun
from evalhub.traces.models import Observation
from evalhub.traces.sessions import Session
from evalhub.traces.signals import showing
from evalhub.ui.extending import panel
from evaluators.contract.samples import Sample, SpansTooLargeError
from scoring.executions.targets import load_traces
from scoring.models import Score


@dataclass
class Turn:
    root: Observation
    messages: list[Message]
    tools: list[ToolRun]
    # The trace's own scores come first, without an observation, and then those of each span that has any.
    scores: list[tuple[Observation | None, list[Score]]]


@receiver(showing, sender=Session)
def _attach(project: Project, rows: Sequence[Session], **_: object) -> None:
    scores = project.scores.current().on_sessions().filter(session_id__in=[row.session_id for row in rows])
    scores = scores.order_by("name", "variant", "pk")
    for row in rows:
        vars(row)["scores"] = [score for score in scores if score.session_id == row.session_id]


@panel("session")
def _score_table(request: ProjectRequest, session: Session) -> str:
    observations = request.project.observations.in_sessions().filter(session_id=session.session_id)
    first = observations.order_by("start_time").values_list("pk", flat=True).first()
    context = {"scores": vars(session)["scores"], "pk": first, "kind": "session"}
    return render_to_string("scoring/trace_scores.html", context)


@panel("turns")
def _turns(request: ProjectRequest, trace_ids: list[str]) -> str:
    roots: dict[str, Observation] = {}
    of_traces = request.project.observations.filter(trace_id__in=trace_ids).defer("metadata_index")
    scores = defaultdict(list)
    for score in request.project.scores.current().filter(trace_id__in=trace_ids).order_by("name", "variant", "pk"):
        scores[score.trace_id, score.span_id].append(score)
    by_span: dict[str, list[tuple[Observation | None, list[Score]]]] = defaultdict(list)
    for observation in of_traces.order_by("-is_root", "start_time", "span_id"):
        roots.setdefault(observation.trace_id, observation)
        if own := scores.pop((observation.trace_id, observation.span_id), None):
            by_span[observation.trace_id].append((observation, own))
    for (trace_id, _), others in scores.items():
        by_span[trace_id].insert(0, (None, others))
    turns = [
        Turn(roots[trace_id], *_content_of(spans), by_span[trace_id])
        for trace_id, spans in load_traces(request.project.pk, trace_ids).items()
        if trace_id in roots
    ]
    return render_to_string("scoring/turns.html", {"turns": turns})


class _WithoutHistory:
    """A span whose input is read only from its latest turn on. Each call of a session repeats all the turns before."""

    def __init__(self, span: Sample) -> None:
        self._span = span

    def __getattr__(self, name: str) -> object:
        return getattr(self._span, name)

    @property
    def exchange(self) -> Exchange:
        return self._span.exchange if self._span.type == "TOOL" else self._span.exchange.latest


def _content_of(spans: Sequence[Sample]) -> tuple[list[Message], list[ToolRun]]:
    """The question, the reply and the tools, as an evaluator of the trace gets them."""
    trace = Sample(trace=[cast(Sample, _WithoutHistory(span)) for span in spans])
    try:
        return [message for message in (trace.question, trace.reply) if message], trace.trajectory
    except SpansTooLargeError:
        return [Message("system", "This trace is too large to show here. Open it to see its spans.")], []

"""One trace: its tree and timeline, and the observation that is chosen in it."""

from collections import defaultdict
from dataclasses import dataclass

from django.http import Http404, HttpResponse

from evalhub.db.keyset import Keyset
from evalhub.lib.text import clean
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Project
from evalhub.ui.pages import list_of, show

from ..models import Observation
from ..signals import showing
from ..trace_fields import TraceFields, trace_fields

_MAX_NODES = 2000
_MAX_INDENT = 8


@dataclass
class Node:
    observation: Observation
    depth: int
    # The bar's place on the timeline, as shares of the trace's length.
    offset: float
    width: float


def trace(request: ProjectRequest, trace_id: str) -> HttpResponse:
    of_trace = request.project.observations.filter(trace_id=trace_id)
    observations = list(of_trace.defer("metadata_index").order_by("start_time", "pk")[:_MAX_NODES])
    if not observations:
        raise Http404("This project has no such trace. If it was only just sent, it may still be on its way.")
    nodes = _tree(observations)
    wanted = of_trace.filter(span_id=clean(request.GET.get("observation", ""))).first()
    chosen = wanted or nodes[0].observation
    showing.send(Observation, project=request.project, rows=[*observations, chosen])
    root = nodes[0].observation
    own = trace_fields(request.project.pk, [trace_id])[trace_id]
    return show(
        request,
        "traces/trace.html",
        own.name or root,
        [list_of(Observation)],
        nodes=nodes,
        omitted=of_trace.count() - len(nodes),
        chosen=chosen,
        of_trace=_beyond(root, own) if chosen == root else {},
        newer=_neighbour(root, Keyset("start_time"), request.project),
        older=_neighbour(root, Keyset("-start_time"), request.project),
    )


def _beyond(root: Observation, own: TraceFields) -> dict[str, object]:
    """What the trace has of its own that the panes of its root do not show."""
    texts = {side: text for side in ("input", "output") if (text := getattr(own, side)) != getattr(root.content, side)}
    shown = root.content.metadata.items()
    return texts | {"metadata": {key: value for key, value in own.metadata.items() if (key, value) not in shown}}


def _tree(observations: list[Observation]) -> list[Node]:
    """The nodes, depth first. Spans whose parent is missing, or whose parents form a circle, are at the top."""
    children = defaultdict(list)
    for observation in observations:
        children[observation.parent_span_id].append(observation)
    present = {observation.span_id for observation in observations}
    start = observations[0].start_time
    length = max((max(o.end_time for o in observations) - start).total_seconds(), 1e-6)
    nodes: dict[str, Node] = {}
    tops_first = sorted(observations, key=lambda o: (o.parent_span_id in present, not o.is_root))
    stack = [(observation, 0) for observation in reversed(tops_first)]
    while stack:
        observation, depth = stack.pop()
        if observation.span_id not in nodes:
            offset = (observation.start_time - start).total_seconds() / length
            width = max(observation.latency_ms, 0) / 1000 / length
            nodes[observation.span_id] = Node(observation, min(depth, _MAX_INDENT), offset, width)
            stack += [(child, depth + 1) for child in reversed(children[observation.span_id])]
    return list(nodes.values())


def _neighbour(root: Observation, order: Keyset, project: Project) -> Observation | None:
    others = project.observations.filter(is_root=True).exclude(trace_id=root.trace_id)
    return order.after(others, order.position(root)).first()

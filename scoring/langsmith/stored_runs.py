"""Translates stored observations into LangSmith's runs, and sums them up."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q, QuerySet, Sum

from evalhub.db import read_rows
from evalhub.lib.text import decode
from evalhub.media.attached import without_attachments
from evalhub.projects.models import Project
from evalhub.traces.filters.of_traces import among
from evalhub.traces.models import Observation
from evalhub.traces.summaries.matches import Matches, narrowed

from .attachments import Attachments
from .examples import example_ids
from .feedback_stats import feedback_stats, stats_by
from .ids import Kind, is_uuid, run_uuid
from .reading import Json, as_object
from .runs import EXAMPLE, EXTRA, OTHER_FIELD, RUN_TYPE
from .tracing_projects import tracing_projects

RUN_TYPES = {"GENERATION": "llm", "TOOL": "tool", "RETRIEVER": "retriever", "EMBEDDING": "embedding"}
SPENT = {
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "total_tokens": "total_tokens",
    "prompt_cost": "input_cost",
    "completion_cost": "output_cost",
    "total_cost": "cost",
}
# The fields that `select` may name.
FIELDS = frozenset(
    {
        *("id", "trace_id", "parent_run_id", "parent_run_ids", "child_run_ids", "dotted_order", "session_id"),
        *("thread_id", "reference_example_id", "name", "run_type", "start_time", "end_time", "first_token_time"),
        *("status", "error", "inputs", "outputs", "extra", "serialized", "events", "tags", "feedback_stats"),
        *("app_path", "s3_urls", *SPENT),
    }
)
# The SDKs cannot make a run without these.
_ALWAYS = frozenset({"id", "trace_id", "name", "run_type", "start_time"})
_MAX_DEPTH = 200
HAS_ENDED = Q(is_open=None)


class _Node(NamedTuple):
    trace_id: str
    span_id: str
    parent_span_id: str
    start_time: datetime
    input_tokens: int | None
    output_tokens: int | None
    total_tokens: int | None
    input_cost: float | None
    output_cost: float | None
    cost: float | None


class _Trees:
    """The traces of some runs. LangSmith gives a run its ancestors, and the tokens of all that it called."""

    def __init__(self, project: Project, rows: Sequence[Observation]) -> None:
        nodes = read_rows(project.observations.filter(trace_id__in={row.trace_id for row in rows}), _Node)
        self._nodes = {(node.trace_id, node.span_id): node for node in nodes}
        self._children = defaultdict(list)
        for node in self._nodes.values():
            self._children[node.trace_id, node.parent_span_id].append(node)

    def fields(self, row: Observation) -> Json:
        above, below = self._above(row), self._below(row)
        starts = [(node.start_time, node.span_id) for node in above] + [(row.start_time, row.span_id)]
        spent = {
            name: [value for one in (row, *below) if (value := getattr(one, field)) is not None]
            for name, field in SPENT.items()
        }
        return {
            "dotted_order": ".".join(f"{start:%Y%m%dT%H%M%S%f}Z{run_uuid(id)}" for start, id in starts),
            "parent_run_ids": [run_uuid(node.span_id) for node in above],
            "child_run_ids": [run_uuid(node.span_id) for node in below],
            **{name: sum(values) if values or name.endswith("tokens") else None for name, values in spent.items()},
        }

    def _above(self, row: Observation) -> list[_Node]:
        """The root first. The limit also ends a circle of parents."""
        above: list[_Node] = []
        parent_id = row.parent_span_id
        while (node := self._nodes.get((row.trace_id, parent_id))) and len(above) < _MAX_DEPTH:
            above.insert(0, node)
            parent_id = node.parent_span_id
        return above

    def _below(self, row: Observation) -> list[_Node]:
        below = list(self._children.get((row.trace_id, row.span_id), ()))
        for node in below:
            if node.span_id != row.span_id:
                below += self._children.get((node.trace_id, node.span_id), ())
        return [node for node in below if node.span_id != row.span_id]


def as_runs(rows: Sequence[Observation], attachments: Attachments, select: Collection[str] = FIELDS) -> list[Json]:
    """The rows come with their content."""
    project = attachments.project
    wanted, trees = _ALWAYS.union(select), _Trees(project, rows)
    stats = stats_by(project.scores.filter(trace_id__in={row.trace_id for row in rows}), "trace_id", "span_id")
    own = Q(experiment__public_id__in={row.experiment_id for row in rows})
    homes = tracing_projects(project).filter(own | Q(experiment=None, environment__in={r.environment for r in rows}))
    by_place = {(home.experiment.public_id if home.experiment else home.environment): str(home.uuid) for home in homes}
    examples = example_ids(project, {row.item_id for row in rows if row.is_item_root})
    runs = []
    for row in rows:
        home = by_place.get(row.experiment_id or row.environment)
        run = as_run(row) | trees.fields(row)
        run |= {
            "session_id": home,
            "feedback_stats": stats.get((row.trace_id, row.span_id)),
            "app_path": app_path(project, home or "none", run["id"]),
            "s3_urls": attachments.links(row.content.metadata) if "s3_urls" in wanted else None,
        }
        if row.is_item_root and row.item_id in examples:
            run["reference_example_id"] = examples[row.item_id]
        runs.append({name: run.get(name) for name in wanted})
    return runs


def app_path(project: Project, session_id: str, run_id: str) -> str:
    return f"/o/{Kind.WORKSPACE.uuid(project.pk)}/projects/p/{session_id}/r/{run_id}"


def as_run(row: Observation) -> Json:
    """The fields of a run that follow from its observation alone."""
    content, details = row.content, row.content.details
    attributes = details.get("attributes", {})
    extra = as_object("extra", decode(attributes.get(EXTRA))) or {}
    if parameters := details.get("model_parameters"):
        extra["invocation_params"] = parameters
    has_failed = row.level == Observation.Level.ERROR
    return {
        "id": run_uuid(row.span_id),
        "trace_id": run_uuid(row.trace_id),
        "parent_run_id": run_uuid(row.parent_span_id) if row.parent_span_id else None,
        "reference_example_id": example if is_uuid(example := str(attributes.get(EXAMPLE))) else None,
        "thread_id": row.session_id or None,
        "name": row.name,
        "run_type": str(attributes.get(RUN_TYPE, "")).lower() or RUN_TYPES.get(row.type, "chain"),
        "start_time": row.start_time,
        "end_time": row.ended_at,
        "first_token_time": details.get("completion_start"),
        "status": "error" if has_failed else "pending" if row.is_open else "success",
        "error": (row.status_message or "ERROR") if has_failed else None,
        "inputs": as_object("input", decode(content.input)),
        "outputs": as_object("output", decode(content.output)),
        "extra": extra | {"metadata": without_attachments(content.metadata)},
        "serialized": as_object("serialized", decode(attributes.get(f"{OTHER_FIELD}serialized"))),
        "events": [{"name": one["name"], "time": one["time"]} | one["attributes"] for one in details.get("events", [])],
        "tags": row.tags,
    }


def run_stats(project: Project, runs: QuerySet[Observation]) -> Json:
    """A root stands for its whole trace in the tokens and the cost."""
    runs = narrowed(runs)
    matches, roots = Matches(runs), runs.filter(is_root=True)
    count, sums = matches.count(), {f"_{name}": Sum(field) for name, field in SPENT.items()}
    # With "or", one query would read the whole project.
    rootless = runs.filter(among(roots, wanted=False), is_root=False)
    spent = [rows.aggregate(**sums) for rows in (project.observations.filter(among(roots)), rootless)]
    latencies = sorted(runs.filter(HAS_ENDED).values_list("latency_ms", flat=True))
    return {
        "run_count": count,
        "error_rate": Matches(runs.filter(level=Observation.Level.ERROR)).count() / count if count else None,
        "last_run_start_time": next((run.start_time for run in matches[0:1]), None),
        **{f"latency_p{percent}": _percentile_seconds(latencies, percent) for percent in (50, 99)},
        **{name: _sum_of_known([part[f"_{name}"] for part in spent]) for name in SPENT},
        "feedback_stats": feedback_stats(project.scores.filter(trace_id__in=runs.values("trace_id"))),
    }


def _sum_of_known(values: list[float | None]) -> float | None:
    return sum(known) if (known := [value for value in values if value is not None]) else None


def _percentile_seconds(milliseconds: list[float], percent: int) -> float | None:
    return milliseconds[(len(milliseconds) * percent - 1) // 100] / 1000 if milliseconds else None

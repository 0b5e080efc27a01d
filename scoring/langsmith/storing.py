"""Stores LangSmith's runs, each in its project."""

from collections.abc import Sequence
from contextlib import suppress
from uuid import UUID

from django.utils import timezone

from evalhub.lib.limits import OverLimitError, limiting_values
from evalhub.projects.models import Project
from evalhub.traces.ingest.assembling import store_pieces
from evalhub.traces.ingest.otlp import Span
from evalhub.traces.ingest.pieces import Piece

from .examples import example_id, items_of
from .feedback import join_runs
from .ids import is_uuid
from .models import MAX_NAME_LENGTH, TracingProject
from .reading import read_time
from .runs import EXAMPLE, PROJECT_ID, PROJECT_NAME, Run, as_span
from .tracing_projects import DEFAULT_NAME, count_examples, named_projects, tracing_projects

_MAX_PROJECTS_PER_REQUEST = 100
_EXPERIMENT = "langfuse.experiment."


def store_runs(project: Project, posts: Sequence[Run], patches: Sequence[Run]) -> list[str]:
    """They may come in any order, and again. Return what is wrong with those that were not stored."""
    named = {run.session_id for run in (*posts, *patches)}
    known = set(tracing_projects(project).filter(uuid__in=named).values_list("uuid", flat=True)) if any(named) else ()
    pieces, problems = [], []
    for kind, runs in ((Piece.Kind.CREATE, posts), (Piece.Kind.UPDATE, patches)):
        for run in runs:
            if run.session_id and run.session_id not in known and not run.session_name:
                problems.append(f"Run {run.id}: there is no LangSmith project {run.session_id} here.")
                continue
            span = as_span(_with_defaults(run) if kind == Piece.Kind.CREATE else run)
            # Of two patches, the one that ends the run later was sent later.
            pieces.append(Piece(span, kind, span.end_ns))
    spans = [piece.span for piece in pieces]
    place(project, spans)
    for span in spans:
        span.attributes.pop(PROJECT_ID, None)
    _keep_dataset_versions(project, [*posts, *patches])
    with limiting_values():
        reasons = store_pieces(project, pieces)
    problems += [f"Run {span.span_id}: {reason}" for span, reason in zip(spans, reasons, strict=True) if reason]
    if experiments := {span.attributes.get(f"{_EXPERIMENT}id") for span in spans} - {None}:
        for home in tracing_projects(project).filter(experiment__public_id__in=experiments, is_uncounted=True):
            count_examples(home)
    join_runs(project, [run.id for run in posts])
    return problems


def _with_defaults(run: Run) -> Run:
    run.trace_id = run.trace_id or (None if run.parent_run_id else run.id)
    run.session_name = run.session_name or ("" if run.session_id else DEFAULT_NAME)
    run.start_time = run.start_time or run.end_time or timezone.now()
    return run


def place(project: Project, spans: Sequence[Span], usual_name: str = "") -> None:
    """Give each span the environment or the experiment of the LangSmith project that its attributes name."""
    ids = [str(span.attributes.get(PROJECT_ID)) for span in spans]
    rows = tracing_projects(project).filter(uuid__in=set(filter(is_uuid, ids)))
    by_id = {str(row.uuid): row for row in rows}
    names = [str(span.attributes.pop(PROJECT_NAME, usual_name))[:MAX_NAME_LENGTH] for span in spans]
    wanted = {name for name, id in zip(names, ids, strict=True) if name and id not in by_id}
    if len(wanted) > _MAX_PROJECTS_PER_REQUEST:
        raise OverLimitError(f"The request names more than {_MAX_PROJECTS_PER_REQUEST} projects. Split it.")
    by_name = named_projects(project, wanted)
    examples = {UUID(id) for span in spans if is_uuid(id := str(span.attributes.get(EXAMPLE)))}
    items = items_of(project, examples).only("project", "item_id", "dataset", "position") if examples else ()
    item_ids = {example_id(item): item.item_id for item in items}
    for span, id, name in zip(spans, ids, names, strict=True):
        if id in by_id:
            # Otherwise it would be taken for the id of a thread.
            del span.attributes[PROJECT_ID]
        if home := by_id.get(id) or by_name.get(name):
            _put(span, home, item_ids)


def _put(span: Span, home: TracingProject, item_ids: dict[str, str]) -> None:
    span.attributes["langfuse.environment"] = home.environment
    if not (experiment := home.experiment):
        return
    # All runs of an experiment have one sender, so several on one example are repetitions.
    span.resource = span.resource | {"service.instance.id": str(home.uuid)}
    span.attributes[f"{_EXPERIMENT}id"] = experiment.public_id
    span.attributes[f"{_EXPERIMENT}dataset.id"] = str(experiment.dataset_id or "")
    if (example := span.attributes.get(EXAMPLE)) and span.trace_id and not span.parent_id:
        span.attributes[f"{_EXPERIMENT}item.id"] = item_ids.get(str(example), example)
        span.attributes[f"{_EXPERIMENT}item.root_observation_id"] = span.span_id


def _keep_dataset_versions(project: Project, runs: Sequence[Run]) -> None:
    """An experiment may run on examples as they once were. Its version is then the last one that has them so."""
    dated = {run.reference_example_id: run for run in runs if run.reference_example_id and run.session_name}
    replaced = items_of(project, dated).exclude(removed_in=None).select_related("dataset") if dated else ()
    for item in replaced:
        run = dated[UUID(example_id(item))]
        with suppress(ValueError):
            if item.dataset.version_at(read_time(run.metadata.get("example_version"))) == item.added_in:
                own = tracing_projects(project).filter(name=run.session_name).values("experiment")
                later = item.dataset.experiments.filter(pk__in=own, dataset_version__gte=item.removed_in)
                if item.removed_in and later.exists():
                    later.update(dataset_version=item.removed_in - 1)

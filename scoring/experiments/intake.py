"""Joins spans, run links and dataset items into experiments, and queues the evaluators on each item."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from django.db.models import Model, Q
from django.utils import timezone

from evalhub.datasets.models import Dataset, Item, fingerprint
from evalhub.db import OBSERVATIONS, SCORES, among, insert_rows, update_rows, write_transaction
from evalhub.lib.ids import parse_id
from evalhub.lib.text import as_text, decode, dump_json, flatten
from evalhub.projects.models import Project
from evalhub.traces.models import Arrival, Content, Observation, is_complete
from evalhub.work.wakeups import Work, wake
from evaluators.models import Evaluator
from scoring.executions.assignments import Assignment, load_assignments
from scoring.executions.jobs import BY_EXPERIMENT
from scoring.executions.queueing import ensure_executions, requests_for
from scoring.executions.targets import Target

from .models import Experiment, ExperimentAssignment, ReplacedResult, RunItem
from .repetitions import Senders, replace_earlier, set_aside

_OWN_FIELDS = (
    "item_id",
    "source_id",
    "fingerprint",
    "sender",
    "trace_id",
    "span_id",
    "observation_id",
    "is_failed",
    "latency_ms",
    "started_at",
)
_FILLED_FIELDS = ("id", "experiment_id", "dataset_id", "item_id", "is_item_root", "revision")
_FILLED_CONTENT = ("observation_id", "expected_output", "item_metadata")


Pair = tuple[RunItem, Observation]


def id_of_run(dataset: Dataset, name: str) -> str:
    """Derive an experiment's id as the newer SDKs do, so that it is the same whichever of them sends it."""
    parts = ["langfuse-experiment-v1", dataset.project.slug, str(dataset.pk), name]
    return hashlib.sha256(dump_json(parts).encode()).hexdigest()[:16]


def open_experiment(experiment: Experiment, assignments: Sequence[Assignment] | None = None) -> Experiment:
    """Save a new experiment. Unless assignments are chosen, it gets its dataset's, without the inactive ones."""
    dataset = experiment.dataset
    experiment.expected_items = dataset.active_items(experiment.dataset_version).count() if dataset else 0
    experiment.save()
    _assign(experiment, assignments)
    return experiment


def _assign(experiment: Experiment, assignments: Sequence[Assignment] | None) -> None:
    if assignments is None:
        attached = load_assignments(experiment.dataset.stored_assignments) if experiment.dataset else []
        assignments = [one for one in attached if one.evaluator.state != Evaluator.State.INACTIVE]
    ExperimentAssignment.objects.bulk_create(
        ExperimentAssignment(experiment=experiment, version=assignment.evaluator.current, **assignment.columns())
        for assignment in assignments
    )


def link_run_item(item: Item, run: Experiment, trace_id: str, span_id: str, moment: datetime | None) -> RunItem:
    """Store the link that older SDKs send for each item, mostly before its span. A `run` with a new name is saved."""
    dataset, project = item.dataset, item.project
    run.project, run.dataset, run.public_id = project, dataset, id_of_run(dataset, run.name)
    run.dataset_version = dataset.version_at(moment) if moment else dataset.version
    source = dataset.items.at(run.dataset_version).filter(project=project, item_id=item.item_id).first() or item
    with write_transaction(project.pk, OBSERVATIONS, SCORES):
        experiment = project.experiments.filter(public_id=run.public_id).first() or open_experiment(run)
        experiment.updated_at, experiment.description = timezone.now(), run.description or experiment.description
        experiment.metadata = experiment.metadata if run.metadata is None else run.metadata
        experiment.save(update_fields=["updated_at", "description", "metadata"])
        same = experiment.items.filter(item_id=item.item_id)
        if known := same.filter(trace_id=trace_id, **({"span_id": span_id} if span_id else {})).first():
            return known
        link = {"is_linked": True, "linked_version": run.dataset_version if moment else None}
        run_item = experiment.items.create(
            project=project, item_id=item.item_id, source=source, trace_id=trace_id, span_id=span_id, **link
        )
        _take_out_of_production(project, [run_item])
        there = project.observations.filter(Q(span_id=span_id) if span_id else Q(is_root=True), trace_id=trace_id)
        arrivals = [{"observation_id": pk} for pk in there.values_list("pk", flat=True)]
        insert_rows(Arrival, arrivals, shared={"project_id": project.pk, "due_at": timezone.now()})
        wake(Work.ROUTE)
    return run_item


def link_experiment_items(project_id: int, observation_ids: Collection[int], now: datetime | None = None) -> None:
    """Join complete observations to their experiments, and queue the evaluators. Doing it twice changes nothing."""
    arrived = Observation.objects.filter(among("pk", observation_ids))
    linked = RunItem.objects.filter(project_id=project_id, trace_id__in=arrived.values("trace_id"))
    announces_itself = Q(is_item_root=True) & ~Q(experiment_id="")
    candidates = arrived.filter(announces_itself | Q(trace_id__in=linked.values("trace_id")), is_complete(now))
    if not candidates.exists():
        return
    with write_transaction(project_id, OBSERVATIONS, SCORES):
        links = defaultdict(list)
        for run_item in linked.select_related("experiment", "source"):
            links[run_item.trace_id].append(run_item)
        pairs, announced = [], defaultdict(list)
        for row in (
            candidates.select_related("content").defer("content__input", "content__output").order_by("start_time", "pk")
        ):
            found = [
                one for one in links[row.trace_id] if one.span_id == row.span_id or (not one.span_id and row.is_root)
            ]
            pairs += [(run_item, row) for run_item in found]
            if row.is_item_root and row.experiment_id and not found:
                announced[row.experiment_id].append(row)
        project = Project.objects.get(pk=project_id)
        for rows in announced.values():
            pairs += _announced_items(_experiment_of(project, rows[0]), rows)
        by_experiment = defaultdict(list)
        for pair in pairs:
            by_experiment[pair[0].experiment].append(pair)
        for experiment, own in by_experiment.items():
            _take_in(experiment, own)
        _take_out_of_production(project, [*chain(*links.values()), *(run_item for run_item, _ in pairs)])


def _take_out_of_production(project: Project, run_items: list[RunItem]) -> None:
    """Mark the scores of the items' traces as an experiment's, and the spans too where their sender does not."""
    by_trace = {run_item.trace_id: run_item for run_item in run_items if run_item.is_linked}
    unmarked = project.observations.filter(trace_id__in=by_trace, experiment_id="")
    marks = {
        trace_id: {
            "experiment_id": one.experiment.public_id,
            "dataset_id": str(one.experiment.dataset_id or ""),
            "item_id": one.item_id,
        }
        for trace_id, one in by_trace.items()
    }
    update_rows(Observation, [{"id": pk} | marks[trace_id] for pk, trace_id in unmarked.values_list("pk", "trace_id")])
    trace_ids = {run_item.trace_id for run_item in run_items}
    project.scores.filter(trace_id__in=trace_ids, in_experiment=False).update(in_experiment=True)


def _experiment_of(project: Project, row: Observation) -> Experiment:
    if known := project.experiments.filter(public_id=row.experiment_id).first():
        return known
    details = row.content.details
    dataset = project.datasets.filter(pk=parse_id(row.dataset_id)).first()
    return open_experiment(
        Experiment(
            project=project,
            public_id=row.experiment_id,
            name=details.get("experiment_name") or row.experiment_id,
            description=details.get("experiment_description", ""),
            metadata=details.get("experiment_metadata"),
            dataset=dataset,
            dataset_version=_version_run_on(dataset, row) if dataset else 0,
            created_at=min(row.start_time, timezone.now()),
        )
    )


def pinned_moment(row: Observation) -> datetime | None:
    """The moment at which the span's sender read the dataset, if it asked for one."""
    with suppress(KeyError, ValueError, OverflowError):
        moment = datetime.fromisoformat(row.content.details["item_version"])
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def _version_run_on(dataset: Dataset, row: Observation) -> int:
    """The version at the moment that the span names, or else the present one."""
    return dataset.version_at(moment) if (moment := pinned_moment(row)) else dataset.version


def _announced_items(experiment: Experiment, rows: list[Observation]) -> list[Pair]:
    """A span that has been replaced does not come back by arriving again."""
    replaced = ReplacedResult.objects.filter(among("observation_id", (row.pk for row in rows)))
    gone = set(replaced.values_list("observation_id", flat=True))
    new = (row for row in rows if row.pk not in gone)
    return [(RunItem(experiment=experiment, item_id=row.item_id[:500] or row.span_id), row) for row in new]


def _take_in(experiment: Experiment, pairs: list[Pair]) -> None:
    """Store one run's results, drop those that they replace, and queue the evaluators."""
    sent = [(one, row) for one, row in pairs if not one.pk or (one.is_linked and not one.observation_id)]
    targets = _meet_senders(experiment, sent) if sent else []
    find_sources(experiment, [(one, row) for one, row in sent if not one.pk])
    _attach_spans(pairs)
    replaced = replace_earlier(experiment, {one.item_id for one, _ in sent}) if sent else set()
    Experiment.objects.filter(pk=experiment.pk).update(updated_at=timezone.now())
    targets += [Target(row.pk, row.revision, row.size) for one, row in pairs if not one.is_failed]
    targets = [target for target in dict.fromkeys(targets) if target.observation_id not in replaced]
    assignments = experiment.stored_assignments.select_related("evaluator", "version__evaluator")
    requests = requests_for((stored.version, stored.assignment) for stored in assignments)
    ensure_executions([request._replace(targets=targets) for request in requests], BY_EXPERIMENT)


def _meet_senders(experiment: Experiment, sent: list[Pair]) -> list[Target]:
    """Note who sent each result. If the run is being made again, return that sender's earlier results to score too."""
    senders = Senders(experiment, [row for _, row in sent])
    for run_item, row in sent:
        run_item.sender = senders.names[row.pk]
    if not (dataset := experiment.dataset) or experiment.kind != Experiment.Kind.SENT:
        return []
    item_ids, results = {one.item_id for one, _ in sent}, experiment.items.exclude(observation=None)
    if not senders.is_new_process:
        # After a pause, a run goes on as it was for as long as it only brings items that it was waiting for.
        awaited = dataset.active_items(experiment.dataset_version).filter(project=experiment.project_id)
        awaited = awaited.filter(item_id__in=item_ids).exclude(item_id__in=results.values("item_id"))
        if not senders.follows_pause or awaited.count() == len(item_ids):
            return []
    _renew(experiment, dataset, *max(sent, key=lambda pair: pair[1].start_time))
    own = results.filter(sender=senders.latest, is_failed=False)
    return [Target(*row) for row in own.values_list("observation_id", "observation__revision", "observation__size")]


def _renew(experiment: Experiment, dataset: Dataset, run_item: RunItem, row: Observation) -> None:
    """A run that is made again takes the dataset's items and evaluators as they are now."""
    details = row.content.details
    version = _version_run_on(dataset, row) if run_item.linked_version is None else run_item.linked_version
    if version != experiment.dataset_version:
        active = dataset.active_items(version)
        experiment.dataset_version, experiment.expected_items = version, active.count()
        left_out = experiment.items.exclude(observation=None).exclude(item_id__in=active.values("item_id"))
        set_aside(experiment, list(left_out.values_list("pk", flat=True)))
    experiment.description = details.get("experiment_description", experiment.description)
    experiment.metadata = details.get("experiment_metadata", experiment.metadata)
    experiment.save(update_fields=["dataset_version", "expected_items", "description", "metadata"])
    experiment.stored_assignments.all().delete()
    _assign(experiment, None)


def find_sources(experiment: Experiment, pairs: list[Pair]) -> None:
    """Each result's item is that of the run's version, unless the span shows that it ran on another version of it."""
    if not pairs or not (dataset := experiment.dataset):
        return
    same = dataset.items.filter(project_id=experiment.project_id, item_id__in={one.item_id for one, _ in pairs})
    versions: dict[str, list[Item]] = defaultdict(list)
    for item in same.published():
        is_of_run = item.added_in <= experiment.dataset_version < (item.removed_in or math.inf)
        versions[item.item_id].insert(0 if is_of_run else len(versions[item.item_id]), item)
    edited = [row.pk for one, row in pairs if len(versions[one.item_id]) > 1]
    inputs = dict(Content.objects.filter(among("pk", edited)).values_list("pk", "input")) if edited else {}
    for run_item, row in pairs:
        own = versions[run_item.item_id]
        ran = (item for item in own if row.pk in inputs and decode(as_text(item.input)) == decode(inputs[row.pk]))
        run_item.source = next(chain(ran, own), None)


def _attach_spans(pairs: list[Pair]) -> None:
    filled = [row for run_item, row in pairs if _fill_from_item(row, run_item)]
    update_rows(Observation, [_fields(row, _FILLED_FIELDS) for row in filled])
    update_rows(Content, [_fields(row.content, _FILLED_CONTENT) for row in filled])
    for run_item, row in pairs:
        run_item.trace_id, run_item.span_id, run_item.observation_id = row.trace_id, row.span_id, row.pk
        run_item.is_failed, run_item.latency_ms = row.level == Observation.Level.ERROR, row.latency_ms
        run_item.started_at, source = row.start_time, run_item.source
        run_item.fingerprint = fingerprint(source and source.input, decode(row.content.expected_output))
    update_rows(RunItem, [_fields(one, ("id", *_OWN_FIELDS)) for one, _ in pairs if one.pk])
    new = [
        {"project_id": row.project_id, "experiment_id": one.experiment_id} | _fields(one, _OWN_FIELDS)
        for one, row in pairs
        if not one.pk
    ]
    insert_rows(RunItem, new)


def _fields(row: Model, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(row, name) for name in names}


def _fill_from_item(row: Observation, run_item: RunItem) -> bool:
    """Give the span what it lacks of its item, so that `ctx.experiment` is whole. True if it is to be saved."""
    content, source, experiment = row.content, run_item.source, run_item.experiment
    before = (bool(row.experiment_id) and row.is_item_root, content.expected_output, content.item_metadata)
    if source and content.expected_output is None:
        content.expected_output = as_text(source.expected_output)
    # Python SDK 4 sends the metadata's values as text.
    if source and (content.item_metadata is None or _keys(content.item_metadata) == _keys(source.metadata)):
        content.item_metadata = source.metadata
    is_changed = before != (True, content.expected_output, content.item_metadata)
    if not is_changed and row.is_item_root:
        return False
    row.experiment_id, row.dataset_id = experiment.public_id, str(experiment.dataset_id or "")
    row.item_id, row.is_item_root = run_item.item_id, True
    row.revision += is_changed
    return True


def _keys(metadata: Any) -> set[str] | None:
    return set(flatten(metadata)) if isinstance(metadata, dict) else None

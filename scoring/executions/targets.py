"""What an execution scores, an observation or a whole trace or session, and how it becomes a sample."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import F, Max, OuterRef, QuerySet, Subquery, Sum
from django.utils import timezone

from evalhub.traces.models import Arrival, Observation, Trace, is_complete
from evalhub.traces.summaries.matches import narrowed
from evaluators.contract.results import Result
from evaluators.contract.samples import Sample
from evaluators.kinds import Scorer, attributes_read_by
from scoring.models import TargetKind

from .relatives import Loader, Members, Relatives
from .stored_samples import read_columns_by_id

GROUP_FIELDS: dict[str, str] = {TargetKind.TRACE: "trace_id", TargetKind.SESSION: "session_id"}

# Looking for the newest traces or sessions, this many observations are read for each that is wanted.
_SPANS_PER_GROUP = 50
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# What the engine needs of every target, whatever its evaluators read.
_ENGINE_ATTRIBUTES = (
    *("revision", "environment", "is_item_root", "pk", "stored_size"),
    *("id", "trace_id", "session_id", "in_experiment", "start_time"),
)


class Target(NamedTuple):
    """An observation, trace or session in one state, named as the columns of an execution name it."""

    observation_id: int
    revision: int
    size: int
    group: str = ""


class LoadedTarget(NamedTuple):
    """A target's sample, with what its scores and its execution need to know of the stored row."""

    sample: Sample
    revision: int
    environment: str
    is_item_root: bool = False
    relatives: Relatives | None = None

    def spans_revision(self, result: Result) -> int | None:
        """Return the revision of the other spans that went into the result, or None if its evaluator read none."""
        return self.relatives.revision if result.read_spans and self.relatives is not None else None


def group_name(kind: str, identifier: str) -> str:
    return f"{kind}:{identifier}"


def group_members(project_id: int, group: str) -> QuerySet[Observation]:
    kind, _, identifier = group.partition(":")
    return Observation.objects.filter(project_id=project_id, **{GROUP_FIELDS[kind]: identifier})


def awaited_groups(project_id: int, kind: str) -> QuerySet[Any, str]:
    """The `key` of each trace or session in which more of an observation is expected."""
    now = timezone.now()
    held = Arrival.objects.filter(project_id=project_id, due_at__gt=now, observation__awaited_until__gt=now)
    return held.annotate(key=F(f"observation__{GROUP_FIELDS[kind]}")).values_list("key", flat=True)


def group_targets(project_id: int, kind: str, identifiers: Iterable[str], without: Iterable[str] = ()) -> list[Target]:
    """Return the named traces or sessions as targets, in the state that they have now, or `without` some traces."""
    field = GROUP_FIELDS[kind]
    observations = Observation.objects.filter(project_id=project_id).exclude(trace_id__in=without)
    first_root = observations.filter(**{field: OuterRef(field)}).order_by("-is_root", "start_time", "span_id")
    sums = observations.filter(**{f"{field}__in": identifiers}).values(field).annotate(Max("received_at"), Sum("size"))
    found = {row[field]: row for row in sums}
    # A query of its own: beside the sums, the subquery would be grouped by, and so run for every member.
    firsts = (
        observations.filter(pk__in=sums.annotate(one=Max("pk")).values("one"))
        .annotate(first=Subquery(first_root.values("pk")[:1]))
        .values_list(field, "first")
    )
    return [
        Target(
            first,
            (row["received_at__max"] - _EPOCH) // timedelta(microseconds=1),
            row["size__sum"],
            group_name(kind, key),
        )
        for key, first in firsts
        if (row := found.get(key))
    ]


def newest_targets(project_id: int, observations: QuerySet[Observation], kind: str, limit: int) -> list[Target]:
    """The newest of the observations, or the traces or sessions that they belong to."""
    newest = narrowed(observations).order_by("-start_time", "-pk")
    if (field := GROUP_FIELDS.get(kind)) is None:
        return [Target(*row) for row in newest.filter(is_complete()).values_list("pk", "revision", "size")[:limit]]
    keys = newest.exclude(**{field: ""}).values_list(field, flat=True)[: limit * _SPANS_PER_GROUP]
    names = [group_name(kind, key) for key in dict.fromkeys(keys)][:limit]
    found = {one.group: one for one in group_targets(project_id, kind, [name.partition(":")[2] for name in names])}
    return [found[name] for name in names if name in found]


def sample_around(observation: Observation, kind: str) -> Sample:
    """What a rule with this kind of target would score for the observation. Raises ValueError."""
    targets = [Target(observation.pk, observation.revision, observation.size)]
    if field := GROUP_FIELDS.get(kind):
        if not (key := getattr(observation, field)):
            raise ValueError("This observation is not part of a session.")
        targets = group_targets(observation.project_id, kind, [key])
    for loaded in filter(None, load_targets(observation.project_id, targets, [])):
        return loaded.sample
    raise ValueError("This observation has just been deleted.")


def load_traces(project_id: int, trace_ids: Iterable[str]) -> dict[str, Sequence[Sample]]:
    """Each trace's spans, which load when they are read."""
    loader = Loader(project_id)
    return {trace_id: Members(loader, "trace_id", trace_id) for trace_id in trace_ids}


def load_targets(project_id: int, targets: Sequence[Target], programs: Sequence[Scorer]) -> list[LoadedTarget | None]:
    """Load the targets in order. None stands for one that was deleted.

    What the programs are likely to read is loaded now, and anything else when it is read.
    """
    names = [*_ENGINE_ATTRIBUTES, *sorted(attributes_read_by(programs).difference(_ENGINE_ATTRIBUTES))]
    ids = {target.observation_id for target in targets}
    key, loader = names.index("pk"), Loader(project_id)
    by_id = {row[key]: row for row in zip(*read_columns_by_id(ids, names), strict=True)}
    rows = [by_id.get(target.observation_id) for target in targets]
    samples = iter(loader.pages.samples(names, filter(None, rows)))
    loaded = [
        _loaded(loader, target, next(samples), *row[:3]) if row else None
        for target, row in zip(targets, rows, strict=True)
    ]
    prefix = group_name(TargetKind.TRACE, "")
    traces = [
        one.sample for target, one in zip(targets, loaded, strict=True) if one and target.group.startswith(prefix)
    ]
    if traces:
        _show_trace_events(project_id, traces)
    return loaded


def _show_trace_events(project_id: int, traces: list[Sample]) -> None:
    """Where trace events gave a trace an input or an output, no span need have it."""
    stated = Trace.objects.filter(project_id=project_id, trace_id__in=[one.trace_id for one in traces])
    contents = dict(stated.exclude(timestamp=None).values_list("trace_id", "content"))
    for sample in traces:
        for name in ("input", "output"):
            if (text := contents.get(sample.trace_id, {}).get(name)) is not None:
                setattr(sample, name, text)


def _loaded(
    loader: Loader, target: Target, sample: Sample, revision: int, environment: str, is_item_root: bool
) -> LoadedTarget | None:
    if target.group:
        kind, _, identifier = target.group.partition(":")
        if getattr(sample, GROUP_FIELDS[kind]) != identifier:
            return None
        # A group that has grown since it was queued is scored as it is now.
        sample.trace = Members(loader, GROUP_FIELDS[kind], identifier)
        return LoadedTarget(sample, target.revision, environment)
    relatives = Relatives(loader, sample.trace_id, sample.id, is_item_root)
    if is_item_root:
        sample.trace = relatives
    else:
        sample.descendants = relatives
    return LoadedTarget(sample, revision, environment, is_item_root, relatives)

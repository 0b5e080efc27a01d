"""Where an evaluator really runs, so that a preview can have that place's target, traffic and overrides."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from django.db.models import Exists, OuterRef

from evalhub.lib.ids import parse_id
from evalhub.lib.text import dump_json
from evalhub.traces.filters import Entry, Filter, entry
from evalhub.traces.models import Observation
from evalhub.traces.sampling import sampling_point
from evaluators.models import Evaluator
from scoring.executions.overrides import NO_OVERRIDES, Overrides, Program
from scoring.executions.targets import GROUP_FIELDS, Target, newest_targets
from scoring.experiments.models import DatasetAssignment, Experiment
from scoring.models import Execution, TargetKind
from scoring.scores.filters import LIST_COLUMNS

EXPERIMENT_ITEMS = entry("isExperimentItemRootSpan", "boolean", "=", True)
# Of traces or sessions, at most this many times as many are read as are wanted, to find those that are sampled.
_MAX_OVERSAMPLING = 10
_EXECUTION = "execution-"


@dataclass(frozen=True)
class Place:
    """A rule or a dataset that runs the evaluator, one of its executions, or else its own sample filter."""

    key: str = ""
    label: str = "Its sample filter"
    filter: list[Entry] = field(default_factory=list)
    target: str = TargetKind.OBSERVATION.value
    # As the place states them, also where they equal the saved defaults.
    overrides: Overrides = NO_OVERRIDES
    sampling: float = 1
    # The sample to start with.
    observation_id: int | None = None

    @property
    def filter_json(self) -> str:
        return dump_json(self.filter)

    def newest_targets(self, project_id: int, limit: int) -> list[Target]:
        """Return the newest of the targets that it scores: those that match and that its sampling takes."""
        matching = Observation.objects.filter(Filter.parse(self.filter, LIST_COLUMNS).q(), project_id=project_id)
        if self.target not in GROUP_FIELDS:
            return newest_targets(project_id, matching.filter(sampling_point__lt=self.sampling), self.target, limit)
        read = round(limit / max(self.sampling, 1 / _MAX_OVERSAMPLING))
        groups = newest_targets(project_id, matching, self.target, read)
        return [one for one in groups if sampling_point(one.group.partition(":")[2]) < self.sampling][:limit]

    def run_here(self, program: Program) -> Program:
        return self.overrides.apply(program)


Finder = Callable[[Evaluator], Iterable[Place]]
_finders: list[Finder] = []


def finds_places(finder: Finder) -> Finder:
    """A decorator with which a higher app adds its places. They come first."""
    _finders.insert(0, finder)
    return finder


def stored_target(kind: str) -> str:
    """What has no stored traffic of its own, such as an inline check, is previewed on observations."""
    return str(kind if kind in GROUP_FIELDS else TargetKind.OBSERVATION.value)


def items_of(dataset_id: int) -> list[Entry]:
    return [EXPERIMENT_ITEMS, entry("datasetId", "stringOptions", "any of", [str(dataset_id)])]


@finds_places
def _datasets(evaluator: Evaluator) -> Iterable[Place]:
    has_runs = Exists(Experiment.objects.filter(dataset=OuterRef("dataset")))
    for stored in DatasetAssignment.objects.filter(has_runs, evaluator=evaluator).select_related("dataset"):
        key, label = f"dataset-{stored.dataset_id}", f"Dataset “{stored.dataset}”"
        yield Place(key, label, items_of(stored.dataset_id), overrides=Overrides(stored.mapping, stored.parameters))


def own_place(evaluator: Evaluator) -> Place:
    return Place(filter=evaluator.sample_filter)


def places_of(evaluator: Evaluator) -> list[Place]:
    """Return its rules and datasets, or its own sample filter if it is on none."""
    return [place for find in _finders for place in find(evaluator)] or [own_place(evaluator)]


def execution_key(pk: object) -> str:
    return f"{_EXECUTION}{pk}"


def find_place(evaluator: Evaluator, key: str) -> Place | None:
    places = [*places_of(evaluator), own_place(evaluator)]
    if not key.startswith(_EXECUTION):
        return next((place for place in places if place.key == key), None)
    execution = Execution.objects.filter(evaluator=evaluator, pk=parse_id(key.removeprefix(_EXECUTION))).first()
    if execution is None:
        return None
    target = stored_target(execution.group.partition(":")[0])
    program, same_target = execution.version.program, [place for place in places if place.target == target]
    same_values = (place for place in same_target if place.run_here(program) == execution.program)
    alike = next(same_values, (same_target or places[-1:])[0])
    label, overrides = f"Execution {execution.pk}", execution.overrides
    return Place(key, label, alike.filter, target, overrides, alike.sampling, execution.observation_id)

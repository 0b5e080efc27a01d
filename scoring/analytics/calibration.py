"""Sets a score, or an unsaved evaluator, beside a reference score on the targets that have both."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import F, Q, QuerySet

from evalhub.db.planner import one_of
from evalhub.projects.models import Project
from evaluators.contract.results import Status
from evaluators.contract.values import DataType
from evaluators.drafts import Draft
from evaluators.models import Evaluator
from scoring.executions.evaluation import evaluate
from scoring.executions.targets import Target, load_targets
from scoring.scores.models import SOURCES_IN_ORDER
from scoring.scores.selection import ScoreSelection
from scoring.scores.summaries import Summary, summarize_results

from ..models import Score
from .kinds import kinds_of, size_of
from .statistics import LabelAgreement, number_agreement

# A target is named by its trace, span and session ids.
Key = tuple[str, str, str]
Values = dict[Key, list[bool | float | str]]
MAX_TARGETS = 100_000
# How many observations a check of an unsaved judge, or of unsaved code, takes, and for how long.
MAX_JUDGED, _MAX_RUN, _SECONDS = 50, 500, 60
_COLUMNS = ("trace_id", "span_id", "session_id", "data_type", "number", "text")


def chosen(project: Project, choice: str, variant: str | None = None, *, as_truth: bool = False) -> ScoreSelection:
    """The scores of one name, source and variant. A choice is a name, or a source and a name: "ANNOTATION:correct".

    Of several sources, the truth is by preference people's and the other side an evaluator's. The variant is by
    preference that of the defaults.
    """
    source, _, name = choice.partition(":")
    sources = [source] if source in SOURCES_IN_ORDER and name else SOURCES_IN_ORDER[:: -1 if as_truth else 1]
    everything = ScoreSelection(project_id=project.pk, name=name if sources == [source] else choice, with_trials=True)
    kinds = kinds_of(everything)
    source = next((one for one in sources if any(kind.source == one for kind in kinds)), sources[0])
    usual = min((kind.variant for kind in kinds if kind.source == source), default="")
    return everything.where(source=source, variant=usual if variant is None else variant)


def variants_of(selection: ScoreSelection) -> list[str]:
    return sorted({kind.variant for kind in kinds_of(selection.where(variant=None))})


def comparable(selection: ScoreSelection) -> QuerySet[Score]:
    return selection.scores().exclude(data_type=DataType.TEXT).filter(experiment_id="")


def majority(values: list[bool | float | str]) -> str | None:
    """The commonest label, or None if two are equally common."""
    counts = Counter(str(bool(value)) if value in (0, 1) else str(value) for value in values).most_common(2)
    return None if counts[1:] and counts[1][1] == counts[0][1] else counts[0][0]


def values_of(scores: QuerySet[Score]) -> Values:
    values: Values = defaultdict(list)
    newest = scores.order_by("-timestamp").values_list(*_COLUMNS)[:MAX_TARGETS]
    for trace_id, span_id, session_id, data_type, number, text in newest:
        value = number if data_type == DataType.NUMERIC else bool(number) if data_type == DataType.BOOLEAN else text
        values[trace_id, span_id, session_id].append(value)
    return values


def aligned(project: Project, values: Values, others: Values) -> Values:
    """A whole trace's score stands for the one thing in the trace that the others score, or else for its root."""
    spans = defaultdict(list)
    for trace_id, span_id, _ in others:
        spans[trace_id].append(span_id)
    whole = [key[0] for key in values if key[0] and not key[1] and key not in others]
    unclear = [trace_id for trace_id in whole if len(spans[trace_id]) != 1]
    stands_for = {trace_id: spans[trace_id][0] for trace_id in whole if len(spans[trace_id]) == 1}
    for start in range(0, len(unclear), 5000):
        roots = project.observations.filter(trace_id__in=unclear[start : start + 5000], is_root=True)
        stands_for |= dict(roots.order_by("-start_time").values_list("trace_id", "span_id"))
    moved: Values = defaultdict(list)
    for (trace_id, span_id, session_id), found in values.items():
        moved[trace_id, span_id or stands_for.get(trace_id, ""), session_id] += found
    return moved


@dataclass
class Calibration:
    """Where a target has several values, such as from two reviewers, their mean or their commonest label counts."""

    reference: Values
    candidate: Values

    @classmethod
    def of(cls, project: Project, reference: ScoreSelection, candidate: ScoreSelection) -> "Calibration":
        is_swapped = size_of(reference) > size_of(candidate)
        few, many = map(comparable, (candidate, reference) if is_swapped else (reference, candidate))
        of_many = values_of(beside(many, few))
        of_few = values_of(few.filter(one_of("trace_id", {trace_id for trace_id, _, _ in of_many})))
        return cls.between(project, *((of_many, of_few) if is_swapped else (of_few, of_many)))

    @classmethod
    def between(cls, project: Project, reference: Values, candidate: Values) -> "Calibration":
        return cls(aligned(project, reference, candidate), aligned(project, candidate, reference))

    @cached_property
    def targets(self) -> list[Key]:
        return [key for key in self.reference if key in self.candidate]

    @cached_property
    def is_numeric(self) -> bool:
        """Numbers that are all 0 or 1 are taken as booleans, as the Python SDK sends those."""
        values = [value for side in (self.reference, self.candidate) for key in self.targets for value in side[key]]
        return not any(isinstance(value, str) for value in values) and not set(values) <= {0, 1}

    @cached_property
    def pairs(self) -> dict[Key, tuple[Any, Any]]:
        settled = {
            key: (self._settled(self.reference[key]), self._settled(self.candidate[key])) for key in self.targets
        }
        return {key: pair for key, pair in settled.items() if None not in pair}

    @property
    def ties(self) -> list[Key]:
        """The targets that are left out because one side has no commonest label."""
        return [key for key in self.targets if key not in self.pairs]

    @property
    def n(self) -> int:
        return len(self.pairs)

    @cached_property
    def labels(self) -> LabelAgreement | None:
        return None if self.is_numeric or not self.pairs else LabelAgreement(Counter(self.pairs.values()))

    @cached_property
    def figures(self) -> dict[str, float | None]:
        if self.labels:
            return self.labels.figures()
        return number_agreement(*zip(*self.pairs.values(), strict=True)) if self.pairs else {}

    def disagreements(self) -> list[Key]:
        """The targets on which the two differ. For numbers, the widest difference comes first."""
        keys = [key for key, (one, other) in self.pairs.items() if one != other]
        return sorted(keys, key=lambda key: -abs(self.pairs[key][0] - self.pairs[key][1])) if self.is_numeric else keys

    def _settled(self, values: list[bool | float | str]) -> float | str | None:
        return sum(float(value) / len(values) for value in values) if self.is_numeric else majority(values)


def beside(scores: QuerySet[Score], others: QuerySet[Score]) -> QuerySet[Score]:
    """The scores in the traces that the others are in.

    PostgreSQL expects one score of a name that is newer than its statistics. To join two such names, it would read all
    of one for each score of the other. So it gets the traces as a list, unless they are too many to hold.
    """
    traces = others.order_by().values_list("trace_id", flat=True)
    listed = list(traces[:MAX_TARGETS])
    return scores.filter(one_of("trace_id", set(listed)) if len(listed) < MAX_TARGETS else Q(trace_id__in=traces))


def by_version(evaluator: Evaluator, name: str, reference: str) -> Iterable[tuple[int, str, Calibration]]:
    """Each version and variant on the targets that it scored, newest first.

    Superseded scores are what earlier versions said.
    """
    project = evaluator.project
    truth = comparable(chosen(project, reference, as_truth=True))
    scores = beside(project.scores.filter(evaluator=evaluator, name=name), truth)
    scores = scores.filter(execution__status=Status.COMPLETED).exclude(
        execution__group="", execution__revision__lt=F("execution__observation__revision")
    )
    values, runs = values_of(truth), set(scores.values_list("execution__version__number", "variant"))
    for number, variant in sorted(runs, key=lambda run: (-run[0], run[1]))[:20]:
        own = scores.filter(execution__version__number=number, variant=variant)
        yield number, variant, Calibration.between(project, values, values_of(own))


def check_agreement(
    project: Project, draft: Draft, saved: Evaluator | None, name: str, reference: str
) -> tuple[Calibration, Summary]:
    """On the newest observations that have the reference. A result's only score counts, whatever its name."""
    given = comparable(chosen(project, reference, as_truth=True)).filter(session_id="")
    scored = beside(project.scores.current().filter(evaluator=saved), given).exclude(span_id="")
    truth = aligned(project, values_of(given), values_of(scored) if saved else {})
    keys = list(truth)[: MAX_JUDGED if draft.program.is_paid else _MAX_RUN]
    rows = project.observations.filter(span_id__in=[key[1] for key in keys]).values_list("trace_id", "span_id", "pk")
    ids = [pk for trace_id, span_id, pk in rows if (trace_id, span_id, "") in truth]
    loaded = load_targets(project.pk, [Target(pk, revision=0, size=0) for pk in ids], [draft.program])
    samples = [one.sample for one in loaded if one]
    results = evaluate(draft.program, draft.name, samples, seconds=_SECONDS)
    values: Values = defaultdict(list)
    for sample, result in zip(samples, results, strict=False):
        names = {score.name for score in result.scores}
        for score in result.scores:
            if score.name == name or len(names) == 1:
                values[sample.trace_id, sample.id, ""].append(score.value)
    return Calibration(truth, values), summarize_results(results)

"""The rate that a score's figure would be if its judge made no mistakes, going by the labels on some of its items."""

import random
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from django.core.exceptions import ValidationError
from django.db.models import Count, Max, Min, Q, QuerySet
from django.template.defaultfilters import pluralize

from evalhub.db import among, write_transaction
from evalhub.projects.models import Project
from evaluators.contract.values import DataType
from scoring.analytics.calibration import Calibration, beside, comparable, majority, values_of
from scoring.analytics.kinds import kinds_of, size_of
from scoring.analytics.trends import Trend
from scoring.scores.dimensions import of_observation
from scoring.scores.models import SUM_SCALE, full_name
from scoring.scores.selection import ScoreSelection
from scoring.scores.services import save_config

from ..models import Score, ScoreConfig
from .estimation import Estimate, Stratum, allocate, estimate, lacking
from .fairness import Fairness
from .filling import add_picked
from .models import Pick, Queue

FURTHER_LABELS = 50
_MAX_CATEGORIES = 50
_PEOPLE = Score.Source.ANNOTATION.value
_ZERO_AND_ONE = [{"at_least": value, "at_most": value} for value in (0, 1)]


def from_people(project: Project, question: str) -> ScoreSelection:
    return ScoreSelection(project_id=project.pk, name=question, source=_PEOPLE, with_trials=True)


def questions_for(project: Project, judged: ScoreSelection) -> list[str]:
    """The names of people's scores that could be the truth, the likeliest first. There is always the score's own."""
    fits = Q(data_type=DataType.BOOLEAN) | Q(data_type=DataType.NUMERIC, number__in=(0, 1))
    if judged.data_type == DataType.CATEGORICAL:
        fits = Q(name=judged.name)
    given = _sharing_a_trace(project.scores.current().filter(source=_PEOPLE), judged)
    counts = given.values_list("name").annotate(n=Count("*"), fitting=Count("pk", filter=fits))
    answered = {name: n for name, n, fitting in counts if n == fitting}
    configs = project.score_configs.filter(is_archived=False, data_type=DataType.BOOLEAN)
    asked = [] if judged.data_type == DataType.CATEGORICAL else configs.values_list("name", flat=True)
    return sorted(
        {judged.name or "", *answered, *asked},
        key=lambda name: (name not in answered, name != judged.name, -answered.get(name, 0), name),
    )


def _sharing_a_trace(labels: QuerySet[Score], judged: ScoreSelection) -> QuerySet[Score]:
    """A session's label needs a score of that session."""
    shared = set(beside(judged.scores(), labels).values_list("trace_id", "session_id"))
    rows = labels.values_list("pk", "trace_id", "session_id")
    return labels.filter(among("id", [pk for pk, trace_id, session_id in rows if (trace_id, session_id) in shared]))


def _labels_of(judged: ScoreSelection) -> list[str]:
    """The commonest first."""
    counts: Counter[str] = Counter()
    for kind, tally in kinds_of(judged).items():
        counts[kind.label] += tally.n
    return sorted(counts, key=lambda label: (-counts[label], label))[:_MAX_CATEGORIES]


@dataclass
class TrueRate:
    """It is about exactly the scores in `judged`. For a categorical score it is the share of `label`."""

    project: Project
    judged: ScoreSelection
    truth: ScoreSelection
    label: str = ""

    @classmethod
    def of_trend(cls, trend: Trend, truth: ScoreSelection) -> "TrueRate":
        """The verdicts' sizes are those of the trend's own figure, which come from its roll-ups."""
        found, whole = cls(trend.project, trend.selection, truth, trend.main_label), trend.whole
        if trend.data_type == DataType.NUMERIC:
            is_rate = all(bar.conditions in _ZERO_AND_ONE for bar in trend.bars())
        else:
            is_rate = trend.data_type != DataType.TEXT
        passed = round((whole.mean or 0) * whole.n) if is_rate else 0
        found._sizes = {True: passed, False: whole.n - passed} if is_rate and whole.n else {}
        return found

    @classmethod
    def overall(cls, project: Project, judged: ScoreSelection, truth: ScoreSelection) -> "TrueRate":
        """For all of a score's production traffic, or for its trials if it has none. A label is its commonest."""
        in_production = judged.where(with_trials=False)
        judged = in_production if in_production.scores().exists() else judged
        data_type = judged.scores().order_by("-timestamp").values_list("data_type", flat=True).first()
        judged = judged.where(data_type=data_type)
        return cls(project, judged, truth, _labels_of(judged)[0] if data_type == DataType.CATEGORICAL else "")

    @property
    def reference(self) -> str:
        return f"{self.truth.source}:{self.truth.name}"

    @property
    def applies(self) -> bool:
        """Only a score that passes or fails each item has a rate to correct."""
        is_its_own_truth = (self.judged.source, self.judged.name) == (self.truth.source, self.truth.name)
        return bool(self._sizes) and self.judged.source != _PEOPLE and not is_its_own_truth

    @cached_property
    def strata(self) -> list[Stratum]:
        passed: Counter[bool] = Counter()
        labelled: Counter[bool] = Counter()
        for key, truth in self._truths.items():
            for value in self._paired.candidate[key] if truth is not None and self._is_comparable else ():
                verdict = majority([value]) == self._passing
                labelled[verdict] += 1
                passed[verdict] += truth == self._passing
        # Scores may have arrived between the queries.
        return [Stratum(one, max(n, labelled[one]), labelled[one], passed[one]) for one, n in self._sizes.items()]

    @property
    def n(self) -> int:
        return sum(stratum.n for stratum in self.strata)

    @property
    def labelled(self) -> int:
        return sum(stratum.labelled for stratum in self.strata)

    @property
    def raw(self) -> float | None:
        return sum(stratum.n for stratum in self.strata if stratum.verdict) / self.n if self.n else None

    @property
    def ties(self) -> int:
        return sum(truth is None for truth in self._truths.values())

    @property
    def left_out(self) -> int:
        """How many labels were passed over because of how their items were picked."""
        return len(self._skewed)

    @cached_property
    def estimate(self) -> Estimate | None:
        return estimate(self.strata) if self.applies else None

    @property
    def problem(self) -> str:
        """Why there is no estimate. It is empty if there is one."""
        if not self.applies:
            return "A true rate needs a judge's booleans, labels, or zeros and ones, and another score as the truth."
        if not self._is_comparable:
            return f"“{self.truth.name}” does not have the kind of values that “{self.judged.name}” has."
        needs = [
            f"{one.missing} more label{pluralize(one.missing)} where “{self.judged.name}” said {self.said(one)}"
            for one in lacking(self.strata)
        ]
        return f"The labels cannot support a true rate yet. It needs {' and '.join(needs)}." if needs else ""

    @cached_property
    def caveat(self) -> str:
        """A queue hands out its oldest items first, and a judge may err in other ways at other times."""
        if not self.estimate:
            return ""
        scores = self.judged.scores()
        # Without the count, PostgreSQL would read the scores in the order of time until it meets a labelled one.
        times = beside(scores, self._labels).aggregate(Count("pk"), first=Min("timestamp"), last=Max("timestamp"))
        first, last = (scores.order_by(by).values_list("timestamp", flat=True)[0] for by in ("timestamp", "-timestamp"))
        if times["last"] - times["first"] > (last - first) * 0.75:
            return ""
        outside = self.n - size_of(self.judged.where(start=times["first"], end=times["last"] + timedelta.resolution))
        if outside <= self.n / 2:
            return ""
        share = f"{outside / self.n * 100:.0f} % of these scores"
        return f"{share} are from before or after all the labelled ones, so the labels may not stand for them."

    def said(self, stratum: Stratum) -> str:
        if self.label:
            return f"“{self.label}”" if stratum.verdict else f"anything but “{self.label}”"
        return str(stratum.verdict)

    @cached_property
    def further(self) -> list[int]:
        """How many items of each stratum a queue would take. Queues hold observations, and collect people's labels."""
        if self.truth.source != _PEOPLE or not self.applies or not self._is_comparable:
            return [0] * len(self.strata)
        is_of_sessions = self.judged.scores().values_list("trace_id", flat=True)[:1].get() == ""
        return allocate(self.strata, 0 if is_of_sessions else FURTHER_LABELS)

    def make_queue(self) -> Queue:
        """Queue the items that narrow it most, drawn at random within each verdict. Raises ValidationError."""
        picks = [
            Pick(observation_ids=self._draw(stratum, count), filter=[self._having(stratum.verdict).as_entry()])
            for stratum, count in zip(self.strata, self.further, strict=True)
        ]
        if not (picked := [pk for pick in picks for pk in pick.observation_ids]):
            raise ValidationError("None of these scores is on a stored observation that still needs a label.")
        # The order must not tell the reviewer what the judge said.
        random.shuffle(picked)
        question = self._question()
        with write_transaction(self.project.pk):
            if not question.pk:
                save_config(question)
            queue = self.project.queues.create(
                name=f"True rate of {full_name(self.judged.name or '', self.judged.variant or '')}"[:200],
                instructions=f"These items were drawn at random from the scores {self.judged}.",
            )
            queue.configs.add(question)
            add_picked(queue, picked, picks)
        return queue

    def _having(self, verdict: bool) -> ScoreSelection:
        if not self.label:
            return self.judged.where(**_ZERO_AND_ONE[verdict])
        return self.judged.where(**{"labels" if verdict else "other_than": (self.label,)})

    def _draw(self, stratum: Stratum, count: int) -> list[int]:
        scores = self._having(stratum.verdict).scores()
        settled = {key[:2] for key, truth in self._truths.items() if truth is not None}
        settled_traces = {trace_id for trace_id, _ in settled}
        # Some of those drawn have a label already, or no stored observation.
        drawn = scores.order_by("?").values_list("pk", "trace_id", "span_id")[: count and stratum.labelled + 10 * count]
        ids = [
            pk
            for pk, trace_id, span_id in drawn
            if (trace_id, span_id) not in settled and (span_id or trace_id not in settled_traces)
        ][: 10 * count]
        found = dict(Score.objects.filter(pk__in=ids).values_list("pk", of_observation("id")))
        return list(dict.fromkeys(filter(None, map(found.get, ids))))[:count]

    def _question(self) -> ScoreConfig:
        """The config that people answer under the truth's name, or else a new and unsaved one."""
        data_type = DataType.CATEGORICAL if self.label else DataType.BOOLEAN
        name = self.truth.name or ""
        if config := self.project.score_configs.filter(name=name, is_archived=False).first():
            is_zero_to_one = (config.min_value, config.max_value) == (0, 1) and not self.label
            if config.data_type != data_type and not is_zero_to_one:
                raise ValidationError(f"The question “{name}” is {config.data_type}, and this needs a {data_type} one.")
            return config
        config = ScoreConfig(project=self.project, name=name, data_type=data_type.value)
        if self.label:
            labels = sorted({self.label, *_labels_of(self.judged)})
            config.categories = [{"label": label, "value": value} for value, label in enumerate(labels)]
        config.clean()
        return config

    @property
    def _passing(self) -> str:
        return self.label or "True"

    @property
    def _other_numbers(self) -> QuerySet[Score]:
        return self.judged.scores().exclude(number__in=(0, 1))

    @cached_property
    def _sizes(self) -> dict[bool, int]:
        """How many scores pass and how many fail. It is empty unless each does one or the other."""
        if (self.judged.data_type == DataType.CATEGORICAL) != bool(self.label):
            return {}
        kinds = kinds_of(self.judged)
        n = sum(tally.n for tally in kinds.values())
        if self.label:
            passed = sum(tally.n for kind, tally in kinds.items() if kind.label == self.label)
        elif {kind.data_type for kind in kinds} == {DataType.BOOLEAN} or not self._other_numbers.exists():
            passed = round(sum(tally.total for tally in kinds.values()) / SUM_SCALE)
        else:
            return {}
        return {True: passed, False: n - passed} if n else {}

    @cached_property
    def _skewed(self) -> list[int]:
        """The ids of the labels whose items are no random sample of a verdict."""
        verdicts = [self._having(verdict) for verdict, n in self._sizes.items() if n]
        labels = _sharing_a_trace(comparable(self.truth), self.judged)
        return Fairness(self.judged, verdicts).unfair(labels) if verdicts else []

    @property
    def _labels(self) -> QuerySet[Score]:
        return comparable(self.truth).exclude(among("pk", self._skewed))

    @cached_property
    def _paired(self) -> Calibration:
        judged = beside(self.judged.scores(), self._labels)
        return Calibration.between(self.project, values_of(self._labels), values_of(judged))

    @cached_property
    def _truths(self) -> dict[tuple[str, str, str], str | None]:
        """The label of each target that the judge has scored too. It is None for a tie."""
        return {key: majority(self._paired.reference[key]) for key in self._paired.targets}

    @cached_property
    def _is_comparable(self) -> bool:
        values = [value for key in self._paired.targets for value in self._paired.reference[key]]
        return all(isinstance(value, str) if self.label else value in (0, 1) for value in values)

"""Reads the scores of a run's results, and sorts them by name and by ruler."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from django.db.models import Case, F, TextField, When

from evaluators.contract.values import DataType
from evaluators.models import Evaluator

from ..scores.models import ScoreQuerySet
from .measures import Measure, Ruler, mean_of
from .models import Experiment

if TYPE_CHECKING:
    from .contents import Result

_LABEL = Case(When(data_type=DataType.CATEGORICAL.value, then=F("text")), output_field=TextField())
_COLUMNS = ("trace_id", "span_id", "number", _LABEL, "execution_id", "name", "data_type", "source", "evaluator_id")
_OF_EXECUTION = ("execution__overrides_key", "variant", "execution__version_id")

# By the result's id, the values on its observation, and then those on its trace.
_Given = tuple[dict[int, list[Any]], dict[int, list[Any]]]


class RunScores:
    """A score counts for a result if it is on the result's root observation, or on its trace."""

    def __init__(
        self,
        experiment: Experiment,
        items: Mapping[str, Sequence["Result"]],
        scores: ScoreQuerySet,
        unfinished: Collection[int | None],
    ) -> None:
        """`unfinished` has the observations with an execution that did not complete. Only they need `latest`."""
        self.experiment, self._unfinished = experiment, unfinished
        self.scored: set[int] = set()
        # By the ids of a result and an evaluator: the version and the execution that last scored it.
        self.latest: dict[tuple[int, int], tuple[int, int]] = {}
        self.evaluator_ids: set[int] = set()
        given, types = self._read(items, scores)
        names = dict(Evaluator.objects.filter(pk__in=self.evaluator_ids).values_list("pk", "name"))
        keys = {result.pk: key for key, own in items.items() for result in own}
        by_name = defaultdict(list)
        for (name, ruler), values in given.items():
            named = ruler._replace(evaluator_name=names.get(ruler.evaluator_id or 0, ""))
            by_name[name].append(_measure(name, named, types[name, ruler], values, keys))
        # The measures of each name, the one that counts first.
        self.measures = {name: self._ranked(by_name[name]) for name in sorted(by_name)}

    def _read(
        self, items: Mapping[str, Sequence["Result"]], scores: ScoreQuerySet
    ) -> tuple[dict[tuple[str, Ruler], _Given], dict[tuple[str, Ruler], set[str]]]:
        by_trace: dict[str, list[Result]] = defaultdict(list)
        for result in (one for own in items.values() for one in own if not one.is_failed):
            by_trace[result.trace_id].append(result)
        # Sorted first by what they have in common, since there are many scores and few rulers.
        alike: dict[tuple[Any, ...], list[tuple[Any, ...]]] = defaultdict(list)
        for row in scores.values_list(*_COLUMNS, *_OF_EXECUTION):
            alike[not row[1], *row[5:]].append(row[:5])
        given: dict[tuple[str, Ruler], _Given] = defaultdict(lambda: (defaultdict(list), defaultdict(list)))
        types: dict[tuple[str, Ruler], set[str]] = defaultdict(set)
        for (is_on_trace, name, data_type, source, evaluator_id, overrides, variant, version_id), rows in alike.items():
            saw_trace = is_on_trace and evaluator_id is not None
            which = name, Ruler(source, evaluator_id, "", overrides or "", variant, saw_trace, version_id)
            values = given[which][is_on_trace]
            types[which] |= {data_type} - {DataType.TEXT}
            is_value = data_type != DataType.TEXT
            for trace_id, span_id, number, label, execution_id in rows:
                for result in by_trace.get(trace_id, ()):
                    if is_on_trace or span_id == result.span_id:
                        if is_value:
                            values[result.pk].append(number if label is None else label)
                        if result.observation_id in self._unfinished and execution_id and not is_on_trace:
                            by = result.pk, evaluator_id
                            self.latest[by] = max(self.latest.get(by, (0, 0)), (version_id, execution_id))
            self.scored.update(values)
            self.evaluator_ids |= {evaluator_id} - {None}
        return {which: values for which, values in given.items() if any(values)}, types

    def _ranked(self, measures: list[Measure]) -> list[Measure]:
        """The run's own evaluators come first, then what scored the most. Of an evaluator's versions, one stays."""
        if len(measures) == 1:
            return measures
        stored = self.experiment.stored_assignments.select_related("evaluator", "version")
        own = {row.evaluator_id: row.assignment.overrides_for(row.version.program).key for row in stored}

        def rank(one: Measure) -> tuple[object, ...]:
            ruler = one.ruler
            is_other = ruler.evaluator_id not in own or ruler.saw_trace
            has_other_overrides = own.get(ruler.evaluator_id or 0) != ruler.overrides_key
            fixed_order = (ruler.evaluator_id or 0, ruler.source, ruler.overrides_key, -(ruler.version_id or 0))
            return is_other, ruler.saw_trace, -one.size if is_other else 0, has_other_overrides, -one.size, fixed_order

        kept: dict[Ruler, Measure] = {}
        for one in sorted(measures, key=rank):
            siblings = [other for other in measures if one.ruler.is_sibling_of(other.ruler)]
            one.is_mixed = any(_result_ids(other) - _result_ids(one) for other in siblings)
            kept.setdefault(one.ruler._replace(version_id=None), one)
        return list(kept.values())


def named(by_name: Mapping[str, list[Measure]], preferred: Mapping[str, Ruler] | None = None) -> dict[str, Measure]:
    """The measure that counts has the score's name. Any others have their ruler in brackets after it."""
    found: dict[str, Measure] = {}
    for name, measures in by_name.items():
        first = next((one for one in measures if one.ruler == (preferred or {}).get(name)), measures[0])
        found[name] = first
        for other in (one for one in measures if one is not first):
            label = f"{name} ({other.ruler.label})"
            found[f"{label} #{other.ruler.evaluator_id}" if label in found else label] = other
    return found


def _result_ids(measure: Measure) -> set[int]:
    return {pk for own in measure.values.values() for pk in own}


def _measure(name: str, ruler: Ruler, types: set[str], given: _Given, keys: Mapping[int, str]) -> Measure:
    """Several values of one ruler on one result are averaged. Those on its observation go before its trace's."""
    has_labels = DataType.CATEGORICAL in types
    values: dict[str, dict[int, Any]] = {}
    on_observation, on_trace = given
    for pk, own in (on_trace | on_observation).items():
        values.setdefault(keys[pk], {})[pk] = ", ".join(sorted(set(map(str, own)))) if has_labels else mean_of(own)
    measure = Measure(name, DataType.CATEGORICAL if has_labels else DataType.NUMERIC, ruler, values)
    if types == {DataType.BOOLEAN} and measure.is_binary:
        measure.data_type = DataType.BOOLEAN
    return measure

"""The results that an evaluator chose not to score. An application that breaks can hide behind them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from evalhub.db import among
from evalhub.lib.text import decode
from evalhub.traces.models import Content
from evaluators.judges.sources import is_blank

from ..models import SkipCause
from .comparison import WORSE, Comparison, Difference, correct
from .measures import Measure
from .results import Results, Skip

# How a judge's reason begins, and how it ends where the output is a message without a text.
_NOTHING_TO_JUDGE, _NO_REPLY = "There is nothing to judge", "the reply is missing or empty."


def skip_notes(run: Results) -> Iterator[str]:
    for own in run.skips.values():
        [(reason, _)] = Counter(one.execution.skip_reason for one in own).most_common(1)
        evaluator = own[0].execution.evaluator__name
        yield f"In “{run.experiment}”, “{evaluator}” skipped {len(own)} {run.of_all}. {reason[:300]}".strip()


def skipping_more(comparison: Comparison) -> list[Difference]:
    """The evaluators that skip significantly more of the run's items. A gate's skips follow a score that is tested."""
    found = []
    for evaluator_id, own in comparison.candidate.skips.items():
        shares = (_shares(run, evaluator_id) for run in (comparison.baseline, comparison.candidate))
        difference = Difference(own[0].execution.evaluator__name, is_rate=True, lower_is_better=True)
        found.append(difference.pair(next(shares), next(shares), comparison.keys))
    if found:
        correct(found)
    return [one for one in found if one.verdict == WORSE]


def _shares(run: Results, evaluator_id: int) -> dict[str, float]:
    counts = Counter(one.key for one in run.skips.get(evaluator_id, ()) if one.execution.skip_cause != SkipCause.GATE)
    return {key: counts[key] / len(own) for key, own in run.items.items()}


def empty_replies(run: Results, baseline: Results | None) -> dict[int, list[Skip]]:
    """By evaluator, the skips of an empty reply. A judge's always count, and others' only if they are new."""
    skips = [one for own in run.skips.values() for one in own]
    if not skips:
        return {}
    usual = {(pk, one.key) for pk, own in baseline.skips.items() for one in own} if baseline else set()
    outputs = Content.objects.filter(among("pk", {one.execution.observation_id for one in skips}))
    blank = {pk for pk, output in outputs.values_list("pk", "output").iterator() if is_blank(decode(output))}
    found = defaultdict(list)
    for one in skips:
        execution, reason = one.execution, one.execution.skip_reason
        counts = reason.startswith(_NOTHING_TO_JUDGE) or (execution.evaluator_id, one.key) not in usual
        if counts and (execution.observation_id in blank or reason.endswith(_NO_REPLY)):
            found[execution.evaluator_id].append(one)
    return found


def at_worst(run: Results, skips: Mapping[int, list[Skip]]) -> Results:
    """The run as if those results had failed, or had the worst value of a scale that reaches at least from 0 to 1."""

    def filled(measure: Measure) -> Measure:
        if not measure.is_number or not (own := skips.get(measure.ruler.evaluator_id or 0)):
            return measure
        seen = [0, 1, *(value for given in measure.values.values() for value in given.values())]
        worst = max(seen) if measure.name in run.lower_is_better else min(seen)
        values = {key: dict(given) for key, given in measure.values.items()}
        for one in own:
            values.setdefault(one.key, {}).setdefault(one.result_id, worst)
        return replace(measure, values=values)

    return run.with_measures(filled)

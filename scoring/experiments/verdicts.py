"""Whether a run may be released. The page, the API and `evalhub gate` all show what `decide` says."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .comparison import CANNOT_TELL, UNDETECTED, WORSE, Comparison, Difference
from .limits import Kind, Limit
from .measures import Measure
from .pairwise.outcomes import Outcome
from .results import COST, LATENCY, Results

PASSED, FAILED = "passed", "failed"
_GAPS = {"failed": "failed", "missing": "are missing", "errors": "have an evaluator's error"}


@dataclass
class Verdict:
    """Any failure fails the run, whatever else is unknown. It passes only if there is no doubt either."""

    run: Results
    comparison: Comparison | None
    failures: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    undetected: list[Difference] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        """What does not change the outcome, but should be known with it."""
        return [*self.remarks, *(_missed(one, size) for one in self.undetected if (size := one.missed_drop))]

    @property
    def outcome(self) -> str:
        return FAILED if self.failures else CANNOT_TELL if self.doubts else PASSED

    @property
    def runs(self) -> list[Results]:
        return [self.run, self.comparison.baseline] if self.comparison else [self.run]

    @property
    def is_final(self) -> bool:
        judgings = [one for one, _ in self.comparison.pairwise] if self.comparison else []
        return not any(run.is_running for run in self.runs) and not any(one.pending for one in judgings)

    @property
    def evaluators_to_run_again(self) -> set[int]:
        """Those whose scores are not all of one ruler, or that scored only one of two finished runs."""
        found = set()
        for name in {measure.name for run in self.runs for measure in run.scores.values()} if self.is_final else ():
            sides = [run.scores.get(name) for run in self.runs]
            if len({one and one.ruler for one in sides}) > 1 or any(one and one.is_mixed for one in sides):
                found |= {one.ruler.evaluator_id for one in sides if one and one.ruler.evaluator_id}
        return found


def decide(subject: Results | Comparison, limits: Sequence[Limit] = ()) -> Verdict:
    """Judge a run alone, or a comparison's candidate."""
    verdict = Verdict(subject.candidate, subject) if isinstance(subject, Comparison) else Verdict(subject, None)
    for run in verdict.runs:
        _check_whole(verdict, run)
    if verdict.comparison:
        _compare(verdict, verdict.comparison, limits)
    elif not limits:
        verdict.doubts.append("There is no baseline and no threshold to judge the run by.")
    # A figure may still move while the run goes on.
    for limit in () if any(run.is_running for run in verdict.runs) else limits:
        _apply(verdict, limit)
    verdict.doubts = list(dict.fromkeys(verdict.doubts))
    return verdict


def _check_whole(verdict: Verdict, run: Results) -> None:
    name, counts = f"“{run.experiment}”", run.counts
    of_all = f"of {counts['total']} {'results' if run.repetitions > 1 else 'items'}"
    gaps = _GAPS | {"pending": "are pending"} | ({"unscored": "have no score"} if run.scores else {})
    verdict.doubts += [f"In {name}, {n} {of_all} {gaps[state]}." for state, n in counts.items() if n and state in gaps]
    verdict.doubts += [
        f"In {name}, “{evaluator}” did not score {n} {of_all}: {reason[:300]}"
        for (evaluator, reason), n in run.problems.most_common(3)
    ]
    verdict.doubts += [
        f"In {name}, “{score}” was scored by different versions of its evaluator, or with different parameters. "
        "Score the run again."
        for score, measure in run.scores.items()
        if measure.is_mixed and score == measure.name
    ]
    if run.replaced:
        verdict.remarks.append(f"In {name}, running it again replaced {run.replaced} earlier results.")


def _compare(verdict: Verdict, comparison: Comparison, limits: Sequence[Limit]) -> None:
    baseline, run = comparison.baseline, comparison.candidate
    if baseline.experiment == run.experiment:
        verdict.doubts.append("The run is its own baseline.")
    for one, other in ((baseline, run), (run, baseline)):
        own = [*(name for name, measure in one.scores.items() if name == measure.name), *one.run_numbers]
        lacking = [name for name in own if name not in other.scores and name not in other.run_numbers]
        verdict.doubts += [f"“{other.experiment}” lacks the score “{name}”." for name in lacking]
    for difference in comparison.differences:
        _weigh(verdict, difference, is_needed=_is_needed(comparison, difference.name))
    for outcome, _ in comparison.pairwise:
        _check_judging(verdict, outcome)
    if comparison.only_in_baseline and not run.experiment.dataset_id:
        verdict.doubts.append(f"{len(comparison.only_in_baseline)} items of the baseline are missing from the run.")
    if not any(one.paired for one in comparison.differences) and not limits and not verdict.doubts:
        verdict.doubts.append("The runs have no scored items to compare.")
    limited = {limit.name for limit in limits if not limit.is_absolute}
    verdict.remarks += [
        f"The run-level score “{name}” went from {before:.4g} to {after:.4g}. "
        "A single figure cannot be tested, so only a limit on its drop can fail it."
        for name, after in run.run_numbers.items()
        if (before := baseline.run_numbers.get(name, after)) != after and name not in limited
    ]


def _is_needed(comparison: Comparison, name: str) -> bool:
    """Whether both runs have it as the score that counts. A second ruler's may fail a run, but need not pass it."""
    sides = [run.scores.get(name) for run in (comparison.baseline, comparison.candidate)]
    return name not in comparison.scores or all(one and one.name == name for one in sides)


def _weigh(verdict: Verdict, difference: Difference, *, is_needed: bool = True) -> None:
    name = f"“{difference.name}”"
    if difference.verdict == WORSE:
        verdict.failures.append(f"{name} is worse than in the baseline.")
    elif is_needed and _is_comparable(verdict, difference):
        if difference.has_too_few_pairs:
            verdict.doubts.append(f"{name} has {difference.paired} pairs, too few for any drop to be detected.")
        elif difference.verdict == UNDETECTED:
            verdict.undetected.append(difference)


def _missed(difference: Difference, size: float) -> str:
    amount = f"{size * 100:.1f} points" if difference.is_rate else f"{size:.3g}"
    way = "rise" if difference.lower_is_better else "drop"
    return f"No difference in “{difference.name}” was detected. A {way} of up to {amount} could have been missed."


def _is_comparable(verdict: Verdict, difference: Difference) -> bool:
    """Whether the pairs stand for the run. If not, this adds the doubt."""
    name = difference.name
    if difference.has_different_rulers:
        verdict.doubts.append(
            f"“{name}” was scored by different versions of its evaluator, with different parameters, "
            "or by different sources. Score the runs again."
        )
        return False
    wanted = _items_to_score(verdict.run, verdict.run.measure(name))
    if not difference.paired or 2 * difference.paired < wanted:
        verdict.doubts.append(f"Only {difference.paired} of {wanted} items have “{name}” in both runs, unedited.")
        return False
    return True


def _items_to_score(run: Results, measure: Measure | None) -> int:
    """All the run's items, except those that the measure's evaluator, or its gate, skipped."""
    evaluator_id = measure.ruler.evaluator_id if measure else None
    return sum(
        not own[0].unfinished
        or not any(one.evaluator_id == evaluator_id and not one.problem for one in own[0].unfinished)
        for own in run.items.values()
    )


def _check_judging(verdict: Verdict, outcome: Outcome) -> None:
    gaps = {"are pending": outcome.pending, "have an error": outcome.errors, "are not judged": outcome.unjudged}
    verdict.doubts += [f"In “{outcome.name}”, {n} of {outcome.total} pairs {gap}." for gap, n in gaps.items() if n]
    reasons = [outcome.judging.stopped] if outcome.judging.stopped else list(outcome.problems)[:3]
    verdict.doubts += [f"“{outcome.name}”: {reason[:300]}" for reason in reasons if any(gaps.values())]


def _apply(verdict: Verdict, limit: Limit) -> None:
    figure = _figure(verdict, limit.name) if limit.is_absolute else _worsening(verdict, limit)
    if figure is None:
        return
    found, allowed = f"{figure:.6g}", f"{limit.value:g}"
    sentence = {
        Kind.MIN: f"is {found}, and must be ≥ {allowed}",
        Kind.MAX: f"is {found}, and must be ≤ {allowed}",
        Kind.MAX_DROP: f"got worse by {max(figure, 0):.6g}, and may by {allowed} at most",
        Kind.MAX_REGRESSIONS: f"has {found} regressions, and may have {allowed} at most",
    }[limit.kind]
    (verdict.failures if limit.is_broken_by(figure) else verdict.remarks).append(f"“{limit.name}” {sentence}.")


def _figure(verdict: Verdict, name: str) -> float | None:
    """The run's mean, run-level score or win rate of that name. Where there is none to go by, this adds the doubt."""
    run = verdict.run
    measure = run.measure(name)
    judged = {one.name: one.win_rate for one, _ in verdict.comparison.pairwise} if verdict.comparison else {}
    if not measure or not measure.means:
        if (figure := (judged | run.run_numbers).get(name)) is None:
            numbers = [key for key, one in run.scores.items() if one.is_number]
            known = [*numbers, *run.run_numbers, *judged, LATENCY, *([] if run.cost is None else [COST])]
            verdict.doubts.append(f"The run has no number for “{name}”. It has {', '.join(known)}.")
        return figure
    if 2 * len(measure.means) < (wanted := _items_to_score(run, measure)):
        verdict.doubts.append(f"Only {len(measure.means)} of {wanted} items have “{name}”.")
        return None
    return None if measure.is_mixed and name == measure.name else measure.overall.mean


def _worsening(verdict: Verdict, limit: Limit) -> float | None:
    """The measured drop, or the number of regressions. Where there is none to go by, this adds the doubt."""
    name, comparison = limit.name, verdict.comparison
    if comparison is None:
        verdict.doubts.append(f"The limit on “{name}” needs a baseline.")
        return None
    before, after = comparison.baseline.run_numbers, comparison.candidate.run_numbers
    difference = {one.name: one for one in comparison.differences}.get(name) or comparison.difference(name)
    if difference is None and name in before and name in after:
        of_run = Difference(name, lower_is_better=name in verdict.run.lower_is_better)
        difference = of_run.pair(before, after, [name])
    elif difference is None:
        verdict.doubts.append(f"The runs do not both have a number for “{name}”.")
        return None
    elif not _is_comparable(verdict, difference):
        return None
    return difference.drop if limit.kind is Kind.MAX_DROP else len(difference.regressed)

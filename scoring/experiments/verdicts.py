"""Whether a run may be released. The page, the API and `evalhub gate` all show what `decide` says."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from evaluators.contract.values import DataType

from .comparison import CANNOT_TELL, UNDETECTED, WORSE, Comparison, Difference
from .limits import Kind, Limit
from .measures import Measure
from .pairwise.outcomes import Outcome
from .reruns import Rerun
from .results import COST, LATENCY, Results
from .skips import at_worst, empty_replies, skip_notes, skipping_more

PASSED, FAILED = "passed", "failed"
_GAPS = {"failed": "failed", "missing": "are missing", "errors": "have an evaluator's error"}
# A score that no more than this share of a run's items have is a stray one, such as a user's feedback on one trace.
_FEW = 0.2
_MIN_CLEAR_REGRESSIONS = 3
_SHOWN_LABELS = 5


@dataclass
class Verdict:
    """Any failure fails the run, whatever else is unknown. It passes only if there is no doubt either."""

    run: Results
    comparison: Comparison | None
    failures: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    undetected: list[Difference] = field(default_factory=list)
    awaits_scores: bool = False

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
        is_sending = any(run.is_running or run.is_mid_round for run in self.runs)
        return not (is_sending or self.awaits_scores or any(one.pending for one in judgings))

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
    """Judge a run alone, or a comparison's candidate. A pass must also hold when the results are read less kindly."""
    verdict = _assess(subject, limits)
    reruns = [Rerun(run) for run in verdict.runs if run.totals.replaced]
    for rerun in reruns:
        _note_rerun(verdict, rerun)
    if verdict.outcome == PASSED:
        _doubt_empty_replies(verdict, limits)
        for rerun in reruns:
            _doubt_blend(verdict, rerun, limits)
            _doubt_guess(verdict, rerun, limits)
    return verdict


def _instead(verdict: Verdict, run: Results, other: Results, limits: Sequence[Limit]) -> Verdict:
    """What the verdict would be with another reading of one of its runs."""
    if not (comparison := verdict.comparison):
        return _assess(other, limits)
    runs = (comparison.baseline, other) if run is verdict.run else (other, verdict.run)
    return _assess(Comparison(*runs), limits)


def _note_rerun(verdict: Verdict, rerun: Rerun) -> None:
    run = rerun.run
    if run is verdict.run and rerun.replaced_items:
        verdict.remarks.append(
            f"In “{run.experiment}”, running it again replaced the results of {rerun.replaced_items} items."
        )
    if rerun.earlier:
        verdict.remarks.append(
            f"In “{run.experiment}”, {len(rerun.earlier)} of {len(run.items)} items are from an earlier process."
        )


def _doubt_empty_replies(verdict: Verdict, limits: Sequence[Limit]) -> None:
    run = verdict.run
    skips = empty_replies(run, verdict.comparison.baseline if verdict.comparison else None)
    if skips and (failures := _instead(verdict, run, at_worst(run, skips), limits).failures):
        count = len({one.result_id for own in skips.values() for one in own})
        verdict.doubts.append(
            f"In “{run.experiment}”, the reply is empty in {count} {run.of_all}, so they were not judged. "
            f"If they count as the worst: {failures[0]}"
        )


def _doubt_blend(verdict: Verdict, rerun: Rerun, limits: Sequence[Limit]) -> None:
    """Results that are left from an earlier process must not carry a run that is made again and interrupted."""
    if not rerun.earlier:
        return
    run = rerun.run
    alone = _instead(verdict, run, run.without(rerun.earlier), limits)
    # A few items are too few for any test, but it is plain enough if most of them went from passing to failing.
    for name, one in alone.comparison.scores.items() if alone.comparison and run is verdict.run else ():
        lost = len(one.regressed) - len(one.improved)
        if lost >= _MIN_CLEAR_REGRESSIONS and 2 * lost > one.paired and alone.run.scores[name].is_binary:
            alone.failures.append(f"“{name}” regressed on {len(one.regressed)} of them.")
    if alone.failures:
        verdict.doubts.append(
            f"“{run.experiment}” blends processes, and the latest ran only {len(run.items) - len(rerun.earlier)}"
            f" items. By those alone: {alone.failures[0]} Run all of its items again."
        )


def _doubt_guess(verdict: Verdict, rerun: Rerun, limits: Sequence[Limit]) -> None:
    if not rerun.guessed:
        return
    run = rerun.run
    whole = Results(run.experiment, run.stated_lower, rerun.guessed)
    other = _instead(verdict, run, whole, limits)
    verdict.awaits_scores |= whole.is_running
    if reasons := other.failures + (other.doubts if run is verdict.run or whole.is_running else []):
        verdict.doubts.append(
            f"In “{run.experiment}”, {len(rerun.guessed)} results were replaced only because their sender paused. "
            f"If they are repetitions: {reasons[0]} Set service.instance.id to a random value in each process."
        )


def _assess(subject: Results | Comparison, limits: Sequence[Limit]) -> Verdict:
    verdict = Verdict(subject.candidate, subject) if isinstance(subject, Comparison) else Verdict(subject, None)
    for run in verdict.runs:
        _check_whole(verdict, run)
        verdict.remarks += skip_notes(run)
    _note_labels(verdict)
    if verdict.comparison:
        _compare(verdict, verdict.comparison, limits)
    elif not limits:
        verdict.doubts.append("There is no baseline and no threshold to judge the run by.")
    # A figure may still move while the run goes on.
    for limit in () if any(run.is_running for run in verdict.runs) else limits:
        _apply(verdict, limit)
    _check_directions(verdict, limits)
    verdict.doubts = list(dict.fromkeys(verdict.doubts))
    return verdict


def _check_whole(verdict: Verdict, run: Results) -> None:
    name, counts, of_all = f"“{run.experiment}”", run.counts, run.of_all
    gaps = _GAPS | {"pending": "are pending"} | ({"unscored": "have no score"} if run.scores else {})
    verdict.doubts += [f"In {name}, {n} {of_all} {gaps[state]}." for state, n in counts.items() if n and state in gaps]
    if run.arriving:
        verdict.doubts.append(f"In {name}, {run.arriving} new results still wait for a worker.")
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


def _check_directions(verdict: Verdict, limits: Sequence[Limit]) -> None:
    """A mistyped name would leave the real score the wrong way round."""
    run = verdict.run
    for name in sorted(set(run.stated_lower) - {limit.name for limit in limits}):
        if not run.measure(name) and name not in run.run_numbers:
            verdict.doubts.append(f"The run has no score “{name}”, of which lower is said to be better.")


def _note_labels(verdict: Verdict) -> None:
    changed = verdict.comparison.relabelled if verdict.comparison else {}
    for name in (name for name, measure in verdict.run.scores.items() if not measure.is_number):
        sides = [run.scores[name].overall.counts for run in verdict.runs[::-1] if name in run.scores]
        shares = [Counter({label: n / side.total() for label, n in side.items()}) for side in sides]
        shifts = (shares[-1] - shares[0]) | (shares[0] - shares[-1])
        listed = ", ".join(
            f"{str(label)[:60]} " + " to ".join(f"{side[label] * 100:.3g} %" for side in shares)
            for label, _ in (shifts or shares[-1]).most_common(_SHOWN_LABELS)
        )
        how = f"changed on {len(changed[name])} items" if name in changed else "is a category"
        verdict.remarks.append(f"“{name}” {how}: {listed}. Labels have no better and worse, so they fail no run.")


def _is_stray(run: Results, name: str) -> bool:
    measure = run.scores.get(name)
    return measure is not None and len(measure.means or measure.values) <= _FEW * len(run.items)


def _compare(verdict: Verdict, comparison: Comparison, limits: Sequence[Limit]) -> None:
    baseline, run = comparison.baseline, comparison.candidate
    if baseline.experiment == run.experiment:
        verdict.doubts.append("The run is its own baseline.")
    if baseline.experiment.origin != run.experiment.origin:
        verdict.remarks.append(
            f"The run is on {run.experiment.origin}, but the baseline on {baseline.experiment.origin}."
        )
    for one, other in ((baseline, run), (run, baseline)):
        own = [*(name for name, measure in one.scores.items() if name == measure.name), *one.run_numbers]
        lacking = [name for name in own if name not in other.scores and name not in other.run_numbers]
        for name in lacking:
            if _is_stray(one, name):
                verdict.remarks.append(f"Only a few items of “{one.experiment}” have “{name}”, so it is not compared.")
            else:
                verdict.doubts.append(f"“{other.experiment}” lacks the score “{name}”.")
    unfinished = {outcome.name for outcome, _ in comparison.pairwise if outcome.judged < outcome.total}
    needed = {one.name for one in comparison.differences if _is_needed(comparison, one.name)} - unfinished
    for difference in comparison.differences:
        _weigh(verdict, difference, is_needed=difference.name in needed)
    for outcome, _ in comparison.pairwise:
        _check_judging(verdict, outcome, comparison.successors.get(outcome.name))
    verdict.doubts += [
        f"“{one.name}” skipped significantly more than in the baseline: on {len(one.regressed)} items "
        f"it skipped more, and on {len(one.improved)} less."
        for one in skipping_more(comparison)
    ]
    if comparison.only_in_baseline and not run.experiment.dataset_id:
        verdict.doubts.append(f"{len(comparison.only_in_baseline)} items of the baseline are missing from the run.")
    if (
        not any(one.paired for one in comparison.differences if one.name in needed)
        and not limits
        and not verdict.doubts
    ):
        verdict.doubts.append("The runs have no scored items to compare.")
    limited = {limit.name for limit in limits if not limit.is_absolute}
    verdict.remarks += [
        f"The run-level score “{name}” went from {before:.4g} to {after:.4g}. "
        "A single figure cannot be tested, so only a limit on its drop can fail it."
        for name, after in run.run_numbers.items()
        if (before := baseline.run_numbers.get(name, after)) != after and name not in limited
    ]


def _is_needed(comparison: Comparison, name: str) -> bool:
    """Whether both runs have it as the score that counts. Any other may fail a run, but need not pass it."""
    runs = comparison.baseline, comparison.candidate
    counts = all((one := run.scores.get(name)) and one.name == name for run in runs)
    return name not in comparison.scores or (counts and not all(_is_stray(run, name) for run in runs))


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


def _check_judging(verdict: Verdict, outcome: Outcome, successor: str | None) -> None:
    judging = outcome.judging
    name = f"“{outcome.name}” by {judging.provider}/{judging.model}"
    if successor:
        verdict.remarks.append(f"{name} is incomplete. “{successor}” asked the same question, and takes its place.")
    elif outcome.judged < outcome.total:
        gaps = {"are pending": outcome.pending, "have an error": outcome.errors, "are not judged": outcome.unjudged}
        counts = " and ".join(f"{n} of {outcome.total} pairs {gap}" for gap, n in gaps.items() if n)
        remedy = f" Judge again by “{judging.criteria[:200]}”, or delete the judging on the comparison's page."
        verdict.doubts.append(f"In {name}, {counts}.{'' if outcome.pending else remedy}")
        reasons = [judging.stopped] if judging.stopped else list(outcome.problems)[:3]
        verdict.doubts += [f"“{outcome.name}”: {reason[:300]}" for reason in reasons]


def _apply(verdict: Verdict, limit: Limit) -> None:
    comparison = verdict.comparison
    if comparison and limit.name in comparison.successors:
        limit = limit._replace(name=comparison.successors[limit.name])
    measure = verdict.run.scores.get(limit.name)
    is_judging = comparison and any(one.name == limit.name for one, _ in comparison.pairwise)
    if not limit.fits_a_rate and (measure.data_type == DataType.BOOLEAN if measure else is_judging):
        verdict.doubts.append(
            f"The limit {limit.text} is refused: “{limit.name}” is a rate from 0 to 1. Write 5 % or 5 points as 0.05."
        )
        return
    figure = _figure(verdict, limit.name) if limit.is_absolute else _worsening(verdict, limit)
    if figure is None:
        return
    found, allowed = f"{figure:.6g}", f"{limit.value:g}"
    change = f"got {'worse' if figure > 0 else 'better'} by {abs(figure):.6g}" if figure else "did not change"
    sentence = {
        Kind.MIN: f"is {found}, and must be ≥ {allowed}",
        Kind.MAX: f"is {found}, and must be ≤ {allowed}",
        Kind.MAX_DROP: f"{change}, and may get worse by at most {allowed}",
        Kind.MAX_REGRESSIONS: f"has {found} regressions, and may have at most {allowed}",
    }[limit.kind]
    if limit.is_broken_by(figure):
        verdict.failures.append(f"Limit broken: “{limit.name}” {sentence}.")
    else:
        verdict.remarks.append(f"Limit met: “{limit.name}” {sentence}.")


def _figure(verdict: Verdict, name: str) -> float | None:
    """The run's mean, run-level score or win rate of that name. Where there is none to go by, this adds the doubt."""
    run = verdict.run
    measure = run.measure(name)
    judged = {one.name: one.win_rate for one, _ in verdict.comparison.pairwise} if verdict.comparison else {}
    if not measure or not measure.means:
        if (figure := (judged | run.run_numbers).get(name)) is None:
            numbers = [key for key, one in run.scores.items() if one.is_number]
            known = [*numbers, *run.run_numbers, *judged, LATENCY, *([] if run.totals.cost is None else [COST])]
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

"""What unsaved code would do to stored observations, beside what the saved version does. Nothing is stored."""

import time
from dataclasses import dataclass

from evaluators.contract.cases import same_value, verdict
from evaluators.contract.results import Result
from evaluators.contract.samples import Sample
from evaluators.drafts import Draft
from evaluators.models import Evaluator
from scoring.executions.evaluation import evaluate
from scoring.executions.targets import Target, load_targets
from scoring.scores.summaries import Summary, summarize_results

from .places import Place

_SECONDS = 15
_MAX_CHUNK_SIZE = 16 * 2**20

# Of the scores that differ, name → value. Or "skipped", or "error".
Verdict = dict[str, object] | str


@dataclass
class Change:
    observation_id: int
    sample: Sample
    before: Verdict
    after: Verdict


@dataclass
class ErrorGroup:
    message: str
    line: int | None
    first_observation_id: int
    count: int = 0
    # Of these, how many the saved version does not end in an error on.
    new: int = 0


@dataclass
class Impact:
    # Up to the program's `preview_limit`. Fewer are evaluated if the time runs out.
    matching: int
    evaluated: int
    after: Summary
    before: Summary | None
    errors: list[ErrorGroup]
    changes: list[Change]

    @property
    def new_errors(self) -> list[ErrorGroup]:
        return [group for group in self.errors if group.new]


def preview_impact(draft: Draft, saved: Evaluator | None, place: Place) -> Impact:
    """Both the draft and the saved version run on the place's targets, with its overrides."""
    owner = draft.program.owner
    newest = place.newest_targets(owner, draft.program.preview_limit)
    named = [(draft.program, draft.name)] + ([(saved.current.program, saved.name)] if saved else [])
    programs = [(place.run_here(program), name) for program, name in named]
    deadline = time.monotonic() + _SECONDS
    after: list[Result] = []
    before: list[Result] = []
    errors: dict[tuple[str, int | None], ErrorGroup] = {}
    changes = []
    for targets in _chunks(newest):
        loaded = load_targets(owner, targets, [program for program, _ in programs])
        ids = [target.observation_id for target, one in zip(targets, loaded, strict=True) if one]
        samples = [one.sample for one in loaded if one]
        runs = []
        for index, (program, name) in enumerate(programs):
            seconds = (deadline - time.monotonic()) / (len(programs) - index)
            runs.append(evaluate(program, name, samples, seconds=seconds))
            samples = samples[: len(runs[-1])]
        for pk, sample, new, old in zip(ids, samples, runs[0], runs[-1], strict=False):
            after.append(new)
            before.append(old)
            if failure := new.failure:
                where = failure.message, failure.line
                group = errors.setdefault(where, ErrorGroup(*where, pk))
                group.count += 1
                group.new += not old.failure
            if difference := _difference(old, new):
                changes.append(Change(pk, sample, *difference))
        if len(samples) < len(ids) or time.monotonic() > deadline:
            break
    commonest_first = sorted(errors.values(), key=lambda group: -group.count)
    of_saved = summarize_results(before) if saved else None
    return Impact(len(newest), len(after), summarize_results(after), of_saved, commonest_first, changes)


def _chunks(targets: list[Target]) -> list[list[Target]]:
    chunks: dict[int, list[Target]] = {}
    total = 0
    for target in targets:
        total += target.size
        chunks.setdefault(total // _MAX_CHUNK_SIZE, []).append(target)
    return list(chunks.values())


def _difference(old: Result, new: Result) -> tuple[Verdict, Verdict] | None:
    before, after = ("error" if result.failure else verdict(result) for result in (old, new))
    if isinstance(before, dict) and isinstance(after, dict):
        names = [name for name in before | after if not same_value(before.get(name), after.get(name))]
        before, after = ({name: side[name] for name in names if name in side} for side in (before, after))
    return None if before == after else (before, after)

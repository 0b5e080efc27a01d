"""One page of a comparison's items, with their texts."""

import difflib
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from evalhub.lib.text import readable
from evalhub.traces.conversation import input_preview, replace_attachments
from evalhub.traces.models import Content, Observation
from evaluators.contract.values import DataType

from ..comparison import Comparison
from ..pairwise.outcomes import Answer
from ..results import Result, Results

_MAX_SHOWN = 3000
_MAX_REPETITIONS = 20
# Below this share of common words, marking the differences only makes a text hard to read.
_MIN_LIKENESS = 0.3


class ShownScore(NamedTuple):
    name: str
    value: bool | float | str
    # This is "improved", "regressed", "changed" for a label, or empty.
    change: str = ""


class Repetition(NamedTuple):
    """It has no `span` while it is pending."""

    result: Result
    span: Observation | None
    parts: list[tuple[str, str]]
    scores: list[ShownScore]


class ShownJudging(NamedTuple):
    name: str
    state: str
    # With the baseline's reply first, and with the candidate's first.
    answers: list[Answer]


@dataclass
class Cell:
    """One item in one run. It has no repetitions if the run left it out."""

    repetitions: list[Repetition]
    total: int
    is_edited: bool = False
    # Each score over all the repetitions, if there are several.
    summary: list[ShownScore] = field(default_factory=list)
    judgings: list[ShownJudging] = field(default_factory=list)


class ItemRow(NamedTuple):
    id: str
    cells: list[Cell]
    input: str
    expected: str
    # Whole, for the files in it.
    input_text: str | None


def word_diff(before: str, after: str) -> list[tuple[str, str]]:
    """The new text in parts, each "same" or "added", with what was "removed" between them."""
    old, new = (re.findall(r"\w+\s*|\W", text) for text in (before, after))
    matcher = difflib.SequenceMatcher(None, old, new)
    if matcher.ratio() < _MIN_LIKENESS and len(new) > 10:
        return [("same", after)]
    parts = []
    for kind, old_start, old_end, start, end in matcher.get_opcodes():
        parts += [("removed", "".join(old[old_start:old_end]))] if kind in ("replace", "delete") else []
        parts += [("same" if kind == "equal" else "added", "".join(new[start:end]))] if kind != "delete" else []
    return parts


def _text(text: str | None) -> str:
    whole = replace_attachments(readable(text or ""), lambda one: f"[{one.kind}]")
    return whole if len(whole) <= _MAX_SHOWN else whole[:_MAX_SHOWN] + "…"


def item_rows(keys: list[str], runs: list[Results], comparisons: list[Comparison], *, with_diff: bool) -> list[ItemRow]:
    shown = [{key: run.items.get(key, [])[:_MAX_REPETITIONS] for key in keys} for run in runs]
    ids = [one.observation_id for of_run in shown for own in of_run.values() for one in own]
    spans = Observation.objects.select_related("content").in_bulk(filter(None, ids))
    judged = {one: one.with_reasoning(keys) for comparison in comparisons for one, _ in comparison.pairwise}
    rows = []
    for key in keys:
        present = [(one, spans[one.observation_id]) for own in shown for one in own[key] if one.observation_id in spans]
        baseline = next((span for one, span in present if one in shown[0][key] and not one.is_failed), None)
        cells = []
        for run, own, comparison in zip(runs, shown, [None, *comparisons], strict=True):
            cell = Cell([], len(run.items.get(key, ())))
            for result in own[key]:
                span = spans.get(result.observation_id or 0)
                parts = [("same", output := _text(span.content.output if span else ""))]
                if with_diff and comparison and baseline and span and not result.is_failed:
                    parts = word_diff(_text(baseline.content.output), output)
                scores = _scores(run, comparison if cell.total == 1 else None, key, result)
                cell.repetitions.append(Repetition(result, span, parts, scores))
            cell.summary = _summary(run, comparison, key) if cell.total > 1 else []
            if comparison:
                cell.is_edited = key in comparison.edited
                outcomes = [one for one, _ in comparison.pairwise if key in one.states]
                cell.judgings = [ShownJudging(one.name, one.states[key], judged[one][key]) for one in outcomes]
            cells.append(cell)
        first = present[0][1].content if present else Content()
        rows.append(ItemRow(key, cells, input_preview(first.input), _text(first.expected_output), first.input))
    return rows


def _change(comparison: Comparison | None, name: str, key: str) -> str:
    if comparison and key in comparison.relabelled.get(name, ()):
        return "changed"
    if not comparison or not (difference := comparison.scores.get(name)) or difference.has_different_rulers:
        return ""
    return "improved" if key in difference.improved else "regressed" if key in difference.regressed else ""


def _scores(run: Results, comparison: Comparison | None, key: str, result: Result) -> list[ShownScore]:
    return [
        ShownScore(name, bool(value) if one.data_type == DataType.BOOLEAN else value, _change(comparison, name, key))
        for name, one in run.scores.items()
        if (value := one.values.get(key, {}).get(result.pk)) is not None
    ]


def _summary(run: Results, comparison: Comparison | None, key: str) -> list[ShownScore]:
    found = []
    for name, measure in run.scores.items():
        if key in measure.means:
            own = measure.values[key].values()
            value = f"{sum(own):g} of {len(own)}" if measure.is_binary else f"mean {measure.means[key]:.4g}"
            found.append(ShownScore(name, value, _change(comparison, name, key)))
    return found

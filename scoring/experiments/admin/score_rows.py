"""The table of each score in each run, as a whole and broken down by the items' metadata."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from django.db.models import TextField
from django.db.models.functions import Cast

from evalhub.lib.text import decode, flatten
from evalhub.media.attached import without_attachments
from evalhub.traces.models import Content
from scoring.scores.summaries import Distribution

from ..comparison import Comparison, Difference, correct
from ..measures import Measure, Reliability
from ..results import Results

_MAX_GROUPS = 20
_KEYS_FROM = 200


class ScoreCell(NamedTuple):
    found: Distribution | None
    difference: Difference | None
    # These are only for the whole run.
    measure: Measure | None = None
    reliability: Reliability | None = None


class ScoreRow(NamedTuple):
    """One score in each run, with its difference from the baseline. In a breakdown it covers one group of items."""

    name: str
    cells: list[ScoreCell]
    group: str = ""
    lower_is_better: bool = False

    @property
    def measure(self) -> Measure | None:
        return next((cell.measure for cell in self.cells if cell.measure), None)


def score_row(name: str, runs: list[Results], comparisons: list[Comparison]) -> ScoreRow:
    differences = [None, *(comparison.scores.get(name) for comparison in comparisons)]
    cells = [
        ScoreCell(run.distributions.get(name), difference, run.scores.get(name), run.reliability(name))
        for run, difference in zip(runs, differences, strict=True)
    ]
    lower = any(cell.measure and cell.measure.name in runs[0].lower_is_better for cell in cells)
    return ScoreRow(name, cells, lower_is_better=lower)


def breakdown(runs: list[Results], comparisons: list[Comparison], names: list[str], by: str) -> dict[str, object]:
    """The items in groups, by one key of their metadata. Where the runs' differ, the later column's holds."""
    metadata: dict[str, dict[str, str]] = defaultdict(dict)
    flat = cache(_flat)
    for run in runs:
        keys = {own[0].observation_id: key for key, own in run.items.items()}
        contents = Content.objects.filter(observation__run_items__experiment=run.experiment)
        for pk, text in contents.values_list("pk", Cast("item_metadata", TextField()))[: None if by else _KEYS_FROM]:
            if pk in keys:
                metadata[keys[pk]] |= flat(text)
    groups = defaultdict(set)
    for key in {key for run in runs for key in run.items} if by else ():
        groups[metadata[key].get(by, "(none)")].add(key)
    largest = sorted(groups.items(), key=lambda pair: (-len(pair[1]), pair[0]))[:_MAX_GROUPS]
    rows = [_group_row(name, label, own, runs, comparisons) for name in names for label, own in largest]
    for column in range(1, len(runs)) if rows else ():
        correct([difference for row in rows if (difference := row.cells[column].difference)])
    fields = sorted({field for data in metadata.values() for field in data})[:100]
    return {"by": by, "metadata_keys": fields, "group_rows": rows, "more_groups": len(groups) - len(largest)}


def _flat(metadata: str | None) -> dict[str, str]:
    data = decode(metadata)
    return flatten(without_attachments(data)) if isinstance(data, dict) else {}


def _group_row(name: str, label: str, keys: set[str], runs: list[Results], comparisons: list[Comparison]) -> ScoreRow:
    found = [run.scores[name].distribution(keys) if name in run.scores else None for run in runs]
    differences = [None, *(one.difference(name, keys) for one in comparisons)]
    return ScoreRow(name, [ScoreCell(*pair) for pair in zip(found, differences, strict=True)], label)

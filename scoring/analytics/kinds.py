"""What a selection holds, told by the roll-ups where those can tell, since it may be millions of scores."""

from collections import defaultdict

from django.db.models import Value

from scoring.scores.selection import ScoreSelection

from .listing import EVER, NEVER
from .rollups.cells import Kind, Tally, cells_of
from .rollups.reading import Sums

_SUMMED = ("name", "source", "variant", "data_type", "evaluator_id")


def kinds_of(selection: ScoreSelection) -> dict[Kind, Tally]:
    """The sums of its scores of each kind."""
    plain = ScoreSelection(project_id=selection.project_id)
    given = {field: value for field in _SUMMED if (value := getattr(selection, field)) is not None}
    start, end = selection.start or EVER, selection.end or NEVER
    if start < end and selection.where(**dict.fromkeys([*_SUMMED, "start", "end"]), with_trials=False) == plain:
        cells = Sums(selection.project_id, [start, end], selection.with_trials).cells("", 0, **given)
    else:
        cells = cells_of(selection.scores(), Value(0), [""])
    kinds: dict[Kind, Tally] = defaultdict(Tally)
    for cell in cells:
        kinds[cell.kind] += cell.tally
    return {kind: tally for kind, tally in kinds.items() if tally.n}


def size_of(selection: ScoreSelection) -> int:
    return sum(tally.n for tally in kinds_of(selection).values())

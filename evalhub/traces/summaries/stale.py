"""What the summaries do not describe at present, so that it has to be read from the observations."""

from collections.abc import Collection, Iterable
from typing import Literal

from django.db.models import F, Q, QuerySet

from evalhub.db.planner import of_project

from ..filters.columns import any_of
from ..models import Observation
from .bitmaps import ids_of
from .models import Filling, Mark

GroupColumn = Literal["trace_id", "session_id"]

# With more stale blocks or groups than this, going by the summaries for the others gains little.
_MAX_BLOCKS = 200
MAX_GROUPS = 30_000


def looked_up(project_id: int, rows: QuerySet[Observation]) -> QuerySet[Observation]:
    """Those of the project. The sum keeps a planner from reading the whole project instead of the rows' ids."""
    return rows.alias(own_project=F("project") + 0).filter(own_project=project_id)


def rows_in(project_id: int, blocks: Iterable[int]) -> QuerySet[Observation]:
    ranges = [Q(pk__range=(ids.start, ids.stop - 1)) for ids in map(ids_of, blocks)]
    return looked_up(project_id, Observation.objects.filter(any_of(ranges or [Q(pk__in=[])])))


def marked_blocks(project_id: int) -> set[int] | None:
    """None if the project has no summaries yet, as a small one never has."""
    if not Filling.objects.filter(pk=project_id).exists():
        return None
    marks = Mark.objects.filter(of_project(project_id), block__gte=0)
    return set(marks.values_list("block", flat=True).distinct())  # type: ignore[arg-type]


def groups_in(project_id: int, blocks: Collection[int], column: GroupColumn) -> QuerySet[Observation, str]:
    return rows_in(project_id, blocks).values_list(column, flat=True).distinct()


def stale_ids(project_id: int, column: GroupColumn) -> set[str] | None:
    """The traces or the sessions whose summaries are missing or wrong. None if that is all of them, or too many."""
    if (blocks := marked_blocks(project_id)) is None or len(blocks) > _MAX_BLOCKS:
        return None
    marked = Mark.objects.filter(of_project(project_id), block=None).values_list(column, flat=True).distinct()
    ids = {*marked[: MAX_GROUPS + 1], *groups_in(project_id, blocks, column)[: MAX_GROUPS + 1]}
    return ids - {""} if len(ids) <= MAX_GROUPS else None

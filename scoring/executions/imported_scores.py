"""The scores that evaluators gave before an import. They have no execution, so their name tells what replaces them."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from evalhub.db import Given, Prepared, among
from evalhub.lib.ids import parse_id
from scoring.models import Score
from scoring.scores.models import ScoreQuerySet

Row = dict[str, Any]

_TARGET = ("trace_id", "span_id", "session_id", "name")
_COLUMNS = ("id", "sent_id", "variant", "metadata", *_TARGET)


def _queries(column: str, **condition: str) -> tuple[Prepared, Prepared]:
    """For the evaluators' current scores on some targets: the imported ones, and all."""

    def current() -> ScoreQuerySet:
        on = {f"{column}__one_of": Given("ids"), **condition}
        return Score.objects.filter(project_id=Given("project"), source="EVAL", superseded=False, **on)

    imported = Prepared(lambda: current().filter(evaluator=None, execution=None).values("id"))
    return imported, Prepared(lambda: current().values(*_COLUMNS))


# The condition on sessions is that of their partial index.
_QUERIES = {"trace_id": _queries("trace_id"), "session_id": _queries("session_id", session_id__gt="")}


def supersede_imported(project_id: int, stored: Collection[Row]) -> None:
    """Retire the replaced ones on the targets of scores that were just stored. Within a transaction on SCORES."""
    rivals = defaultdict(list)
    for column, (imported, all_of) in _QUERIES.items():
        ids = {row[column] for row in stored} - {""}
        if ids and imported(project=project_id, ids=ids):
            for row in all_of(project=project_id, ids=ids):
                variant = row["variant"] or (_origin(row, "variant") if row["sent_id"] else "")
                rivals[(variant, *(row[name] for name in _TARGET))].append(row)
    replaced = [row["id"] for rows in rivals.values() for row in rows if any(_replaces(one, row) for one in rows)]
    if replaced:
        Score.objects.filter(among("pk", replaced)).update(superseded=True)


def _replaces(other: Row, row: Row) -> bool:
    """A score that was given here does, and so does one from a later execution of the same evaluator at the source."""
    if not row["sent_id"] or not other["sent_id"]:
        return bool(row["sent_id"])
    earlier, later = (parse_id(_origin(one, "job_execution_id")) for one in (row, other))
    return _origin(row, "evaluator_id") == _origin(other, "evaluator_id") != "" and earlier < later


def _origin(row: Row, key: str) -> str:
    """Another evalhub says in a score's metadata where it came from."""
    return str((row["metadata"] or {}).get(key, ""))

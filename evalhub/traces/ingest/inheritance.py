"""A plain exporter sets user, session, tags and trace name on the root alone. They hold for its children too.

What a trace event says holds for all of the trace's observations in the same way, and so does its release.
"""

from typing import Any

from evalhub.db import Given, Prepared
from evalhub.projects.models import Project

from ..models import Observation

_NOTHING: dict[str, Any] = {"user_id": "", "session_id": "", "trace_name": "", "tags": []}
_NOTHING_SAID = _NOTHING | {"release": ""}
TRACE_FIELDS = tuple(_NOTHING_SAID)
# Each child gets a copy of its root's values, so a longer one stays the root's alone.
MAX_INHERITED_LENGTH = 10_000

Row = dict[str, Any]


def _query(*, is_root: bool) -> Prepared:
    return Prepared(
        lambda: (
            Observation.objects.roots(is_root)
            .sent()
            .filter(project_id=Given("project"), trace_id__one_of=Given("traces"))
            .values("id", "trace_id", "span_id", "parent_span_id", "start_time", *TRACE_FIELDS)
        )
    )


_stored_roots, _stored_children = _query(is_root=True), _query(is_root=False)


def hand_down(project: Project, before: dict[str, Row], after: dict[str, Row], with_content: set[str]) -> list[Row]:
    """Return the stored rows that change with the labels of their traces, and a row of each trace `with_content`."""
    news = {
        trace: (new, old)
        for trace, labels in after.items()
        if (new := _said(labels)) != (old := _said(before.get(trace, {})))
    }
    traces = news.keys() | with_content
    rows = [row for query in (_stored_children, _stored_roots) for row in query(project=project.pk, traces=traces)]
    changed = [row for row in rows if row["trace_id"] in news and _inherit(row, *news[row["trace_id"]])]
    # The arrival of any row brings its trace before the rules again.
    unheard = with_content - {row["trace_id"] for row in changed}
    return [*changed, *{row["trace_id"]: row for row in rows if row["trace_id"] in unheard}.values()]


def inherit_trace_fields(project: Project, arriving: list[Row], labels: dict[str, Row]) -> list[Row]:
    """Complete the arriving rows from their traces' labels and roots. Return the stored rows that a root changes."""
    for row in arriving if labels else ():
        _inherit(row, _said(labels.get(row["trace_id"], {})), _NOTHING_SAID)
    arriving_keys = {_key(row) for row in arriving}
    stored_roots = _stored_roots(project=project.pk, traces={row["trace_id"] for row in arriving})
    before = _heritages(stored_roots)
    after = _heritages(
        [*(row for row in stored_roots if _key(row) not in arriving_keys), *(row for row in arriving if row["is_root"])]
    )
    for row in arriving:
        if not row["is_root"] and (root := after.get(row["trace_id"], _NOTHING)) != _NOTHING:
            _inherit(row, root, _NOTHING)

    news = [trace for trace, root in after.items() if root != before.get(trace, _NOTHING)]
    children = _stored_children(project=project.pk, traces=news) if news else []
    return [
        row
        for row in children
        if _key(row) not in arriving_keys
        and _inherit(row, after[row["trace_id"]], before.get(row["trace_id"], _NOTHING))
    ]


def _key(row: Row) -> tuple[str, str]:
    return row["span_id"], row["trace_id"]


def _said(labels: Row) -> Row:
    return _heritage(_NOTHING_SAID | labels, _NOTHING_SAID)


def _heritage(root: Row, empty: Row = _NOTHING) -> Row:
    return {
        field: value if (value := root[field]) and len(str(value)) <= MAX_INHERITED_LENGTH else nothing
        for field, nothing in empty.items()
    }


def _heritages(roots: list[Row]) -> dict[str, Row]:
    """What each trace passes on. Of several roots, the one without a parent counts, else the earliest."""
    ranked = sorted(roots, key=lambda row: (bool(row["parent_span_id"]), row["start_time"], row["span_id"]))
    return {row["trace_id"]: _heritage(row) for row in reversed(ranked)}


def _inherit(child: Row, root: Row, former_root: Row) -> bool:
    """A child's own values stay. Those that it has in common with the root as it was follow the root as it is."""
    was = [child[field] for field in root]
    for field in root:
        former = former_root[field]
        if field == "tags":
            own = [tag for tag in child["tags"] if tag in root["tags"] or tag not in former]
            child["tags"] = list(dict.fromkeys(own + root["tags"]))
        elif child[field] in ("", former):
            child[field] = root[field]
    return [child[field] for field in root] != was

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone

from evalhub.db import delete_in_steps
from evalhub.projects.models import Project

from ..models import Assembly
from .mapping import map_span
from .otlp import Span
from .pieces import Merged

_UNCLAIMED_DAYS = 7


class Waiting(NamedTuple):
    """The pieces of a span that has not come."""

    pk: int
    trace_id: str
    span_id: str
    parent_span_id: str


def waiting_pieces_of(project: Project, user_ids: Collection[str]) -> list[Waiting]:
    """Those that name the user, and then those without a trace that are their parents or children."""
    rows = Assembly.objects.filter(project=project, unclaimed_since__isnull=False)
    found, others = list[Waiting](), list[Waiting]()
    for *fields, packed in rows.values_list(*Waiting._fields, "packed").iterator(20):
        if _users_in(bytes(packed)).intersection(user_ids):
            found.append(Waiting(*fields))
        elif not (other := Waiting(*fields)).trace_id:
            others.append(other)
    near = found
    while ids := {span_id for one in near for span_id in (one.span_id, one.parent_span_id)} - {""}:
        near = [one for one in others if one.span_id in ids or one.parent_span_id in ids]
        others = list(set(others) - set(near))
        found = found + near
    return found


def _users_in(packed: bytes) -> set[str]:
    """A log record has attributes of its own, which are read as a span's are."""
    users = set()
    if merged := Merged.unpack(packed, None):
        for span in [merged.span("", ""), *(Span("", "", attributes=log.attributes) for log in merged.logs)]:
            with suppress(ValueError):
                users.add(map_span(replace(span, start_ns=time.time_ns())).row["user_id"])
    return users


def forget_unclaimed_pieces(project: Project) -> None:
    """Delete the updates and log records whose span never came."""
    days = min(project.retention_days or _UNCLAIMED_DAYS, _UNCLAIMED_DAYS)
    delete_in_steps(Assembly.objects.filter(project=project, unclaimed_since__lt=timezone.now() - timedelta(days=days)))

"""Decides for each record whether it is written, and remembers the outcome. Every kind of record goes through here."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, ClassVar, TypeVar

from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db import DataError, IntegrityError
from django.db.models import QuerySet
from django.utils import timezone
from rest_framework.exceptions import APIException

from evalhub.datasets.models import fingerprint
from evalhub.db import among, insert_rows, update_rows, write_transaction
from evalhub.lib.ids import parse_id
from evalhub.lib.limits import OverLimitError
from evalhub.masking.masks import mask_of
from evalhub.projects.models import Project
from scoring.langsmith.reading import read_time

from .models import DELETIONS, Copy, mark, of_all_sources, short_key
from .remote import Json, Remote, SourceError

T = TypeVar("T")

IMPORTS = "imports"
KEPT = "This project had it already, and its own was kept."
EDITED = "It was edited here, so the source's version was not written over it."
DELETED = "It was deleted here after an earlier import, and stays deleted."
OF_DELETED = "It belongs to a trace or a session that was deleted here."
# The state of a row that is being written. After a kill, it shows that the row is the import's own.
_WRITING = "writing"
_REMEMBERED = ("local_id", "digest", "state", "problem")
# What a record of an unexpected shape, or one that a service refuses, ends in.
_FAULTS = (
    *(ValidationError, APIException, ObjectDoesNotExist, OverLimitError, SourceError, DataError, IntegrityError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError),
)


@dataclass
class Change:
    """A record on its way in."""

    record: Json
    # The id of its row here. `write` sets it if the row is new and gets a number.
    local_id: str = ""
    is_here: bool = False
    # What is wrong with it, or with a part of it. The next import tries such a record again.
    problem: str = ""


class Kind:
    """One kind of record: how it is recognised, and how it is written."""

    name: ClassVar[str]
    # How many records `write` takes at once.
    step: ClassVar[int] = 1
    # The fields that differ between answers although the record is the same.
    volatile: ClassVar[tuple[str, ...]] = ()
    # Whether a row here can differ from its record by a local change, which is then left alone.
    is_guarded: ClassVar[bool] = True

    def __init__(self, copier: "Copier") -> None:
        self.copier, self.project, self.remote = copier, copier.project, copier.remote

    def key(self, given: Json) -> str:
        """The record's id at the source."""
        return str(given["id"])

    def read(self, given: Json) -> Json:
        """The record in the shape that the other methods take."""
        return given

    def find(self, record: Json) -> str:
        """The id that the record has here or would get. It is empty if only `write` can tell."""
        return self.key(record)

    def owner(self, record: Json) -> str:
        """The mark of the trace, the span or the session whose deletion keeps the record away."""
        return ""

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        """For each of these rows that exists, what a local change would alter."""
        raise NotImplementedError

    def write(self, changes: Sequence[Change]) -> None:
        """Writing a record twice must double nothing. After an error, the records are tried again in smaller groups."""
        for change in changes:
            change.local_id = self.write_one(change)

    def write_one(self, change: Change) -> str:
        """Return the local id."""
        raise NotImplementedError


def owner_among(project: Project, trace_id: object, span_id: object = None, session_id: object = None) -> str:
    """`Kind.owner` for a record that names these. A session is deleted once it has no trace left."""
    if trace_id or span_id:
        return mark("trace", trace_id) if trace_id else mark("span", span_id)
    session = session_id and mask_of(project.pk).id(str(session_id))
    is_gone = session and not project.observations.in_sessions().filter(session_id=session).exists()
    return mark("session", session) if is_gone else ""


class Copier:
    """Copies records from one source into one project."""

    def __init__(self, project: Project, remote: Remote, source: str) -> None:
        self.project, self.remote, self.source = project, remote, source
        # How many records of each kind this process has written.
        self.written: Counter[str] = Counter()
        # Where the source describes its files.
        self.files_path = "/api/public/media"

    def copies(self, kind: type[Kind]) -> QuerySet[Copy]:
        return Copy.objects.filter(project=self.project, source=self.source, kind=kind.name)

    def local_ids(self, kind: type[Kind], keys: Iterable[object]) -> dict[str, str]:
        """By the source's ids, for those records that have had a row here."""
        copies = self.copies(kind).filter(key__in={str(key) for key in keys if key}).exclude(local_id="")
        return dict(copies.values_list("key", "local_id"))

    def local_number(self, kind: type[Kind], key: object) -> int:
        """The primary key of a record's row, or 0, which no row has."""
        return parse_id(self.local_ids(kind, [key]).get(str(key), ""))

    def copy(self, kind_class: type[Kind], records: Iterable[Any]) -> list[Any]:
        """Write those that are new or changed, and return those that had a problem. Call this outside transactions."""
        kind = kind_class(self)
        return [given for step in in_steps(records, kind.step) for given in self._copy(kind, step)]

    def copy_in_rounds(self, kind: type[Kind], records: Iterable[Any]) -> None:
        """For records that may need one another, and come in any order."""
        left, before = self.copy(kind, records), None
        while left and (outcomes := list(self.copies(kind).order_by("pk").values_list("state", "digest"))) != before:
            left, before = self.copy(kind, left), outcomes

    def _copy(self, kind: Kind, records: list[Any]) -> list[Any]:
        given = {_key(kind, one): one for one in records}
        known = self.copies(type(kind)).filter(key__in=given).values("id", "key", *_REMEMBERED)
        rows: dict[str, Json] = {key: {"key": key} | dict.fromkeys(_REMEMBERED, "") for key in given}
        rows |= {row["key"]: dict(row) for row in known}
        changes, digests, owners = {}, {}, {}
        deletions = of_all_sources(self.project, DELETIONS)
        has_deletions = deletions.exists()
        for key, one in given.items():
            try:
                record = kind.read(one)
                digests[key] = fingerprint({name: record[name] for name in record.keys() - kind.volatile})
                if digests[key] != rows[key]["digest"] or not kind.is_guarded:
                    was_written = rows[key]["state"] and rows[key]["local_id"]
                    changes[key] = Change(record, rows[key]["local_id"] if was_written else kind.find(record))
                    owners[key] = kind.owner(record) if has_deletions else ""
            except _FAULTS as error:
                changes[key] = Change({}, rows[key]["local_id"], problem=reason(error))
        if not changes:
            return []

        before, allowed = _states(kind, changes.values()), {}
        gone = set(deletions.filter(key__in=set(owners.values()) - {""}).values_list("key", flat=True))
        for key, change in changes.items():
            row, change.is_here = rows[key], change.local_id in before
            if kind.is_guarded:
                change.problem = change.problem or _objection(row["state"], before.get(change.local_id))
            if owners.get(key) in gone and not change.is_here:
                change.problem = DELETED if row["state"] else OF_DELETED
            row.update(local_id=change.local_id, digest="", problem=change.problem)
            if not change.problem:
                allowed[key], row["state"] = change, _WRITING
        self._remember(kind, [rows[key] for key in changes])

        _write(kind, list(allowed.values()))
        after = _states(kind, allowed.values())
        ids = dict(self.copies(type(kind)).filter(key__in=allowed).values_list("key", "id"))
        for key, change in allowed.items():
            rows[key].update(id=ids[key], local_id=change.local_id, problem=change.problem)
            rows[key].update(state=after.get(change.local_id, ""), digest="" if change.problem else digests[key])
            self.written[kind.name] += not change.problem and (kind.is_guarded or not change.is_here)
        self._remember(kind, [rows[key] for key in allowed])
        return [given[key] for key, change in allowed.items() if change.problem]

    def _remember(self, kind: Kind, rows: list[Json]) -> None:
        """A reason may quote the record, so it is masked too."""
        mask, new, known = mask_of(self.project.pk), [], []
        for row in rows:
            values = {name: row[name] for name in _REMEMBERED}
            values["problem"] = row["problem"] and mask.text(row["problem"])[:500]
            if "id" in row:
                known.append({"id": row["id"]} | values)
            else:
                new.append({"key": row["key"]} | values)
        with write_transaction(self.project.pk, IMPORTS):
            insert_rows(Copy, new, shared={"project_id": self.project.pk, "source": self.source, "kind": kind.name})
            update_rows(Copy, known)


def _key(kind: Kind, given: Any) -> str:
    """A record without an id is known by its content."""
    with suppress(*_FAULTS):
        return short_key(kind.key(given))
    return fingerprint(given)


def _states(kind: Kind, changes: Iterable[Change]) -> dict[str, str]:
    ids = {change.local_id for change in changes} - {""}
    return {id: fingerprint(repr(state)) for id, state in kind.states(ids).items()} if ids else {}


def _objection(left: str, found: str | None) -> str:
    """Why a row must not be written, given the state in which an import left it and the one that it has now."""
    if left == _WRITING or left == (found or ""):
        return ""
    return DELETED if found is None else EDITED if left else KEPT


def _write(kind: Kind, changes: list[Change]) -> None:
    try:
        if changes:
            kind.write(changes)
    except _FAULTS as error:
        if len(changes) == 1:
            changes[0].problem = reason(error)
        else:
            _write(kind, changes[: len(changes) // 2])
            _write(kind, changes[len(changes) // 2 :])


def reason(error: Exception) -> str:
    match error:
        case ValidationError():
            return " ".join(error.messages)
        case APIException():
            return " ".join(_sentences(error.detail))
        case IntegrityError():
            return "It has the id or the name of something else in this project."
        case DataError():
            return "One of its values is too long or too large to be stored."
        case KeyError():
            return f"It lacks the field {error}."
        case TypeError() | AttributeError() | IndexError():
            return f"It does not have the documented shape ({error})."
    return str(error) or type(error).__name__


def _sentences(detail: object, field: str = "") -> Iterator[str]:
    if isinstance(detail, dict | list):
        for name, inner in detail.items() if isinstance(detail, dict) else enumerate(detail):
            yield from _sentences(inner, name if isinstance(name, str) else field)
    else:
        yield f"{field}: {detail}" if field else str(detail)


def in_steps(values: Iterable[T], size: int) -> Iterator[list[T]]:
    left = iter(values)
    while step := list(islice(left, size)):
        yield step


def date_of(record: Json, *names: str) -> datetime:
    """The first of these times that the record has, or else the present. Raises ValueError."""
    return next((read_time(record[name]) for name in names if record.get(name)), timezone.now())


def states_by_number(rows: QuerySet[Any], local_ids: Collection[str], *fields: str) -> dict[str, object]:
    """`Kind.states` for rows that are known by their primary keys."""
    found = rows.filter(among("pk", map(parse_id, local_ids))).values_list("pk", *fields)
    return {str(row[0]): row[1:] for row in found}


def first_number(rows: QuerySet[Any]) -> str:
    """`Kind.find` for such rows."""
    return str(rows.order_by("pk").values_list("pk", flat=True).first() or "")
